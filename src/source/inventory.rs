//! The inventory: the grains that an operator declares for each minion.

use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;

use super::tree::File;
use crate::value::{Diagnostic, FileName, Fingerprint, Map, Text, Value, borrow_text, json, yaml};

#[derive(Debug, Default)]
pub struct Inventory {
    pub minions: IndexMap<Text, Arc<Map>, foldhash::fast::RandomState>,
    pub fingerprint: Option<Fingerprint>,
}

impl Inventory {
    pub(super) fn parse(file: &File) -> Result<Self, Diagnostic> {
        let mut minions = IndexMap::default();
        for (id, entry) in read_mapping(file, "`id: grains`")?.entries() {
            let refused = |cause| Err(Diagnostic::at(entry.origin.as_ref(), cause));
            match (id, &entry.value) {
                (Value::Str(id), Value::Map(grains)) => minions.insert(id.clone(), grains.clone()),
                (Value::Str(id), Value::Null) => minions.insert(id.clone(), Arc::default()),
                (Value::Str(id), other) => {
                    return refused(format!(
                        "the grains of {id:?} are {}; make them a mapping",
                        other.kind()
                    ));
                }
                (other, _) => {
                    return refused(format!("YAML reads this minion id as {}; quote it", other.kind()));
                }
            };
        }
        Ok(Self { minions, fingerprint: Some(file.fingerprint) })
    }
}

/// One minion's, from the file that `--grains` names.
pub fn read_grains(path: &Path) -> Result<Arc<Map>, Diagnostic> {
    let name = FileName::standalone(path);
    let bytes = std::fs::read(path)
        .map_err(|error| Diagnostic::in_file(&name, format!("cannot be read: {error}; check --grains")))?;
    read_mapping(&File::new(name, bytes), "`grain: value`")
}

/// A JSON file if its name says so, else YAML. `shape` says what its mapping should hold.
fn read_mapping(file: &File, shape: &str) -> Result<Arc<Map>, Diagnostic> {
    let load = if file.name.path.ends_with(".json") { json::load_records } else { yaml::load };
    let loaded = borrow_text(&file.bytes).and_then(|text| load(&text, &|line| Some(file.name.line(line))));
    match loaded.map_err(|error| error.in_file(&file.name))? {
        Value::Map(map) => Ok(map),
        Value::Null => Ok(Arc::default()),
        other => Err(Diagnostic::in_file(
            &file.name,
            format!("the file holds {}; make it a mapping of {shape}", other.kind()),
        )),
    }
}
