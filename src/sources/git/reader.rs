//! Walks the folders of one commit, and collects its files for a checkout.
//!
//! Symlinks are resolved within the commit. One that leads out of the repository becomes an error, so a commit
//! cannot make pillard read this host's files.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use gix::ObjectId;
use gix::objs::tree::{EntryKind, EntryRef};
use itertools::Itertools;

use super::commit::Checkout;
use crate::tree::{File, MAX_FILE_BYTES, MAX_FOLDER_DEPTH, MAX_LINKS, Node, has_too_many_entries};
use crate::value::{Diagnostic, FileName};

pub(super) const MAX_TOTAL_BYTES: u64 = 1 << 30;

/// An entry whose content is not in its own object, and so can change while the entry does not.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Link {
    Symbolic,
    Submodule(ObjectId),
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

pub(super) struct Reader<'a> {
    repository: &'a gix::Repository,
    source: &'a str,
    base: Option<&'a Checkout>,
    folders: HashMap<ObjectId, Rc<Entries>>,
    pub nodes: HashMap<String, Node>,
    pub blobs: HashMap<String, ObjectId>,
    pub links: BTreeMap<String, Link>,
    pub bytes: u64,
    /// The paths of the base that [`Reader::update_folder`] has found to be gone or replaced, with all below them.
    pub removed: Vec<String>,
}

pub(super) fn is_over_limit(nodes: usize, bytes: u64) -> bool {
    has_too_many_entries(nodes) || bytes > MAX_TOTAL_BYTES
}

impl<'a> Reader<'a> {
    pub fn new(repository: &'a gix::Repository, source: &'a str, base: Option<&'a Checkout>) -> Self {
        Self {
            repository,
            source,
            base,
            folders: HashMap::default(),
            nodes: HashMap::default(),
            blobs: HashMap::default(),
            links: BTreeMap::new(),
            bytes: 0,
            removed: Vec::new(),
        }
    }

    /// The folders from `top` down to the one at `route`, if there is one.
    pub fn find_folder(&mut self, top: Option<ObjectId>, route: &str) -> gix::Result<Option<Vec<ObjectId>>> {
        let found = self.resolve(Vec::from_iter(top), route)?;
        Ok(if let PathTarget::Folder(chain) = found { Some(chain) } else { None })
    }

    /// Adds everything in the last folder of `chain` at `path`. `open` lists the folders that are being added
    /// already, so that a symlink back to one of them does not loop.
    pub fn add_folder(
        &mut self,
        path: &str,
        chain: &[ObjectId],
        open: &mut Vec<ObjectId>,
    ) -> gix::Result<()> {
        let Some(&id) = chain.last().filter(|id| !open.contains(id)) else {
            return Ok(());
        };
        open.push(id);
        for (name, entry) in self.entries(id)?.iter() {
            self.add_entry(path, name, *entry, chain, open)?;
        }
        open.pop();
        Ok(())
    }

    /// Like [`Reader::add_folder`], but takes only what may differ from the base, which has the folder `earlier` there.
    pub fn update_folder(
        &mut self,
        path: &str,
        earlier: ObjectId,
        chain: &[ObjectId],
        open: &mut Vec<ObjectId>,
    ) -> gix::Result<()> {
        let Some(&id) = chain.last().filter(|_| !self.is_over_limit()) else {
            return Ok(());
        };
        if id == earlier && !self.had_links_in(path) {
            return Ok(());
        }
        open.push(id);
        let (old, new) = (self.repository.find_tree(earlier)?, self.repository.find_tree(id)?);
        for pair in old.decode()?.entries.into_iter().merge_join_by(new.decode()?.entries, EntryRef::cmp) {
            let (old, new) = pair.left_and_right();
            if old == new && old.is_some_and(|entry| entry.mode.is_blob()) {
                continue;
            }
            let Some(Ok(name)) = old.or(new).map(|entry| str::from_utf8(entry.filename)) else { continue };
            let child = join(path, name);
            if let Some((old, new)) =
                old.zip(new).filter(|(old, new)| old.mode.is_tree() && new.mode.is_tree())
                && open.len() <= MAX_FOLDER_DEPTH
            {
                self.update_folder(&child, old.oid.into(), &[chain, &[new.oid.into()]].concat(), open)?;
                self.nodes.insert(child, Node::Folder);
                continue;
            }
            self.removed.extend(old.map(|_| child));
            if let Some(new) = new {
                self.add_entry(path, name, (new.mode.kind(), new.oid.into()), chain, open)?;
            }
        }
        open.pop();
        Ok(())
    }

