//! Reads the files and folders that a template or an external pillar names by path.
//!
//! A path normally comes from the snapshot, like every other file of the compile. Once the compile has run a command,
//! a path is read as it is now instead, because in Salt a template sees what its command wrote.
//!
//! Two cases never reach the disk. A path into the git remote that is being compiled is looked up in that remote's
//! tree, and in a review only paths inside the roots can be read.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::context::CompileContext;
use super::key::{InputKey, InputValue};
use super::{Inputs, Sink};
use crate::compiler::View;
use crate::compiler::keys::{PathLookup, PathQuery, ReadPath, UnwatchIfGone};
use crate::config::{ANY_ENV, Folders, expand_glob};
use crate::limits::with_commas;
use crate::pattern::{glob, path};
use crate::tree::{Child, File, Kind, Listing, Tree};
use crate::value::{Diagnostic, ErrorKind, FileName, Text};

/// Whether a change of a path would be noticed.
#[derive(PartialEq)]
pub(super) enum Watched {
    Yes,
    No,
}

/// Reads a path on the host that pillard runs on.
pub(super) fn read_host_path(view: &dyn View, key: &ReadPath) -> (Result<InputValue, Diagnostic>, Watched) {
    match view.ask(key) {
        Ok(PathLookup::Watched(tree)) => (query_tree(&tree, "", key.query), Watched::Yes),
        Ok(PathLookup::Unwatchable(tree)) => (query_tree(&tree, "", key.query), Watched::No),
        Ok(PathLookup::SnapshotOutdated) => {
            let error = Diagnostic::new(format!("{} keeps changing; try again", key.path));
            (Err(error.with_kind(ErrorKind::SnapshotOutdated)), Watched::Yes)
        }
        Err(error) => (Err(error), Watched::Yes),
    }
}

impl CompileContext {
    pub(super) fn answer_path(
        &self,
        path: &str,
        query: PathQuery,
        effects_so_far: u32,
    ) -> (Result<InputValue, Diagnostic>, Watched) {
        if let Some((tree, below)) = self.in_git(path) {
            return (query_tree(tree, &below, query), Watched::Yes);
        }
        if self.is_under_review() {
            return (
                self.in_roots(path).and_then(|(tree, below)| query_tree(tree, &below, query)),
                Watched::Yes,
            );
        }
        read_host_path(&*self.view, &ReadPath { path: path.into(), query, effects_so_far })
    }

    /// The tree of the git remote that `path` leads into, and the rest of the path. A remote has no checkout, but a
    /// template can build such a path from `opts.pillar_roots` or `tplpath`.
    fn in_git(&self, path: &str) -> Option<(&Tree, String)> {
        self.git.as_ref()?.roots.iter().find_map(|root| {
            let below = Path::new(path).strip_prefix(&root.path).ok()?;
            Some((&*root.tree, path::below_root(below.to_str()?)?))
        })
    }
}

fn query_tree(tree: &Tree, path: &str, query: PathQuery) -> Result<InputValue, Diagnostic> {
    let found = match query {
        PathQuery::Kind => tree.kind(path)?.map(InputValue::Kind),
        PathQuery::Entries => tree.listing(path)?.map(InputValue::Listing),
        PathQuery::Content => tree.file(path)?.map(InputValue::File),
    };
    Ok(found.unwrap_or(InputValue::Absent))
}

impl Inputs {
    /// What is at the path, if anything. A path that ends in a slash can name only a folder.
    pub fn kind_of(&self, path: &str) -> Result<Option<Kind>, Diagnostic> {
        Ok(match self.ask_path(path, PathQuery::Kind)? {
            InputValue::Kind(kind) => Some(kind).filter(|kind| *kind == Kind::Folder || !path.ends_with('/')),
            _ => None,
        })
    }

    /// The entries of a folder, or `None` if the path does not lead to one.
    pub fn listing(&self, path: &str) -> Result<Option<Arc<Listing>>, Diagnostic> {
        match self.ask_path(path, PathQuery::Entries)? {
            InputValue::Listing(listing) => Ok(Some(listing)),
            _ => Ok(None),
        }
    }

    /// The file at the path, or `None` if the path does not lead to one.
    pub fn content(&self, path: &str) -> Result<Option<Arc<File>>, Diagnostic> {
        match self.ask_path(path, PathQuery::Content)? {
            InputValue::File(file) => Ok(Some(file)),
            _ => Ok(None),
        }
    }

    /// The content of a file that the master's `option` names, such as a CA's certificate.
    pub fn configured_file(&self, path: &str, option: &str) -> Result<Arc<[u8]>, Diagnostic> {
        let path = self.settings().resolve(path);
        let missing = || {
            let cause = format!("there is no such file; correct `{option}`");
            Diagnostic::in_file(&FileName::standalone(&path), cause).with_kind(ErrorKind::Config)
        };
        Ok(self.content(&path.to_string_lossy())?.ok_or_else(missing)?.shared_bytes())
    }

