//! Gives a worker a copy of `extension_modules` when only pillard itself may read that folder.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::config::privilege;
use crate::sources::Snapshot;
use crate::sources::folder::read_privileged_tree;
use crate::tree::File;

/// Copies `extension_modules` into `scratch` if the worker may not read it. Returns the folder and its copy.
pub fn copy_if_closed(snapshot: &Snapshot, scratch: &Path) -> io::Result<Option<(PathBuf, PathBuf)>> {
    let synced = snapshot.config.settings.extension_modules.as_ref();
    let Some(folder) = synced.filter(|folder| privilege::is_needed_for(folder)) else {
        return Ok(None);
    };
    let in_snapshot: Vec<_> = snapshot.modules.trees_below(folder).collect();
    let copy = scratch.join("extension_modules");
    fs::create_dir(&copy)?;
    for (kind, tree) in &in_snapshot {
        for file in tree.files() {
            write(&copy.join(kind), &file)?;
        }
    }
    // The snapshot has only the kinds of module that a compile calls itself. Those may load other kinds, such as
    // serializers, which are copied from the disk.
    let is_in_snapshot =
        |file: &File| in_snapshot.iter().any(|(kind, _)| Path::new(&file.name.path).starts_with(kind));
    for file in read_privileged_tree(folder).files().filter(|file| !is_in_snapshot(file)) {
        write(&copy, &file)?;
    }
    Ok(Some((folder.clone(), copy)))
}

fn write(folder: &Path, file: &File) -> io::Result<()> {
    let path = folder.join(crate::pattern::path::below_root(&file.name.path).unwrap_or_default());
    fs::create_dir_all(path.parent().unwrap_or(folder))?;
    fs::write(path, &file.bytes)
}
