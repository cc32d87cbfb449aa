//! Notes the places where a grain decides which files a minion gets.
//!
//! A minion can report any value for a grain that the inventory does not fix, and so could get another minion's
//! files. The audit lists the grains in the order in which they are read. Before a target is matched or a file is
//! rendered, the compile takes a [`GrainAuditMark`]. If that step selects files, each grain that was read since the mark
//! becomes a [`GrainDependentInclude`]. `/status` reports those that a minion can set.

use std::sync::Arc;

use super::key::InputKey;
use super::{ALL_GRAINS, Inputs};
use crate::value::{FileName, Text};

/// A target, an `include` or an import that may select other files for another value of `grain`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct GrainDependentInclude {
    pub file: Arc<FileName>,
    pub line: Option<u32>,
    /// The grain's name, or [`ALL_GRAINS`] if all of them were read at once.
    pub grain: Text,
}

#[derive(Default)]
pub(super) struct GrainAudit {
    /// The grains that were asked for, in order.
    grains_read: Vec<Text>,
    /// How many of those grains were read before the last read of a file or a path.
    before_last_file: usize,
    pub includes: Vec<GrainDependentInclude>,
}

/// A position in the list of grains that a compile has read.
#[derive(Clone, Copy)]
pub struct GrainAuditMark(usize);

impl GrainAudit {
    pub fn note(&mut self, key: &InputKey) {
        match key {
            InputKey::Key(data, name) if data.is_grains() && name != "id" => {
                self.grains_read.push(name.clone())
            }
            InputKey::Whole(data) if data.is_grains() => self.grains_read.push(ALL_GRAINS.into()),
            InputKey::File { .. } | InputKey::Path(..) => self.before_last_file = self.grains_read.len(),
            _ => {}
        }
    }

    fn add_includes(&mut self, since: GrainAuditMark, until: usize, file: &Arc<FileName>, line: Option<u32>) {
        let grains = self.grains_read.get(since.0..until).into_iter().flatten();
        self.includes.extend(grains.map(|grain| GrainDependentInclude {
            file: file.clone(),
            line,
            grain: grain.clone(),
        }));
    }
}

impl Inputs {
    pub fn audit_mark(&self) -> GrainAuditMark {
        GrainAuditMark(self.state.borrow().grain_audit.grains_read.len())
    }

    /// Forgets the grains read since the mark. A miss in the memo has replayed them, and the render will read them
    /// again.
    pub fn rewind_audit(&self, to: GrainAuditMark) {
        let grain_audit = &mut self.state.borrow_mut().grain_audit;
        grain_audit.grains_read.truncate(to.0);
        grain_audit.before_last_file = grain_audit.before_last_file.min(to.0);
    }

    /// Notes that the grains read since the mark have selected files at this place.
    pub fn note_grain_dependent_include(
        &self,
        since: GrainAuditMark,
        file: &Arc<FileName>,
        line: Option<u32>,
    ) {
        let grain_audit = &mut self.state.borrow_mut().grain_audit;
        grain_audit.add_includes(since, grain_audit.grains_read.len(), file, line);
    }

    /// Notes the grains that a template read before it read another file, since they may have selected that file.
    pub fn note_grain_dependent_imports(&self, since: GrainAuditMark, template: &Arc<FileName>) {
        let grain_audit = &mut self.state.borrow_mut().grain_audit;
        grain_audit.add_includes(since, grain_audit.before_last_file, template, None);
    }
}
