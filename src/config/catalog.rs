//! The names of the filters and functions that each release of Salt has, as `tools/salt_names.py` lists them. With
//! these, `'a.b' in salt` can be answered without Python.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use serde::Deserialize;

use super::SaltRelease;

/// The content of a `releases/*-names.json`. A list of names is one text with blanks between them.
#[derive(Deserialize)]
struct Names {
    plain_filters: String,
    /// What `config.get` falls back on, as JSON.
    config_defaults: String,
    /// The functions of each module, grouped by the `grain:value` that a minion needs for them, or by an empty text.
    functions: BTreeMap<String, BTreeMap<String, String>>,
}

fn names(release: SaltRelease) -> &'static Names {
    static PARSED: [OnceLock<Names>; SaltRelease::ALL.len()] = [const { OnceLock::new() }; _];
    let at = SaltRelease::ALL.partition_point(|older| *older < release);
    PARSED[at].get_or_init(|| serde_json::from_str(release.names()).expect("the file is generated"))
}

/// The values that `config.get` falls back on, as JSON. They are equal in all releases.
pub fn config_defaults() -> &'static str {
    &names(SaltRelease::default()).config_defaults
}

/// Whether Jinja has the filter outside Salt's own renderer, as in a stack's files.
pub fn is_plain_filter(name: &str) -> bool {
    names(SaltRelease::default()).plain_filters.split(' ').any(|plain| plain == name)
}

/// Each condition under which Salt has a module or a `module.function`. An empty one always holds.
pub fn conditions(release: SaltRelease, name: &str) -> impl Iterator<Item = &'static str> {
    let (module, function) = match name.split_once('.') {
        Some((module, function)) => (module, Some(function)),
        None => (name, None),
    };
    let has_it =
        move |names: &String| function.is_none_or(|function| names.split(' ').any(|name| name == function));
    names(release)
        .functions
        .iter()
        .filter(move |(_, modules)| modules.get(module).is_some_and(has_it))
        .map(|(condition, _)| condition.as_str())
}
