//! Runs a long loop once for all the minions that give it the same variables.
//!
//! A file that reads the minion's id is rendered for each minion, and so is all that it imports. That may be a loop over
//! every host which has nothing to do with the id, such as one that groups the hosts by role or prints a line for each.
//!
//! A loop is shared only if nothing but its variables can decide what it does, which `variables` finds from its syntax.
//! Each variable must be a scalar, or shared data that is unchanged both before and after the loop. The exception is an
//! accumulator: an empty list or dict that nothing else refers to, and that the loop fills with data of its own making.
//! All that such a loop does is to write its output and to fill its accumulators, and both can be repeated.

mod variables;

use std::sync::{Arc, OnceLock, Weak};

use parking_lot::RwLock;

use super::ast::For;
use super::output::Fragment;
use super::python::{Obj, Result, budget, placeholder};
use super::{Frame, Output, globals};
use crate::config::SaltRelease;
use crate::limits;
use crate::value::{List, Map, Text, Value};

/// A shorter loop is cheap enough to run each time.
const MIN_ITEMS: usize = 128;

/// Once a loop has this many results, or they take this much memory, its variables probably differ for each minion.
const MAX_RESULTS: usize = 64;
const MAX_BYTES: usize = 32 << 20;

#[derive(Default)]
pub(super) struct LoopMemo {
    /// The variables that the loop may read, or `None` if it may depend on more than those.
    variables: OnceLock<Option<Vec<Text>>>,
    results: RwLock<Vec<Arc<LoopResult>>>,
}

struct LoopResult {
    key: Key,
    /// `None` if the loop did something that cannot be repeated.
    effects: Option<Effects>,
}

struct Effects {
    output: Fragment,
    /// What each accumulator held afterwards, in the order of the variables.
    accumulated: Vec<Value>,
    steps: usize,
    bytes: usize,
}

#[derive(PartialEq)]
struct Key {
    inputs: Vec<Input>,
    release: SaltRelease,
    allows_undefined: bool,
}

/// One variable as the loop finds it. Shared data is known by its address, and is not kept alive.
enum Input {
    Unset,
    Scalar(Value),
    List(Weak<List>),
    Map(Weak<Map>),
    EmptyList,
    EmptyDict { is_ordered: bool },
}

/// The variables of one run of a loop.
struct Inputs {
    key: Key,
    /// Each list and dict that must not change, with the data that it was thawed from.
    shared: Vec<(Obj, Value)>,
    accumulators: Vec<Obj>,
}

impl Frame {
    /// Runs a `for` statement over `iterable` by calling `run`, unless it can repeat what an earlier run has done.
    pub(super) fn run_or_repeat(
        &self,
        definition: &For,
        iterable: &Obj,
        output: &mut Output,
        run: impl Fn(&mut Output) -> Result<()>,
    ) -> Result<()> {
        let is_long = matches!(iterable, Obj::Seq(_) | Obj::Dict(_) | Obj::View(..))
            && iterable.length().is_ok_and(|length| length >= MIN_ITEMS);
        let Some(inputs) = is_long.then(|| self.inputs_of(definition)).flatten() else { return run(output) };
        let memo = &definition.memo;
        match memo.find(&inputs.key).as_deref() {
            Some(LoopResult { effects: Some(effects), .. }) => return effects.repeat(&inputs, output, self),
            None if memo.has_room() => {}
            _ => return run(output),
        }
        let (mut own_output, steps_left) = (Output::with_origins(), budget::steps_left());
        run(&mut own_output)?;
        let steps = steps_left - budget::steps_left();
        let fragment = own_output.into_fragment();
        output.write_fragment(&fragment, &self.run.file)?;
        // Past a limit, some operations end early with any result.
        if limits::check().is_ok() {
            let effects = Effects::of(&inputs, fragment, steps);
            memo.results.write().push(Arc::new(LoopResult { key: inputs.key, effects }));
        }
        Ok(())
    }

