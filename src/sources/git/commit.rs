//! Reads the files of a commit into a [`Tree`], straight from git's objects and without a work tree.
//!
//! A checkout starts as a copy of another, which is the branch's previous one or that of a similar branch. Both are
//! persistent maps, so only the paths that differ take memory, and only their blobs are read. From the previous one,
//! only the folders that differ are visited.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use gix::ObjectId;
use imbl::OrdMap;

use super::reader::{Link, MAX_TOTAL_BYTES, Reader, is_over_limit};
use crate::compiler::keys::TreeSpec;
use crate::limits::with_commas;
use crate::tree::{MAX_ENTRIES, Node, Nodes, Tree, self_and_ancestors};
use crate::value::Text;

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
    pub(super) objects: Objects,
}

/// What the paths of a checkout are in git.
#[derive(Clone, Default)]
pub(super) struct Objects {
    /// The folder that was read, unless it is missing or too large.
    folder: Option<ObjectId>,
    pub blobs: OrdMap<String, ObjectId>,
    pub links: BTreeMap<String, Link>,
    bytes: u64,
}

/// The checkout that a new one shares its unchanged files with.
#[derive(Clone, Copy, Default)]
pub enum Base<'a> {
    #[default]
    None,
    /// Another commit of the same branch, read with the same root and mountpoint.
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
    read_as(repository, tip, source, spec, base).map_err(unreadable_mirror)
}

/// Like [`read`], with the files named after `source` and not after a URL.
pub fn read_as(
    repository: &gix::Repository,
    tip: ObjectId,
    source: String,
    spec: &TreeSpec,
    base: Base,
) -> gix::Result<Checkout> {
    let (base, previous) = match base {
        Base::None => (None, None),
        Base::Previous(checkout) => (Some(checkout), Some(checkout)),
        Base::OtherBranch(checkout) => (Some(checkout), None),
    };
    let tagged = repository.find_object(tip)?.peel_tags_to_end()?;
    // A tag may point at a single blob, which has no tree.
    let top = if tagged.kind.is_blob() { None } else { Some(tagged.peel_to_tree()?.id) };
    let mut reader = Reader::new(repository, &source, base);
    let chain = reader.find_folder(top, &spec.root)?;
    let (mut nodes, mut objects) = match (&chain, previous.and_then(|it| Some((it, it.objects.folder?)))) {
        (None, _) => Default::default(),
        (Some(chain), Some((previous, earlier))) => {
            reader.update_folder(&spec.mountpoint, earlier, chain, &mut Vec::new())?;
            updated(previous, &mut reader)
        }
        (Some(chain), None) => {
            reader
                .nodes
                .extend(self_and_ancestors(&spec.mountpoint).map(|path| (path.to_owned(), Node::Folder)));
            reader.add_folder(&spec.mountpoint, chain, &mut Vec::new())?;
            whole(base, &mut reader)
        }
    };
    objects.folder = chain.and_then(|chain| chain.last().copied());
    if is_over_limit(nodes.len(), objects.bytes) {
        let cause = format!(
            "it holds more than {} files and folders, or {} GiB; point `root` at the pillar's own folder",
            with_commas(MAX_ENTRIES),
            MAX_TOTAL_BYTES >> 30
        );
        (nodes, objects) = (Nodes::unit(String::new(), reader.unreadable("", &cause)), Objects::default());
    }
    let tree = Arc::new(Tree::of_branch(nodes, source.clone(), previous.map(|it| &*it.tree)));
    Ok(Checkout { tree, objects, tip, commit: tip.to_string().into(), source })
}

/// Takes all that the reader has found.
fn whole(base: Option<&Checkout>, reader: &mut Reader) -> (Nodes, Objects) {
    let nodes = sharing(base.map(|base| &base.tree.nodes), std::mem::take(&mut reader.nodes));
    let blobs = sharing(base.map(|base| &base.objects.blobs), std::mem::take(&mut reader.blobs));
    (nodes, Objects { folder: None, blobs, links: std::mem::take(&mut reader.links), bytes: reader.bytes })
}

/// Applies the differences that the reader has found.
fn updated(previous: &Checkout, reader: &mut Reader) -> (Nodes, Objects) {
    let (mut nodes, mut objects) = (previous.tree.nodes.clone(), previous.objects.clone());
    for removed in &reader.removed {
        let folder = format!("{removed}/");
        let inside = previous.tree.nodes.range(folder.clone()..).map(|(path, _)| path);
        for path in inside.take_while(|path| path.starts_with(&folder)).chain([removed]) {
            if let Some(Node::File(file)) = nodes.remove(path) {
                objects.bytes -= file.bytes.len() as u64;
            }
            objects.blobs.remove(path);
        }
        let inside = objects.links.range(folder.clone()..).map(|(path, _)| path.clone());
        for path in
            Vec::from_iter(inside.take_while(|path| path.starts_with(&folder))).iter().chain([removed])
        {
            objects.links.remove(path);
        }
    }
    nodes.extend(reader.nodes.drain());
    objects.blobs.extend(reader.blobs.drain());
    objects.links.append(&mut reader.links);
    objects.bytes += reader.bytes;
    (nodes, objects)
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
