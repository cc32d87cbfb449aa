//! Reads a path and everything below it from the disk, into nodes.
//!
//! Each file and folder is watched before it is read, so a change either shows in what is read or causes an event.
//!
//! The scanner resolves symlinks itself, one component at a time, and watches each folder on the way. That is how
//! pillard notices when a deployment swaps a `current` link, or Kubernetes swaps the `..data` link of a volume.
//!
//! A scan does not fail. What cannot be read becomes a node that holds the error, and fails only the compiles that
//! need it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::FileType;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, mem};

use foldhash::{HashMap, HashSet};

use super::change::{Change, Event};
use super::lease::Writers;
use super::read::{ChangedFile, ReadOutcome};
use super::watch::{WatchReason, Watcher};
use super::{WatchScope, WatchedPath, read};
use crate::compiler::inputs::denied_in_review;
use crate::config::privilege;
use crate::limits::with_commas;
use crate::sources::folder::sandbox::SandboxRoots;
use crate::sources::folder::unfinished;
use crate::tree::{
    Deferred, File, Kind, MAX_ENTRIES, MAX_FILE_BYTES, MAX_FOLDER_DEPTH, MAX_LINKS, Node, Nodes,
    has_too_many_entries,
};
use crate::value::{Diagnostic, FileName};

/// This also applies to the inventory, which for 100,000 minions is far larger than any SLS file.
const MAX_CONFIG_BYTES: u64 = 1 << 30;

/// In a volume from a ConfigMap or a Secret, each key is a symlink that leads through a symlink of this name.
const KUBERNETES_DATA: &str = "..data";

#[derive(Default)]
pub struct ScanResult {
    pub nodes: BTreeMap<String, Node>,
    /// Files that have no node here, because a writer is expected to finish them soon.
    pub being_written: Vec<WatchedPath>,
    /// Files whose node is an error, because their writer has taken too long.
    pub unfinished: HashSet<WatchedPath>,
    /// Set to the reason if inotify could miss changes to what was scanned. The target is then polled.
    pub unwatchable: Option<String>,
}

pub struct Scanner<'a> {
    watcher: Option<&'a mut Watcher>,
    /// With `None`, files are read without waiting for their writers.
    changes: Option<&'a mut BTreeMap<WatchedPath, Change>>,
    /// The target's nodes before this scan.
    old_nodes: Nodes,
    /// What is assumed to have happened to a file that has no events of its own.
    inherited_event: Event,
    /// Each symlink is read once, so that if it is swapped, the files behind it are all old or all new.
    links: HashMap<PathBuf, Option<PathBuf>>,
    /// The real paths of the folders that are being read, outermost first. They reveal a loop of symlinks.
    open_folders: Vec<PathBuf>,
    pub sandbox: Option<&'a SandboxRoots>,
    /// Whether the files of a tree are left unread until they are used.
    pub defers_files: bool,
    /// Whether the scan runs within [`privilege::raised`], and so may look into hidden folders.
    pub is_privileged: bool,
    result: ScanResult,
}

impl<'a> Scanner<'a> {
    pub fn new(
        watcher: Option<&'a mut Watcher>,
        changes: Option<&'a mut BTreeMap<WatchedPath, Change>>,
    ) -> Self {
        Self {
            watcher,
            changes,
            old_nodes: Nodes::new(),
            inherited_event: Event::NewlyWatched,
            links: HashMap::default(),
            open_folders: Vec::new(),
            sandbox: None,
            defers_files: false,
            is_privileged: false,
            result: ScanResult::default(),
        }
    }

