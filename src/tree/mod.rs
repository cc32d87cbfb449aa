//! Immutable copies of files and folders, whether they come from the disk or from a git commit.
//!
//! A [`Tree`] maps each path below its top to a [`Node`]. It is a persistent map, so the next version of a tree
//! shares all that has not changed, and comparing two versions costs only as much as their difference. A file that
//! could not be read is a node too, so that "unreadable" is never mistaken for "absent".
//!
//! The sources make trees, and the compiler reads them. Neither touches the disk through this module.

mod cache;
mod file;
mod named;
mod root;

use std::sync::{Arc, LazyLock, OnceLock};

use imbl::OrdMap;
use imbl::ordmap::DiffItem;

pub use self::cache::{CacheItem, FileScopedCache};
pub use self::file::File;
use self::named::NamedFiles;
pub use self::root::Root;
use crate::pattern::glob;
use crate::value::{Diagnostic, Fingerprint, Text};

/// The limits of a root, whether it is a folder or a commit.
pub const MAX_FILE_BYTES: u64 = 64 << 20;
pub const MAX_ENTRIES: usize = 1_000_000;
pub const MAX_FOLDER_DEPTH: usize = 100;
pub const MAX_LINKS: usize = 40;

/// Whether a root with this many nodes is past [`MAX_ENTRIES`]. One of the nodes is the root itself.
pub fn has_too_many_entries(nodes: usize) -> bool {
    nodes > MAX_ENTRIES + 1
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Node {
    File(Arc<File>),
    Folder,
    /// A path of which only the kind was asked for, so its content or entries were not read.
    Unopened {
        kind: Kind,
        is_link: bool,
    },
    /// Something whose content is of no use, such as a socket or a link to nothing.
    Other,
    Unreadable(Arc<Diagnostic>),
    /// A file that its writer has not closed yet. It appears in listings, but reading it gives this error.
    Unfinished(Arc<Diagnostic>),
    Deferred(Deferred),
}

/// A file that is read when it is first used, and then stays as it was.
#[derive(Clone, Debug)]
pub struct Deferred(Arc<LazyLock<Node, Box<dyn FnOnce() -> Node + Send>>>);

impl Deferred {
    pub(crate) fn new(read: impl FnOnce() -> Node + Send + 'static) -> Self {
        Self(Arc::new(LazyLock::new(Box::new(read))))
    }
}

impl PartialEq for Deferred {
    fn eq(&self, other: &Self) -> bool {
        **self.0 == **other.0
    }
}

impl std::hash::Hash for Deferred {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (**self.0).hash(state);
    }
}

/// What a path leads to, through any links.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    File,
    Folder,
    Other,
}

/// A name in a folder.
#[derive(Debug, Hash)]
pub struct Child {
    pub name: Text,
    pub kind: Kind,
    pub is_link: bool,
}

/// What a folder holds, sorted by name.
#[derive(Debug)]
pub struct Listing {
    pub children: Vec<Child>,
    pub fingerprint: Fingerprint,
}

impl Node {
    /// Returns the node itself, or for a deferred file what reading it gave. The first call reads that file.
    fn read(&self) -> &Self {
        if let Self::Deferred(file) = self { &file.0 } else { self }
    }

    fn kind(&self) -> Result<Kind, Diagnostic> {
        Ok(match self {
            Self::File(_) | Self::Unfinished(_) | Self::Deferred(_) => Kind::File,
            Self::Folder => Kind::Folder,
            Self::Unopened { kind, .. } => *kind,
            Self::Other => Kind::Other,
            Self::Unreadable(error) => return Err((**error).clone()),
        })
    }
}

/// The nodes of a tree, by their path relative to its top. The top itself has the empty path.
pub type Nodes = OrdMap<String, Node>;

/// Whether `path` is `folder` or lies below it.
pub fn is_within(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder)
        .is_some_and(|rest| folder.is_empty() || rest.is_empty() || rest.starts_with('/'))
}

/// Yields `path`, and then each folder above it up to the top.
pub fn self_and_ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| {
        (!path.is_empty()).then(|| path.rsplit_once('/').map_or("", |(parent, _)| parent))
    })
}

/// Whether `path` could be an SLS file whose name matches `pattern`, or a folder above one.
pub fn may_hold_sls(path: &str, pattern: &str) -> bool {
    if let Some(file) = SlsFile::at(path) {
        return glob::matches(pattern, &file.name);
    }
    if path.is_empty() {
        return true;
    }
    // The dots in an SLS name stand for slashes, so no name leads through a folder that has a dot in its own name.
    if path.contains('.') {
        return false;
    }
    let folder = path.replace('/', ".") + ".";
    let prefix = glob::literal_prefix(pattern);
    let may_match_wildcard = folder.starts_with(prefix) && glob::is_glob(pattern);
    let leads_to_prefix = format!("{prefix}.").starts_with(&folder);
    may_match_wildcard || leads_to_prefix
}

