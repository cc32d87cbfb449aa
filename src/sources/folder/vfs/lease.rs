//! Asks the kernel whether any process has a file open for writing.
//!
//! The kernel grants a read lease only on a file without writers. While the lease lasts, a writer that opens
//! the file with `O_NONBLOCK`, as `truncate` does, fails with `EAGAIN`. So the lease is given back by the very
//! next system call, and callers ask only when the events do not tell whether a writer is left.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writers {
    None,
    Some,
    /// A lease needs the file's owner or `CAP_LEASE`, and a file system that has leases.
    Unknown,
}

pub fn find_writers(file: &File) -> Writers {
    const F_SETSIG: libc::c_int = 10;
    // SAFETY: each of the commands below takes an open descriptor and an integer.
    let fcntl =
        |command, argument: libc::c_int| unsafe { libc::fcntl(file.as_raw_fd(), command, argument) == 0 };
    // A writer that meets the lease signals its holder. SIGIO would end the process, and SIGURG is ignored.
    if fcntl(F_SETSIG, libc::SIGURG) && fcntl(libc::F_SETLEASE, libc::F_RDLCK) {
        fcntl(libc::F_SETLEASE, libc::F_UNLCK);
        return Writers::None;
    }
    match io::Error::last_os_error().kind() {
        io::ErrorKind::WouldBlock => Writers::Some,
        _ => Writers::Unknown,
    }
}