    fn had_links_in(&self, folder: &str) -> bool {
        let prefix = join(folder, "");
        let next = self.base.and_then(|base| base.objects.links.range(prefix.clone()..).next());
        next.is_some_and(|(path, _)| path.starts_with(&prefix))
    }

    fn add_entry(
        &mut self,
        folder: &str,
        name: &str,
        (kind, id): (EntryKind, ObjectId),
        chain: &[ObjectId],
        open: &mut Vec<ObjectId>,
    ) -> gix::Result<()> {
        if self.is_over_limit() {
            return Ok(());
        }
        let path = join(folder, name);
        let target = match kind {
            EntryKind::Blob | EntryKind::BlobExecutable => PathTarget::File(id),
            EntryKind::Tree => PathTarget::Folder([chain, &[id]].concat()),
            EntryKind::Link => {
                self.links.insert(path.clone(), Link::Symbolic);
                self.resolve(chain.to_vec(), name)?
            }
            EntryKind::Commit => {
                self.links.insert(path.clone(), Link::Submodule(id));
                PathTarget::Nothing
            }
        };
        let node = match target {
            PathTarget::Nothing => return Ok(()),
            PathTarget::Outside => {
                self.unreadable(&path, "this link leads out of the repository; commit the file itself")
            }
            PathTarget::File(blob) => self.file(&path, blob)?,
            // `open` begins with the root, so its length is the depth of this folder below the root.
            PathTarget::Folder(_) if open.len() > MAX_FOLDER_DEPTH => self.unreadable(
                &path,
                &format!("cannot be read: folders nest more than {MAX_FOLDER_DEPTH} deep"),
            ),
            PathTarget::Folder(chain) => {
                self.add_folder(&path, &chain, open)?;
                Node::Folder
            }
        };
        self.nodes.insert(path, node);
        Ok(())
    }

    /// Resolves `route` and the symlinks on it, starting in the last folder of `chain`.
    fn resolve(&mut self, mut chain: Vec<ObjectId>, route: &str) -> gix::Result<PathTarget> {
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
                    let target = self.repository.find_blob(id)?.take_data();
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

    fn entries(&mut self, folder: ObjectId) -> gix::Result<Rc<Entries>> {
        if let Some(known) = self.folders.get(&folder) {
            return Ok(known.clone());
        }
        let mut entries = Entries::new();
        for entry in self.repository.find_tree(folder)?.iter() {
            let entry = entry?;
            if let Ok(name) = str::from_utf8(entry.filename()) {
                entries.insert(name.to_owned(), (entry.mode().kind(), entry.object_id()));
            }
        }
        Ok(self.folders.entry(folder).or_insert(Rc::new(entries)).clone())
    }

    fn file(&mut self, path: &str, blob: ObjectId) -> gix::Result<Node> {
        let unchanged = self.base.filter(|base| base.objects.blobs.get(path) == Some(&blob));
        let file = match unchanged.and_then(|base| base.tree.nodes.get(path)) {
            Some(Node::File(file)) => file.clone(),
            _ if self.repository.find_header(blob)?.size() > MAX_FILE_BYTES => {
                let cause = format!("cannot be read: it is larger than {} MiB", MAX_FILE_BYTES >> 20);
                return Ok(self.unreadable(path, &cause));
            }
            _ => Arc::new(File::new(
                Arc::new(FileName { source: String::new(), path: path.to_owned() }),
                self.repository.find_blob(blob)?.take_data(),
            )),
        };
        self.bytes += file.bytes.len() as u64;
        self.blobs.insert(path.to_owned(), blob);
        Ok(Node::File(file))
    }

    fn is_over_limit(&self) -> bool {
        is_over_limit(self.nodes.len(), self.bytes)
    }

    pub fn unreadable(&self, path: &str, cause: &str) -> Node {
        let name = Arc::new(FileName { source: self.source.to_owned(), path: path.to_owned() });
        Node::Unreadable(Arc::new(Diagnostic::in_file(&name, cause)))
    }
}

fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.into() } else { format!("{folder}/{name}") }
}
