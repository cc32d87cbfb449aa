//! Makes nested mappings of rows, by the rules of Salt's SQL pillars.
//!
//! The first columns of a row are the keys that lead to its place. What is left is either one value, or several that
//! go under their columns' names. Later rows change the mappings of earlier ones in place, and `with_lists` turns some
//! of those into lists at the end. So this works on the templates' mutable values, which have an identity as Python's do.

use std::rc::Rc;

use indexmap::IndexMap;

use crate::compiler::functions::data::update;
use crate::jinja::python::{Dict, Obj, Result, budget, error, fail};
use crate::value::{Value, json};

/// The options of one query.
#[derive(Debug)]
pub(super) struct Layout {
    /// The key under which its rows go. Without one they go to the top.
    pub name: Option<Value>,
    /// How many columns are keys. Zero means all but the last.
    pub depth: usize,
    /// Whether rows with the same keys give a list. Otherwise the last wins.
    pub as_list: bool,
    /// Whether a single column holds a whole mapping.
    pub as_json: bool,
    pub ignores_null: bool,
    /// The columns, counted from 1, below whose keys there is a list and not a mapping.
    pub with_lists: Vec<usize>,
}

/// Each table is a list of its columns' names, followed by its rows.
pub(super) fn to_mapping<'a>(tables: impl Iterator<Item = (&'a Layout, &'a [Value])>) -> Result<Value> {
    budget::with_fresh(|| {
        let top = Dict::new();
        for (layout, table) in tables {
            let mut root = top.clone();
            if let Some(name) = &layout.name {
                root = new_mapping(&top, &Obj::thaw(name))?;
            }
            let names = Obj::thaw(&table[0]).to_vec()?;
            let mut builder = Builder { layout, names, root, future_lists: IndexMap::new() };
            for row in &table[1..] {
                builder.add(&Obj::thaw(row).to_vec()?)?;
            }
            builder.make_lists()?;
        }
        Obj::Dict(top).freeze()
    })
}

struct Builder<'a> {
    layout: &'a Layout,
    names: Vec<Obj>,
    root: Rc<Dict>,
    /// By its address, each mapping that has keys whose values become lists, and the set of those keys.
    future_lists: IndexMap<*const Dict, (Rc<Dict>, Rc<Dict>)>,
}

impl Builder<'_> {
    fn add(&mut self, row: &[Obj]) -> Result<()> {
        let Some(last) = row.len().checked_sub(1) else { fail!("a query has no column; select some") };
        if self.layout.as_json && last == 0 {
            return self.add_document(&row[0]);
        }
        let depth = if (1..=last).contains(&self.layout.depth) { self.layout.depth } else { last };
        // With a single column, each value is its own key.
        let last_key = depth.saturating_sub(1);
        let mut place = self.root.clone();
        for (column, key) in row[..last_key].iter().enumerate() {
            self.note_if_list(column, &place, key)?;
            place = self.descend(&place, key)?;
        }
        let key = &row[last_key];
        if depth == last {
            let is_list = self.layout.with_lists.contains(&depth);
            return self.set(&place, key, &row[last], is_list);
        }
        self.note_if_list(last_key, &place, key)?;
        let record = match place.get(key)? {
            Some(existing) => existing.expect_dict()?.clone(),
            None => new_mapping(&place, key)?,
        };
        for (column, value) in row.iter().enumerate().skip(depth) {
            let name = self.names[column].clone();
            self.note_if_list(column, &record, &name)?;
            self.set(&record, &name, value, false)?;
        }
        Ok(())
    }

    fn add_document(&self, document: &Obj) -> Result<()> {
        let document = match document.as_str() {
            Some(text) => Obj::thaw(&json::load(text, &|_| None).map_err(|error| error.in_text("a row"))?),
            None => document.clone(),
        };
        let Obj::Dict(document) = &document else {
            fail!("under `as_json` a row holds {}; make it a JSON object", document.kind())
        };
        update(&self.root, document, self.layout.as_list)
    }

    /// The mapping in which the row goes on after `key`.
    fn descend(&self, place: &Rc<Dict>, key: &Obj) -> Result<Rc<Dict>> {
        match place.get(key)? {
            Some(Obj::Dict(inner)) => Ok(inner),
            Some(existing) if existing.is_list() || self.layout.as_list => {
                let inner = Dict::new();
                append(place, key, Some(existing), Obj::Dict(inner.clone()))?;
                Ok(inner)
            }
            _ => new_mapping(place, key),
        }
    }

    fn set(&self, place: &Rc<Dict>, key: &Obj, value: &Obj, is_list: bool) -> Result<()> {
        let existing = place.get(key)?;
        if is_list || self.layout.as_list && existing.is_some() {
            return append(place, key, existing, value.clone());
        }
        if self.layout.ignores_null && value.is_none() {
            Ok(())
        } else {
            place.insert(key.clone(), value.clone())
        }
    }

    fn note_if_list(&mut self, column: usize, place: &Rc<Dict>, key: &Obj) -> Result<()> {
        if !self.layout.with_lists.contains(&(column + 1)) {
            return Ok(());
        }
        let (_, keys) =
            self.future_lists.entry(Rc::as_ptr(place)).or_insert_with(|| (place.clone(), Dict::new()));
        keys.insert(key.clone(), Obj::None)
    }

    /// Inner mappings come first, since making a list of an outer one takes its values as they are then.
    fn make_lists(self) -> Result<()> {
        for (place, keys) in self.future_lists.into_values().rev() {
            for (key, _) in keys.pairs()? {
                let missing =
                    || error!("a column of `with_lists` is null under `ignore_null`; drop one of the two");
                let items = match place.get(&key)?.ok_or_else(missing)? {
                    Obj::Dict(inner) => inner.pairs()?.into_iter().map(|(_, value)| value).collect(),
                    list if list.is_list() => vec![list],
                    _ => continue,
                };
                place.insert(key, Obj::list(items)?)?;
            }
        }
        Ok(())
    }
}

fn new_mapping(place: &Rc<Dict>, key: &Obj) -> Result<Rc<Dict>> {
    let inner = Dict::new();
    place.insert(key.clone(), Obj::Dict(inner.clone()))?;
    Ok(inner)
}

/// Adds `item` to the list at `key`. An `existing` value that is no list becomes the first item of one.
fn append(place: &Rc<Dict>, key: &Obj, existing: Option<Obj>, item: Obj) -> Result<()> {
    match existing {
        Some(Obj::Seq(list)) => list.change(|items| items.push_back(item)),
        other => place.insert(key.clone(), Obj::list(other.into_iter().chain([item]).collect())?),
    }
}
