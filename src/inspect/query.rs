//! `query`: finds the minions that have a key, and groups them by its value.
//!
//! A [`Search`] takes one pillar after another, from the server's cache or from a compile. Values are equal as they are
//! for `diff`: their types count, and the order of keys does not.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::changes::shown;
use super::for_each_minion;
use super::places::{Place, Places};
use crate::compiler::matchers::Target;
use crate::compiler::{CompileContext, Refusal, pillar};
use crate::limits::with_commas;
use crate::service::Pillar;
use crate::value::lookup::{Placed, placed_step};
use crate::value::{ExactHash, Fingerprint, Map, Origin, Text, Value};

const WILDCARD: &str = "*";
const MAX_STEPS: usize = 200;

/// The most values that the wildcards of one search may stand for, over all minions.
const MAX_EXPANSIONS: usize = 5_000_000;

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct QueryAnswer {
    /// The largest comes first. If the key has a `*`, a minion may be in several.
    pub groups: Vec<Group>,
    /// The minions whose pillar does not have the key.
    pub without: Vec<String>,
    /// The minions whose pillar cannot be had, so that they may or may not have the key.
    pub failing: Vec<String>,
    /// Those of `failing` whose pillar may be fine, but needs a command or Python.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub not_checked: Vec<String>,
    /// The minions whose pillar is volatile, and was taken as it was last read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub as_last_read: Vec<String>,
}

/// The minions that have one value.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Group {
    pub minions: Vec<String>,
    /// The lines that set the value for any of them. For a mapping, that is the last line that added to it.
    pub set_by: Vec<Place>,
    /// If the key has a `*`, the keys that have the value.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub keys: Vec<String>,
    /// Only if values were asked for.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "even_if_null")]
    #[schema(value_type = Option<serde_json::Value>)]
    pub value: Option<Box<RawValue>>,
}

pub struct Search {
    steps: Arc<[String]>,
    delimiter: String,
    groups: IndexMap<Fingerprint, Members>,
    /// The fingerprints of large mappings and lists, by their address, since many minions share one. The value is kept
    /// so that no other gets that address.
    fingerprints: HashMap<usize, (Value, Fingerprint)>,
    expansions: usize,
    answer: QueryAnswer,
}

struct Members {
    value: Value,
    minions: Vec<Text>,
    origins: IndexSet<Origin>,
    keys: IndexSet<String>,
}

impl Search {
    pub fn new(key: &str, delimiter: &str) -> Result<Self, String> {
        let steps: Arc<[_]> = key.split(delimiter).map(String::from).collect();
        if key.is_empty() || steps.len() > MAX_STEPS {
            return Err(format!("the key must have 1 to {MAX_STEPS} steps; give one such as `nginx:port`"));
        }
        Ok(Self {
            steps,
            delimiter: delimiter.into(),
            groups: IndexMap::new(),
            fingerprints: HashMap::new(),
            expansions: 0,
            answer: QueryAnswer::default(),
        })
    }

    /// Compiles and adds those of the minions that match `target`, as far as that works without a command or Python.
    /// `on_refusal` is told why a minion is failing.
    pub fn add_compiled(
        &mut self,
        contexts: &[CompileContext],
        target: Option<&Target>,
        progress: impl Fn(),
        mut on_refusal: impl FnMut(&Refusal),
    ) -> Result<(), String> {
        let renderer = pillar::new_renderer();
        let compile = |context: &CompileContext| {
            let may_match =
                |pillar| target.map_or(Ok(true), |target| target.may_match(context.clone(), pillar));
            if !may_match(None)? {
                return Ok(None);
            }
            let mut context = context.clone();
            context.is_background = true;
            let pillar = Pillar::new(pillar::compile(&context, &renderer), std::time::Instant::now());
            Ok(may_match(pillar.data.as_ref().ok())?.then_some(pillar))
        };
        let mut outcome = Ok(());
        for_each_minion(contexts, compile, |context, compiled: Result<_, String>| {
            progress();
            let add = |pillar: Option<Pillar>| {
                let Some(pillar) = pillar else { return Ok(()) };
                if let Err(refusal) = &pillar.data {
                    on_refusal(refusal);
                }
                self.add(&context.grains.id, Ok(&pillar))
            };
            if outcome.is_ok() {
                outcome = compiled.and_then(add);
            }
        });
        // These were compiled just now.
        self.answer.as_last_read.clear();
        outcome
    }

    pub fn add(&mut self, id: &Text, pillar: Result<&Pillar, &Refusal>) -> Result<(), String> {
        let Some((pillar, data)) = pillar.ok().and_then(|pillar| Some((pillar, pillar.data.as_ref().ok()?)))
        else {
            self.answer.failing.push(id.to_string());
            if pillar.is_ok_and(|pillar| pillar.deferred_at().is_some()) {
                self.answer.not_checked.push(id.to_string());
            }
            return Ok(());
        };
        if pillar.is_volatile() {
            self.answer.as_last_read.push(id.to_string());
        }
        if !self.visit(id, (data, None), &self.steps.clone(), &mut Vec::new())? {
            self.answer.without.push(id.to_string());
        }
        Ok(())
    }

