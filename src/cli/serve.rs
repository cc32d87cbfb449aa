//! `pillard serve`

use std::sync::Arc;

use super::Refused;
use super::site::SiteArgs;
use crate::config::Listen;
use crate::fleet::Fleet;
use crate::http::Server;
use crate::source::{Source, Vigilance};

/// Serve each minion's pillar over HTTP, as it is at the instant of the request
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  pillard serve --config /etc/salt/master\n  pillard serve --root /srv/pillar --listen unix:/run/pillard.sock"
)]
pub struct Args {
    #[command(flatten)]
    site: SiteArgs,

    /// A loopback address, or unix:PATH [default: 127.0.0.1:8476]
    #[arg(long, value_name = "ADDR")]
    listen: Option<Listen>,
}

pub fn run(args: Args) -> Result<(), Refused> {
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false)
        .init();
    let source = Source::open(args.site.site()?, Vigilance::Watch, |service| {
        service.listen = args.listen.unwrap_or_else(|| service.listen.clone());
    })?;
    let service = source.service().clone();
    service.webhook_secrets()?;
    // Reads that wait for a hung remote each hold a thread, and must leave some for the others.
    let runtime =
        tokio::runtime::Builder::new_multi_thread().enable_all().max_blocking_threads(4096).build()?;
    let server = runtime.block_on(Server::bind(&service.listen)).map_err(|error| {
        let cure = if error.kind() == std::io::ErrorKind::AddrInUse {
            "; stop what listens there, or give --listen another"
        } else {
            ""
        };
        format!("cannot listen on {}: {error}{cure}", service.listen)
    })?;
    let fleet = Arc::new(Fleet::new(source));
    fleet.work_in_background()?;
    runtime.block_on(server.run(fleet))?;
    runtime.shutdown_background();
    Ok(())
}
