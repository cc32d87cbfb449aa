//! A pool of blocking connections to Valkey.

use std::time::Duration;

use parking_lot::Mutex;
use redis::io::tcp::TcpSettings;
use redis::{Client, Connection, ErrorKind, IntoConnectionInfo, RedisError, RedisResult};

use crate::config::ValkeyAccess;
use crate::value::Diagnostic;

/// To connect, and for each answer.
pub const TIMEOUT: Duration = Duration::from_secs(2);
const MAX_IDLE_CONNECTIONS: usize = 16;

pub struct Valkey {
    client: Client,
    idle: Mutex<Vec<Connection>>,
}

/// Why Valkey did not do as asked. It never holds the password.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("Valkey cannot be used ({0}); check that it runs, and the key `valkey`")]
pub struct ValkeyUnavailable(pub(super) String);

impl From<RedisError> for ValkeyUnavailable {
    fn from(error: RedisError) -> Self {
        Self(if error.is_timeout() { "it does not answer".into() } else { error.to_string() })
    }
}

impl Valkey {
    /// Connects when it is first used.
    pub fn new(access: &ValkeyAccess) -> Result<Self, Diagnostic> {
        let wrong = |error: RedisError| {
            Diagnostic::new(format!(
                "`valkey` is not a usable URL ({error}); write `redis://HOST:6379/0`, or `rediss://` for TLS"
            ))
        };
        let address = access.url()?.into_connection_info().map_err(wrong)?;
        let mut settings = address.redis_settings().clone().set_skip_set_lib_name();
        if let Some(password) = access.password()? {
            settings = settings.set_password(password);
        }
        let address =
            address.set_redis_settings(settings).set_tcp_settings(TcpSettings::default().set_nodelay(true));
        Ok(Self { client: Client::open(address).map_err(wrong)?, idle: Mutex::default() })
    }

    /// The host and the port.
    pub fn address(&self) -> String {
        self.client.get_connection_info().addr().to_string()
    }

    /// `work` may run twice. An idle connection can have been closed long ago, or lead to a server that a
    /// failover has demoted, while the same address now leads to the new primary.
    pub fn with_connection<T>(
        &self,
        work: impl Fn(&mut Connection) -> RedisResult<T>,
    ) -> Result<T, ValkeyUnavailable> {
        let attempt = |mut connection: Connection| {
            let done = work(&mut connection).inspect_err(|_| self.idle.lock().clear())?;
            let mut idle = self.idle.lock();
            if idle.len() < MAX_IDLE_CONNECTIONS {
                idle.push(connection);
            }
            Ok::<_, RedisError>(done)
        };
        let idle = self.idle.lock().pop();
        match idle.map(attempt) {
            Some(Err(error)) if error.kind() == ErrorKind::Io && !error.is_timeout() => {}
            Some(Err(error)) if error.code() == Some("READONLY") => {}
            Some(outcome) => return Ok(outcome?),
            None => {}
        }
        Ok(attempt(self.connect()?)?)
    }

    fn connect(&self) -> RedisResult<Connection> {
        let connection = self.client.get_connection_with_timeout(TIMEOUT)?;
        connection.set_read_timeout(Some(TIMEOUT))?;
        connection.set_write_timeout(Some(TIMEOUT))?;
        Ok(connection)
    }
}
