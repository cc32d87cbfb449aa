//! Folders and files that only pillard's user may open, such as those below `cache_dir`.
//!
//! They can hold grains and secrets. A file is replaced in one step and synced to the disk, so that a crash leaves
//! either the old version or the new one.

use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

/// Makes a private folder, and any that are missing above it. `depth` is how many levels `path` lies below
/// `cache_dir`. A file that is in the way at one of those levels is deleted, and nothing higher up is.
pub fn make_folder(path: &Path, depth: usize) -> io::Result<()> {
    for ancestor in path.ancestors().take(depth) {
        if !ancestor.is_dir() {
            _ = fs::remove_file(ancestor);
        }
    }
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Makes a private folder that is deleted when the result is dropped.
pub fn temporary_folder() -> io::Result<tempfile::TempDir> {
    tempfile::Builder::new().prefix("pillard-").permissions(PermissionsExt::from_mode(0o700)).tempdir()
}

/// Deletes the folder at `path`, if there is one, so that a file can be written there.
pub fn make_way_for_file(path: &Path) -> io::Result<()> {
    if path.is_dir() { fs::remove_dir_all(path) } else { Ok(()) }
}

/// Atomically replaces the file at `path` by one of mode 0600, and syncs it and its folder to the disk. A crash may
/// leave a `.tmp*` file beside it.
pub fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    fs::File::open(folder)?.sync_all()
}

/// Deletes a file, and syncs its folder to the disk. It is not an error if the file does not exist.
pub fn remove_file(path: &Path) -> io::Result<()> {
    // A read-only file system refuses even to delete what does not exist, so look first.
    match fs::symlink_metadata(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(()),
        found => found?,
    };
    make_way_for_file(path)?;
    if let Err(error) = fs::remove_file(path)
        && error.kind() != ErrorKind::NotFound
    {
        return Err(error);
    }
    fs::File::open(path.parent().unwrap_or(path))?.sync_all()
}
