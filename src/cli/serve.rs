//! `pillard serve` puts the server together. It checks the configuration and binds the socket before it starts the
//! service, so that a mistake in either ends it at once.

use super::CommandFailed;
use super::logging::LogArgs;
use super::site::SiteArgs;
use crate::auth::CredentialStore;
use crate::config::Listen;
use crate::http;
use crate::http::{App, Listener, Workers};
use crate::scheduler::heavy_jobs;
use crate::service::Service;
use crate::sources::folder::WatchMode;
use crate::sources::{SnapshotStore, Sources};

/// Serve each minion's current pillar over HTTP
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  pillard serve --config /etc/salt/master\n  pillard serve --root /srv/pillar --listen unix:/run/pillard.sock"
)]
pub struct Args {
    #[command(flatten)]
    site: SiteArgs,

    /// The address to listen on, such as 0.0.0.0:8476 or unix:PATH [default: 127.0.0.1:8476]
    #[arg(long, value_name = "ADDR")]
    listen: Option<Listen>,

    #[command(flatten)]
    log: LogArgs,
}

pub fn run(args: Args) -> Result<(), CommandFailed> {
    // With huge pages the kernel fills up again what the allocator has given back, and memory creeps upwards.
    _ = nix::sys::prctl::set_thp_disable(true);
    args.log.start();
    let snapshots = SnapshotStore::open(args.site.site()?, WatchMode::Watch, |config| {
        config.listen = args.listen.unwrap_or_else(|| config.listen.clone());
    })?;
    let config = snapshots.config().clone();
    // The secrets are read again for each hook. This only makes an unreadable file an error at the start.
    config.webhook_secrets()?;
    let credential_store = CredentialStore::open(&config.access, &snapshots.latest())?;
    let workers = Workers::start()?;
    let listener = workers.block_on(Listener::bind(&config.listen, &config.access)).map_err(|error| {
        let hint = if error.kind() == std::io::ErrorKind::AddrInUse {
            "; stop what listens there, or give --listen another"
        } else {
            ""
        };
        format!("cannot listen on {}: {error}{hint}", config.listen)
    })?;
    if config.access.is_auth_none {
        tracing::warn!("`auth: none` lets anyone who can connect read every pillar");
    }
    heavy_jobs::limit();
    let service = Service::new(Sources::new(snapshots))?;
    service.start_background_tasks()?;
    workers.block_on(http::serve(listener, &workers, App::new(service, credential_store)))?;
    Ok(())
}