    pub fn scan(&mut self, watched: &WatchedPath, old_nodes: &Nodes) -> ScanResult {
        self.old_nodes = old_nodes.clone();
        let detached = self.watcher.as_mut().map(|watcher| watcher.detach(watched));
        let path = watched.full_path();
        let resolved = match (path.parent(), path.file_name()) {
            // The way to the parent folder is already watched for the parent.
            (Some(parent), Some(name)) if !watched.path.is_empty() => {
                self.resolve_path(PathBuf::new(), parent, None).and_then(|folder| {
                    self.open_folders = vec![folder.clone()];
                    self.resolve_path(folder, Path::new(name), Some(watched))
                })
            }
            _ => self.resolve_path(PathBuf::new(), &path, Some(watched)),
        };
        self.visit(watched, resolved, None);
        self.open_folders.clear();
        if let Some((watcher, ids)) = self.watcher.as_mut().zip(detached) {
            watcher.release(ids);
        }
        if has_too_many_entries(self.result.nodes.len()) {
            let error = io::Error::other(format!(
                "it holds more than {} files and folders",
                with_commas(MAX_ENTRIES)
            ));
            self.result.nodes = BTreeMap::from([(watched.path.clone(), unreadable(watched, &error))]);
        }
        mem::take(&mut self.result)
    }

    /// Adds the node for one path. The caller passes `file_type` if the folder's listing has given it, which saves
    /// a system call.
    fn visit(&mut self, watched: &WatchedPath, resolved: io::Result<PathBuf>, file_type: Option<FileType>) {
        let node = match resolved.and_then(|path| self.read(watched, &path, file_type)) {
            Ok(Some(node)) => node,
            Ok(None) => return,
            Err(error) if is_not_found(&error) => return,
            Err(error) => unreadable(watched, &error),
        };
        self.result.nodes.insert(watched.path.clone(), node);
    }

    fn read(
        &mut self,
        watched: &WatchedPath,
        path: &Path,
        file_type: Option<FileType>,
    ) -> io::Result<Option<Node>> {
        if watched.target.scope == WatchScope::Tree
            && self.sandbox.is_some_and(|sandbox| !sandbox.contains(path))
        {
            let denied =
                denied_in_review(&format!("{}, a link that leads out of the roots,", file_name(watched)));
            return Ok(Some(Node::Unreadable(Arc::new(Diagnostic {
                file: Some(file_name(watched)),
                ..denied
            }))));
        }
        let kind = match file_type {
            Some(file_type) => file_type,
            None => fs::metadata(path)?.file_type(),
        };
        let scope = watched.target.scope;
        let unopened = || {
            let kind = if kind.is_dir() {
                Kind::Folder
            } else if kind.is_file() {
                Kind::File
            } else {
                Kind::Other
            };
            Ok(Some(Node::Unopened { kind, is_link: watched.full_path().is_symlink() }))
        };
        match scope {
            WatchScope::OnDemandKind => unopened(),
            WatchScope::Activity => {
                self.watch(path, WatchReason::Folder, watched);
                Ok(None)
            }
            WatchScope::OnDemandDir if !watched.path.is_empty() => unopened(),
            WatchScope::ConfigFile | WatchScope::OnDemandFile if kind.is_dir() => Ok(Some(Node::Folder)),
            WatchScope::ConfigDir if !watched.path.is_empty() => Ok(Some(Node::Other)),
            _ if kind.is_dir() => {
                self.read_folder(watched, path)?;
                Ok(Some(Node::Folder))
            }
            // A privileged read is not deferred, since the capability would be switched off again by then.
            WatchScope::Tree if kind.is_file() && self.defers_files && !self.is_privileged => {
                Ok(Some(deferred(watched.clone(), path.into())))
            }
            WatchScope::ConfigFile | WatchScope::OnDemandFile | WatchScope::Tree if kind.is_file() => {
                self.read_file(watched, path)
            }
            _ => Ok(Some(Node::Other)),
        }
    }