    /// Follows `steps` down from a value whose key is `path`, and says whether they lead to any value.
    fn visit(
        &mut self,
        id: &Text,
        parent: Placed,
        steps: &[String],
        path: &mut Vec<Value>,
    ) -> Result<bool, String> {
        let Some((step, rest)) = steps.split_first() else {
            self.add_to_group(id, parent, path);
            return Ok(true);
        };
        let children = match step.as_str() {
            WILDCARD => all_children(parent, !rest.is_empty()),
            name => Vec::from_iter(placed_step(parent, name).map(|child| (name.into(), child))),
        };
        self.expansions += if step == WILDCARD { children.len() } else { 0 };
        if self.expansions > MAX_EXPANSIONS {
            return Err(format!(
                "`*` stands for more than {} values over all minions; give a target, or name that step",
                with_commas(MAX_EXPANSIONS)
            ));
        }
        let mut has_found = false;
        for (key, child) in children {
            path.push(key);
            has_found |= self.visit(id, child, rest, path)?;
            path.pop();
        }
        Ok(has_found)
    }

    fn add_to_group(&mut self, id: &Text, (value, origin): Placed, path: &[Value]) {
        let fingerprint = self.fingerprint(value);
        let members = self.groups.entry(fingerprint).or_insert_with(|| Members {
            value: value.clone(),
            minions: Vec::new(),
            origins: IndexSet::new(),
            keys: IndexSet::new(),
        });
        if members.minions.last() != Some(id) {
            members.minions.push(id.clone());
        }
        members.origins.extend(origin.cloned());
        if self.steps.iter().any(|step| step == WILDCARD) {
            members.keys.insert(itertools::join(path, &self.delimiter));
        }
    }

    /// A fingerprint that is the same for equal values.
    fn fingerprint(&mut self, value: &Value) -> Fingerprint {
        let (address, is_shared) = match value {
            Value::Map(map) => (Arc::as_ptr(map).addr(), Arc::strong_count(map) > 1),
            Value::List(list) => (Arc::as_ptr(list).addr(), Arc::strong_count(list) > 1),
            scalar => return Fingerprint::of(ExactHash(scalar)),
        };
        if let Some((_, known)) = self.fingerprints.get(&address) {
            return *known;
        }
        let fingerprint = match value {
            Value::Map(map) => {
                let entries =
                    map.iter().map(|(key, value)| Fingerprint::of((ExactHash(key), self.fingerprint(value))));
                let mut entries: Vec<_> = entries.collect();
                entries.sort_unstable();
                Fingerprint::of(("mapping", entries))
            }
            list => Fingerprint::of((
                "list",
                Vec::from_iter(list.one_or_many().iter().map(|it| self.fingerprint(it))),
            )),
        };
        if is_shared {
            self.fingerprints.insert(address, (value.clone(), fingerprint));
        }
        fingerprint
    }

    /// `context` is that of any of the minions. It tells the commits of the files.
    pub fn finish(self, context: &CompileContext, shows_values: bool) -> QueryAnswer {
        let places = Places::of(context);
        let groups = self.groups.into_values().map(|members| Group {
            minions: members.minions.iter().map(Text::to_string).collect(),
            set_by: members.origins.iter().map(|origin| places.line(origin)).collect(),
            keys: members.keys.into_iter().collect(),
            value: shows_values.then(|| shown(&members.value)),
        });
        let mut groups: Vec<_> = groups.collect();
        groups.sort_by_key(|group| std::cmp::Reverse(group.minions.len()));
        QueryAnswer { groups, ..self.answer }
    }
}

/// What `*` stands for, with the keys. Salt lets a step in a list name a key of a mapping in that list too. Those count
/// only if more steps follow, since the last step would otherwise give each value twice.
fn all_children<'a>((parent, above): Placed<'a>, has_more_steps: bool) -> Vec<(Value, Placed<'a>)> {
    let entries = |map: &'a Arc<Map>| {
        map.entries().map(move |(key, entry)| (key.clone(), (&entry.value, entry.origin.as_ref().or(above))))
    };
    match parent {
        Value::Map(map) => entries(map).collect(),
        Value::List(list) => {
            let items = (0..).zip(&list.items).map(|(index, item)| (Value::Int(index), (item, above)));
            let mappings = list.items.iter().filter(|_| has_more_steps).filter_map(Value::as_map);
            items.chain(mappings.flat_map(entries)).collect()
        }
        _ => Vec::new(),
    }
}

/// serde would read a value that is null as one that is absent.
fn even_if_null<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Box<RawValue>>, D::Error> {
    Box::deserialize(input).map(Some)
}
