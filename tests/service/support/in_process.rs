//! The service inside the test's own process, for tests that look at more than HTTP shows.

use std::sync::Arc;

use pillard::config::Site as Location;
use pillard::service::{ReadResult, Request, Service};
use pillard::sources::folder::WatchMode;
use pillard::sources::{SnapshotStore, Sources};
use tokio::runtime::Runtime;

use super::Site;

pub struct InProcess {
    pub service: Arc<Service>,
    pub runtime: Runtime,
}

impl InProcess {
    pub fn new(site: &Site, watch_mode: WatchMode) -> Self {
        Self::with_sources(site, watch_mode, |sources| sources)
    }

    pub fn with_sources(site: &Site, watch_mode: WatchMode, add: impl FnOnce(Sources) -> Sources) -> Self {
        let location = Location::MasterConfig(site.path("master.yaml"));
        let snapshots =
            SnapshotStore::open(location, watch_mode, |config| config.cache_dir = site.path("cache"));
        Self {
            service: Service::new(add(Sources::new(snapshots.unwrap()))).unwrap(),
            runtime: Runtime::new().unwrap(),
        }
    }

    pub fn read(&self, id: &str) -> ReadResult {
        self.runtime.block_on(self.service.read(&Request::latest(id.parse().unwrap())))
    }
}
