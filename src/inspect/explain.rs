//! `explain`: tells where a value comes from, and what else went into a minion's pillar.
//!
//! The pillar is compiled again with a trace, which records the targets that match, the files and grains that are
//! read, and the values that are overridden. The types here are also the response of the HTTP route. Fields that hold
//! values are for the CLI, and are never serialised.

use itertools::Itertools;
use serde::Serialize;
use utoipa::ToSchema;

pub use super::missing::Missing;
use super::origins::{hide_values_in_urls, lookups_behind};
use super::places::{Place, Places};
use crate::compiler::inputs::{CompileContext, Outcome, Trace, TraceMark};
use crate::compiler::pillar;
use crate::compiler::pillar::Compiled;
use crate::sources::Snapshot;
use crate::value::{Diagnostic, Text, Value, lookup};

/// It holds no value.
#[derive(Serialize, ToSchema)]
pub struct Explanation {
    pub id: String,
    pub key: Option<String>,
    /// For a mapping, the last line that added to it. Null without `key`, and for a key that no file sets.
    pub set_by: Option<Place>,
    /// Earliest first.
    pub overrode: Vec<Overridden>,
    /// The top files' targets that match, in order.
    pub matched: Vec<Match>,
    /// In order.
    pub files_read: Vec<FileRead>,
    /// The secrets, queries and URLs that were asked, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub lookups: Vec<String>,
    /// `*` is a loop over all of them.
    pub grains_read: Vec<String>,
    /// Files that would have been read but for an earlier root's, or for an `a.sls` beside `a/init.sls`.
    pub shadowed: Vec<Shadowed>,
    #[serde(skip)]
    pub value: Option<Value>,
}

#[derive(Serialize, ToSchema)]
pub struct Overridden {
    #[serde(flatten)]
    pub place: Place,
    /// Whether it was merged with what came after it, and not replaced.
    pub merged: bool,
    #[serde(skip)]
    pub value: Value,
}

#[derive(Serialize, ToSchema)]
pub struct Match {
    pub environment: String,
    pub target: String,
    pub sls: Vec<String>,
    #[serde(flatten)]
    pub place: Option<Place>,
}

#[derive(Serialize, ToSchema)]
pub struct FileRead {
    #[serde(flatten)]
    pub place: Place,
    /// To render it without the memo. Null for a file that counts towards the one that imports or reads it.
    pub milliseconds: Option<f64>,
}

#[derive(Serialize, ToSchema)]
pub struct Shadowed {
    #[serde(flatten)]
    pub place: Place,
    pub hidden_by: Place,
}

pub struct Explained {
    /// If the compile failed, this covers what it did until then.
    pub explanation: Explanation,
    pub missing: Option<Missing>,
    pub compiled: Compiled,
}

pub fn explain(
    context: &CompileContext,
    snapshot: &Snapshot,
    key: Option<&str>,
    delimiter: &str,
) -> Explained {
    let renderer = pillar::new_renderer();
    let (compiled, mut trace) = pillar::compile_traced(context, &renderer, Trace::of_key(key, delimiter));
    hide_values_in_urls(&mut trace.lookups);
    let places = Places::of(context);
    let steps = Vec::from_iter(key.iter().flat_map(|key| key.split(delimiter)));
    let pillar: Result<&Value, &Diagnostic> = compiled.pillar.as_ref();
    let found = pillar.ok().and_then(|pillar| lookup::find_placed(pillar.as_map()?, &steps));
    let set_by = found.and_then(|(_, origin)| origin).map(|origin| trace.setter_of(origin));
    let overridden = set_by.and_then(|origin| trace.overridden.get(origin)).into_iter().flatten();
    let matched = trace.targets.iter().filter(|target| target.outcome == Outcome::Matched);
    let texts = |names: &[Text]| names.iter().map(Text::to_string).collect();
    let place_of =
        |origin, value| Place { looked_up: lookups_behind(value, origin, &trace), ..places.line(origin) };
    let explanation = Explanation {
        id: context.id().into(),
        key: key.map(Into::into),
        set_by: set_by.zip(found).map(|(origin, (value, _))| place_of(origin, value)),
        overrode: overridden
            .map(|it| Overridden {
                place: place_of(&it.origin, &it.value),
                merged: it.is_merged,
                value: it.value.clone(),
            })
            .collect(),
        matched: matched
            .map(|target| Match {
                environment: target.env.to_string(),
                target: target.text.clone(),
                sls: texts(&target.names),
                place: target.origin.as_ref().map(|origin| places.line(origin)),
            })
            .collect(),
        files_read: (trace.files.iter())
            .map(|(name, used)| FileRead {
                place: places.file(name),
                milliseconds: used.time.map(|time| time.as_micros() as f64 / 1000.0),
            })
            .collect(),
        lookups: trace.lookups.iter().map(|lookup| lookup.name.clone()).unique().collect(),
        grains_read: texts(&trace.grains_since(TraceMark::default())),
        shadowed: (trace.shadowed.iter())
            .filter(|(name, _)| !trace.files.contains_key(*name))
            .map(|(name, winner)| Shadowed { place: places.file(name), hidden_by: places.file(winner) })
            .collect(),
        value: found.map(|(value, _)| value.clone()),
    };
    let mut missing = None;
    if let (Some(key), Ok(pillar), None) = (key, pillar, found) {
        let mut search = Missing::search(context, snapshot, &renderer, pillar, key, delimiter);
        // These lines did set the key, but a later value replaced it.
        let removed = trace.removed.iter().map(|origin| places.line(origin));
        let unlisted: Vec<_> = removed.filter(|place| !search.files.contains(place)).collect();
        search.files.extend(unlisted);
        missing = Some(search);
    }
    Explained { explanation, missing, compiled }
}
