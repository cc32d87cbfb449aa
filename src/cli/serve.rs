//! `pillard serve`

use std::path::PathBuf;
use std::sync::Arc;

use super::Refused;
use super::site::SiteArgs;
use crate::config::{Listen, Site};
use crate::fleet::Fleet;
use crate::http::Server;
use crate::source::{Source, Vigilance};
use crate::value::Fingerprint;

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
    let site = args.site.site()?;
    let source = Source::open(site.clone(), Vigilance::Watch, |service| {
        service.listen = args.listen.unwrap_or_else(|| service.listen.clone());
    })?;
    let service = source.service().clone();
    let runtime = tokio::runtime::Runtime::new()?;
    let server = runtime.block_on(Server::bind(&service.listen)).map_err(|error| {
        let cure = if error.kind() == std::io::ErrorKind::AddrInUse {
            "; stop what listens there, or give --listen another"
        } else {
            ""
        };
        format!("cannot listen on {}: {error}{cure}", service.listen)
    })?;
    let fleet = Arc::new(Fleet::new(
        source,
        service.cache_dir.clone().or_else(|| default_cache_dir(&site)).as_deref(),
    ));
    fleet.work_in_background()?;
    runtime.block_on(server.run(fleet))?;
    runtime.shutdown_background();
    Ok(())
}

/// Each site has a folder of its own, so that two do not share their minions' grains.
fn default_cache_dir(site: &Site) -> Option<PathBuf> {
    let (Site::MasterConfig(path) | Site::Root(path)) = site;
    Some(
        dirs::cache_dir()?
            .join("pillard")
            .join(Fingerprint::of_bytes(path.as_os_str().as_encoded_bytes()).to_string()),
    )
}
