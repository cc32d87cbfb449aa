//! One minion's grains, from a report or from the file that `--grains` names.
//!
//! People make these with `salt-call grains.items` or `salt ID grains.items`, which print the grains under `local`
//! or under the id. Taking that key for a grain would silently give the minion another pillar.

use std::path::Path;
use std::sync::Arc;

use super::salt_output::{LOCAL, has_core_grains, is_no_return, says_no_return, without_job_details};
use super::syntax;
use super::syntax::FlowYaml;
use crate::value::{Diagnostic, FileName, Map, Value, json, yaml};

const SEVERAL_MINIONS: &str =
    "this holds the answers of several minions or commands; give the grains of this minion alone";
const NO_RETURN: &str =
    "this says that a minion did not return, and holds no grains; run `grains.items` again when it answers";
/// Grains that have `id` beside other keys are never mistaken for Salt's wrapper.
const IF_A_GRAIN: &str = "or, if that key is a grain, add the grain `id` beside it";

/// Parses the grains of the minion `id` from JSON or YAML. Errors name the file `name`, and never quote a value.
pub fn parse_grains(bytes: &[u8], id: &str, name: &Arc<FileName>) -> Result<Arc<Map>, Diagnostic> {
    parse(bytes, id, name, FlowYaml::ByName)
}

/// [`parse_grains`] for the file that `--grains` names.
pub fn read_grains(path: &Path, id: &str) -> Result<Arc<Map>, Diagnostic> {
    let name = FileName::standalone(path);
    let bytes = std::fs::read(path)
        .map_err(|error| Diagnostic::in_file(&name, format!("cannot be read: {error}; check --grains")))?;
    parse(&bytes, id, &name, FlowYaml::ByNameOrFirstKey)
}

fn parse(bytes: &[u8], id: &str, name: &Arc<FileName>, flow_yaml: FlowYaml) -> Result<Arc<Map>, Diagnostic> {
    let read_json = |text: &str| {
        json::load(text, &|_| None).map_err(|error| match syntax::json_objects(text).len() {
            0 | 1 => error.in_file(name),
            _ => Diagnostic::in_file(name, SEVERAL_MINIONS),
        })
    };
    let read_yaml = |text: &str| yaml::load(text, &|_| None).map_err(|error| error.in_file(name));
    let grains = match syntax::parse(bytes, name, flow_yaml, read_json, read_yaml)? {
        Value::Map(map) => without_wrapper(map, id),
        Value::Null => Err("this is empty; give the minion's grains, or write `{}` if it has none".into()),
        other => Err(format!("this holds {}; make it a mapping of `grain: value`", other.kind())),
    };
    grains.map_err(|cause| Diagnostic::in_file(name, cause))
}

/// Takes the grains out of the wrapper that Salt prints around them, which is the key `local` or the minion's id.
/// Fails for other output that could be mistaken for grains.
fn without_wrapper(map: Arc<Map>, id: &str) -> Result<Arc<Map>, String> {
    if map.len() > 1 {
        return check_has_no_wrapper(&map, id).map(|()| map);
    }
    let Some((key, value)) = map.iter().next() else { return Ok(map) };
    let is_wrapper = is_wrapper(key, id);
    let value = without_job_details(value);
    if says_no_return(value) || is_wrapper && is_no_return(value) {
        return Err(NO_RETURN.into());
    }
    match value {
        Value::Map(grains) if is_wrapper => Ok(grains.clone()),
        other if is_wrapper => Err(format!(
            "`{key}` holds {}, where Salt would print the grains; give the output of `grains.items` {IF_A_GRAIN}",
            other.kind()
        )),
        Value::Map(grains) if is_some_minion(key, grains, id) => Err(format!(
            "these grains stand under `{key}`, which seems to be another minion than `{id}`; \
            give this minion's grains {IF_A_GRAIN}"
        )),
        Value::Map(_) if key.as_str() == Some("grains") => Err(format!(
            "this seems to be a minion's configuration; give only what stands under `grains` {IF_A_GRAIN}"
        )),
        Value::List(_) if key.as_str() == Some("return") => Err(format!(
            "this seems to be an answer of salt-api; give only the item under `return` {IF_A_GRAIN}"
        )),
        _ => Ok(map),
    }
}

/// Checks a mapping with several keys. Salt never prints that for one minion, so a wrapper in it is a mistake.
fn check_has_no_wrapper(map: &Map, id: &str) -> Result<(), String> {
    if holds_several_minions(map, id) {
        return Err(SEVERAL_MINIONS.into());
    }
    if map.field("id").is_some() {
        return Ok(());
    }
    for (key, value) in map.iter().filter(|(key, _)| is_wrapper(key, id)) {
        if says_no_return(value) {
            return Err(NO_RETURN.into());
        }
        if value.as_map().is_some_and(|grains| has_core_grains(grains)) {
            return Err(format!(
                "some grains stand under `{key}` and other keys beside it; move those under it too {IF_A_GRAIN}"
            ));
        }
    }
    Ok(())
}

fn holds_several_minions(map: &Map, id: &str) -> bool {
    let is_answer = |(_, value): (&Value, &Value)| value.as_map().is_some() || is_no_return(value);
    let is_surely_a_minion = |(key, value): (&Value, &Value)| {
        let value = without_job_details(value);
        says_no_return(value) || value.as_map().is_some_and(|grains| is_some_minion(key, grains, id))
    };
    map.iter().all(is_answer) && map.iter().any(is_surely_a_minion)
}

/// Whether `key` is a minion's id rather than the name of a grain whose value is a mapping.
fn is_some_minion(key: &Value, grains: &Map, id: &str) -> bool {
    let key = key.to_string();
    let names_itself = grains.field("id").is_some_and(|own| own.to_string() == key);
    names_itself || has_core_grains(grains) || is_named_like(&key, id)
}

/// `web2` and `web1.example.com` are named like `web1`. Plain `web` is not, since a grain may well have that name.
fn is_named_like(key: &str, id: &str) -> bool {
    let stem = |name: &str| -> String {
        name.chars().take_while(|c| *c != '.').filter(|c| !c.is_ascii_digit()).collect()
    };
    key == id || stem(key) != key && stem(key) == stem(id)
}

/// Whether Salt would print the grains of the minion `id` under `key`.
fn is_wrapper(key: &Value, id: &str) -> bool {
    match key.as_str() {
        Some(key) => key == LOCAL || key == id,
        // In YAML, an id such as `007` that has no quotes has become a number.
        None => yaml::resolve_plain(id).is_ok_and(|typed| typed.is_identical(key)),
    }
}
