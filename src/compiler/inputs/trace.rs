//! The story of one compile, kept only for `explain` and `check`.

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
    /// The steps of the key whose history is wanted.
    key: Vec<Text>,
    /// Where the data that is being merged will end up, by the `key` of the includes around it.
    prefix: Vec<Text>,
    /// For each line that has set the key, those that it has won against, earliest first.
    pub overridden: HashMap<Origin, Vec<Overridden>>,
    setters: HashMap<Origin, Origin>,
    /// The lines that had set the key when a merge removed it.
    pub removed: Vec<Origin>,
    /// In the order of matching.
    pub targets: Vec<TargetUse>,
    pub files: IndexMap<Arc<FileName>, FileUse>,
    /// Each file that would have been read, and the one that was instead.
    pub shadowed: IndexMap<Arc<FileName>, Arc<FileName>>,
    pub applied: Vec<AppliedSls>,
    /// With repeats, so that a stretch of it says what one step has read.
    grains: Vec<Text>,
    pub reports_lints: bool,
}

#[derive(Clone)]
pub struct Overridden {
    pub origin: Origin,
    pub value: Value,
    /// Some of it may live on in the winner.
    pub is_merged: bool,
}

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
    /// With its imports. `None` for one that was only imported or read.
    pub time: Option<Duration>,
    pub grains: Vec<Text>,
}

/// An SLS file that a target gave, with its includes; or a stack.
pub struct AppliedSls {
    pub name: Text,
    pub target: Option<Origin>,
    pub data: Arc<Map>,
    pub grains: Vec<Text>,
}

/// A moment in a trace.
#[derive(Clone, Copy, Default)]
pub struct Since(usize);

impl Trace {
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

    pub fn now(&self) -> Since {
        Since(self.grains.len())
    }

    pub fn grains_since(&self, since: Since) -> Vec<Text> {
        IndexSet::<_>::from_iter(&self.grains[since.0..]).into_iter().cloned().collect()
    }

    pub fn note_render(&mut self, file: &FileName, time: Duration, since: Since) {
        let grains = self.grains_since(since);
        if let Some(used) = self.files.get_mut(file) {
            *used.time.get_or_insert_default() += time;
            used.grains.extend(grains);
        }
    }

    pub fn note_applied(&mut self, name: &str, target: Option<&Origin>, data: &Arc<Map>, since: Since) {
        let grains = self.grains_since(since);
        self.applied.push(AppliedSls {
            name: name.into(),
            target: target.cloned(),
            data: data.clone(),
            grains,
        });
    }

    fn note_merge(&mut self, earlier: &Map, later: &Map, merged: &Map) {
        let Some(steps) = self.key.strip_prefix(&self.prefix[..]) else { return };
        let placed = |map| lookup::find_placed(map, steps).and_then(|(value, origin)| Some((value, origin?)));
        let Some(earlier) = placed(earlier) else { return };
        let Some((value, set_by)) = placed(merged) else { return self.removed.push(earlier.1.clone()) };
        let later =
            placed(later).filter(|later| later.0.is_identical(value) || !earlier.0.is_identical(value));
        let Some(later) = later.filter(|later| later.1 != earlier.1) else {
            // An item of a joined list has the line of the last file that added to the list.
            let setter = self.setter_of(earlier.1).clone();
            return drop(self.setters.insert(set_by.clone(), setter));
        };
        let (winner, loser) = if set_by == earlier.1 { (earlier, later) } else { (later, earlier) };
        let marker = winner.0.one_or_many().first().and_then(|first| first.as_map()?.field("__")?.as_str());
        let is_merged = !value.is_identical(winner.0) && marker != Some("overwrite");
        let mut overridden = self.overridden.get(loser.1).cloned().unwrap_or_default();
        overridden.push(Overridden { origin: loser.1.clone(), value: loser.0.clone(), is_merged });
        self.setters.remove(winner.1);
        overridden.extend(self.overridden.remove(winner.1).unwrap_or_default());
        // A file that is included twice can lose first, and win later.
        let mut seen = IndexSet::from([winner.1.clone()]);
        overridden.retain(|it| seen.insert(it.origin.clone()));
        self.overridden.insert(winner.1.clone(), overridden);
    }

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

    /// Does nothing without a trace, or inside `pillar.items()`, whose targets and keys are not this minion's.
    pub fn with_trace<T>(&self, note: impl FnOnce(&mut Trace) -> T) -> Option<T> {
        self.trace.as_ref().filter(|_| self.context.depth == 0).map(|trace| note(&mut trace.borrow_mut()))
    }

    pub fn trace_mark(&self) -> Since {
        self.with_trace(|trace| trace.now()).unwrap_or_default()
    }

    /// Runs `merge`, and notes who wins the traced key.
    pub fn merging<T>(
        &self,
        earlier: &mut Arc<Map>,
        later: &Map,
        merge: impl FnOnce(&mut Arc<Map>) -> T,
    ) -> T {
        let before = self.with_trace(|trace| (!trace.key.is_empty()).then(|| earlier.clone())).flatten();
        let result = merge(earlier);
        before.inspect(|before| _ = self.with_trace(|trace| trace.note_merge(before, later, earlier)));
        result
    }

    /// Runs `work`, whose data an include puts under `key`.
    pub fn nesting<T>(&self, key: Option<&str>, work: impl FnOnce() -> T) -> T {
        let depth = self.with_trace(|trace| trace.prefix.len()).unwrap_or_default();
        self.with_trace(|trace| {
            trace.prefix.extend(key.iter().flat_map(|key| key.split(':')).map(Text::from))
        });
        let result = work();
        self.with_trace(|trace| trace.prefix.truncate(depth));
        result
    }
}
