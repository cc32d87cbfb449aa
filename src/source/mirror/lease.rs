//! Asks the kernel whether any process has a file open for writing.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lease {
    /// There is no writer, and none can start until the file is closed.
    Held,
    OpenForWriting,
    /// Leases need the file's owner or `CAP_LEASE`, and a file system that has them.
    Unavailable,
}

pub fn take(file: &File) -> Lease {
    const F_SETSIG: libc::c_int = 10;
    // A writer that meets the lease signals its holder. SIGIO would end the process; SIGURG is ignored.
    // SAFETY: both calls take an open descriptor and an integer.
    let is_held = unsafe {
        libc::fcntl(file.as_raw_fd(), F_SETSIG, libc::SIGURG) == 0
            && libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK) == 0
    };
    match io::Error::last_os_error().kind() {
        _ if is_held => Lease::Held,
        io::ErrorKind::WouldBlock => Lease::OpenForWriting,
        _ => Lease::Unavailable,
    }
}

/// Closing would do, but a command that is being started holds a copy of every descriptor.
pub fn release(file: &File) {
    // SAFETY: the call takes an open descriptor and an integer.
    unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_UNLCK) };
}
