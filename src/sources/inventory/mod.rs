//! The inventory: the grains that an operator declares for each minion.
//!
//! The file is a mapping of ids to grains, in JSON or YAML (`syntax`). The output of `salt '*' grains.items` is
//! accepted as it is (`salt_output`), and so is a salt-ssh roster (`roster`). `grains` reads the grains of a single
//! minion, which come in the same forms.
//!
//! A file that is misread gives minions the wrong pillar without any error. So what could be read in two ways is
//! refused, with a message that says how to make it plain.

mod builder;
mod grains;
mod roster;
mod salt_output;
mod syntax;

use indexmap::IndexMap;

use self::builder::InventoryBuilder;
pub use self::grains::{parse_grains, read_grains};
use self::syntax::FlowYaml;
use crate::config::ServiceConfig;
use crate::tree::File;
use crate::value::{Diagnostic, Fingerprint, Row, Text, Value, json, yaml};

#[derive(Debug, Default)]
pub struct Inventory {
    pub minions: IndexMap<Text, Row, foldhash::fast::RandomState>,
    /// The minions for which Salt printed that they did not return, each with a warning that says so.
    /// They are not among `minions`, where they would count as having no grains.
    pub not_returned: IndexMap<Text, Diagnostic>,
    pub fingerprint: Option<Fingerprint>,
}

impl Inventory {
    pub(super) fn parse(file: &File) -> Result<Self, Diagnostic> {
        let name = &file.name;
        let locate = &|line| Some(name.line(line));
        let read_object = |text: &str| {
            let mut builder = InventoryBuilder::default();
            json::load_records(text, locate, &mut |id, entry| builder.add(id, entry)).map(|_| builder)
        };
        let read_json = |text: &str| {
            let builder = read_object(text).or_else(|_| read_object(&syntax::join_json_objects(text)));
            builder.map_err(|error| error.in_file(name))
        };
        let read_yaml = |text: &str| {
            let cause = match yaml::load_with_text_keys(text, locate).map_err(|error| error.in_file(name))? {
                Value::Map(entries) => return Ok(InventoryBuilder::of(&entries)),
                Value::Null => "the file is empty; list the minions, or write `{}` for no minions".into(),
                other => format!("the file holds {}; make it a mapping of `id: grains`", other.kind()),
            };
            Err(Diagnostic::in_file(name, cause))
        };
        let builder = syntax::parse(&file.bytes, name, FlowYaml::ByNameOrFirstKey, read_json, read_yaml)?;
        Ok(Self { fingerprint: Some(file.fingerprint), ..builder.finish()? })
    }

    /// Every minion that the file names, whether or not it has returned.
    pub fn ids(&self) -> impl Iterator<Item = &Text> {
        self.minions.keys().chain(self.not_returned.keys())
    }

    /// Whether the file has an entry for this minion, whether or not it has returned.
    pub fn has_entry_for(&self, id: &str) -> bool {
        self.minions.contains_key(id) || self.not_returned.contains_key(id)
    }

    /// Fails for a minion that did not return, if there are grains that only the inventory can give it.
    /// Those would otherwise count as absent, and the minion would lose its role while it is down.
    pub fn check_trusted_grains(&self, id: &str, service: &ServiceConfig) -> Result<(), Diagnostic> {
        match self.not_returned.get(id) {
            Some(cause) if !service.trusted_grains.is_empty() => Err(cause.clone()),
            _ => Ok(()),
        }
    }
}
