//! Where Salt looks for a site's own modules.

use std::path::{Path, PathBuf};

use super::files::resolve;
use super::keys::Keys;
use crate::value::Diagnostic;

/// The kinds of plug-in that a compile can reach, and the option that lists further folders of each.
const KINDS: [(&str, &str); 6] = [
    ("modules", "module_dirs"),
    ("pillar", "pillar_dirs"),
    ("renderers", "render_dirs"),
    ("utils", "utils_dirs"),
    ("runners", "runner_dirs"),
    ("sdb", "sdb_dirs"),
];

#[derive(Clone, Debug)]
pub struct PluginFolder {
    pub kind: &'static str,
    /// A folder, or a glob of `.py` files.
    pub path: PathBuf,
    /// False for `_modules` and its kin in `file_roots`, which a master loads only once they are synced.
    pub is_on_master: bool,
}

pub(super) fn plugin_folders(
    keys: Keys,
    folder: &Path,
    file_roots: &[PathBuf],
) -> Result<Vec<PluginFolder>, Diagnostic> {
    let paths =
        |key| keys.names(key).map(|paths| Vec::from_iter(paths.iter().map(|path| resolve(folder, path))));
    let (synced, shared) = (paths("extension_modules")?, paths("module_dirs")?);
    let mut folders = Vec::new();
    for (kind, option) in KINDS {
        let hidden = format!("_{kind}");
        let mut on_master: Vec<_> = synced.iter().chain(&shared).map(|path| path.join(kind)).collect();
        on_master.extend(shared.iter().map(|path| path.join(&hidden)));
        // An entry of `module_dirs` may be a whole state tree, of which only the top can hold modules.
        on_master.extend(
            paths(option)?.into_iter().map(|path| if kind == "modules" { path.join("*.py") } else { path }),
        );
        folders.extend(on_master.into_iter().map(|path| PluginFolder { kind, path, is_on_master: true }));
        folders.extend(file_roots.iter().map(|root| PluginFolder {
            kind,
            path: root.join(&hidden),
            is_on_master: false,
        }));
    }
    Ok(folders)
}
