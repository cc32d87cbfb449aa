//! Private folders and files, such as those below `cache_dir`.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

/// Makes a private folder that lies `depth` levels below `cache_dir`, in place of any file in its way there.
pub fn make_folder(path: &Path, depth: usize) -> io::Result<()> {
    path.ancestors().take(depth).filter(|step| !step.is_dir()).for_each(|debris| _ = fs::remove_file(debris));
    DirBuilder::new().recursive(true).mode(0o700).create(path)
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
