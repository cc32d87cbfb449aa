//! Reads the master's option `postgres`.
//!
//! Salt leaves TLS to libpq, which takes it from variables such as `PGSSLMODE` and from files in `~/.postgresql`. Those
//! count here too. The same settings may also stand in the option, by libpq's names.

use tokio_postgres::config::SslMode;

use crate::compiler::inputs::{Data, Inputs};
use crate::sources::outcomes::unavailable;
use crate::sources::tls::{Pem, Tls, Trust};
use crate::value::{Diagnostic, ErrorKind, Map, Value};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Database {
    /// Names, addresses or folders of Unix sockets, with commas between them.
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: String,
    pub database: String,
    pub encryption: Encryption,
    pub tls: Tls,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Encryption {
    Never,
    IfOffered,
    Required,
}

impl From<Encryption> for SslMode {
    fn from(encryption: Encryption) -> Self {
        match encryption {
            Encryption::Never => Self::Disable,
            Encryption::IfOffered => Self::Prefer,
            Encryption::Required => Self::Require,
        }
    }
}

impl Database {
    pub fn read(inputs: &Inputs) -> Result<Self, Diagnostic> {
        let option = inputs.key(Data::FunctionOptions, "postgres")?.unwrap_or_default();
        let settings = Settings { inputs, option: &option.as_map().cloned().unwrap_or_default() };
        let text = |name, default: &str| settings.option.field(name).map_or(default.into(), Value::to_string);
        let (encryption, tls) = settings.tls()?;
        Ok(Self {
            host: text("host", "localhost"),
            port: text("port", "5432")
                .parse()
                .map_err(|_| settings.mistake("port", "is not a port; write 5432"))?,
            user: text("user", "salt"),
            password: match settings.option.field("pass") {
                Some(Value::Null) => settings.variable("PGPASSWORD")?.unwrap_or_default(),
                _ => text("pass", "salt"),
            },
            database: text("db", "salt"),
            encryption,
            tls,
        })
    }

    pub fn name(&self) -> String {
        format!("{}:{}/{}", self.host, self.port, self.database)
    }

    /// The error for a database that cannot be used. `problem` completes a sentence that begins with its name.
    pub fn unavailable(&self, problem: &str) -> Diagnostic {
        unavailable(format!("PostgreSQL at {} {problem}", self.name()))
    }
}

struct Settings<'a> {
    inputs: &'a Inputs,
    option: &'a Map,
}

impl Settings<'_> {
    fn tls(&self) -> Result<(Encryption, Tls), Diagnostic> {
        let uses_system_roots = self.of_libpq("sslrootcert")?.as_deref() == Some("system");
        let default_mode = if uses_system_roots { "verify-full" } else { "prefer" };
        let mode = self.of_libpq("sslmode")?.unwrap_or_else(|| default_mode.into());
        let encryption = match mode.as_str() {
            "disable" => return Ok((Encryption::Never, Trust::Anyone.into())),
            "allow" | "prefer" => Encryption::IfOffered,
            "require" | "verify-ca" | "verify-full" => Encryption::Required,
            _ => {
                return Err(
                    self.mistake("sslmode", "is not a mode of libpq; write `verify-full` or `disable`")
                );
            }
        };
        let authorities = if uses_system_roots { None } else { self.file("sslrootcert", "root.crt")? };
        let trust = match authorities {
            Some(pem) => Trust::Authorities(pem),
            None if uses_system_roots => Trust::System,
            None if mode.starts_with("verify") => {
                return Err(
                    self.mistake("sslrootcert", "is missing; name the CA's file there, or write `system`")
                );
            }
            None => Trust::Anyone,
        };
        let identity = self.file("sslcert", "postgresql.crt")?.zip(self.file("sslkey", "postgresql.key")?);
        Ok((encryption, Tls { trust, checks_name: mode == "verify-full" || uses_system_roots, identity }))
    }

    /// The file that a setting names, or else the one of that name in `~/.postgresql`, if that can be read.
    fn file(&self, setting: &str, default_name: &str) -> Result<Option<Pem>, Diagnostic> {
        if let Some(path) = self.of_libpq(setting)? {
            return self.inputs.configured_file(&path, setting).map(Some);
        }
        let Some(home) = &self.inputs.process_environment()?.home else { return Ok(None) };
        let file = self.inputs.content(&home.join(".postgresql").join(default_name).to_string_lossy());
        Ok(file.ok().flatten().map(|file| file.shared_bytes()))
    }

    fn of_libpq(&self, setting: &str) -> Result<Option<String>, Diagnostic> {
        match self.option.field(setting).filter(|value| value.is_truthy()) {
            Some(value) => Ok(Some(value.to_string())),
            None => self.variable(&format!("PG{}", setting.to_uppercase())),
        }
    }

    fn variable(&self, name: &str) -> Result<Option<String>, Diagnostic> {
        Ok(self.inputs.process_environment()?.variables.get(name).filter(|text| !text.is_empty()).cloned())
    }

    fn mistake(&self, setting: &str, problem: &str) -> Diagnostic {
        let origin = self.option.entry(setting).and_then(|entry| entry.origin.as_ref());
        Diagnostic::at(origin, format!("`postgres:{setting}` {problem}")).with_kind(ErrorKind::Config)
    }
}
