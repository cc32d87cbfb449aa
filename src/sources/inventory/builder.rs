//! Builds an inventory from a file's entries. They are added one at a time, since there may be 100,000.
//!
//! Whether the file is a salt-ssh roster is known only after the last entry. So the entries that could be a
//! roster's are kept aside, and [`InventoryBuilder::finish`] decides what they mean.

use super::Inventory;
use super::roster::{Evidence, evidence_of};
use super::salt_output::{LOCAL, is_no_return, without_job_details};
use crate::value::{Diagnostic, Entry, Map, Row, Table, Text, Value};

#[derive(Default)]
pub(super) struct InventoryBuilder {
    inventory: Inventory,
    table: Table,
    first_error: Option<Diagnostic>,
    /// The entries whose meaning depends on whether the file turns out to be a roster.
    undecided: Vec<(Text, Entry)>,
    /// The first minion whose entry cannot be a roster's.
    first_with_plain_grains: Option<Text>,
    has_roster_entry: bool,
}

impl InventoryBuilder {
    pub fn of(entries: &Map) -> Self {
        let mut builder = Self::default();
        for (id, entry) in entries.entries() {
            builder.add(id, entry);
        }
        builder
    }

    pub fn add(&mut self, key: &Value, entry: &Entry) {
        if let Err(cause) = self.try_add(key, entry) {
            self.first_error.get_or_insert(Diagnostic::at(entry.origin.as_ref(), cause));
        }
    }

    fn try_add(&mut self, key: &Value, entry: &Entry) -> Result<(), String> {
        let entry = &Entry { value: without_job_details(&entry.value).clone(), ..entry.clone() };
        let id = minion_id(key, &entry.value)?;
        if is_no_return(&entry.value) {
            let cause = format!(
                "the minion {id:?} did not return, so the inventory lacks its grains; \
                write the inventory again when it answers, or remove this entry"
            );
            self.inventory.not_returned.insert(id, Diagnostic::at(entry.origin.as_ref(), cause));
            return Ok(());
        }
        let row = match &entry.value {
            Value::Null => self.table.row(&Map::default()),
            Value::Map(map) => {
                self.note_evidence(&id, evidence_of(map), entry)?;
                self.table.row(map)
            }
            // In a roster, this is the host's address.
            Value::Str(_) => {
                self.undecided.push((id.clone(), entry.clone()));
                self.table.row(&Map::default())
            }
            other => return Err(not_a_mapping(&id, other)),
        };
        match self.inventory.minions.insert(id.clone(), row) {
            Some(earlier) if !is_same(&earlier, &self.inventory.minions[&id]) => {
                Err(format!("the minion {id:?} is listed twice, with different grains; remove one entry"))
            }
            _ => Ok(()),
        }
    }

    fn note_evidence(&mut self, id: &Text, evidence: Evidence, entry: &Entry) -> Result<(), String> {
        match evidence {
            Evidence::Inventory => _ = self.first_with_plain_grains.get_or_insert_with(|| id.clone()),
            Evidence::Both(key) => {
                return Err(format!(
                    "the entry of {id:?} seems to be from a salt-ssh roster, but a roster has no key `{key}`; \
                    move it under `grains`, or leave nothing but grains in the entry"
                ));
            }
            Evidence::None | Evidence::LikelyRoster | Evidence::Roster => {
                self.has_roster_entry |= evidence != Evidence::None;
                self.undecided.push((id.clone(), entry.clone()));
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Inventory, Diagnostic> {
        if let Some(error) = self.first_error {
            return Err(error);
        }
        let is_roster = self.has_roster_entry && self.first_with_plain_grains.is_none();
        for (id, entry) in std::mem::take(&mut self.undecided) {
            let decided = if is_roster {
                self.keep_roster_grains(id, &entry.value)
            } else {
                self.check_is_plain_grains(&id, &entry.value)
            };
            decided.map_err(|cause| Diagnostic::at(entry.origin.as_ref(), cause))?;
        }
        let mut inventory = self.inventory;
        inventory.not_returned.retain(|id, _| !inventory.minions.contains_key(id));
        Ok(inventory)
    }

    fn keep_roster_grains(&mut self, id: Text, entry: &Value) -> Result<(), String> {
        let field = |map: &Value, name| map.as_map().and_then(|map| map.field(name).cloned());
        let in_minion_opts = field(entry, "minion_opts").and_then(|options| field(&options, "grains"));
        let mut all = Map::default();
        for grains in [in_minion_opts, field(entry, "grains")].into_iter().flatten() {
            match grains {
                Value::Null => {}
                Value::Map(grains) => all.update(&grains),
                other => return Err(not_a_mapping(&id, &other)),
            }
        }
        self.inventory.minions.insert(id, self.table.row(&all));
        Ok(())
    }

    fn check_is_plain_grains(&self, id: &Text, entry: &Value) -> Result<(), String> {
        let Value::Map(map) = entry else { return Err(not_a_mapping(id, entry)) };
        match &self.first_with_plain_grains {
            Some(other) if evidence_of(map) == Evidence::Roster => Err(format!(
                "the entry of {id:?} is from a salt-ssh roster, but that of {other:?} holds plain grains; \
                write all entries in one way"
            )),
            _ => Ok(()),
        }
    }
}

fn minion_id(key: &Value, grains: &Value) -> Result<Text, String> {
    let Value::Str(id) = key else {
        return Err(format!("YAML reads this minion id as {}; quote it", key.kind()));
    };
    // `salt-call` prints `local` in place of the id, so the id is taken from the grains.
    match grains.as_map().filter(|_| id == LOCAL).and_then(|grains| grains.field("id")) {
        Some(Value::Str(own_id)) => Ok(own_id.clone()),
        _ => Ok(id.clone()),
    }
}

fn not_a_mapping(id: &str, grains: &Value) -> String {
    format!("the grains of {id:?} are {}; make them a mapping", grains.kind())
}

fn is_same(a: &Row, b: &Row) -> bool {
    a.iter().eq(b.iter())
}
