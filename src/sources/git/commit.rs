//! Reads the files of a commit into a [`Tree`], straight from git's objects and without a work tree.
//!
//! Symlinks are resolved within the commit. One that leads out of the repository becomes an error, so a commit
//! cannot make pillard read this host's files.
//!
//! A checkout starts as a copy of another, which is the branch's previous one or that of a similar branch. Both are
//! persistent maps, so only the paths that differ take memory, and only their blobs are read.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use gix::ObjectId;
use gix::objs::tree::EntryKind;
use imbl::OrdMap;

use crate::compiler::keys::TreeSpec;
use crate::tree::{
    File, MAX_ENTRIES, MAX_FILE_BYTES, MAX_FOLDER_DEPTH, MAX_LINKS, Node, Tree, self_and_ancestors,
};
use crate::value::{Diagnostic, FileName, Text};

const MAX_TOTAL_BYTES: u64 = 1 << 30;

/// The files of one branch, tag or commit, in memory.
pub struct Checkout {
    /// Names the files in messages. It leaves out the commit, so that an unchanged file stays the same input.
    pub source: String,
    /// Has no nodes if the commit lacks the folder that `root` names.
    pub tree: Arc<Tree>,
    /// The object that the branch or tag pointed at.
    pub(super) tip: ObjectId,
    /// `tip` in hexadecimal.
    pub commit: Text,
    blobs: Blobs,
}

type Blobs = OrdMap<String, ObjectId>;

/// The checkout that a new one shares its unchanged files with.
#[derive(Clone, Copy, Default)]
pub enum Base<'a> {
    #[default]
    None,
    /// An earlier commit of the same branch.
    Previous(&'a Checkout),
    OtherBranch(&'a Checkout),
}

/// Reads the files at `tip`.
pub fn read(
    repository: &gix::Repository,
    tip: ObjectId,
    url: &str,
    spec: &TreeSpec,
    base: Base,
) -> Result<Checkout, String> {
    let source = format!("{url}@{}/{}", spec.branch, spec.root).trim_end_matches('/').to_owned();
    read_as(repository, tip, source, spec, base)
}

/// Like [`read`], with the files named after `source` and not after a URL.
pub fn read_as(
    repository: &gix::Repository,
    tip: ObjectId,
    source: String,
    spec: &TreeSpec,
    base: Base,
) -> Result<Checkout, String> {
    let (base, previous) = match base {
        Base::None => (None, None),
        Base::Previous(checkout) => (Some(checkout), Some(&*checkout.tree)),
        Base::OtherBranch(checkout) => (Some(checkout), None),
    };
    let tagged = repository
        .find_object(tip)
        .map_err(unreadable_mirror)?
        .peel_tags_to_end()
        .map_err(unreadable_mirror)?;
    // A tag may point at a single blob, which has no tree.
    let top =
        if tagged.kind.is_blob() { None } else { Some(tagged.peel_to_tree().map_err(unreadable_mirror)?.id) };
    let mut reader = Reader {
        repository,
        source: &source,
        base,
        folders: HashMap::default(),
        nodes: HashMap::default(),
        blobs: HashMap::default(),
        bytes: 0,
    };
    if let PathTarget::Folder(chain) = reader.resolve(Vec::from_iter(top), &spec.root)? {
        reader.nodes.extend(self_and_ancestors(&spec.mountpoint).map(|path| (path.to_owned(), Node::Folder)));
        reader.add_folder(&spec.mountpoint, &chain, &mut Vec::new())?;
    }
    if reader.is_over_limit() {
        let cause = "it holds more than a million files or 1 GiB; point `root` at the pillar's own folder";
        reader.nodes = HashMap::from_iter([(String::new(), reader.unreadable("", cause))]);
        reader.blobs.clear();
    }
    let nodes = sharing(base.map(|base| &base.tree.nodes), reader.nodes);
    let blobs = sharing(base.map(|base| &base.blobs), reader.blobs);
    let tree = Arc::new(Tree::of_branch(nodes, source.clone(), previous));
    Ok(Checkout { tree, blobs, tip, commit: tip.to_string().into(), source })
}

/// A map of `entries` that shares its memory with `base` wherever the two are equal.
fn sharing<T: Clone + PartialEq>(
    base: Option<&OrdMap<String, T>>,
    mut entries: HashMap<String, T>,
) -> OrdMap<String, T> {
    let mut map = base.cloned().unwrap_or_default();
    for (path, old) in base.into_iter().flatten() {
        match entries.remove(path) {
            Some(new) if new == *old => {}
            Some(new) => _ = map.insert(path.clone(), new),
            None => _ = map.remove(path),
        }
    }
    map.extend(entries);
    map
}

pub fn unreadable_mirror(error: impl std::fmt::Display) -> String {
    format!("its mirror cannot be read: {error}")
}

type Entries = BTreeMap<String, (EntryKind, ObjectId)>;

/// What a path in a commit leads to.
enum PathTarget {
    File(ObjectId),
    /// The folders from the top of the commit down to this one.
    Folder(Vec<ObjectId>),
    Nothing,
    /// A symlink or `..` leads out of the repository.
    Outside,
}

struct Reader<'a> {
    repository: &'a gix::Repository,
    source: &'a str,
    base: Option<&'a Checkout>,
    folders: HashMap<ObjectId, Rc<Entries>>,
    nodes: HashMap<String, Node>,
    blobs: HashMap<String, ObjectId>,
    bytes: u64,
}

