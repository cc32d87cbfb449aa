//! A pool of blocking connections to Valkey. Connections are opened on demand, and a few idle ones are kept. Any
//! error drops all the idle ones, since a restart or a failover will have broken them too.

use std::time::Duration;

use parking_lot::Mutex;
use redis::io::tcp::TcpSettings;
use redis::{Client, Connection, ErrorKind, IntoConnectionInfo, RedisError, RedisResult};

use crate::config::ValkeyAccess;
use crate::value::Diagnostic;

/// How long Valkey has to accept a connection, and to answer each command.
pub const TIMEOUT: Duration = Duration::from_secs(2);
const MAX_IDLE_CONNECTIONS: usize = 16;

pub struct Valkey {
    client: Client,
    idle: Mutex<Vec<Connection>>,
}

/// Why a call to Valkey failed. The text never contains the password.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("Valkey cannot be used ({0}); check that it runs, and the key `valkey`")]
pub struct ValkeyUnavailable(pub(super) String);

impl From<RedisError> for ValkeyUnavailable {
    fn from(error: RedisError) -> Self {
        Self(if error.is_timeout() { "it does not answer".into() } else { error.to_string() })
    }
}

impl Valkey {
    /// Only checks the URL and reads the password. The first connection is made when one is needed.
    pub fn new(access: &ValkeyAccess) -> Result<Self, Diagnostic> {
        let invalid_url = |error: RedisError| {
            Diagnostic::new(format!(
                "`valkey` is not a usable URL ({error}); write `redis://HOST:6379/0`, or `rediss://` for TLS"
            ))
        };
        let address = access.url()?.into_connection_info().map_err(invalid_url)?;
        let mut settings = address.redis_settings().clone().set_skip_set_lib_name();
        if let Some(password) = access.password()? {
            settings = settings.set_password(password);
        }
        let address =
            address.set_redis_settings(settings).set_tcp_settings(TcpSettings::default().set_nodelay(true));
        Ok(Self { client: Client::open(address).map_err(invalid_url)?, idle: Mutex::default() })
    }

    /// The host and the port.
    pub fn address(&self) -> String {
        self.client.get_connection_info().addr().to_string()
    }

    /// Runs `work` on an idle connection, or on a new one.
    ///
    /// `work` may run twice. An idle connection may have been closed long ago, or may lead to a server that a
    /// failover has demoted while the same address now leads to the new primary. In those cases it is tried again on
    /// a new connection.
    pub fn with_connection<T>(
        &self,
        work: impl Fn(&mut Connection) -> RedisResult<T>,
    ) -> Result<T, ValkeyUnavailable> {
        let idle = self.idle.lock().pop();
        if let Some(connection) = idle {
            match self.run_on(connection, &work) {
                Err(error) if is_stale_connection(&error) => {}
                outcome => return Ok(outcome?),
            }
        }
        Ok(self.run_on(self.connect()?, &work)?)
    }

    /// Runs `work`, and puts the connection into the pool if it succeeds.
    fn run_on<T>(
        &self,
        mut connection: Connection,
        work: impl Fn(&mut Connection) -> RedisResult<T>,
    ) -> RedisResult<T> {
        let outcome = work(&mut connection);
        let mut idle = self.idle.lock();
        if outcome.is_err() {
            idle.clear();
        } else if idle.len() < MAX_IDLE_CONNECTIONS {
            idle.push(connection);
        }
        outcome
    }

    fn connect(&self) -> RedisResult<Connection> {
        let connection = self.client.get_connection_with_timeout(TIMEOUT)?;
        connection.set_read_timeout(Some(TIMEOUT))?;
        connection.set_write_timeout(Some(TIMEOUT))?;
        Ok(connection)
    }
}

/// Whether the connection was closed, or leads to a server that is no longer the primary.
fn is_stale_connection(error: &RedisError) -> bool {
    let was_closed = error.kind() == ErrorKind::Io && !error.is_timeout();
    was_closed || error.code() == Some("READONLY")
}