/// One version of a file or folder. The fields beside `nodes` are derived from it when they are first needed.
#[derive(Debug, Default)]
pub struct Tree {
    pub(crate) nodes: Nodes,
    /// This is set for a git branch, whose nodes other branches share.
    named: Option<NamedFiles>,
    sls_files: OnceLock<Arc<Vec<SlsFile>>>,
    unreadable: OnceLock<Vec<(String, Arc<Diagnostic>)>>,
    fingerprint: OnceLock<Fingerprint>,
    top_listing: OnceLock<Result<Arc<Listing>, Diagnostic>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SlsFile {
    /// `a.b`, for `a/b.sls` or `a/b/init.sls`.
    pub name: Text,
    pub folder: Text,
}

impl Tree {
    pub(crate) fn new(nodes: Nodes) -> Self {
        Self { nodes, ..Self::default() }
    }

    /// A tree of files that have no source in their names, and are read as if they had `source`. `earlier` is the
    /// version before this one, of the same source.
    pub(crate) fn of_branch(nodes: Nodes, source: String, earlier: Option<&Self>) -> Self {
        let file_at = |path: &str| if let Node::File(file) = nodes.get(path)? { Some(file) } else { None };
        let named = match earlier.and_then(|earlier| earlier.named.as_ref()) {
            Some(named) => named.carried_over(file_at),
            None => NamedFiles::new(source),
        };
        let tree = match earlier {
            Some(earlier) => earlier.next_version(nodes),
            None => Self::new(nodes),
        };
        Self { named: Some(named), ..tree }
    }

    fn with_name(&self, file: &Arc<File>) -> Arc<File> {
        self.named.as_ref().map_or_else(|| file.clone(), |named| named.copy_of(file))
    }

    /// Makes the next version of this tree. If only a few files and folders differ, what was derived from this version
    /// is updated and not derived again, which would visit every node.
    pub(crate) fn next_version(&self, nodes: Nodes) -> Self {
        const MAX_DIFFERENCES: usize = 64;
        let mut sls_files = self.sls_files.get().cloned();
        let mut fingerprint = self.fingerprint.get().copied();
        let differences = self.nodes.diff(&nodes).map(|difference| match difference {
            DiffItem::Add(path, new) => (path, [None, Some(new)]),
            DiffItem::Remove(path, old) => (path, [Some(old), None]),
            DiffItem::Update { old: (path, old), new: (_, new) } => (path, [Some(old), Some(new)]),
        });
        for (count, (path, versions)) in differences.enumerate() {
            if count == MAX_DIFFERENCES
                || !versions.iter().flatten().all(|it| matches!(it, Node::File(_) | Node::Folder))
            {
                return Self::new(nodes.clone());
            }
            let [old, new] = versions.map(|node| node.filter(|node| matches!(node, Node::File(_))));
            let toggle = |fingerprint| {
                old.into_iter().chain(new).map(Fingerprint::of).fold(fingerprint, Fingerprint::toggled)
            };
            fingerprint = fingerprint.map(toggle);
            if old.is_some() != new.is_some()
                && let Some((files, file)) = sls_files.as_mut().zip(SlsFile::at(path))
            {
                match files.binary_search(&file) {
                    Ok(at) if new.is_none() => _ = Arc::make_mut(files).remove(at),
                    Ok(at) | Err(at) => Arc::make_mut(files).insert(at, file),
                }
            }
        }
        Self {
            sls_files: sls_files.map(OnceLock::from).unwrap_or_default(),
            unreadable: self.unreadable.clone(),
            fingerprint: fingerprint.map(OnceLock::from).unwrap_or_default(),
            ..Self::new(nodes)
        }
    }

    /// The node at the top, if the file or folder exists.
    pub fn top(&self) -> Option<&Node> {
        self.nodes.get("")
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.len() <= 1
    }

    /// The file at `path`, if there is one. A path below an unreadable folder is an error, since it is not known
    /// whether the file exists.
    pub fn file(&self, path: &str) -> Result<Option<Arc<File>>, Diagnostic> {
        match self_and_ancestors(path).find_map(|at| Some((at, self.nodes.get(at)?.read()))) {
            Some((_, Node::Unreadable(error))) => Err((**error).clone()),
            Some((at, Node::Unfinished(error))) if at == path => Err((**error).clone()),
            Some((at, Node::File(file))) if at == path => Ok(Some(self.with_name(file))),
            _ => Ok(None),
        }
    }

    pub fn kind(&self, path: &str) -> Result<Option<Kind>, Diagnostic> {
        self.file(path)?;
        self.nodes.get(path).map(Node::kind).transpose()
    }

    /// The entries of `folder`, or `None` if there is no folder at that path.
    pub fn listing(&self, folder: &str) -> Result<Option<Arc<Listing>>, Diagnostic> {
        match self.kind(folder)? {
            Some(Kind::Folder) if folder.is_empty() => self.top_listing.get_or_init(|| self.list("")).clone(),
            Some(Kind::Folder) => self.list(&format!("{folder}/")),
            _ => return Ok(None),
        }
        .map(Some)
    }

