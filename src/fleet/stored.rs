//! The reports that a server has kept, for the commands that run beside it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::report_files::ReportFiles;
use super::reports::Report;
use crate::cluster::Cluster;
use crate::config::ServiceConfig;
use crate::value::{Diagnostic, Map, Text};

/// The latest grains of each minion that `is_wanted`.
pub fn stored_reports(
    service: &ServiceConfig,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<BTreeMap<Text, Arc<Map>>, Diagnostic> {
    let Some(access) = &service.valkey else {
        let files = ReportFiles::new(&service.cache_dir);
        let wanted = files.load_all().filter(|(id, _)| is_wanted(id.as_text()));
        return Ok(wanted
            .filter_map(|(id, all)| Some((id.as_text().clone(), all.first()?.grains.clone())))
            .collect());
    };
    let bodies = Cluster::new(access)?.store.latest_reports(is_wanted);
    let bodies = bodies.map_err(|cause| Diagnostic::new(cause.to_string()))?;
    Ok(bodies
        .into_iter()
        .filter_map(|(id, body)| Some((id.into(), Report::parse(&body).ok()?.grains)))
        .collect())
}
