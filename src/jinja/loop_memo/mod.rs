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

use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock, OnceLock, Weak};

use super::ast::For;
use super::output::Fragment;
use super::python::{Obj, Result, budget, placeholder};
use super::{Frame, Output, globals};
use crate::cache::SeenOnce;
use crate::tree::{CacheItem, FileScopedCache};
use crate::value::{ExactHash, Fingerprint, List, Map, Text, Value};

/// A shorter loop is cheap enough to run each time.
const MIN_ITEMS: usize = 128;

const MAX_BYTES: usize = 128 << 20;

static RESULTS: LazyLock<FileScopedCache<Arc<LoopResult>>> =
    LazyLock::new(|| FileScopedCache::new(MAX_BYTES as u64));

static SEEN: LazyLock<SeenOnce<Fingerprint>> = LazyLock::new(SeenOnce::default);

#[derive(Default)]
pub(super) struct LoopMemo {
    /// The variables that the loop may read, or `None` if it may depend on more than those.
    variables: OnceLock<Option<Vec<Text>>>,
    /// Its address stands for the loop in a key.
    liveness_token: Arc<()>,
}

struct LoopResult {
    /// These weak references keep the addresses in the key from being reused.
    of_loop: Weak<()>,
    shared_inputs: Vec<Input>,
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
    key: Fingerprint,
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
        match RESULTS.get(&inputs.key).as_deref() {
            Some(LoopResult { effects: Some(effects), .. }) => return effects.repeat(&inputs, output, self),
            None if SEEN.is_repeat(inputs.key) => {}
            _ => return run(output),
        }
        let (mut own_output, steps_left) = (Output::with_origins(), budget::steps_left());
        run(&mut own_output)?;
        let steps = steps_left - budget::steps_left();
        let fragment = own_output.into_fragment();
        output.write_fragment(&fragment, &self.run.file)?;
        let effects = Effects::of(&inputs, fragment, steps);
        // Past a limit, some operations end early with any result.
        budget::check_limits()?;
        let result = LoopResult {
            of_loop: Arc::downgrade(&definition.memo.liveness_token),
            shared_inputs: inputs.shared.iter().map(|(_, data)| Input::of(data, false)).collect(),
            effects,
        };
        RESULTS.insert(inputs.key, Arc::new(result));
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
                    // The other reference is the variable, since `value` is a clone of that.
                    let input = Input::of(&data, value.has_one_other_reference());
                    match input {
                        Input::EmptyList | Input::EmptyDict { .. } => accumulators.push(value),
                        _ => shared.push((value, data)),
                    }
                    input
                }
            });
        }
        let of_loop = Arc::as_ptr(&definition.memo.liveness_token);
        let key = Fingerprint::of((of_loop, inputs, host.release(), budget::allows_undefined()));
        Some(Inputs { key, shared, accumulators })
    }
}

impl CacheItem for Arc<LoopResult> {
    fn bytes(&self) -> u32 {
        512 + self.effects.as_ref().map_or(0, |effects| effects.bytes as u32)
    }

    fn is_alive(&self) -> bool {
        self.of_loop.strong_count() > 0 && self.shared_inputs.iter().all(Input::exists)
    }
}

impl Effects {
    fn of(inputs: &Inputs, output: Fragment, steps: usize) -> Option<Self> {
        if !inputs.shared.iter().all(|(value, data)| value.is_thawed_from(data)) {
            return None;
        }
        let accumulated: Vec<_> =
            inputs.accumulators.iter().map(Obj::freeze_if_unaliased).collect::<Option<_>>()?;
        let bytes = output.weight() + accumulated.iter().map(|data| data.weight(MAX_BYTES)).sum::<usize>();
        (bytes < MAX_BYTES / 2).then_some(Self { output, accumulated, steps, bytes })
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

impl Hash for Input {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::mem::discriminant(self).hash(state);
        match self {
            Self::Unset | Self::EmptyList => {}
            Self::Scalar(value) => ExactHash(value).hash(state),
            Self::List(list) => list.as_ptr().hash(state),
            Self::Map(map) => map.as_ptr().hash(state),
            Self::EmptyDict { is_ordered } => is_ordered.hash(state),
        }
    }
}
