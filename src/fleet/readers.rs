//! Who has read which file, so that an edit which few read costs the same in a fleet of any size.
//!
//! It only grows, and so errs towards more minions. Only the background work goes by it.

use std::hash::BuildHasher;

use foldhash::HashMap;
use indexmap::IndexSet;

use super::MinionId;
use crate::inputs::{Question, Record};
use crate::pattern::glob;
use crate::source::ChangedFiles;
use crate::value::Text;

/// Past this, all minions are looked at.
const MAX_LISTED: usize = 64;
const MAX_SUBJECTS: usize = 2_000_000;
const MAX_GLOBS: usize = 1000;

#[derive(Default)]
pub struct Readers {
    /// By the hash of a [`Subject`].
    of_subjects: HashMap<u64, Listed>,
    of_globs: HashMap<Text, Listed>,
    has_overflowed: bool,
    /// The last generation whose changes were looked up, and those who were noted too late for that.
    generation: u64,
    late: IndexSet<MinionId>,
}

#[derive(Hash)]
enum Subject<'a> {
    File(&'a str),
    SlsName(&'a str),
    AnyPath,
    GpgKeys,
}

/// A full list stands for everybody.
type Listed = Vec<MinionId>;

impl Readers {
    pub fn note(&mut self, id: &MinionId, record: &Record, generation: u64) {
        if generation < self.generation {
            self.late.insert(id.clone());
        }
        self.has_overflowed |= self.of_subjects.len() > MAX_SUBJECTS || self.of_globs.len() > MAX_GLOBS;
        for question in record.questions().take_while(|_| !self.has_overflowed) {
            let subject = match question {
                Question::File { path, .. } => Subject::File(path),
                Question::SlsNames { pattern, .. } if glob::is_glob(pattern) => {
                    add(self.of_globs.entry(pattern.clone()).or_default(), id);
                    continue;
                }
                Question::SlsNames { pattern, .. } => Subject::SlsName(pattern),
                Question::Path(..) => Subject::AnyPath,
                Question::GpgKeys => Subject::GpgKeys,
                Question::Key(..) | Question::Whole(_) | Question::Plugins => continue,
            };
            add(self.of_subjects.entry(self.of_subjects.hasher().hash_one(subject)).or_default(), id);
        }
    }

    /// Those whom the changes up to `generation` may affect. `None` is everybody, here and for `changed`.
    pub fn affected(
        &mut self,
        changed: Option<&ChangedFiles>,
        generation: u64,
    ) -> Option<IndexSet<MinionId>> {
        self.generation = generation;
        let (mut ids, changed) = (std::mem::take(&mut self.late), changed.filter(|_| !self.has_overflowed)?);
        let files = changed.paths.iter().map(|path| Subject::File(path));
        let subjects = files
            .chain(changed.sls_names.iter().map(|name| Subject::SlsName(name)))
            .chain([Subject::AnyPath])
            .chain(changed.has_others.then_some(Subject::GpgKeys));
        let of_subjects =
            subjects.filter_map(|subject| self.of_subjects.get(&self.of_subjects.hasher().hash_one(subject)));
        let is_matched = |pattern: &str| changed.sls_names.iter().any(|name| glob::matches(pattern, name));
        let of_globs =
            self.of_globs.iter().filter(|(pattern, _)| is_matched(pattern)).map(|(_, readers)| readers);
        for readers in of_subjects.chain(of_globs) {
            (readers.len() < MAX_LISTED).then(|| ids.extend(readers.iter().cloned()))?;
        }
        Some(ids)
    }

    pub fn take_late(&mut self) -> IndexSet<MinionId> {
        std::mem::take(&mut self.late)
    }
}

fn add(readers: &mut Listed, id: &MinionId) {
    if readers.len() < MAX_LISTED && !readers.contains(id) {
        readers.reserve_exact(1);
        readers.push(id.clone());
    }
}
