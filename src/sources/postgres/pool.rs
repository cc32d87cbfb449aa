//! Keeps a pool of connections to the database, and tells a database that is unavailable from a query that is wrong.

use std::sync::LazyLock;
use std::time::Duration;

use deadpool_postgres::{Manager, Object, Pool, PoolError};
use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::error::SqlState;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::Queries;
use super::query::{self, QueryError};
use super::settings::Database;
use crate::config::SecretFile;
use crate::sources::outcomes::{root_cause, unavailable};
use crate::value::{Confidential, Diagnostic, ErrorKind, Value};

pub(super) const MAX_CONNECTIONS: usize = 8;

/// For all queries of an entry. It is short enough for a 503 to reach a minion before that stops waiting.
const TIMEOUT: Duration = Duration::from_secs(9);

/// The classes of SQLSTATE that are about the server and not the query: the connection, the login, a conflict with
/// recovery, its resources, a shutdown or a timeout, and its system.
const SERVER_STATES: [&str; 6] = ["08", "28", "40", "53", "57", "58"];

/// The driver is asynchronous, and a command of the CLI has no runtime, so the connections have one of their own.
static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(1).thread_name("postgres").enable_all().build()
});

pub(super) struct Pools {
    password_file: Option<SecretFile>,
    /// The pool of the settings that were last used.
    current: Mutex<Option<(Database, Pool)>>,
}

impl Pools {
    pub fn new(password_file: Option<SecretFile>) -> Self {
        Self { password_file, current: Mutex::default() }
    }

    pub fn run(&self, queries: &Queries) -> Result<Value, Diagnostic> {
        let database = &queries.database;
        let cannot_run =
            |cause: String| database.unavailable(&format!("cannot be asked: {cause}; try again"));
        let runtime = RUNTIME.as_ref().map_err(|error| cannot_run(error.to_string()))?;
        let task = runtime.spawn(run_in_pool(self.pool(database)?, queries.clone()));
        pollster::block_on(task).map_err(|error| cannot_run(error.to_string()))?
    }

    fn pool(&self, database: &Database) -> Result<Pool, Diagnostic> {
        let mut database = database.clone();
        if let Some(file) = &self.password_file {
            database.password = file
                .read()
                .map_err(|error| unavailable(format!("the password for PostgreSQL in {error}")))?;
        }
        let mut current = self.current.lock();
        if let Some((_, pool)) = current.as_ref().filter(|(settings, _)| *settings == database) {
            return Ok(pool.clone());
        }
        let pool = new_pool(&database)?;
        *current = Some((database, pool.clone()));
        Ok(pool)
    }
}

fn new_pool(database: &Database) -> Result<Pool, Diagnostic> {
    let mut config = tokio_postgres::Config::new();
    for host in database.host.split(',') {
        config.host(host.trim());
    }
    config.port(database.port).user(&database.user).password(&database.password).dbname(&database.database);
    config.application_name("pillard").ssl_mode(database.encryption.into()).connect_timeout(TIMEOUT / 3);
    let manager = Manager::new(config, MakeRustlsConnect::new(database.tls.client_config()?));
    Ok(Pool::builder(manager)
        .max_size(MAX_CONNECTIONS)
        .build()
        .expect("only a pool with timeouts needs a runtime"))
}

async fn run_in_pool(pool: Pool, Queries { database, statements }: Queries) -> Result<Value, Diagnostic> {
    let deadline = tokio::time::Instant::now() + TIMEOUT;
    let too_slow =
        |_| database.unavailable("does not answer in time; check its load, and the queries' indexes");
    let mut is_second_try = false;
    loop {
        let client = tokio::time::timeout_at(deadline, pool.get()).await.map_err(too_slow)?;
        let client = client.map_err(|error| cannot_connect(&database, &error))?;
        let result = tokio::time::timeout_at(deadline, query::run(&client, &statements)).await;
        let is_lost = matches!(&result, Ok(Err(QueryError::Driver(error))) if is_connection_lost(error));
        if is_lost || result.is_err() {
            // What has ended this connection, such as a restart, has probably ended the idle ones too.
            drop(Object::take(client));
            pool.retain(|_, _| false);
        }
        if !is_lost || is_second_try {
            return result.map_err(too_slow)?.map_err(|error| explain(&database, error));
        }
        is_second_try = true;
    }
}

fn is_connection_lost(error: &tokio_postgres::Error) -> bool {
    error.code().is_none_or(|state| state.code().starts_with("57P") || state.code().starts_with("08"))
}

fn cannot_connect(database: &Database, error: &PoolError) -> Diagnostic {
    database
        .unavailable(&format!("cannot be reached: {}; check it and the option `postgres`", root_cause(error)))
}

fn explain(database: &Database, error: QueryError) -> Diagnostic {
    let error = match error {
        QueryError::Data(error) => return error,
        QueryError::Driver(error) => error,
    };
    let Some(refusal) = error.as_db_error() else {
        return database
            .unavailable(&format!("has dropped the connection: {}; try again", root_cause(&error)));
    };
    let state = refusal.code().code();
    if SERVER_STATES.iter().any(|class| state.starts_with(class)) {
        return database.unavailable(&format!("cannot answer: {}; see its log", refusal.message()));
    }
    // Class 42 is about the query's text. Any other message may quote a row's value.
    let message = match state.starts_with("42") {
        true => refusal.message().to_owned(),
        false => Confidential(refusal.message()).to_string(),
    };
    let hint = if *refusal.code() == SqlState::SYNTAX_ERROR { ", which must be a single SELECT" } else { "" };
    Diagnostic::new(format!(
        "PostgreSQL refuses a query with the error {state}: {message}; correct the query{hint}"
    ))
    .with_kind(ErrorKind::LookupFailed)
}
