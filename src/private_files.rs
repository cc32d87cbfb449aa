//! Folders and files that only pillard's user may open, such as those below `cache_dir`.
//!
//! They can hold grains and secrets. A file is replaced in one step and synced to the disk, so that a crash leaves
//! either the old version or the new one.

use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

/// Makes a private folder that lies `depth` levels below `cache_dir`, in place of any file in its way there.
pub fn make_folder(path: &Path, depth: usize) -> io::Result<()> {
    path.ancestors().take(depth).filter(|step| !step.is_dir()).for_each(|debris| _ = fs::remove_file(debris));
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Makes a private folder that is deleted when the result is dropped.
pub fn temporary_folder() -> io::Result<tempfile::TempDir> {
    tempfile::Builder::new().prefix("pillard-").permissions(PermissionsExt::from_mode(0o700)).tempdir()
}

pub fn make_way_for_file(path: &Path) -> io::Result<()> {
    if path.is_dir() { fs::remove_dir_all(path) } else { Ok(()) }
}

/// Puts a file of mode 0600 in place, whole and on the disk. A crash may leave a `.tmp*` file beside it.
pub fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    fs::File::open(folder)?.sync_all()
}

/// Makes sure that the file is gone, on the disk too. One that was never there is no error.
pub fn remove_file(path: &Path) -> io::Result<()> {
    // A read-only file system refuses even to delete what does not exist, so look first.
    match fs::symlink_metadata(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(()),
        found => found?,
    };
    make_way_for_file(path)?;
    fs::remove_file(path)
        .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })?;
    fs::File::open(path.parent().unwrap_or(path))?.sync_all()
}