    fn inputs_of(&self, definition: &For) -> Option<Inputs> {
        let names = definition.memo.variables.get_or_init(|| variables::read_by(definition)).as_ref()?;
        let host = &self.run.loader.host;
        // A stack's files have variables that no scope holds.
        if placeholder::are_in_use() || host.is_plain() {
            return None;
        }
        let (mut inputs, mut shared, mut accumulators) = (Vec::new(), Vec::new(), Vec::new());
        for name in names {
            inputs.push(match self.scope.get(name) {
                None if name == "self" || globals::find(name).is_some() => return None,
                None => Input::Unset,
                Some(Obj::Markup(_)) => return None,
                Some(value) if let Some(scalar) = value.scalar() => Input::Scalar(scalar),
                Some(value) => {
                    let data = value.unchanged_data()?;
                    let input = Input::of(&data, value.has_one_other_reference());
                    match input {
                        Input::EmptyList | Input::EmptyDict { .. } => accumulators.push(value),
                        _ => shared.push((value, data)),
                    }
                    input
                }
            });
        }
        let key = Key { inputs, release: host.release(), allows_undefined: budget::allows_undefined() };
        Some(Inputs { key, shared, accumulators })
    }
}

impl LoopMemo {
    fn find(&self, key: &Key) -> Option<Arc<LoopResult>> {
        self.results.read().iter().find(|result| result.key == *key).cloned()
    }

    /// This first drops the results for data that no longer exists.
    fn has_room(&self) -> bool {
        let mut results = self.results.write();
        results.retain(|result| result.key.inputs.iter().all(Input::exists));
        let bytes: usize = results.iter().filter_map(|result| Some(result.effects.as_ref()?.bytes)).sum();
        results.len() < MAX_RESULTS && bytes < MAX_BYTES
    }
}

impl Effects {
    fn of(inputs: &Inputs, output: Fragment, steps: usize) -> Option<Self> {
        if !inputs.shared.iter().all(|(value, data)| value.is_thawed_from(data)) {
            return None;
        }
        let accumulated: Vec<_> =
            inputs.accumulators.iter().map(Obj::freeze_if_unaliased).collect::<Option<_>>()?;
        let bytes = output.len() + accumulated.iter().map(|data| data.weight(MAX_BYTES)).sum::<usize>();
        Some(Self { output, accumulated, steps, bytes })
    }

    fn repeat(&self, inputs: &Inputs, output: &mut Output, frame: &Frame) -> Result<()> {
        budget::spend(self.steps)?;
        for (accumulator, data) in inputs.accumulators.iter().zip(&self.accumulated) {
            accumulator.fill_from(data);
        }
        output.write_fragment(&self.output, &frame.run.file)
    }
}

impl Input {
    fn of(data: &Value, is_unaliased: bool) -> Self {
        match data {
            Value::List(list)
                if is_unaliased && list.items.is_empty() && !list.is_tuple && !list.aggregate =>
            {
                Self::EmptyList
            }
            Value::Map(map) if is_unaliased && map.is_empty() && !map.aggregate => {
                Self::EmptyDict { is_ordered: map.is_ordered }
            }
            Value::List(list) => Self::List(Arc::downgrade(list)),
            Value::Map(map) => Self::Map(Arc::downgrade(map)),
            scalar => Self::Scalar(scalar.clone()),
        }
    }

    fn exists(&self) -> bool {
        match self {
            Self::List(list) => list.strong_count() > 0,
            Self::Map(map) => map.strong_count() > 0,
            _ => true,
        }
    }
}

impl PartialEq for Input {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Unset, Self::Unset) | (Self::EmptyList, Self::EmptyList) => true,
            (Self::Scalar(a), Self::Scalar(b)) => a.is_identical(b),
            (Self::List(a), Self::List(b)) => a.ptr_eq(b),
            (Self::Map(a), Self::Map(b)) => a.ptr_eq(b),
            (Self::EmptyDict { is_ordered: a }, Self::EmptyDict { is_ordered: b }) => a == b,
            _ => false,
        }
    }
}
