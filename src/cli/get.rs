//! `pillard get` prints a minion's pillar from a server. It keeps the last answer on the disk and sends its ETag, so
//! an unchanged pillar is not transferred again.

use std::time::Duration;

use super::escape::printable_json;
use super::remote::RemoteArgs;
use super::terminal::print_data;
use super::{CommandFailed, say};
use crate::client::unverified_warning;

/// Print a minion's current pillar from a server, as JSON. A cached copy is used only if the server confirms it
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  pillard get --server http://localhost:8476 web1 nginx:port\n  \
    pillard get --server https://a:8476,https://b:8476 --minion-key /etc/salt/pki/minion/minion.pem web1")]
pub struct Args {
    #[command(flatten)]
    remote: RemoteArgs,

    /// Print only the value of this key, such as users:deploy:groups:0
    key: Option<String>,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args) -> Result<(), CommandFailed> {
    let (mut client, cache) = args.remote.open(args.key)?;
    let cached = cache.load(client.cache_key());
    let answer = client.read(cached.as_ref(), Duration::ZERO).await?;
    if answer.is_new
        && let Err(cause) = cache.store(client.cache_key(), &answer.copy)
    {
        say("warning", cause);
    }
    if let Some(seconds) = answer.unverified_for {
        say("warning", unverified_warning(&seconds));
    }
    print_data(printable_json(answer.copy.body)).map(drop)
}
