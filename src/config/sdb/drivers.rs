//! The sdb drivers `env` and `yaml`, which are built in and so need no Python.

use std::path::Path;
use std::sync::Arc;

use super::SdbFailure;
use crate::config::files::resolve;
use crate::config::is_own_variable;
use crate::value::merge::{Strategy, merge};
use crate::value::{Diagnostic, FileName, Map, Value, decode_text, lookup, yaml};

/// A variable of pillard's own process. Like templates, the configuration cannot read the `PILLARD_*` ones.
pub(super) fn env(name: &str, variable: &dyn Fn(&str) -> Option<String>) -> Option<Value> {
    variable(name).filter(|_| !is_own_variable(name)).map(|text| text.as_str().into())
}

/// A key such as `db:password` in the profile's `files`, merged in order. As in Salt, a missing file adds nothing.
pub fn yaml(
    key: &str,
    profile: &Map,
    folder: &Path,
    mut read: impl FnMut(&Path) -> Result<Option<Arc<[u8]>>, Diagnostic>,
) -> Result<Option<Value>, SdbFailure> {
    if profile.field("gpg").is_some_and(Value::is_truthy) {
        return Err(SdbFailure::NeedsPython("the option `gpg` of the sdb driver `yaml`".into()));
    }
    let strategy = strategy(profile)?;
    let Some(files) = profile.field("files").and_then(Value::as_list) else {
        return Err(SdbFailure::Refused(
            "an sdb profile has no list of `files`; write `files: [PATH]`".into(),
        ));
    };
    let mut merged = Arc::default();
    for file in files {
        let path = resolve(folder, &file.to_string());
        let data = read(&path).and_then(|bytes| parse(&path, bytes)).map_err(|error| {
            format!("a file of this address's sdb profile is unusable: {}", error.redacted())
        })?;
        merge(&mut merged, &data, strategy);
    }
    Ok(lookup::find(&Value::Map(merged), key, ":").cloned())
}

fn strategy(profile: &Map) -> Result<Strategy, SdbFailure> {
    let option = |name| profile.field("merge")?.as_map()?.field(name);
    match option("strategy").map(Value::to_string).as_deref() {
        None | Some("smart" | "recurse") => {
            Ok(Strategy::Recurse { join_lists: option("merge_lists").is_some_and(Value::is_truthy) })
        }
        Some("overwrite") => Ok(Strategy::Overwrite),
        Some(other) => {
            Err(SdbFailure::NeedsPython(format!("the strategy `{other}` of the sdb driver `yaml`")))
        }
    }
}

fn parse(path: &Path, bytes: Option<Arc<[u8]>>) -> Result<Arc<Map>, Diagnostic> {
    let Some(bytes) = bytes else { return Ok(Arc::default()) };
    let name = FileName::standalone(path);
    let loaded = decode_text(&bytes).and_then(|text| yaml::load_plain(&text, &|_| None));
    match loaded.map_err(|error| error.in_file(&name))? {
        Value::Null => Ok(Arc::default()),
        Value::Map(data) => Ok(data),
        other => Err(Diagnostic::in_file(
            &name,
            format!("the file holds {}; write `key: value` lines", other.kind()),
        )),
    }
}
