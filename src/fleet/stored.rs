//! The reports that a server has kept, for the commands that run beside it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::report_files::ReportFiles;
use super::reports::Report;
use crate::cluster::Cluster;
use crate::config::ServiceConfig;
use crate::value::{Diagnostic, Map, Text};

/// The latest grains of each minion that `is_wanted`, or `None` if Valkey has lost them.
pub fn stored_reports(
    service: &ServiceConfig,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<BTreeMap<Text, Option<Arc<Map>>>, Diagnostic> {
    let Some(access) = &service.valkey else {
        let files = ReportFiles::new(&service.cache_dir);
        let wanted = files.load_all().filter(|(id, _)| is_wanted(id.as_text()));
        return Ok(wanted
            .map(|(id, all)| (id.as_text().clone(), all.first().map(|it| it.grains.clone())))
            .collect());
    };
    let bodies = Cluster::new(access)?.store.latest_reports(is_wanted);
    let bodies = bodies.map_err(|cause| Diagnostic::new(cause.to_string()))?;
    let grains = |body: Option<Vec<u8>>| Some(Report::parse(&body?).ok()?.grains);
    Ok(bodies.into_iter().map(|(id, body)| (id.into(), grains(body))).collect())
}