impl Reader<'_> {
    /// Adds everything in the last folder of `chain` at `path`. `open` lists the folders that are being added
    /// already, so that a symlink back to one of them does not loop.
    fn add_folder(&mut self, path: &str, chain: &[ObjectId], open: &mut Vec<ObjectId>) -> Result<(), String> {
        let Some(&id) = chain.last().filter(|id| !open.contains(id) && open.len() < MAX_FOLDER_DEPTH) else {
            return Ok(());
        };
        open.push(id);
        for name in self.entries(id)?.keys() {
            if self.is_over_limit() {
                break;
            }
            let child = if path.is_empty() { name.clone() } else { format!("{path}/{name}") };
            let node = match self.resolve(chain.to_vec(), name)? {
                PathTarget::Nothing => continue,
                PathTarget::Outside => {
                    self.unreadable(&child, "this link leads out of the repository; commit the file itself")
                }
                PathTarget::File(blob) => self.file(&child, blob)?,
                PathTarget::Folder(chain) => {
                    self.add_folder(&child, &chain, open)?;
                    Node::Folder
                }
            };
            self.nodes.insert(child, node);
        }
        open.pop();
        Ok(())
    }

    /// Resolves `route` and the symlinks on it, starting in the last folder of `chain`.
    fn resolve(&mut self, mut chain: Vec<ObjectId>, route: &str) -> Result<PathTarget, String> {
        let mut remaining: Vec<String> = route.rsplit('/').map(Into::into).collect();
        let mut links_followed = 0;
        while let (Some(step), Some(&folder)) = (remaining.pop(), chain.last()) {
            match (step.as_str(), self.entries(folder)?.get(&step)) {
                ("" | ".", _) => {}
                ("..", _) => _ = chain.pop(),
                (_, Some(&(EntryKind::Tree, id))) => chain.push(id),
                (_, Some(&(EntryKind::Blob | EntryKind::BlobExecutable, id))) if remaining.is_empty() => {
                    return Ok(PathTarget::File(id));
                }
                (_, Some(&(EntryKind::Link, id))) if links_followed < MAX_LINKS => {
                    let target = self.repository.find_blob(id).map_err(unreadable_mirror)?.take_data();
                    if target.starts_with(b"/") {
                        return Ok(PathTarget::Outside);
                    }
                    links_followed += 1;
                    remaining.extend(String::from_utf8_lossy(&target).rsplit('/').map(Into::into));
                }
                _ => return Ok(PathTarget::Nothing),
            }
        }
        Ok(if chain.is_empty() { PathTarget::Outside } else { PathTarget::Folder(chain) })
    }

    fn entries(&mut self, folder: ObjectId) -> Result<Rc<Entries>, String> {
        if let Some(known) = self.folders.get(&folder) {
            return Ok(known.clone());
        }
        let mut entries = Entries::new();
        for entry in self.repository.find_tree(folder).map_err(unreadable_mirror)?.iter() {
            let entry = entry.map_err(unreadable_mirror)?;
            if let Ok(name) = str::from_utf8(entry.filename()) {
                entries.insert(name.to_owned(), (entry.mode().kind(), entry.object_id()));
            }
        }
        Ok(self.folders.entry(folder).or_insert(Rc::new(entries)).clone())
    }

    fn file(&mut self, path: &str, blob: ObjectId) -> Result<Node, String> {
        let unchanged = self.base.filter(|base| base.blobs.get(path) == Some(&blob));
        let file = match unchanged.and_then(|base| base.tree.nodes.get(path)) {
            Some(Node::File(file)) => file.clone(),
            _ if self.repository.find_header(blob).map_err(unreadable_mirror)?.size() > MAX_FILE_BYTES => {
                return Ok(self.unreadable(path, "cannot be read: it is larger than 64 MiB"));
            }
            _ => Arc::new(File::new(
                Arc::new(FileName { source: String::new(), path: path.to_owned() }),
                self.repository.find_blob(blob).map_err(unreadable_mirror)?.take_data(),
            )),
        };
        self.bytes += file.bytes.len() as u64;
        self.blobs.insert(path.to_owned(), blob);
        Ok(Node::File(file))
    }

    fn is_over_limit(&self) -> bool {
        self.nodes.len() > MAX_ENTRIES || self.bytes > MAX_TOTAL_BYTES
    }

    fn unreadable(&self, path: &str, cause: &str) -> Node {
        let name = Arc::new(FileName { source: self.source.to_owned(), path: path.to_owned() });
        Node::Unreadable(Arc::new(Diagnostic::in_file(&name, cause)))
    }
}
