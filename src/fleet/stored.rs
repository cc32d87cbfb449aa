//! The reports that a server has kept, for the commands that run beside it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::MinionId;
use super::accepted_keys::AcceptedKeys;
use super::report_files::ReportFiles;
use super::reports::Report;
use crate::cluster::{Cluster, Owner};
use crate::config::ServiceConfig;
use crate::value::{Diagnostic, Map, Text};

/// The latest grains of each minion that `is_wanted`, or `None` if Valkey has lost them. As on the server,
/// a report does not count once its minion's key is gone.
pub fn stored_reports(
    service: &ServiceConfig,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<BTreeMap<Text, Option<Arc<Map>>>, Diagnostic> {
    let keys = AcceptedKeys::new(service.access.accepted_keys.clone());
    let mut latest = BTreeMap::new();
    let mut add = |id: &MinionId, owner: Owner, grains| {
        if !owner.differs_from(&keys.owner(id, None)) {
            latest.insert(id.as_text().clone(), grains);
        }
    };
    let Some(access) = &service.valkey else {
        let files = ReportFiles::new(&service.cache_dir);
        for (id, history) in files.load(is_wanted) {
            add(&id, history.owner, history.loaded().next().map(|report| report.grains.clone()));
        }
        return Ok(latest);
    };
    let bodies = Cluster::new(access)?.store.latest_reports(is_wanted);
    for (id, owner, body) in bodies.map_err(|cause| Diagnostic::new(cause.to_string()))? {
        let Ok(id) = id.parse() else { continue };
        add(&id, owner, body.and_then(|body| Report::parse(&id, &body).ok()).map(|report| report.grains));
    }
    Ok(latest)
}
