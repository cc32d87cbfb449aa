//! The external pillar `postgres`.
//!
//! Each read of a pillar runs its queries again. Nothing cheaper is exact, since a query may depend on the time or on
//! another server. The queries of one entry run in one transaction, so they see one state of the database.
//!
//! | Module | Its job |
//! |---|---|
//! | `entry`, `settings` | The queries of an entry in `ext_pillar`, and the option `postgres` |
//! | `pool`, `query` | The connections, and running queries on one |
//! | `columns` | A column's text as the value that psycopg2 gives Salt |
//! | `rows` | Salt's rules for making nested mappings of rows |

mod columns;
mod entry;
mod pool;
mod query;
mod rows;
mod settings;

use std::sync::Arc;

use self::pool::Pools;
use self::settings::Database;
use super::outcomes::Outcomes;
use super::{Health, Snapshot, Source, SourceView};
use crate::compiler::{ExtPillarFunction, Key};
use crate::config::ServiceConfig;
use crate::value::{Diagnostic, Text, Value};

/// The answer has an item for each statement: a list of its columns' names, followed by a list for each row.
#[derive(Clone, Hash)]
pub struct Queries {
    database: Arc<Database>,
    statements: Vec<Statement>,
}

#[derive(Clone, Hash)]
struct Statement {
    sql: String,
    /// The value of `$1`, if the statement has it.
    minion: Option<Text>,
}

impl Key for Queries {
    type Answer = Value;
}

pub struct Postgres {
    pools: Pools,
    outcomes: Outcomes,
}

impl Postgres {
    pub fn new(config: &ServiceConfig) -> Self {
        Self { pools: Pools::new(config.postgres_password.clone()), outcomes: Outcomes::default() }
    }
}

impl Source for Postgres {
    type Key = Queries;
    const NAME: &'static str = "PostgreSQL";
    const EXT_PILLARS: &'static [(&'static str, ExtPillarFunction)] = &[("postgres", entry::ext_pillar)];

    fn answer(&self, queries: &Queries, _: &SourceView) -> Result<Value, Diagnostic> {
        let answer = self.pools.run(queries);
        self.outcomes.note(&queries.database.name(), &answer);
        answer
    }

    fn max_waiting_compiles(&self) -> Option<usize> {
        Some(pool::MAX_CONNECTIONS)
    }

    fn health(&self, _: &Snapshot) -> Vec<Health> {
        self.outcomes.health("postgres")
    }
}
