//! Lists the folders in which Salt looks for a site's custom modules.

use std::path::{Path, PathBuf};

use super::files::resolve;
use super::keys::Keys;
use crate::value::Diagnostic;

/// The kinds of module that a compile can reach, each with the option that lists further folders of that kind.
const KINDS: [(&str, &str); 6] = [
    ("modules", "module_dirs"),
    ("pillar", "pillar_dirs"),
    ("renderers", "render_dirs"),
    ("utils", "utils_dirs"),
    ("runners", "runner_dirs"),
    ("sdb", "sdb_dirs"),
];

#[derive(Clone, Debug)]
pub struct ModuleFolder {
    pub kind: &'static str,
    /// A folder, or a glob of `.py` files.
    pub path: PathBuf,
    /// The option that this folder comes from, for messages.
    pub option: &'static str,
    /// This is false for the folders such as `_modules` in `file_roots`, which a master loads only once they are
    /// synced.
    pub is_on_master: bool,
}

pub(super) fn module_folders(
    keys: Keys,
    folder: &Path,
    file_roots: &[PathBuf],
) -> Result<Vec<ModuleFolder>, Diagnostic> {
    let paths =
        |key| keys.names(key).map(|paths| Vec::from_iter(paths.iter().map(|path| resolve(folder, path))));
    let synced = paths("extension_modules")?;
    let module_dirs = paths("module_dirs")?;
    let mut folders = Vec::new();
    for (kind, option) in KINDS {
        let with_underscore = format!("_{kind}");
        let mut add =
            |option, path, is_on_master| folders.push(ModuleFolder { kind, path, option, is_on_master });
        for path in &synced {
            add("extension_modules", path.join(kind), true);
        }
        for name in [kind, &with_underscore] {
            for path in &module_dirs {
                add("module_dirs", path.join(name), true);
            }
        }
        // An entry of `module_dirs` may be a whole state tree, of which only the top can hold modules.
        for path in paths(option)? {
            add(option, if kind == "modules" { path.join("*.py") } else { path }, true);
        }
        for root in file_roots {
            add("file_roots", root.join(&with_underscore), false);
        }
    }
    Ok(folders)
}
