//! Reads a place and all below it from the disk, watching each thing before it is read.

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
use super::read::{ChangedFile, Content};
use super::watch::{Role, Watcher};
use super::{WatchScope, WatchedPath, read};
use crate::compiler::inputs::denied_in_review;
use crate::config::privilege;
use crate::sources::folder::sandbox::SandboxRoots;
use crate::sources::folder::unfinished;
use crate::tree::{
    Deferred, File, Kind, MAX_ENTRIES, MAX_FILE_BYTES, MAX_FOLDER_DEPTH, MAX_LINKS, Node, Nodes,
};
use crate::value::{Diagnostic, FileName};

const KUBERNETES_DATA: &str = "..data";

#[derive(Default)]
pub struct Findings {
    pub nodes: BTreeMap<String, Node>,
    /// Files that have no node here, because a writer is expected to finish them soon.
    pub being_written: Vec<WatchedPath>,
    /// Files whose node is an error, because their writer has taken too long.
    pub unfinished: HashSet<WatchedPath>,
    /// Why changes to what was found could go unnoticed.
    pub unwatchable: Option<String>,
}

pub struct Scanner<'a> {
    watcher: Option<&'a mut Watcher>,
    /// `None` reads files as they are, writers or not.
    changes: Option<&'a mut BTreeMap<WatchedPath, Change>>,
    /// The nodes of the subject before this scan.
    old_nodes: Nodes,
    /// What is assumed to have happened to a file that has no events of its own.
    inherited: Event,
    /// Each link is read once, so that all the files behind a swapped link come from one side of it.
    links: HashMap<PathBuf, Option<PathBuf>>,
    open_folders: Vec<PathBuf>,
    pub sandbox: Option<&'a SandboxRoots>,
    pub defers_files: bool,
    /// Whether the scan runs within [`privilege::raised`], and so may look into hidden folders.
    pub is_privileged: bool,
    findings: Findings,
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
            inherited: Event::Unwatched,
            links: HashMap::default(),
            open_folders: Vec::new(),
            sandbox: None,
            defers_files: false,
            is_privileged: false,
            findings: Findings::default(),
        }
    }

    pub fn scan(&mut self, place: &WatchedPath, old_nodes: &Nodes) -> Findings {
        self.old_nodes = old_nodes.clone();
        let detached = self.watcher.as_mut().map(|watcher| watcher.detach(place));
        let path = place.full_path();
        let resolved = match (path.parent(), path.file_name()) {
            // The way to the parent is the parent's to watch.
            (Some(parent), Some(name)) if !place.path.is_empty() => {
                self.follow(PathBuf::new(), parent, None).and_then(|folder| {
                    self.open_folders = vec![folder.clone()];
                    self.follow(folder, Path::new(name), Some(place))
                })
            }
            _ => self.follow(PathBuf::new(), &path, Some(place)),
        };
        self.visit(place, resolved, None);
        self.open_folders.clear();
        if let Some((watcher, ids)) = self.watcher.as_mut().zip(detached) {
            watcher.release(ids);
        }
        if self.findings.nodes.len() > MAX_ENTRIES {
            let error = io::Error::other("it holds more than a million files");
            self.findings.nodes = BTreeMap::from([(place.path.clone(), unreadable(place, &error))]);
        }
        mem::take(&mut self.findings)
    }

    /// A `kind` that the folder has told saves a system call.
    fn visit(&mut self, place: &WatchedPath, resolved: io::Result<PathBuf>, kind: Option<FileType>) {
        let node = match resolved.and_then(|path| self.read(place, &path, kind)) {
            Ok(Some(node)) => node,
            Ok(None) => return,
            Err(error) if is_absence(&error) => return,
            Err(error) => unreadable(place, &error),
        };
        self.findings.nodes.insert(place.path.clone(), node);
    }

    fn read(&mut self, place: &WatchedPath, path: &Path, kind: Option<FileType>) -> io::Result<Option<Node>> {
        if place.target.scope == WatchScope::Tree && self.sandbox.is_some_and(|sandbox| !sandbox.holds(path))
        {
            let denied =
                denied_in_review(&format!("{}, a link that leads out of the roots,", file_name(place)));
            return Ok(Some(Node::Unreadable(Arc::new(Diagnostic {
                file: Some(file_name(place)),
                ..denied
            }))));
        }
        let kind = kind.map_or_else(|| fs::metadata(path).map(|found| found.file_type()), Ok)?;
        let scope = place.target.scope;
        let unopened = || {
            let kind = if kind.is_dir() {
                Kind::Folder
            } else if kind.is_file() {
                Kind::File
            } else {
                Kind::Other
            };
            Ok(Some(Node::Unopened { kind, is_link: place.full_path().is_symlink() }))
        };
        match scope {
            WatchScope::OnDemandKind => unopened(),
            WatchScope::Activity => {
                self.watch(path, Role::Folder, place);
                Ok(None)
            }
            WatchScope::OnDemandDir if !place.path.is_empty() => unopened(),
            WatchScope::ConfigFile | WatchScope::OnDemandFile if kind.is_dir() => Ok(Some(Node::Folder)),
            WatchScope::ConfigDir if !place.path.is_empty() => Ok(Some(Node::Other)),
            _ if kind.is_dir() => self.read_folder(place, path).map(|()| Some(Node::Folder)),
            // A deferred read would come after the capability has been switched off again.
            WatchScope::Tree if kind.is_file() && self.defers_files && !self.is_privileged => {
                Ok(Some(deferred(place.clone(), path.into())))
            }
            WatchScope::ConfigFile | WatchScope::OnDemandFile | WatchScope::Tree if kind.is_file() => {
                self.read_file(place, path)
            }
            _ => Ok(Some(Node::Other)),
        }
    }

    fn read_folder(&mut self, place: &WatchedPath, path: &Path) -> io::Result<()> {
        let leads_back_up = self.open_folders.iter().any(|open| open.starts_with(path));
        if leads_back_up || self.findings.nodes.len() > MAX_ENTRIES {
            return Ok(());
        }
        if place.path.matches('/').count() >= MAX_FOLDER_DEPTH {
            return Err(io::Error::other("folders nest more than 100 deep"));
        }
        self.watch(path, Role::Folder, place);
        let entries = fs::read_dir(path)?.collect::<io::Result<Vec<_>>>()?;
        self.open_folders.push(path.to_owned());
        let outer = self.inherited;
        self.inherited = self.event_below(place, entries.len());
        for entry in &entries {
            let name = entry.file_name();
            match (place.child(&name), entry.file_type()) {
                (Some(child), Ok(kind)) if !kind.is_symlink() => {
                    self.visit(&child, Ok(entry.path()), Some(kind).filter(FileType::is_file))
                }
                (Some(child), _) => self.visit_link(&child, path, Path::new(&name)),
                (None, _) if name == KUBERNETES_DATA => self.visit_unlinked_keys(place, path, &entries),
                (None, _) => {}
            }
        }
        self.inherited = outer;
        self.open_folders.pop();
        Ok(())
    }

    /// What a folder's own event says about the entries in it.
    fn event_below(&self, folder: &WatchedPath, entries: usize) -> Event {
        let own = self.changes.as_ref().and_then(|changes| changes.get(folder));
        match own.map_or(self.inherited, |change| change.state) {
            // A program that has made several entries in the instant before the watch began is copying, and
            // unlike `mkdir new && command > new/file`, does not stall.
            Event::NewFolder if entries > 1 => Event::Unwatched,
            event @ (Event::NewFolder | Event::Unwatched | Event::Lost | Event::Polled) => event,
            _ => Event::Rerouted,
        }
    }

    fn visit_link(&mut self, place: &WatchedPath, folder: &Path, route: &Path) {
        let resolved = self.follow(folder.to_owned(), route, Some(place));
        if resolved.as_ref().is_err_and(is_absence) {
            // Comparing metadata looks only at what has a node, and the target may yet appear.
            self.findings.nodes.insert(place.path.clone(), Node::Other);
        }
        self.visit(place, resolved, None);
    }

    /// Kubernetes swaps `..data` first, and only then links the keys that are new.
    fn visit_unlinked_keys(&mut self, place: &WatchedPath, folder: &Path, linked: &[fs::DirEntry]) {
        let data = self.follow(folder.to_owned(), Path::new(KUBERNETES_DATA), Some(place));
        let linked: HashSet<_> = linked.iter().map(fs::DirEntry::file_name).collect();
        for name in data.and_then(fs::read_dir).into_iter().flatten().flatten().map(|key| key.file_name()) {
            if let Some(child) = place.child(&name).filter(|_| !linked.contains(&name)) {
                self.visit_link(&child, folder, Path::new(&name));
            }
        }
    }

    fn read_file(&mut self, place: &WatchedPath, path: &Path) -> io::Result<Option<Node>> {
        self.watch(path, Role::File, place);
        // An inventory of 100,000 minions is far larger than any SLS file.
        let limit = if place.target.scope == WatchScope::ConfigFile { 1 << 30 } else { MAX_FILE_BYTES };
        let node_of = |bytes| Node::File(Arc::new(File::new(file_name(place), bytes)));
        let Some(changes) = &self.changes else { return Ok(Some(node_of(read::read_plainly(path, limit)?))) };
        let mut change = changes.get(place).copied().unwrap_or_else(|| Change::new(self.inherited));
        if change.has_writer() {
            self.watch(path, Role::Opens, place);
        }
        let old = self.old_nodes.get(&place.path).filter(|node| matches!(node, Node::File(_)));
        let file = ChangedFile {
            path,
            is_behind_link: change.state == Event::Created && place.full_path().is_symlink(),
            limit,
            change: &mut change,
            is_last_version: &|bytes| old.is_some_and(|old| *old == node_of(bytes.to_vec())),
        };
        let node = match file.read()? {
            Content::Finished(bytes) => return Ok(Some(node_of(bytes))),
            Content::BeingWritten => {
                self.findings.being_written.push(place.clone());
                None
            }
            Content::Unfinished => {
                self.findings.unfinished.insert(place.clone());
                let error = unfinished::error(&file_name(place), change.writers == Some(Writers::Some));
                Some(Node::Unfinished(Arc::new(error)))
            }
        };
        if let Some(changes) = &mut self.changes {
            changes.insert(place.clone(), change);
        }
        Ok(node)
    }

    /// Resolves `route` from the folder `at`, and watches each step for `place`.
    fn follow(&mut self, mut at: PathBuf, route: &Path, place: Option<&WatchedPath>) -> io::Result<PathBuf> {
        let mut ahead: Vec<OsString> = route.iter().rev().map(Into::into).collect();
        let mut links_followed = 0;
        while let Some(step) = ahead.pop() {
            match step.to_str() {
                Some("/") => at = step.into(),
                Some(".") => {}
                Some("..") => _ = at.pop(),
                _ => {
                    let next = at.join(&step);
                    if let Some(place) = place {
                        self.watch(
                            &at,
                            if ahead.is_empty() {
                                Role::LastStep(step.clone())
                            } else {
                                Role::Step(step.clone())
                            },
                            place,
                        );
                    }
                    let target = self.link_target(&next).or_else(|error| {
                        // This may be a key that Kubernetes is about to link.
                        let key = Path::new(KUBERNETES_DATA).join(step);
                        if is_absence(&error) && at.join(&key).exists() { Ok(Some(key)) } else { Err(error) }
                    });
                    match target? {
                        Some(_) if links_followed == MAX_LINKS => return Err(ErrorKind::NotFound.into()),
                        Some(target) => {
                            links_followed += 1;
                            ahead.extend(target.iter().rev().map(Into::into));
                        }
                        None => at = next,
                    }
                }
            }
        }
        Ok(at)
    }

    fn link_target(&mut self, path: &Path) -> io::Result<Option<PathBuf>> {
        // A hidden folder is followed as if it were a link to its content, so that both are watched.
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

    fn watch(&mut self, path: &Path, role: Role, place: &WatchedPath) {
        if let Some(Err(reason)) = self.watcher.as_mut().map(|watcher| watcher.watch(path, role, place)) {
            self.findings.unwatchable = Some(reason);
        }
    }
}

fn deferred(place: WatchedPath, path: PathBuf) -> Node {
    Node::Deferred(Deferred::new(move || match read::read_plainly(&path, MAX_FILE_BYTES) {
        Ok(bytes) => Node::File(Arc::new(File::new(file_name(&place), bytes))),
        Err(error) => unreadable(&place, &error),
    }))
}

fn is_absence(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::InvalidFilename)
}

fn file_name(place: &WatchedPath) -> Arc<FileName> {
    if place.path.is_empty() {
        return FileName::standalone(&place.target.path);
    }
    Arc::new(FileName { source: place.target.path.display().to_string(), path: place.path.clone() })
}

fn unreadable(place: &WatchedPath, error: &io::Error) -> Node {
    let cure = if error.kind() == ErrorKind::PermissionDenied { "; let pillard's user read it" } else { "" };
    Node::Unreadable(Arc::new(Diagnostic::in_file(
        &file_name(place),
        format!("cannot be read: {error}{cure}"),
    )))
}
