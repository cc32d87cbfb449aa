//! Turns the text of a column into the value that psycopg2 makes of it.
//!
//! A type that psycopg2 does not know, such as `inet`, `uuid` or an enum, stays text. Some others become Python objects
//! that a pillar cannot hold, and those are refused.

use std::iter::Peekable;
use std::str::Chars;

use tokio_postgres::types::{Kind, Type};

use crate::value::{Value, json, python};

/// The types whose arrays become lists. An array of any other type stays text.
const ARRAY_ITEMS: [Type; 17] = [
    Type::BOOL,
    Type::INT2,
    Type::INT4,
    Type::INT8,
    Type::OID,
    Type::FLOAT4,
    Type::FLOAT8,
    Type::CHAR,
    Type::NAME,
    Type::TEXT,
    Type::BPCHAR,
    Type::VARCHAR,
    Type::JSON,
    Type::JSONB,
    Type::INET,
    Type::CIDR,
    Type::MACADDR,
];

const PYTHON_OBJECTS: [Type; 8] = [
    Type::NUMERIC,
    Type::BYTEA,
    Type::DATE,
    Type::TIME,
    Type::TIMETZ,
    Type::TIMESTAMP,
    Type::TIMESTAMPTZ,
    Type::INTERVAL,
];

/// An error completes a sentence that begins with the column's name.
pub(super) fn parse(text: &str, column_type: &Type) -> Result<Value, String> {
    let malformed = || format!("holds a `{column_type}` that cannot be read; cast it to `text`");
    match (column_type, column_type.kind()) {
        (&Type::BOOL, _) => Ok(Value::Bool(text == "t")),
        (&(Type::INT2 | Type::INT4 | Type::INT8 | Type::OID), _) => {
            python::parse_int(text, 10).ok_or_else(malformed)
        }
        (&(Type::FLOAT4 | Type::FLOAT8), _) => text.parse().map(Value::Float).map_err(|_| malformed()),
        (&(Type::JSON | Type::JSONB), _) => json::load(text, &|_| None).map_err(|_| malformed()),
        (_, Kind::Array(item)) if ARRAY_ITEMS.contains(item) => {
            // An array that does not start at 1 begins with its bounds, as in `[0:1]={a,b}`.
            let braces = &text[text.find('{').unwrap_or(0)..];
            parse_array(&mut braces.chars().peekable(), item).ok_or_else(malformed)
        }
        (_, Kind::Array(item)) if PYTHON_OBJECTS.contains(item) => Err(not_for_a_pillar(column_type)),
        (_, kind) if PYTHON_OBJECTS.contains(column_type) || matches!(kind, Kind::Range(_)) => {
            Err(not_for_a_pillar(column_type))
        }
        _ => Ok(text.into()),
    }
}

fn not_for_a_pillar(column_type: &Type) -> String {
    format!("is a `{column_type}`, which a pillar cannot hold; cast it, as with `::text` or `::float`")
}

/// Reads `{a,"b c",NULL,{d}}`. PostgreSQL's arrays have at most six dimensions, which bounds the recursion.
fn parse_array(text: &mut Peekable<Chars>, item_type: &Type) -> Option<Value> {
    text.next_if_eq(&'{')?;
    let mut items = Vec::new();
    while text.next_if_eq(&'}').is_none() {
        items.push(match text.peek()? {
            '{' => parse_array(text, item_type)?,
            '"' => parse(&quoted(text)?, item_type).ok()?,
            _ => {
                match String::from_iter(std::iter::from_fn(|| text.next_if(|c| !",}".contains(*c)))).as_str()
                {
                    "NULL" => Value::Null,
                    plain => parse(plain, item_type).ok()?,
                }
            }
        });
        text.next_if_eq(&',');
    }
    Some(items.into())
}

fn quoted(text: &mut Peekable<Chars>) -> Option<String> {
    text.next();
    let mut item = String::new();
    loop {
        match text.next()? {
            '"' => return Some(item),
            '\\' => item.push(text.next()?),
            c => item.push(c),
        }
    }
}
