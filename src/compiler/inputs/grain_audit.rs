//! Notes the places where a grain decides which files a minion gets.
//!
//! A minion can report any value for a grain that the inventory does not fix, and so could get another minion's
//! files. The audit lists the grains in the order in which they are read. Before a target is matched or a file is
//! rendered, the compile takes a [`GrainAuditMark`]. If that step selects files, each grain that was read since the mark
//! becomes a [`GrainDependentInclude`]. `/status` reports those that a minion can set.

use std::ops::Range;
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

/// Which grains one compile has read, of all those that a list of targets may read. A top file can have thousands of
/// targets, so the list is shared and each compile keeps only a bit for each of its items.
#[derive(Clone)]
pub struct TargetGrains {
    all: Arc<[GrainDependentInclude]>,
    are_read: Box<[u64]>,
}

impl TargetGrains {
    pub fn new(all: &Arc<[GrainDependentInclude]>) -> Self {
        Self { all: all.clone(), are_read: vec![0; all.len().div_ceil(64)].into() }
    }

    /// Notes that a target has read `grain`. `positions` are those of that target's grains in the list.
    pub fn note(&mut self, mut positions: Range<usize>, grain: &str) {
        let is_only_one = positions.len() == 1;
        if let Some(at) = positions.find(|&at| is_only_one || self.all[at].grain == grain) {
            self.are_read[at / 64] |= 1 << (at % 64);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &GrainDependentInclude> {
        let is_read = |at: usize| self.are_read[at / 64] >> (at % 64) & 1 == 1;
        self.all.iter().enumerate().filter(move |(at, _)| is_read(*at)).map(|(_, include)| include)
    }
}

#[derive(Default)]
pub(super) struct GrainAudit {
    /// The grains that were asked for, in order.
    grains_read: Vec<Text>,
    /// How many of those grains were read before the last read of a file or a path.
    before_last_file: usize,
    pub includes: Vec<GrainDependentInclude>,
    pub of_targets: Vec<TargetGrains>,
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

    pub fn note_grains_of_targets(&self, mut grains: Vec<TargetGrains>) {
        grains.retain(|grains| self.context.audits_grains && grains.are_read.iter().any(|&bits| bits != 0));
        self.state.borrow_mut().grain_audit.of_targets.extend(grains);
    }

    /// Notes the grains that a template read before it read another file, since they may have selected that file.
    pub fn note_grain_dependent_imports(&self, since: GrainAuditMark, template: &Arc<FileName>) {
        let grain_audit = &mut self.state.borrow_mut().grain_audit;
        grain_audit.add_includes(since, grain_audit.before_last_file, template, None);
    }
}
