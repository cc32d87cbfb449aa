//! The options of the commands that ask a server. They say which servers to ask, how to authenticate, and for `get` and
//! `agent` which pillar to read.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;

use super::duration;
use super::environments::EnvironmentArgs;
use crate::client::{Address, Cache, Client, Identity, OperatorClient, Query, Server};
use crate::config::cache_home;
use crate::value::MinionId;

pub const SERVER_VARIABLE: &str = "PILLARD_SERVER";

#[derive(clap::Args)]
pub struct ServerArgs {
    /// The server's URL, or unix:PATH. Separate several with commas, and the next is tried when one is unavailable
    #[arg(
        long = "server",
        short,
        value_name = "URL",
        env = SERVER_VARIABLE,
        hide_env_values = true,
        required = true,
        value_delimiter = ','
    )]
    pub servers: Vec<Address>,

    /// A file that contains a token from `pillard token` [default: the variable PILLARD_TOKEN]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,

    /// Trust the CA certificates in this PEM file instead of the system's
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct RemoteArgs {
    /// The minion's id
    id: MinionId,

    #[command(flatten)]
    server: ServerArgs,

    /// The minion's private Salt key. The command signs its own token with it
    #[arg(long, value_name = "FILE", conflicts_with = "token_file")]
    minion_key: Option<PathBuf>,

    /// A YAML or JSON file with the minion's grains. They are reported to the server, which compiles the pillar with
    /// them
    #[arg(long, value_name = "FILE")]
    grains: Option<PathBuf>,

    #[command(flatten)]
    environments: EnvironmentArgs,

    /// The separator between the parts of a nested key [default: :]
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    delimiter: Option<String>,

    /// How long to wait for each server's response
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = duration)]
    timeout: Duration,

    /// The directory for cached pillars and other state between runs [default: ~/.cache/pillard]
    #[arg(long, value_name = "DIR", env = "PILLARD_CACHE_DIR")]
    cache_dir: Option<PathBuf>,
}

impl ServerArgs {
    pub fn open(&self) -> Result<OperatorClient, String> {
        let servers =
            self.servers.iter().map(|address| Server::new(address.clone(), self.ca_file.as_deref()));
        let identity = match (self.token_file.clone(), std::env::var(Identity::VARIABLE)) {
            (Some(path), _) => Identity::TokenFile(path),
            (_, Ok(token)) if !token.is_empty() => Identity::Token(token),
            _ => Identity::Anonymous,
        };
        Ok(OperatorClient { servers: servers.collect::<Result<_, _>>()?, identity })
    }
}

impl RemoteArgs {
    pub fn open(self, key: Option<String>) -> Result<(Client, Cache), String> {
        let OperatorClient { servers, identity } = self.server.open()?;
        let EnvironmentArgs { pillarenv, saltenv } = self.environments;
        let client = Client {
            servers,
            identity: self.minion_key.map_or(identity, |path| Identity::MinionKey(self.id.clone(), path)),
            id: self.id,
            query: Query { key, delimiter: self.delimiter, pillarenv, saltenv },
            grains_file: self.grains,
            reported: None,
            timeout: self.timeout,
        };
        Ok((client, Cache::new(&self.cache_dir.unwrap_or_else(cache_home))))
    }
}
