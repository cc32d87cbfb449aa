//! Tells from the type of a file system how changes on it can be detected. inotify is enough on a local file
//! system, a shared one has to be polled, and the files in `/proc` and its like have to be read each time.

use std::path::Path;

use rustix::io::Errno;

/// The types, as `statfs` gives them, on which every change passes through this kernel, so that inotify
/// reports it. Any type that is not listed may be shared with other hosts.
const LOCAL: &[u32] = &[
    0x0000_3434, // NILFS
    0x0000_4d44, // FAT
    0x0000_72b6, // JFFS2
    0x0000_9660, // ISO 9660
    0x0000_ef53, // ext2, ext3 and ext4
    0x0102_1994, // tmpfs
    0x2011_bab0, // exFAT
    0x2405_1905, // UBIFS
    0x2fc1_2fc1, // ZFS
    0x3153_464a, // JFS
    0x5265_4973, // ReiserFS
    0x5846_5342, // XFS
    0x7371_7368, // SquashFS
    0x794c_7630, // overlayfs
    0x8584_58f6, // ramfs
    0x9123_683e, // Btrfs
    0xca45_1a4e, // bcachefs
    0xe0f5_e1e2, // EROFS
    0xf2f5_2010, // F2FS
];

/// The types whose files the kernel generates at each read. Neither events nor metadata show their changes.
const GENERATED: &[u32] = &[
    0x0000_9fa0, // proc
    0x0027_e0eb, // cgroup
    0x6265_6570, // configfs
    0x6265_6572, // sysfs
    0x6367_7270, // cgroup2
    0x6462_6720, // debugfs
    0x7363_6673, // securityfs
    0x7472_6163, // tracefs
    0xde5e_81e4, // efivarfs
    0xf97c_ff8c, // selinuxfs
];

/// Whether `path` is on a local file system, where inotify and leases know of every writer.
pub fn is_local(path: &Path) -> bool {
    match type_at(path) {
        Ok(found) => LOCAL.contains(&found),
        // The folder above decides, since it is the one that reports when such a path becomes usable.
        Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS) => true,
        Err(_) => false,
    }
}

/// Whether `path`, which need not exist, lies in `/proc` or a file system like it.
pub fn is_generated(path: &Path) -> bool {
    path.ancestors().find_map(|path| type_at(path).ok()).is_some_and(|found| GENERATED.contains(&found))
}

fn type_at(path: &Path) -> Result<u32, Errno> {
    Ok(rustix::fs::statfs(path)?.f_type as u32)
}
