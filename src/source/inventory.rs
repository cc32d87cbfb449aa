//! The inventory: the grains that an operator declares for each minion.

use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;

use super::tree::File;
use crate::value::{
    Diagnostic, Entry, FileName, Fingerprint, Locate, Map, ParseError, Row, Table, Text, Value, borrow_text,
    json, yaml,
};

#[derive(Debug, Default)]
pub struct Inventory {
    pub minions: IndexMap<Text, Row, foldhash::fast::RandomState>,
    pub fingerprint: Option<Fingerprint>,
}

impl Inventory {
    pub(super) fn parse(file: &File) -> Result<Self, Diagnostic> {
        let (mut minions, mut table, mut first_mistake) = (IndexMap::default(), Table::default(), None);
        let mut add = |id: &Value, entry: &Entry| match minion(id, &entry.value, &mut table) {
            Ok((id, grains)) => _ = minions.insert(id, grains),
            Err(cause) => _ = first_mistake.get_or_insert(Diagnostic::at(entry.origin.as_ref(), cause)),
        };
        let of_yaml =
            read_mapping(file, "`id: grains`", |text, locate| json::load_records(text, locate, &mut add))?;
        of_yaml.entries().for_each(|(id, entry)| add(id, entry));
        first_mistake.map_or(Ok(Self { minions, fingerprint: Some(file.fingerprint) }), Err)
    }
}

fn minion(id: &Value, grains: &Value, table: &mut Table) -> Result<(Text, Row), String> {
    match (id, grains) {
        (Value::Str(id), Value::Map(grains)) => Ok((id.clone(), table.row(grains))),
        (Value::Str(id), Value::Null) => Ok((id.clone(), table.row(&Map::default()))),
        (Value::Str(id), other) => {
            Err(format!("the grains of {id:?} are {}; make them a mapping", other.kind()))
        }
        (other, _) => Err(format!("YAML reads this minion id as {}; quote it", other.kind())),
    }
}

/// One minion's, from the file that `--grains` names.
pub fn read_grains(path: &Path) -> Result<Arc<Map>, Diagnostic> {
    let name = FileName::standalone(path);
    let bytes = std::fs::read(path)
        .map_err(|error| Diagnostic::in_file(&name, format!("cannot be read: {error}; check --grains")))?;
    read_mapping(&File::new(name, bytes), "`grain: value`", json::load)
}

/// A JSON file if its name says so, else YAML. `shape` says what its mapping should hold.
fn read_mapping(
    file: &File,
    shape: &str,
    load_json: impl FnOnce(&str, Locate) -> Result<Value, ParseError>,
) -> Result<Arc<Map>, Diagnostic> {
    let locate = &|line| Some(file.name.line(line));
    let loaded = borrow_text(&file.bytes).and_then(|text| {
        if file.name.path.ends_with(".json") { load_json(&text, locate) } else { yaml::load(&text, locate) }
    });
    match loaded.map_err(|error| error.in_file(&file.name))? {
        Value::Map(map) => Ok(map),
        Value::Null => Ok(Arc::default()),
        other => Err(Diagnostic::in_file(
            &file.name,
            format!("the file holds {}; make it a mapping of {shape}", other.kind()),
        )),
    }
}
