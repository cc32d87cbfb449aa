//! Files and folders that a template or an external pillar names by path.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::question::{Answer, Question};
use super::world::World;
use super::{Inputs, Use};
use crate::config::{Folders, expand_glob};
use crate::pattern::{glob, path};
use crate::source::{ANY_ENV, Child, Extent, File, Kind, Listing, Look, Subject, Tree, View};
use crate::value::Diagnostic;

/// How far an answer about a path can be trusted to last.
#[derive(PartialEq)]
pub(super) enum Hold {
    Watched,
    Unwatchable,
    TooLate,
}

/// The disk as a compile's last command left it. As in Salt, paths that are read later show what it wrote.
#[derive(Default)]
pub(super) struct AfterEffects {
    /// Made when the first path is read.
    view: Option<View>,
}

/// `None` for what names nothing, such as empty text.
pub(super) fn subject(path: &str, extent: Extent) -> Option<Subject> {
    let path = std::path::absolute(path).ok().filter(|_| !path.contains('\0'))?;
    Some(Subject { path: path.components().collect(), extent })
}

impl World {
    pub(super) fn answer_path(
        &self,
        path: &str,
        extent: Extent,
        after_effects: Option<&mut AfterEffects>,
    ) -> (Result<Answer, Diagnostic>, Hold) {
        if let Some((tree, below)) = self.in_git(path) {
            return (answer(tree, &below, extent), Hold::Watched);
        }
        if self.is_under_review() {
            return (
                self.in_roots(path).and_then(|(tree, below)| answer(tree, &below, extent)),
                Hold::Watched,
            );
        }
        let Some(subject) = subject(path, extent) else { return (Ok(Answer::Absent), Hold::Watched) };
        let look = match after_effects {
            Some(after_effects) => self.host.source.look_now(&mut after_effects.view, &subject),
            None => self.host.source.look(&self.snapshot, &subject),
        };
        match look {
            Look::Watched(tree) => (answer(&tree, "", extent), Hold::Watched),
            Look::Unwatchable(tree) => (answer(&tree, "", extent), Hold::Unwatchable),
            Look::TooLate => {
                (Err(Diagnostic::new(format!("{path} keeps changing; try again"))), Hold::TooLate)
            }
        }
    }

    /// A remote has no checkout, yet paths built from `opts.pillar_roots` or `tplpath` lead into it.
    fn in_git(&self, path: &str) -> Option<(&Tree, String)> {
        self.git.as_ref()?.roots.iter().find_map(|root| {
            let below = Path::new(path).strip_prefix(&root.path).ok()?;
            Some((&*root.tree, path::below_root(below.to_str()?)?))
        })
    }
}

fn answer(tree: &Tree, path: &str, extent: Extent) -> Result<Answer, Diagnostic> {
    let found = match extent {
        Extent::Kind => tree.kind(path)?.map(Answer::Kind),
        Extent::Entries => tree.listing(path)?.map(Answer::Listing),
        _ => tree.file(path)?.cloned().map(Answer::File),
    };
    Ok(found.unwrap_or(Answer::Absent))
}

impl Inputs {
    pub fn kind_of(&self, path: &str) -> Result<Option<Kind>, Diagnostic> {
        Ok(match self.ask_path(path, Extent::Kind)? {
            Answer::Kind(kind) => Some(kind).filter(|kind| *kind == Kind::Folder || !path.ends_with('/')),
            _ => None,
        })
    }

    /// `None` unless the path leads to a folder.
    pub fn listing(&self, path: &str) -> Result<Option<Arc<Listing>>, Diagnostic> {
        Ok(if let Answer::Listing(listing) = self.ask_path(path, Extent::Entries)? {
            Some(listing)
        } else {
            None
        })
    }

    /// `None` unless the path leads to a file.
    pub fn content(&self, path: &str) -> Result<Option<Arc<File>>, Diagnostic> {
        Ok(if let Answer::File(file) = self.ask_path(path, Extent::Content)? { Some(file) } else { None })
    }

    /// Whether the path leads into the git remote being compiled, and so is absolute in its own way.
    pub fn is_in_git(&self, path: &str) -> bool {
        self.world.in_git(path).is_some()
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
            &mut Below(self, folder),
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
        let (mut pending, mut visits) = (vec![(folder.to_owned(), 1)], 0);
        while let Some((parent, depth)) = pending.pop() {
            for child in self.listing(&parent)?.iter().flat_map(|listing| &listing.children) {
                visits += 1;
                if visits > MAX_VISITS {
                    return Err(Diagnostic::new(format!(
                        "{folder} holds more than 100,000 files; name a smaller folder"
                    )));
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

    fn ask_path(&self, path: &str, extent: Extent) -> Result<Answer, Diagnostic> {
        self.check_own_words(path, Use::Path)?;
        self.ask(Question::Path(path.into(), extent)).0
    }

    /// Says that a command, a request or a Python call has ended, and may have changed any file.
    pub(super) fn note_effects(&self) {
        *self.after_effects.borrow_mut() = Some(AfterEffects::default());
        // A file that one command made and the next removed was temporary. As a dependency it would never hold.
        let state = &mut *self.state.borrow_mut();
        for (path, extent) in
            state.read_after_effects.extract_if(.., |(path, _)| !Path::new(path.as_str()).exists())
        {
            subject(&path, extent).inspect(|subject| self.world.host.source.forget(subject));
            state.of_compile.shift_remove(&Question::Path(path, extent));
        }
    }

    /// The world's answer, noting what it means for the life of the result.
    pub(super) fn ask_world(&self, question: &Question) -> Result<Answer, Diagnostic> {
        let (answer, hold) = match question {
            Question::Path(path, extent) => self.ask_world_for_path(path, *extent),
            Question::GpgKeys => self.world.answer_gpg_keys(),
            _ => return self.world.answer(question),
        };
        if hold == Hold::Unwatchable {
            self.note_volatile("a file in /proc or /sys", Some(Duration::ZERO));
        }
        self.state.borrow_mut().fleeting.is_too_late |= hold == Hold::TooLate;
        answer
    }

    fn ask_world_for_path(&self, path: &str, extent: Extent) -> (Result<Answer, Diagnostic>, Hold) {
        let mut after_effects = self.after_effects.borrow_mut();
        let (answer, hold) = self.world.answer_path(path, extent, after_effects.as_mut());
        let exists = answer.as_ref().is_ok_and(|answer| !matches!(answer, Answer::Absent));
        if after_effects.is_some() && exists && !self.is_in_git(path) {
            self.state.borrow_mut().read_after_effects.push((path.into(), extent));
        }
        (answer, hold)
    }
}

/// The disk, with paths that start at a folder.
struct Below<'a>(&'a Inputs, &'a str);

impl Folders for Below<'_> {
    fn list(&mut self, folder: &Path) -> Result<Vec<String>, Diagnostic> {
        let listing = self.0.listing(&path::join([self.1, &folder.to_string_lossy(), "."]))?;
        Ok(listing.iter().flat_map(|listing| &listing.children).map(|child| child.name.to_string()).collect())
    }
}
