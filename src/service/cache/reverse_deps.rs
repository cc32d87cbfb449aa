//! Which minions depend on which file, so that an edit which few of them read costs the same in a fleet of any size.
//!
//! Entries are never removed, so the index errs towards more minions. Only the background work goes by it.

use std::hash::BuildHasher;

use foldhash::HashMap;
use indexmap::IndexSet;

use crate::compiler::Dependencies;
use crate::compiler::inputs::InputKey;
use crate::pattern::glob;
use crate::sources::snapshot::ChangedFiles;
use crate::value::{MinionId, Text};

/// Past this many dependents a list stops growing, and an edit of its file rechecks every minion.
const MAX_DEPENDENTS: usize = 64;
const MAX_INPUTS: usize = 2_000_000;
const MAX_GLOBS: usize = 1000;

#[derive(Default)]
pub struct ReverseDeps {
    /// By the hash of an [`Input`].
    of_inputs: HashMap<u64, Dependents>,
    of_globs: HashMap<Text, Dependents>,
    has_overflowed: bool,
    /// The last generation whose changes have been looked up.
    generation: u64,
    /// The minions that were compiled from an earlier generation after that look-up, and so were missed by it.
    late: IndexSet<MinionId>,
}

#[derive(Hash)]
enum Input<'a> {
    File(&'a str),
    SlsName(&'a str),
    /// Any file that is read by its own path, and not through the roots.
    OtherFile,
    AllFiles,
}

#[derive(Default)]
struct Dependents(Vec<MinionId>);

impl Dependents {
    fn add(&mut self, id: &MinionId) {
        if self.0.len() < MAX_DEPENDENTS && !self.0.contains(id) {
            self.0.reserve_exact(1);
            self.0.push(id.clone());
        }
    }

    /// `None` if there were too many to list.
    fn listed(&self) -> Option<&[MinionId]> {
        (self.0.len() < MAX_DEPENDENTS).then_some(&self.0)
    }
}

impl ReverseDeps {
    pub fn note(&mut self, id: &MinionId, dependencies: &Dependencies, generation: u64) {
        if generation < self.generation {
            self.late.insert(id.clone());
        }
        self.has_overflowed |= self.of_inputs.len() > MAX_INPUTS || self.of_globs.len() > MAX_GLOBS;
        if self.has_overflowed {
            return;
        }
        for key in dependencies.keys() {
            let input = match key {
                InputKey::File { path, .. } => Input::File(path),
                InputKey::SlsNames { pattern, .. } if glob::is_glob(pattern) => {
                    self.of_globs.entry(pattern.clone()).or_default().add(id);
                    continue;
                }
                InputKey::SlsNames { pattern, .. } => Input::SlsName(pattern),
                InputKey::Path(..) | InputKey::GpgKeys => Input::OtherFile,
                InputKey::AllFiles => Input::AllFiles,
                InputKey::Key(..) | InputKey::Whole(_) | InputKey::CustomModules | InputKey::Lookup(_) => {
                    continue;
                }
            };
            self.of_inputs.entry(self.of_inputs.hasher().hash_one(input)).or_default().add(id);
        }
    }

    /// The minions that the changes up to `generation` may affect. `None` means all, here and for `changed`.
    pub fn affected(
        &mut self,
        changed: Option<&ChangedFiles>,
        generation: u64,
    ) -> Option<IndexSet<MinionId>> {
        self.generation = generation;
        let mut ids = self.take_late();
        let changed = changed?;
        if changed.is_empty() {
            return Some(ids);
        }
        if self.has_overflowed {
            return None;
        }
        let files = changed.paths.iter().map(|path| Input::File(path));
        let inputs = files
            .chain(changed.sls_names.iter().map(|name| Input::SlsName(name)))
            .chain(changed.has_others.then_some(Input::OtherFile))
            .chain([Input::AllFiles]);
        let of_inputs =
            inputs.filter_map(|input| self.of_inputs.get(&self.of_inputs.hasher().hash_one(input)));
        let is_matched = |pattern: &str| changed.sls_names.iter().any(|name| glob::matches(pattern, name));
        let of_globs = self.of_globs.iter().filter(|(pattern, _)| is_matched(pattern)).map(|(_, it)| it);
        for dependents in of_inputs.chain(of_globs) {
            ids.extend(dependents.listed()?.iter().cloned());
        }
        Some(ids)
    }

    pub fn take_late(&mut self) -> IndexSet<MinionId> {
        std::mem::take(&mut self.late)
    }
}
