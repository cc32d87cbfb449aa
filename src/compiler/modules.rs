//! Keeps track of a site's custom Salt modules.
//!
//! Only Python can run them, but the compiler has to know which names they define, because a custom module replaces a
//! native function, renderer or external pillar of the same name. The names are found by scanning the text for `def`,
//! without running Python.
//!
//! There are two fingerprints. Every pillar depends on the names, and only a pillar that calls Python depends on the
//! content, so editing a function's body recompiles few pillars.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::config::ModuleFolder;
use crate::tree::{File, Tree};
use crate::value::{Diagnostic, ErrorKind, Fingerprint, Text};

/// This name is listed among a module's functions if its `__virtual__` may decline to load it.
const VIRTUAL: &str = "__virtual__";

#[derive(Debug, Default)]
pub struct CustomModules {
    folders: Vec<ModuleTree>,
    /// Each `module.function` that the master would load, with the kind of its module, such as `modules` or `pillar`.
    defined: BTreeSet<(&'static str, Text)>,
    /// A fingerprint of the defined names and the unfinished modules. Editing a function's body does not change it.
    pub names: Option<Fingerprint>,
    /// A fingerprint of all the Python files.
    pub content: Option<Fingerprint>,
    unfinished: Vec<UnfinishedModule>,
    /// The first place that may hold a module and cannot be read.
    unreadable: Option<Diagnostic>,
}

/// A module that is still being written. It may define any function, so all calls of it go to Python.
#[derive(Debug, Hash)]
struct UnfinishedModule {
    kind: &'static str,
    module: String,
    error: Diagnostic,
}

/// The files in one folder of custom modules.
#[derive(Debug)]
pub struct ModuleTree {
    pub folder: ModuleFolder,
    /// The folder's path, with its globs expanded.
    pub path: PathBuf,
    pub tree: Arc<Tree>,
}

impl CustomModules {
    /// The modules in `folders`. This is the same `Arc` unless a Python file or the list of folders has changed.
    pub fn updated(self: &Arc<Self>, folders: Vec<ModuleTree>) -> Arc<Self> {
        let files: Vec<_> = folders
            .iter()
            .map(|module_tree| (&module_tree.path, Vec::from_iter(sources(module_tree))))
            .collect();
        let unfinished: Vec<_> = folders.iter().flat_map(unfinished).collect();
        let unreadable = folders.iter().find_map(unreadable);
        let content = Some(Fingerprint::of((files, &unfinished, &unreadable)));
        if content == self.content {
            return self.clone();
        }
        let on_master = folders.iter().filter(|module_tree| module_tree.folder.is_on_master);
        let defined: BTreeSet<_> = on_master
            .flat_map(|module_tree| {
                sources(module_tree).flat_map(functions).map(|name| (module_tree.folder.kind, name))
            })
            .collect();
        let names = Some(Fingerprint::of((&defined, &unfinished)));
        Arc::new(Self { names, content, defined, folders, unfinished, unreadable })
    }

    /// Fails if a module cannot be read. Any module may replace a native function, or a template may test for it, so
    /// no pillar is known to be right without it.
    pub fn check_readable(&self) -> Result<(), Diagnostic> {
        self.unreadable.clone().map_or(Ok(()), Err)
    }

    /// Fails while a module is being written, since Python would run without it.
    pub fn check_finished(&self) -> Result<(), Diagnostic> {
        self.unfinished.first().map_or(Ok(()), |unfinished| Err(unfinished.error.clone()))
    }

    fn is_unfinished(&self, kind: &str, name: &str) -> bool {
        self.unfinished.iter().any(|it| it.kind == kind && name.split('.').next() == Some(&it.module))
    }

    /// Whether a module that the master loads, of a `kind` such as `modules`, defines `module.function`.
    pub fn defines(&self, kind: &'static str, name: &str) -> bool {
        !self.defined.is_empty() && self.defined.contains(&(kind, name.into()))
            || self.is_unfinished(kind, name)
    }

