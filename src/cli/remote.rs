//! The options that `get` and `agent` share. They say which servers to ask, how to authenticate, and which pillar to
//! read.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;

use super::duration;
use super::environments::EnvironmentArgs;
use crate::client::{Address, Cache, Client, Identity, Query, Server};
use crate::config::cache_home;
use crate::value::MinionId;

#[derive(clap::Args)]
pub struct RemoteArgs {
    /// The minion's id
    id: MinionId,

    /// A server's URL, or unix:PATH. Of several, the next is asked when one is unavailable
    #[arg(
        long = "server",
        short,
        value_name = "URL",
        env = "PILLARD_SERVER",
        hide_env_values = true,
        required = true,
        value_delimiter = ','
    )]
    servers: Vec<Address>,

    /// A file with a token from `pillard token` [default: the variable PILLARD_TOKEN]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,

    /// The minion's private Salt key, to sign its own token with
    #[arg(long, value_name = "FILE", conflicts_with = "token_file")]
    minion_key: Option<PathBuf>,

    /// Trust these PEM certificates, in place of the system's
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,

    /// A YAML or JSON file of the minion's grains, to report and to compile from
    #[arg(long, value_name = "FILE")]
    grains: Option<PathBuf>,

    #[command(flatten)]
    environments: EnvironmentArgs,

    /// What stands between the steps of a key [default: :]
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    delimiter: Option<String>,

    /// How long each server has to answer
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = duration)]
    timeout: Duration,

    /// Where to keep what lasts between runs [default: ~/.cache/pillard]
    #[arg(long, value_name = "DIR", env = "PILLARD_CACHE_DIR")]
    cache_dir: Option<PathBuf>,
}

impl RemoteArgs {
    pub fn open(self, key: Option<String>) -> Result<(Client, Cache), String> {
        let servers = self.servers.into_iter().map(|address| Server::new(address, self.ca_file.as_deref()));
        let identity = match (self.token_file, self.minion_key, std::env::var(Identity::VARIABLE)) {
            (Some(path), ..) => Identity::TokenFile(path),
            (_, Some(path), _) => Identity::MinionKey(path),
            (.., Ok(token)) if !token.is_empty() => Identity::Token(token),
            _ => Identity::Anonymous,
        };
        let EnvironmentArgs { pillarenv, saltenv } = self.environments;
        let client = Client {
            servers: servers.collect::<Result<_, _>>()?,
            identity,
            id: self.id,
            query: Query { key, delimiter: self.delimiter, pillarenv, saltenv },
            grains_file: self.grains,
            reported: None,
            timeout: self.timeout,
        };
        Ok((client, Cache::new(&self.cache_dir.unwrap_or_else(cache_home))))
    }
}