    /// Whether the path leads into the git remote being compiled. Such a path counts as absolute without a leading
    /// slash.
    pub fn is_in_git(&self, path: &str) -> bool {
        self.context.in_git(path).is_some()
    }

    /// The paths that exist and match, sorted.
    pub fn glob(&self, pattern: &str) -> Result<Vec<String>, Diagnostic> {
        if !glob::is_glob(pattern) {
            return Ok(Vec::from_iter(self.kind_of(pattern)?.map(|_| pattern.to_owned())));
        }
        // The folders before the first wildcard stay as they are written.
        let (folder, _) = path::split(glob::literal_prefix(pattern));
        let below = expand_glob(
            Path::new(pattern[folder.len()..].trim_start_matches('/')),
            &mut RelativeFolders { inputs: self, base: folder },
        )?;
        let mut found: Vec<_> =
            below.iter().map(|name| path::join([folder, &name.to_string_lossy()])).collect();
        found.sort();
        Ok(found)
    }

    /// Visits each name below `folder` with its path and depth, and enters the folders that `visit` accepts.
    pub fn walk(
        &self,
        folder: &str,
        visit: &mut impl FnMut(&str, &Child, usize) -> Result<bool, Diagnostic>,
    ) -> Result<(), Diagnostic> {
        const MAX_VISITS: usize = 100_000;
        let mut pending = vec![(folder.to_owned(), 1)];
        let mut visits = 0;
        while let Some((parent, depth)) = pending.pop() {
            for child in self.listing(&parent)?.iter().flat_map(|listing| &listing.children) {
                visits += 1;
                if visits > MAX_VISITS {
                    return Err(Diagnostic::new(format!(
                        "{folder} holds more than {} files and folders; name a smaller folder",
                        with_commas(MAX_VISITS)
                    ))
                    .with_kind(ErrorKind::LimitExceeded));
                }
                let path = path::join([parent.as_str(), &child.name]);
                if visit(&path, child, depth)? && child.kind == Kind::Folder {
                    pending.push((path, depth + 1));
                }
            }
        }
        Ok(())
    }

    /// The folders of an environment in `file_roots`.
    pub fn file_roots(&self, env: &str) -> Result<Vec<String>, Diagnostic> {
        let roots = &self.settings().file_roots;
        let patterns = roots.get(env).or(roots.get(ANY_ENV)).into_iter().flatten();
        let found = patterns.map(|pattern| self.glob(&pattern.to_string_lossy().replace(ANY_ENV, env)));
        Ok(found.collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// The file that `salt://NAME` stands for.
    pub fn served_file(&self, env: &str, name: &str) -> Result<Option<Arc<File>>, Diagnostic> {
        let Some(name) = path::below_root(name) else { return Ok(None) };
        let roots = self.file_roots(env)?;
        roots
            .iter()
            .find_map(|root| self.content(&path::join([root.as_str(), &name])).transpose())
            .transpose()
    }

    fn ask_path(&self, path: &str, query: PathQuery) -> Result<InputValue, Diagnostic> {
        self.check_injection(path, Sink::Path)?;
        self.ask(InputKey::Path(path.into(), query)).0
    }

    /// Notes that a command, a request or a Python call has ended, and may have changed any file.
    pub(super) fn note_effects(&self) {
        self.effects.set(self.effects.get() + 1);
        // A file that one command made and the next removed was temporary. It is dropped from the dependencies, which
        // would otherwise never be valid.
        let state = &mut *self.state.borrow_mut();
        let is_gone = |(path, query): &mut (Text, PathQuery)| {
            self.view().ask(&UnwatchIfGone { path: path.clone(), query: *query }) == Ok(true)
        };
        for (path, query) in state.read_after_effects.extract_if(.., is_gone) {
            state.compile_reads.shift_remove(&InputKey::Path(path, query));
        }
    }

    /// The context's answer to `key`. A path is read as it is after the last command, and makes the pillar volatile
    /// if it cannot be watched.
    pub(super) fn read_context(&self, key: &InputKey) -> Result<InputValue, Diagnostic> {
        let InputKey::Path(path, query) = key else { return self.context.answer(key) };
        let (answer, watched) = self.context.answer_path(path, *query, self.effects.get());
        if watched == Watched::No {
            self.note_volatile("a file in /proc or /sys", Some(Duration::ZERO));
        }
        let exists = answer.as_ref().is_ok_and(|answer| !matches!(answer, InputValue::Absent));
        if self.effects.get() > 0 && exists && !self.is_in_git(path) {
            self.state.borrow_mut().read_after_effects.push((path.clone(), *query));
        }
        answer
    }
}

/// Lists folders for [`expand_glob`], by paths that are relative to `base`.
struct RelativeFolders<'a> {
    inputs: &'a Inputs,
    base: &'a str,
}

impl Folders for RelativeFolders<'_> {
    fn list(&mut self, folder: &Path) -> Result<Vec<String>, Diagnostic> {
        let listing = self.inputs.listing(&path::join([self.base, &folder.to_string_lossy(), "."]))?;
        Ok(listing.iter().flat_map(|listing| &listing.children).map(|child| child.name.to_string()).collect())
    }
}