    fn list(&self, prefix: &str) -> Result<Arc<Listing>, Diagnostic> {
        let below = self.nodes.range(prefix.to_owned()..);
        let below = below.map_while(|(path, node)| Some((path.strip_prefix(prefix)?, node)));
        let children =
            below.filter(|(name, _)| !name.is_empty() && !name.contains('/')).map(|(name, node)| {
                let is_link = matches!(node, Node::Unopened { is_link: true, .. } | Node::Other);
                Ok(Child { name: name.into(), kind: node.kind()?, is_link })
            });
        let children = children.collect::<Result<Vec<_>, Diagnostic>>()?;
        Ok(Arc::new(Listing { fingerprint: Fingerprint::of(&children), children }))
    }

    pub fn files(&self) -> impl Iterator<Item = Arc<File>> {
        self.nodes.values().filter_map(|node| {
            if let Node::File(file) = node.read() { Some(self.with_name(file)) } else { None }
        })
    }

    /// The SLS files whose names begin with `prefix`, sorted by name.
    pub fn sls_files<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a SlsFile> {
        let all = self.sls_files.get_or_init(|| {
            let files = self.nodes.iter().filter(|(_, node)| {
                matches!(node, Node::File(_) | Node::Unreadable(_) | Node::Unfinished(_) | Node::Deferred(_))
            });
            let mut files: Vec<_> = files.filter_map(|(path, _)| SlsFile::at(path)).collect();
            files.sort();
            files.into()
        });
        let first = all.partition_point(|file| file.name.as_str() < prefix);
        all[first..].iter().take_while(move |file| file.name.starts_with(prefix))
    }

    /// The errors of the files whose writers have not finished.
    pub fn unfinished(&self) -> impl Iterator<Item = &Diagnostic> {
        self.nodes
            .values()
            .filter_map(|node| if let Node::Unfinished(error) = node { Some(&**error) } else { None })
    }

    /// The error of the first unreadable path for which `matters` is true. Deferred files are read to find it.
    pub fn first_unreadable(&self, matters: impl Fn(&str) -> bool) -> Option<&Diagnostic> {
        self.nodes.iter().filter(|(path, _)| matters(path)).find_map(|(_, node)| match node.read() {
            Node::Unreadable(error) => Some(&**error),
            _ => None,
        })
    }

    /// Whatever the scan could not read, with its path. A deferred file is never among these.
    pub fn unreadable(&self) -> impl Iterator<Item = (&str, &Diagnostic)> {
        let all = self.unreadable.get_or_init(|| {
            let found = self.nodes.iter().filter_map(|(path, node)| match node {
                Node::Unreadable(error) => Some((path.clone(), error.clone())),
                _ => None,
            });
            found.collect()
        });
        all.iter().map(|(path, error)| (path.as_str(), &**error))
    }

    /// A hash of the tree's content. It is the XOR of the hashes of its files, so that an edit can update it without
    /// visiting the others. That is not safe against a deliberate collision, so do not use it to validate a pillar.
    pub fn fingerprint(&self) -> Fingerprint {
        let is_content = |node: &&Node| matches!(node, Node::File(_) | Node::Unreadable(_));
        let members = self.nodes.values().map(Node::read).filter(is_content).map(Fingerprint::of);
        *self.fingerprint.get_or_init(|| members.fold(Fingerprint::of(()), Fingerprint::toggled))
    }
}

impl SlsFile {
    pub(crate) fn at(path: &str) -> Option<Self> {
        let stem = path.strip_suffix("/init.sls").or_else(|| path.strip_suffix(".sls"))?;
        let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
        Some(Self { name: stem.replace('/', ".").into(), folder: folder.into() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::FileName;

    #[test]
    fn what_is_carried_over_to_the_next_version_equals_what_would_be_derived_from_it() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut tree = Tree::default();
        for _ in 0..500 {
            let mut nodes = tree.nodes.clone();
            for _ in 0..random.usize(1..4) {
                let path =
                    random.choice(["a.sls", "a/init.sls", "a/b.sls", "a.b.sls", "b.sls", "c"]).unwrap();
                let name = Arc::new(FileName { source: String::new(), path: path.into() });
                match random.u8(..10) {
                    0..3 => nodes.remove(path),
                    3 => nodes.insert(path.into(), Node::Folder),
                    4 => nodes.insert(path.into(), Node::Unreadable(Diagnostic::in_file(&name, "no").into())),
                    _ => nodes.insert(path.into(), Node::File(File::new(name, vec![random.u8(..2)]).into())),
                };
            }
            tree = tree.next_version(nodes.clone());
            let derived = Tree::new(nodes);
            assert!(
                tree.sls_files("").eq(derived.sls_files("")) && tree.unreadable().eq(derived.unreadable())
            );
            assert_eq!(tree.fingerprint(), derived.fingerprint());
        }
    }
}
