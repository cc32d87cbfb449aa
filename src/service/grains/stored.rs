//! Reads the reports that a server has stored, from Valkey or from `cache_dir`. Commands such as `check` and
//! `explain` use them to compile from the same grains as the server, without asking it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Owner;
use super::accepted_keys::AcceptedKeys;
use super::report_files::ReportFiles;
use super::reports::Report;
use crate::config::ServiceConfig;
use crate::service::replication::SharedStore;
use crate::value::{Diagnostic, Map, MinionId, Text};

/// The latest reports that a server of this site has stored.
#[derive(Default)]
pub struct StoredReports {
    /// `None` for a minion whose report Valkey has lost.
    pub by_minion: BTreeMap<Text, Option<Arc<Map>>>,
    /// Why some or all of the reports could not be read.
    pub failure: Option<Diagnostic>,
}

impl StoredReports {
    /// Loads the latest report of each minion for which `is_wanted` is true. As on the server, a report is ignored
    /// once its minion's key has changed or gone.
    pub fn load(service: &ServiceConfig, is_wanted: impl Fn(&str) -> bool) -> Self {
        let keys = AcceptedKeys::new(service.access.accepted_keys.clone());
        let mut by_minion = BTreeMap::new();
        let mut failure = None;
        let mut add = |id: &MinionId, owner: Owner, grains| {
            if !owner.differs_from(&keys.owner(id, None)) {
                by_minion.insert(id.as_text().clone(), grains);
            }
        };
        if let Some(access) = &service.valkey {
            let rows = SharedStore::new(access).and_then(|store| {
                store.latest_reports(is_wanted).map_err(|cause| Diagnostic::new(cause.to_string()))
            });
            let rows = match rows {
                Ok(rows) => rows,
                Err(error) => return Self { failure: Some(error), ..Self::default() },
            };
            for (id, owner, body) in rows {
                let Ok(id) = id.parse() else { continue };
                let report = body.and_then(|body| Report::parse(&id, &body).ok());
                add(&id, owner, report.map(|report| report.grains));
            }
        } else {
            for loaded in ReportFiles::new(&service.servers_cache_dir).load(is_wanted) {
                match loaded {
                    Ok((id, history)) => {
                        add(&id, history.owner, history.loaded().next().map(|report| report.grains.clone()))
                    }
                    Err(error) => failure = Some(error),
                }
            }
        }
        Self { by_minion, failure }
    }

    pub fn of(&self, id: &str) -> Option<Arc<Map>> {
        self.by_minion.get(id).cloned().flatten()
    }
}
