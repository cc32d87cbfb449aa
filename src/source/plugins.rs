//! A site's own Salt modules. Only Python can run them, so this tells which names they take.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use super::tree::{File, Tree};
use crate::config::PluginFolder;
use crate::value::{Fingerprint, Text};

/// Listed among a module's functions if it may decline to load.
const VIRTUAL: &str = "__virtual__";

#[derive(Debug, Default)]
pub struct Plugins {
    folders: Vec<Found>,
    /// Each kind of plug-in with a `module.function` that it defines.
    defined: BTreeSet<(&'static str, Text)>,
    /// Changes when a function is added or removed, and with no other edit.
    pub names: Option<Fingerprint>,
    pub content: Option<Fingerprint>,
}

#[derive(Debug)]
pub(super) struct Found {
    pub folder: PluginFolder,
    /// With its globs expanded.
    pub path: PathBuf,
    pub tree: Arc<Tree>,
}

impl Plugins {
    /// The same object, unless a Python file or the list of folders has changed.
    pub(super) fn updated(self: &Arc<Self>, folders: Vec<Found>) -> Arc<Self> {
        let files: Vec<_> =
            folders.iter().map(|found| (&found.path, Vec::from_iter(sources(found)))).collect();
        let content = Some(Fingerprint::of(files));
        if content == self.content {
            return self.clone();
        }
        let on_master = folders.iter().filter(|found| found.folder.is_on_master);
        let defined: BTreeSet<_> = on_master
            .flat_map(|found| sources(found).flat_map(functions).map(|name| (found.folder.kind, name)))
            .collect();
        Arc::new(Self { names: Some(Fingerprint::of(&defined)), content, defined, folders })
    }

    /// Whether a module that the master loads, of a `kind` such as `modules`, defines `module.function`.
    pub fn defines(&self, kind: &'static str, name: &str) -> bool {
        !self.defined.is_empty() && self.defined.contains(&(kind, name.into()))
    }

    pub fn has_module(&self, kind: &str, module: &str) -> bool {
        let is_in_it = |name: &Text| name.split('.').next() == Some(module);
        self.defined.iter().any(|(of_kind, name)| *of_kind == kind && is_in_it(name))
    }

    /// Whether an execution module has a `__virtual__` with a condition, so that only running it tells if it exists.
    pub fn decides_whether_to_load(&self, module: &str) -> bool {
        self.defines("modules", &format!("{module}.{VIRTUAL}"))
    }

    pub fn sources(&self) -> impl Iterator<Item = &Arc<File>> {
        self.folders.iter().flat_map(sources)
    }

    /// Each folder, and whether the master would load it without a `saltutil.sync_all`.
    pub fn folders(&self) -> impl Iterator<Item = (&PathBuf, bool)> {
        self.folders.iter().map(|found| (&found.path, found.folder.is_on_master))
    }
}

fn sources(found: &Found) -> impl Iterator<Item = &Arc<File>> {
    found.tree.files().filter(|file| file.name.path.ends_with(".py"))
}

/// The public functions at the top level of a module, under its `__virtualname__` if it has one.
fn functions(file: &Arc<File>) -> Vec<Text> {
    let (text, path) = (String::from_utf8_lossy(&file.bytes), file.name.path.as_str());
    let stem = path.trim_end_matches(".py").trim_end_matches("/__init__");
    let virtual_name = |line| str::strip_prefix(line, "__virtualname__")?.split(['\'', '"']).nth(1);
    let module = text.lines().find_map(virtual_name).or(stem.rsplit('/').next()).unwrap_or(stem);
    let names = text.lines().filter_map(|line| line.strip_prefix("def ")?.split('(').next());
    // By convention `list_` is called as `list`.
    let public = names.filter(|name| !name.starts_with('_')).map(|name| name.trim().trim_end_matches('_'));
    public
        .chain(may_decline(&text).then_some(VIRTUAL))
        .map(|name| format!("{module}.{name}").into())
        .collect()
}

fn may_decline(source: &str) -> bool {
    let after = source.lines().skip_while(|line| !line.starts_with("def __virtual__(")).skip(1);
    let body = after.take_while(|line| line.is_empty() || line.starts_with([' ', '\t']));
    body.filter_map(|line| line.split_once("return "))
        .any(|(_, value)| !matches!(value.trim(), "True" | "__virtualname__"))
}
