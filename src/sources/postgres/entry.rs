//! Reads the queries of an entry `postgres` in `ext_pillar`, and makes the entry's data of their rows.

use std::sync::Arc;

use itertools::Itertools;

use super::rows::{self, Layout};
use super::settings::Database;
use super::{Queries, Statement};
use crate::compiler::inputs::Inputs;
use crate::compiler::pillar::{failed, unknown_data};
use crate::config::ExtPillar;
use crate::value::merge::{Strategy, merge};
use crate::value::{Diagnostic, ErrorKind, Map, Value};

struct Query {
    /// As it is written, with `%s` for the minion's id.
    text: String,
    layout: Layout,
}

pub(super) fn ext_pillar(inputs: &Inputs, entry: &ExtPillar) -> Result<Value, Diagnostic> {
    let mistake = |cause: String| failed(entry, ErrorKind::Config, &cause);
    let queries = read_queries(&entry.argument).map_err(mistake)?;
    if inputs.is_under_review() {
        return Ok(as_placeholders(entry, &queries));
    }
    let statements = queries.iter().map(|query| to_statement(&query.text, inputs.id()));
    let statements = statements.try_collect().map_err(mistake)?;
    let results =
        inputs.look_up("PostgreSQL", Queries { database: Arc::new(Database::read(inputs)?), statements })?;
    let tables = queries.iter().zip(results.one_or_many()).map(|(query, table)| {
        let table = table.one_or_many();
        let name = || format!("PostgreSQL: {}", query.text.split_whitespace().join(" "));
        inputs.note_origin(|| (name(), table[1..].to_vec().into()));
        (&query.layout, table)
    });
    rows::to_mapping(tables).map_err(|error| failed(entry, ErrorKind::DataShape, &error.cause))
}

fn as_placeholders(entry: &ExtPillar, queries: &[Query]) -> Value {
    let mut data = Arc::default();
    for (name, queries) in &queries.iter().chunk_by(|query| &query.layout.name) {
        let described = Vec::from_iter(queries.map(|query| format!("{}{:?}", query.text, query.layout)));
        let mut unknown =
            unknown_data(entry, &described, &Vec::from_iter(described.iter().map(String::as_str)));
        if let Some(name) = name {
            unknown = Map::from_iter([(name.clone(), unknown.into())]);
        }
        merge(&mut data, &unknown, Strategy::Recurse { join_lists: false });
    }
    Value::Map(data)
}

/// A mapping has named queries, which run in the order of their names. Anything else is one unnamed query, or a list.
fn read_queries(argument: &Value) -> Result<Vec<Query>, String> {
    let written: Vec<_> = match argument {
        Value::Map(named) => {
            let sorted = named.iter().sorted_by_key(|(name, _)| name.to_string());
            sorted.map(|(name, query)| (Some(name.clone()), query)).collect()
        }
        unnamed => unnamed.one_or_many().iter().map(|query| (None, query)).collect(),
    };
    written.into_iter().filter_map(|(name, query)| read_query(name, query).transpose()).collect()
}

/// A query is a text, a list of a text and a depth, or a mapping of options. As in Salt, an empty one is skipped.
fn read_query(name: Option<Value>, written: &Value) -> Result<Option<Query>, String> {
    let options = match written {
        Value::Map(options) => Map::clone(options),
        other => ["query", "depth"].into_iter().zip(other.one_or_many().iter().cloned()).collect(),
    };
    let option = |name| options.field(name).filter(|value| value.is_truthy());
    let Some(text) = option("query").and_then(Value::as_str) else { return Ok(None) };
    let number =
        |value: &str| value.trim().parse().map_err(|_| "`depth` and `with_lists` take numbers of columns");
    let with_lists = option("with_lists").map_or(&[][..], Value::one_or_many).iter().join(",");
    let layout = Layout {
        name,
        depth: match option("depth") {
            None | Some(Value::Int(..0)) => 0,
            Some(depth) => number(&depth.to_string())?,
        },
        as_list: option("as_list").is_some(),
        as_json: option("as_json").is_some(),
        ignores_null: option("ignore_null").is_some(),
        with_lists: with_lists.split_terminator(',').map(number).try_collect()?,
    };
    Ok(Some(Query { text: text.into(), layout }))
}

/// Turns psycopg2's `%s` into a parameter, so that no id can change the statement.
fn to_statement(text: &str, minion: &str) -> Result<Statement, String> {
    let mut sql = String::new();
    let mut has_parameter = false;
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('%') {
        sql += before;
        match after.chars().next() {
            Some('%') => sql.push('%'),
            Some('s') if !has_parameter => {
                sql += "$1";
                has_parameter = true;
            }
            _ => {
                return Err(
                    "a query has a `%` besides its one `%s`, on which Salt fails; write `%%` for that".into(),
                );
            }
        }
        rest = &after[1..];
    }
    Ok(Statement { sql: sql + rest, minion: has_parameter.then(|| minion.into()) })
}