    pub fn has_module(&self, kind: &str, module: &str) -> bool {
        let is_in_it = |name: &Text| name.split('.').next() == Some(module);
        self.defined.iter().any(|(of_kind, name)| *of_kind == kind && is_in_it(name))
            || self.is_unfinished(kind, module)
    }

    /// Whether an execution module has a `__virtual__` with a condition, so that only running it tells if it exists.
    pub fn decides_whether_to_load(&self, module: &str) -> bool {
        self.defines("modules", &format!("{module}.{VIRTUAL}"))
    }

    pub fn sources(&self) -> impl Iterator<Item = Arc<File>> {
        self.folders.iter().flat_map(sources)
    }

    /// The folders within `top`, by their paths below it.
    pub fn trees_below(&self, top: &Path) -> impl Iterator<Item = (&Path, &Arc<Tree>)> {
        self.folders.iter().filter_map(move |module_tree| {
            Some((module_tree.path.strip_prefix(top).ok()?, &module_tree.tree))
        })
    }

    /// Each folder, and whether the master would load it without a `saltutil.sync_all`.
    pub fn folders(&self) -> impl Iterator<Item = (&PathBuf, bool)> {
        self.folders.iter().map(|module_tree| (&module_tree.path, module_tree.folder.is_on_master))
    }
}

fn sources(module_tree: &ModuleTree) -> impl Iterator<Item = Arc<File>> {
    module_tree.tree.files().filter(|file| file.name.path.ends_with(".py"))
}

fn unfinished(module_tree: &ModuleTree) -> impl Iterator<Item = UnfinishedModule> {
    module_tree.tree.unfinished().filter_map(|error| {
        let path = &error.file.as_ref()?.path;
        let module = path.ends_with(".py").then(|| module_name(path).to_owned())?;
        Some(UnfinishedModule { kind: module_tree.folder.kind, module, error: error.clone() })
    })
}

fn unreadable(module_tree: &ModuleTree) -> Option<Diagnostic> {
    // Bytecode is never loaded, and root leaves some behind when it imports a module.
    let may_be_module = |path: &str| {
        !path.contains("__pycache__") && Path::new(path).extension().is_none_or(|extension| extension == "py")
    };
    let error = module_tree.tree.first_unreadable(may_be_module)?;
    let cause = format!(
        "Salt loads modules from here, and it {}. To use another folder, set `{}`",
        error.cause, module_tree.folder.option
    );
    Some(Diagnostic { cause, ..error.clone() }.or_kind(ErrorKind::UnreadableFile))
}

fn module_name(path: &str) -> &str {
    let stem = path.trim_end_matches(".py").trim_end_matches("/__init__");
    stem.rsplit('/').next().unwrap_or(stem)
}

/// The public functions at the top level of a module, under its `__virtualname__` if it has one.
fn functions(file: Arc<File>) -> Vec<Text> {
    let text = String::from_utf8_lossy(&file.bytes);
    let virtual_name = |line| str::strip_prefix(line, "__virtualname__")?.split(['\'', '"']).nth(1);
    let module = text.lines().find_map(virtual_name).unwrap_or(module_name(&file.name.path));
    let names = text.lines().filter_map(|line| line.strip_prefix("def ")?.split('(').next());
    // By convention `list_` is called as `list`.
    let public = names.filter(|name| !name.starts_with('_')).map(|name| name.trim().trim_end_matches('_'));
    public
        .chain(may_decline(&text).then_some(VIRTUAL))
        .map(|name| format!("{module}.{name}").into())
        .collect()
}

/// Whether the module has a `__virtual__` that can return something other than `True` or its name.
fn may_decline(source: &str) -> bool {
    let after = source.lines().skip_while(|line| !line.starts_with("def __virtual__(")).skip(1);
    let body = after.take_while(|line| line.is_empty() || line.starts_with([' ', '\t']));
    body.filter_map(|line| line.split_once("return "))
        .any(|(_, value)| !matches!(value.trim(), "True" | "__virtualname__"))
}
