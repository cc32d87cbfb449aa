//! Runs the statements of one entry on a connection.
//!
//! The driver gets the rows of a statement with parameters in each type's binary form, while Salt's values come from
//! the text that the server makes. So the statement becomes a cursor, to which the minion's id is bound, and a plain
//! `FETCH` gets its rows as text.

use std::error::Error;

use bytes::BytesMut;
use futures_util::future::try_join3;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{Format, IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, Column, SimpleQueryMessage, SimpleQueryRow};

use super::{Statement, columns};
use crate::limits::with_commas;
use crate::value::{Diagnostic, ErrorKind, Value};

const MAX_ROWS: usize = 500_000;

/// Without the last setting, a cursor could get another plan than the same query, and so its rows in another order.
const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL statement_timeout = '8s'; \
    SET LOCAL cursor_tuple_fraction = 1";

pub(super) enum QueryError {
    Driver(tokio_postgres::Error),
    Data(Diagnostic),
}

impl From<tokio_postgres::Error> for QueryError {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Driver(error)
    }
}

pub(super) async fn run(client: &Client, statements: &[Statement]) -> Result<Value, QueryError> {
    // In Salt the id is a literal, which takes the type that its place needs. A parameter does too, except as an
    // argument that may have any type.
    match in_transaction(client, statements, &Type::UNKNOWN).await {
        Err(QueryError::Driver(error)) if error.code() == Some(&SqlState::INDETERMINATE_DATATYPE) => {
            in_transaction(client, statements, &Type::TEXT).await
        }
        result => result,
    }
}

async fn in_transaction(
    client: &Client,
    statements: &[Statement],
    id_type: &Type,
) -> Result<Value, QueryError> {
    client.batch_execute(BEGIN).await?;
    let tables = async {
        let mut tables = Vec::new();
        for (number, statement) in statements.iter().enumerate() {
            tables.push(fetch(client, statement, &format!("pillard_{number}"), id_type).await?);
        }
        Ok(tables.into())
    };
    let tables = tables.await;
    let ended = client.batch_execute("ROLLBACK").await;
    tables.and_then(|tables| Ok(ended.map(|()| tables)?))
}

async fn fetch(
    client: &Client,
    statement: &Statement,
    cursor: &str,
    id_type: &Type,
) -> Result<Value, QueryError> {
    let id = statement.minion.as_deref().map(Literal);
    let parameters = Vec::from_iter(id.iter().map(|id| (id as &(dyn ToSql + Sync), id_type.clone())));
    let declare = format!("DECLARE {cursor} NO SCROLL CURSOR FOR {}", statement.sql);
    let fetch = format!("FETCH {} FROM {cursor}", MAX_ROWS + 1);
    // The driver sends all three before it waits, in this order. The second only asks for the columns' types.
    let requests =
        (client.query_typed(&declare, &parameters), client.prepare(&fetch), client.simple_query(&fetch));
    let (_, description, messages) = try_join3(requests.0, requests.1, requests.2).await?;
    let columns = description.columns();
    let mut table =
        vec![Value::from(Vec::from_iter(columns.iter().map(|column| Value::from(column.name()))))];
    for message in &messages {
        if let SimpleQueryMessage::Row(row) = message {
            table.push(parse_row(row, columns).map_err(QueryError::Data)?);
        }
    }
    if table.len() > MAX_ROWS + 1 {
        let cause = format!("a query gives more than {} rows; narrow it with `WHERE`", with_commas(MAX_ROWS));
        return Err(QueryError::Data(Diagnostic::new(cause).with_kind(ErrorKind::LimitExceeded)));
    }
    Ok(table.into())
}

fn parse_row(row: &SimpleQueryRow, columns: &[Column]) -> Result<Value, Diagnostic> {
    let parse = |(at, column): (usize, &Column)| {
        let Ok(Some(text)) = row.try_get(at) else { return Ok(Value::Null) };
        columns::parse(text, column.type_()).map_err(|problem| {
            Diagnostic::new(format!("the column `{}` {problem}", column.name()))
                .with_kind(ErrorKind::DataShape)
        })
    };
    columns.iter().enumerate().map(parse).collect::<Result<Vec<_>, _>>().map(Value::from)
}

/// A parameter that is sent as text, which the server converts to whatever type it needs.
#[derive(Debug)]
struct Literal<'a>(&'a str);

impl ToSql for Literal<'_> {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        out.extend_from_slice(self.0.as_bytes());
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        Format::Text
    }

    to_sql_checked!();
}
