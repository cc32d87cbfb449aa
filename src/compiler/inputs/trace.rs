//! A [`Trace`] holds the details of one compile that only `explain` and `check` need.
//!
//! It lists the targets with their outcomes, the files that were read, and the SLS files that were applied, each with
//! the grains that it read. It can also follow one pillar key through every merge, to tell which lines set that key
//! and which of them were overridden. A server's compiles have no trace, and the methods here then do nothing.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use indexmap::{IndexMap, IndexSet};

use super::key::{InputKey, InputValue};
use super::{ALL_GRAINS, CompileContext, Inputs};
use crate::tree::File;
use crate::value::{FileName, Map, Origin, Text, Value, lookup};

#[derive(Default)]
pub struct Trace {
    /// The path of the key that is followed through the merges. It is empty if there is none.
    key: Vec<Text>,
    /// The path under which the data being merged will end up, from the `key` options of the enclosing includes.
    prefix: Vec<Text>,
    /// For each line that has set the key, the values that it has overridden, earliest first.
    pub overridden: HashMap<Origin, Vec<Overridden>>,
    /// The line that really set the key, by the line that the merged data names for it.
    setters: HashMap<Origin, Origin>,
    /// The lines that had set the key when a merge removed it.
    pub removed: Vec<Origin>,
    /// The targets of the top files, in the order in which they were matched.
    pub targets: Vec<TargetUse>,
    /// The line and the text of each target that has a schema, and whether it matched.
    pub schema_targets: Vec<(Origin, Text, bool)>,
    pub files: IndexMap<Arc<FileName>, FileUse>,
    /// Each file that another with the same name hides, and the file that was read instead.
    pub shadowed: IndexMap<Arc<FileName>, Arc<FileName>>,
    pub applied: Vec<AppliedSls>,
    pub lookups: Vec<LookupUse>,
    /// Every read of a grain, with repeats, so that the part after a [`TraceMark`] says what one step has read.
    grains: Vec<Text>,
    /// Whether YAML files are also checked for lints, which become warnings.
    pub reports_lints: bool,
}

/// A value of the traced key that a merge has overridden.
#[derive(Clone)]
pub struct Overridden {
    pub origin: Origin,
    pub value: Value,
    /// Whether it was merged with the overriding value, so that parts of it may remain.
    pub is_merged: bool,
}

/// One target of a top file, and whether it matched this minion.
pub struct TargetUse {
    pub env: Text,
    pub text: String,
    pub origin: Option<Origin>,
    pub names: Vec<Text>,
    pub outcome: Outcome,
    pub grains: Vec<Text>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    /// Its section is for another environment than the one asked for.
    Ignored,
    Missed,
    Matched,
}

pub struct FileUse {
    pub file: Arc<File>,
    /// The time that rendering took, with the file's imports. It is `None` for a file that was only imported or read.
    pub time: Option<Duration>,
    pub grains: Vec<Text>,
}

/// The data of an SLS file that a target applied, with its includes, or the data of a `stack` external pillar.
pub struct AppliedSls {
    pub name: Text,
    pub target: Option<Origin>,
    pub data: Arc<Map>,
    pub grains: Vec<Text>,
}

/// What one look-up has given, and the file or the entry of `ext_pillar` that made it.
pub struct LookupUse {
    pub name: String,
    pub file: Option<Arc<FileName>>,
    /// Only an entry of `ext_pillar` has a line.
    pub line: Option<u32>,
    pub value: Value,
}

/// A position in the trace's list of grains.
#[derive(Clone, Copy, Default)]
pub struct TraceMark(usize);

impl Trace {
    /// A trace that follows `key`, if one is given, through the merges.
    pub fn of_key(key: Option<&str>, delimiter: &str) -> Self {
        Self {
            key: key.iter().flat_map(|key| key.split(delimiter)).map(Text::from).collect(),
            ..Self::default()
        }
    }

    /// The line that has set the key, given the one that the data names.
    pub fn setter_of<'a>(&'a self, origin: &'a Origin) -> &'a Origin {
        self.setters.get(origin).unwrap_or(origin)
    }

    pub fn mark(&self) -> TraceMark {
        TraceMark(self.grains.len())
    }

    /// The grains read since the mark, without repeats.
    pub fn grains_since(&self, since: TraceMark) -> Vec<Text> {
        IndexSet::<_>::from_iter(&self.grains[since.0..]).into_iter().cloned().collect()
    }

    pub fn note_render(&mut self, file: &FileName, time: Duration, since: TraceMark) {
        let grains = self.grains_since(since);
        if let Some(used) = self.files.get_mut(file) {
            *used.time.get_or_insert_default() += time;
            used.grains.extend(grains);
        }
    }

    pub fn note_applied(&mut self, name: &str, target: Option<&Origin>, data: &Arc<Map>, since: TraceMark) {
        let grains = self.grains_since(since);
        self.applied.push(AppliedSls {
            name: name.into(),
            target: target.cloned(),
            data: data.clone(),
            grains,
        });
    }

