//! Notes where a grain that a minion could claim decides which files it gets.

use std::sync::Arc;

use super::key::InputKey;
use super::{ALL_GRAINS, Inputs};
use crate::value::{FileName, Text};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct GrainDependentInclude {
    pub file: Arc<FileName>,
    pub line: Option<u32>,
    /// Or [`ALL_GRAINS`].
    pub grain: Text,
}

#[derive(Default)]
pub(super) struct GrainAudit {
    /// The grains that were asked for, in order.
    asked: Vec<Text>,
    /// How many of them came before the last question about a file.
    before_last_file: usize,
    pub made: Vec<GrainDependentInclude>,
}

/// A moment in a compile.
#[derive(Clone, Copy)]
pub struct Mark(usize);

impl GrainAudit {
    pub fn note(&mut self, key: &InputKey) {
        match key {
            InputKey::Key(data, name) if data.is_grains() && name != "id" => self.asked.push(name.clone()),
            InputKey::Whole(data) if data.is_grains() => self.asked.push(ALL_GRAINS.into()),
            InputKey::File { .. } | InputKey::Path(..) => self.before_last_file = self.asked.len(),
            _ => {}
        }
    }

    fn make(&mut self, since: Mark, until: usize, file: &Arc<FileName>, line: Option<u32>) {
        let grains = self.asked.get(since.0..until).into_iter().flatten();
        self.made.extend(grains.map(|grain| GrainDependentInclude {
            file: file.clone(),
            line,
            grain: grain.clone(),
        }));
    }
}

impl Inputs {
    pub fn mark(&self) -> Mark {
        Mark(self.state.borrow().grain_audit.asked.len())
    }

    /// Takes back the questions since the mark, which are about to be asked again.
    pub fn rewind(&self, to: Mark) {
        let grain_audit = &mut self.state.borrow_mut().grain_audit;
        grain_audit.asked.truncate(to.0);
        grain_audit.before_last_file = grain_audit.before_last_file.min(to.0);
    }

    /// The grains read since the mark have chosen files, at this place.
    pub fn note_choice(&self, since: Mark, file: &Arc<FileName>, line: Option<u32>) {
        let grain_audit = &mut self.state.borrow_mut().grain_audit;
        grain_audit.make(since, grain_audit.asked.len(), file, line);
    }

    /// A template that read a grain and then a file may have chosen the one by the other.
    pub fn note_imports(&self, since: Mark, template: &Arc<FileName>) {
        let grain_audit = &mut self.state.borrow_mut().grain_audit;
        grain_audit.make(since, grain_audit.before_last_file, template, None);
    }
}