    fn read_folder(&mut self, watched: &WatchedPath, path: &Path) -> io::Result<()> {
        let leads_back_up = self.open_folders.iter().any(|open| open.starts_with(path));
        if leads_back_up || has_too_many_entries(self.result.nodes.len()) {
            return Ok(());
        }
        if watched.path.matches('/').count() >= MAX_FOLDER_DEPTH {
            return Err(io::Error::other(format!("folders nest more than {MAX_FOLDER_DEPTH} deep")));
        }
        self.watch(path, WatchReason::Folder, watched);
        let entries = fs::read_dir(path)?.collect::<io::Result<Vec<_>>>()?;
        self.open_folders.push(path.to_owned());
        let outer = self.inherited_event;
        self.inherited_event = self.event_below(watched, entries.len());
        for entry in &entries {
            let name = entry.file_name();
            match (watched.child(&name), entry.file_type()) {
                (Some(child), Ok(kind)) if !kind.is_symlink() => {
                    self.visit(&child, Ok(entry.path()), Some(kind).filter(FileType::is_file))
                }
                (Some(child), _) => self.visit_link(&child, path, Path::new(&name)),
                (None, _) if name == KUBERNETES_DATA => self.visit_unlinked_keys(watched, path, &entries),
                (None, _) => {}
            }
        }
        self.inherited_event = outer;
        self.open_folders.pop();
        Ok(())
    }

    /// The event to assume for the entries of a folder that have no events of their own.
    fn event_below(&self, folder: &WatchedPath, entries: usize) -> Event {
        let own = self.changes.as_ref().and_then(|changes| changes.get(folder));
        match own.map_or(self.inherited_event, |change| change.state) {
            // A program that has made several entries before the watch began is copying a folder. Unlike
            // `mkdir new && command > new/file`, that does not stall, so its files get the shorter wait.
            Event::NewFolder if entries > 1 => Event::NewlyWatched,
            event @ (Event::NewFolder | Event::NewlyWatched | Event::QueueOverflowed | Event::Polled) => {
                event
            }
            _ => Event::AncestorReplaced,
        }
    }

    fn visit_link(&mut self, watched: &WatchedPath, folder: &Path, route: &Path) {
        let resolved = self.resolve_path(folder.to_owned(), route, Some(watched));
        if resolved.as_ref().is_err_and(is_not_found) {
            // A dangling symlink gets a node, because polling looks only at nodes, and its target may yet appear.
            self.result.nodes.insert(watched.path.clone(), Node::Other);
        }
        self.visit(watched, resolved, None);
    }

    /// Visits the keys in `..data` that have no symlink yet. Kubernetes swaps `..data` first, and only then links
    /// the keys that are new.
    fn visit_unlinked_keys(&mut self, watched: &WatchedPath, folder: &Path, linked: &[fs::DirEntry]) {
        let data = self.resolve_path(folder.to_owned(), Path::new(KUBERNETES_DATA), Some(watched));
        let linked: HashSet<_> = linked.iter().map(fs::DirEntry::file_name).collect();
        for name in data.and_then(fs::read_dir).into_iter().flatten().flatten().map(|key| key.file_name()) {
            if let Some(child) = watched.child(&name).filter(|_| !linked.contains(&name)) {
                self.visit_link(&child, folder, Path::new(&name));
            }
        }
    }

    fn read_file(&mut self, watched: &WatchedPath, path: &Path) -> io::Result<Option<Node>> {
        self.watch(path, WatchReason::File, watched);
        let limit =
            if watched.target.scope == WatchScope::ConfigFile { MAX_CONFIG_BYTES } else { MAX_FILE_BYTES };
        let node_of = |bytes| Node::File(Arc::new(File::new(file_name(watched), bytes)));
        let Some(changes) = &self.changes else { return Ok(Some(node_of(read::read_as_is(path, limit)?))) };
        let mut change = changes.get(watched).copied().unwrap_or_else(|| Change::new(self.inherited_event));
        if change.has_writer() {
            self.watch(path, WatchReason::Opens, watched);
        }
        let old = self.old_nodes.get(&watched.path).filter(|node| matches!(node, Node::File(_)));
        let file = ChangedFile {
            path,
            is_behind_link: change.state == Event::Created && watched.full_path().is_symlink(),
            limit,
            change: &mut change,
            is_last_version: &|bytes| old.is_some_and(|old| *old == node_of(bytes.to_vec())),
        };
        let node = match file.read()? {
            ReadOutcome::Finished(bytes) => return Ok(Some(node_of(bytes))),
            ReadOutcome::BeingWritten => {
                self.result.being_written.push(watched.clone());
                None
            }
            ReadOutcome::Unfinished => {
                self.result.unfinished.insert(watched.clone());
                let error = unfinished::error(&file_name(watched), change.writers == Some(Writers::Some));
                Some(Node::Unfinished(Arc::new(error)))
            }
        };
        if let Some(changes) = &mut self.changes {
            changes.insert(watched.clone(), change);
        }
        Ok(node)
    }

