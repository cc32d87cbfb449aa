//! The mounts of Vault's secrets engines, which decide where in its API a path is.

use super::Operation;
use super::server::Reply;

/// The folders below a mount of version 2.
const DATA: &str = "data";
const METADATA: &str = "metadata";

#[derive(Clone, PartialEq)]
pub(super) struct Mount {
    /// With a slash at its end. It includes any namespace that the paths start with.
    prefix: String,
    pub engine: Engine,
}

#[derive(Clone, PartialEq)]
pub(super) enum Engine {
    KeyValue1,
    KeyValue2,
    /// Such as `database`, where each read makes new credentials.
    Other(String),
}

impl Mount {
    /// Reads what `sys/internal/ui/mounts/PATH` has answered.
    pub fn of(path: &str, reply: &Reply) -> Self {
        let path = format!("/{path}/");
        let mount = format!("/{}", reply.text("data:path"));
        let end = path.find(&mount).map_or(path.len(), |start| start + mount.len());
        let engine = match (reply.text("data:type"), reply.text("data:options:version")) {
            ("kv", "2") => Engine::KeyValue2,
            ("kv" | "generic", _) => Engine::KeyValue1,
            (other, _) => Engine::Other(other.into()),
        };
        Self { prefix: path[1..end].into(), engine }
    }

    pub fn holds(&self, path: &str) -> bool {
        path.starts_with(&self.prefix) || self.prefix.strip_suffix('/') == Some(path)
    }

    /// The path in the API. As in Salt, `path` may already have `data` or `metadata` after the mount.
    pub fn api_path(&self, path: &str, operation: Operation) -> String {
        if self.engine != Engine::KeyValue2 {
            return path.into();
        }
        let below = path.get(self.prefix.len()..).unwrap_or_default();
        let rest = match below.split_once('/').unwrap_or((below, "")) {
            (DATA | METADATA, rest) => rest,
            _ => below,
        };
        let folder = if operation == Operation::List { METADATA } else { DATA };
        format!("{}{folder}/{rest}", self.prefix).trim_end_matches('/').into()
    }
}