    /// Notes what merging `later` into `earlier`, which gave `merged`, did to the traced key.
    fn note_merge(&mut self, earlier: &Map, later: &Map, merged: &Map) {
        let Some(steps) = self.key.strip_prefix(&self.prefix[..]) else { return };
        let value_and_origin =
            |map| lookup::find_placed(map, steps).and_then(|(value, origin)| Some((value, origin?)));
        let Some(earlier @ (earlier_value, earlier_origin)) = value_and_origin(earlier) else { return };
        let Some((merged_value, merged_origin)) = value_and_origin(merged) else {
            self.removed.push(earlier_origin.clone());
            return;
        };
        // The later value competes only if it comes from another line, and the merge has not simply ignored it.
        let later = value_and_origin(later).filter(|(later_value, later_origin)| {
            let is_ignored =
                !later_value.is_identical(merged_value) && earlier_value.is_identical(merged_value);
            !is_ignored && *later_origin != earlier_origin
        });
        let Some(later) = later else {
            // An item of a joined list has the line of the last file that added to the list, so its real line is kept.
            let setter = self.setter_of(earlier_origin).clone();
            self.setters.insert(merged_origin.clone(), setter);
            return;
        };
        let ((winner_value, winner_origin), (loser_value, loser_origin)) =
            if merged_origin == earlier_origin { (earlier, later) } else { (later, earlier) };
        // A stack file names its merge strategy in the key `__`.
        let stack_strategy =
            winner_value.one_or_many().first().and_then(|first| first.as_map()?.field("__")?.as_str());
        let is_merged = !merged_value.is_identical(winner_value) && stack_strategy != Some("overwrite");
        let mut overridden = self.overridden.get(loser_origin).cloned().unwrap_or_default();
        overridden.push(Overridden { origin: loser_origin.clone(), value: loser_value.clone(), is_merged });
        self.setters.remove(winner_origin);
        overridden.extend(self.overridden.remove(winner_origin).unwrap_or_default());
        // A file that is included twice can be overridden first and win later, so each line is listed only once.
        let mut seen = IndexSet::from([winner_origin.clone()]);
        overridden.retain(|it| seen.insert(it.origin.clone()));
        self.overridden.insert(winner_origin.clone(), overridden);
    }

    /// Notes a read of a grain, or the first read of a file along with the files that it shadows.
    pub(super) fn note_answer(&mut self, key: &InputKey, answer: &InputValue, context: &CompileContext) {
        match (key, answer) {
            (InputKey::Key(data, name), _) if data.is_grains() => self.grains.push(name.clone()),
            (InputKey::Whole(data), _) if data.is_grains() => self.grains.push(ALL_GRAINS.into()),
            (_, InputValue::File(file)) if !self.files.contains_key(&file.name) => {
                self.files.insert(
                    file.name.clone(),
                    FileUse { file: file.clone(), time: None, grains: Vec::new() },
                );
                let InputKey::File { env, path } = key else { return };
                let as_folder = path.strip_suffix(".sls").map(|stem| format!("{stem}/init.sls"));
                for path in [path.as_str()].into_iter().chain(as_folder.as_deref()) {
                    let others = context.roots_of(env).iter().filter_map(|root| root.tree.file(path).ok()?);
                    let hidden = others.filter(|other| other.name != file.name);
                    self.shadowed.extend(hidden.map(|other| (other.name.clone(), file.name.clone())));
                }
            }
            _ => {}
        }
    }
}

impl Inputs {
    pub fn traced(context: CompileContext, trace: Option<Rc<RefCell<Trace>>>) -> Self {
        Self { trace, ..Self::new(context) }
    }

    /// Runs `note` on the trace. It does nothing without a trace, or inside a nested pillar, whose targets and keys
    /// are not part of the result.
    pub fn with_trace<T>(&self, note: impl FnOnce(&mut Trace) -> T) -> Option<T> {
        self.trace.as_ref().filter(|_| self.context.depth == 0).map(|trace| note(&mut trace.borrow_mut()))
    }

    pub fn trace_mark(&self) -> TraceMark {
        self.with_trace(|trace| trace.mark()).unwrap_or_default()
    }

    /// Runs `merge`, and notes what it does to the traced key.
    pub fn trace_merge<T>(
        &self,
        earlier: &mut Arc<Map>,
        later: &Map,
        merge: impl FnOnce(&mut Arc<Map>) -> T,
    ) -> T {
        let before = self.with_trace(|trace| (!trace.key.is_empty()).then(|| earlier.clone())).flatten();
        let result = merge(earlier);
        if let Some(before) = before {
            self.with_trace(|trace| trace.note_merge(&before, later, earlier));
        }
        result
    }

    /// Runs `work`, and tells the trace that an include will put the resulting data under `key`.
    pub fn trace_under_key<T>(&self, key: Option<&str>, work: impl FnOnce() -> T) -> T {
        let depth = self.with_trace(|trace| trace.prefix.len()).unwrap_or_default();
        self.with_trace(|trace| {
            trace.prefix.extend(key.iter().flat_map(|key| key.split(':')).map(Text::from))
        });
        let result = work();
        self.with_trace(|trace| trace.prefix.truncate(depth));
        result
    }
}
