//! The minion that targets are tested against. A top file may have thousands of targets, so whatever they read of the
//! minion is fetched and prepared only once.

use std::cell::OnceCell;
use std::net::IpAddr;

use indexmap::IndexMap;

use super::network;
use crate::compiler::inputs::{ALL_GRAINS, Data, Inputs};
use crate::pattern::prefilter::Haystack;
use crate::value::{Text, Value};

/// A value's haystack costs more to make than this many targets cost to match without it.
const READS_BEFORE_HAYSTACK: usize = 4;

pub struct Candidate<'a> {
    pub(super) inputs: &'a Inputs,
    pub(super) id: &'a str,
    pub(super) id_haystack: Haystack,
    /// The id between two commas, as a list of ids has it.
    pub(super) id_in_list: String,
    pub(super) is_in_template: bool,
    found: IndexMap<Source, Found, foldhash::fast::RandomState>,
}

/// What one term of a target reads.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Source {
    pub data: Data,
    /// One top-level key, or `None` for all of them.
    pub key: Option<Text>,
}

/// What the minion has at a [`Source`].
pub(super) struct Found {
    pub value: Option<Value>,
    reads: usize,
    haystack: OnceCell<Haystack>,
    addresses: OnceCell<Vec<Option<IpAddr>>>,
}

impl<'a> Candidate<'a> {
    /// The minion of a compile. Its grains and its pillar must not change while this is in use.
    pub fn new(inputs: &'a Inputs) -> Self {
        Self::with_id(inputs, inputs.id(), false)
    }

    pub(super) fn with_id(inputs: &'a Inputs, id: &'a str, is_in_template: bool) -> Self {
        let (id_haystack, id_in_list) = (Haystack::new(id), [",", id, ","].concat());
        Self { inputs, id, id_haystack, id_in_list, is_in_template, found: IndexMap::default() }
    }

    pub(super) fn read(&mut self, source: &Source) -> &Found {
        let index = self.found.get_index_of(source).unwrap_or_else(|| {
            let value = self.inputs.for_matching(source.data, source.key.as_deref());
            self.found.insert_full(source.clone(), Found::new(value)).0
        });
        let found = &mut self.found[index];
        found.reads += 1;
        found
    }
}

impl Source {
    /// The grain that this is, if it is one that a minion could choose.
    pub fn grain(&self) -> Option<&str> {
        let name = self.key.as_deref().unwrap_or(ALL_GRAINS);
        (self.data == Data::Grains && name != "id").then_some(name)
    }
}

impl Found {
    pub fn new(value: Option<Value>) -> Self {
        Self { value, reads: 0, haystack: OnceCell::new(), addresses: OnceCell::new() }
    }

    #[cfg(test)]
    pub fn often_read(value: Option<Value>) -> Self {
        Self { reads: usize::MAX, ..Self::new(value) }
    }

    /// All the texts in the value that a pattern may be compared with, once it has been read often enough.
    pub fn haystack(&self) -> Option<&Haystack> {
        let value = self.value.as_ref().filter(|_| self.reads > READS_BEFORE_HAYSTACK)?;
        Some(self.haystack.get_or_init(|| {
            let mut texts = String::new();
            add_texts(value, &mut texts);
            Haystack::new(&texts)
        }))
    }

    /// The value's items as addresses, with `None` for each that is not one.
    pub fn addresses(&self) -> &[Option<IpAddr>] {
        let items = self.value.iter().flat_map(Value::one_or_many);
        self.addresses.get_or_init(|| items.map(network::parse_address).collect())
    }
}

fn add_texts(value: &Value, texts: &mut String) {
    match value {
        Value::Map(map) => {
            for (key, value) in map.iter() {
                add_printed(key, texts);
                add_texts(value, texts);
            }
        }
        Value::List(list) => {
            for item in &list.items {
                // A list or a mapping in a list is also compared as Python prints it.
                if matches!(item, Value::List(_) | Value::Map(_)) {
                    add_printed(item, texts);
                }
                add_texts(item, texts);
            }
        }
        scalar => add_printed(scalar, texts),
    }
}

fn add_printed(value: &Value, texts: &mut String) {
    texts.push_str(&value.to_string().to_lowercase());
    texts.push('\n');
}