    /// Resolves `route`, starting in the folder `current`, and returns the real path. If `watched` is given, each
    /// folder on the way is watched for it.
    fn resolve_path(
        &mut self,
        mut current: PathBuf,
        route: &Path,
        watched: Option<&WatchedPath>,
    ) -> io::Result<PathBuf> {
        let mut remaining: Vec<OsString> = route.iter().rev().map(Into::into).collect();
        let mut links_followed = 0;
        while let Some(step) = remaining.pop() {
            match step.to_str() {
                Some("/") => current = step.into(),
                Some(".") => {}
                Some("..") => _ = current.pop(),
                _ => {
                    let next = current.join(&step);
                    if let Some(watched) = watched {
                        let watch_reason = if remaining.is_empty() {
                            WatchReason::LastStep(step.clone())
                        } else {
                            WatchReason::Step(step.clone())
                        };
                        self.watch(&current, watch_reason, watched);
                    }
                    let target = self.link_target(&next).or_else(|error| {
                        // This may be a key that Kubernetes is about to link.
                        let key = Path::new(KUBERNETES_DATA).join(step);
                        if is_not_found(&error) && current.join(&key).exists() {
                            Ok(Some(key))
                        } else {
                            Err(error)
                        }
                    });
                    match target? {
                        Some(_) if links_followed == MAX_LINKS => return Err(ErrorKind::NotFound.into()),
                        Some(target) => {
                            links_followed += 1;
                            remaining.extend(target.iter().rev().map(Into::into));
                        }
                        None => current = next,
                    }
                }
            }
        }
        Ok(current)
    }

    fn link_target(&mut self, path: &Path) -> io::Result<Option<PathBuf>> {
        // A folder that the systemd unit hides is followed as if it were a symlink to its real content, so that
        // both are watched.
        if self.is_privileged
            && let Some(uncovered) = privilege::uncover(path)?
        {
            return Ok(Some(uncovered));
        }
        if let Some(known) = self.links.get(path) {
            return Ok(known.clone());
        }
        let target = match fs::read_link(path) {
            Err(error) if error.kind() == ErrorKind::InvalidInput => None,
            target => Some(target?),
        };
        self.links.insert(path.to_owned(), target.clone());
        Ok(target)
    }

    fn watch(&mut self, path: &Path, watch_reason: WatchReason, watched: &WatchedPath) {
        if let Some(watcher) = &mut self.watcher
            && let Err(reason) = watcher.watch(path, watch_reason, watched)
        {
            self.result.unwatchable = Some(reason);
        }
    }
}

fn deferred(watched: WatchedPath, path: PathBuf) -> Node {
    Node::Deferred(Deferred::new(move || match read::read_as_is(&path, MAX_FILE_BYTES) {
        Ok(bytes) => Node::File(Arc::new(File::new(file_name(&watched), bytes))),
        Err(error) => unreadable(&watched, &error),
    }))
}

fn is_not_found(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::InvalidFilename)
}

fn file_name(watched: &WatchedPath) -> Arc<FileName> {
    if watched.path.is_empty() {
        return FileName::standalone(&watched.target.path);
    }
    Arc::new(FileName { source: watched.target.path.display().to_string(), path: watched.path.clone() })
}

fn unreadable(watched: &WatchedPath, error: &io::Error) -> Node {
    let hint = if error.kind() == ErrorKind::PermissionDenied { "; let pillard's user read it" } else { "" };
    let cause = format!("cannot be read: {error}{hint}");
    Node::Unreadable(Arc::new(Diagnostic::in_file(&file_name(watched), cause)))
}
