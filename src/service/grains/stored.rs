//! Reads the reports that a server has stored, from Valkey or from `cache_dir`. Commands such as `check` and
//! `explain` use them to compile from the same grains as the server, without asking it.

use std::collections::BTreeMap;

use super::Owner;
use super::accepted_keys::AcceptedKeys;
use super::parser::ReportParser;
use super::report_files::ReportFiles;
use super::reports::digest_of;
use crate::config::ServiceConfig;
use crate::service::replication::SharedStore;
use crate::value::{Diagnostic, MinionId, Row, Text};

/// The latest reports that a server of this site has stored.
#[derive(Default)]
pub struct StoredReports {
    /// `None` for a minion whose report Valkey has lost.
    pub by_minion: BTreeMap<Text, Option<Row>>,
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
        let parser = ReportParser::default();
        let parse = |id: &MinionId, body: &[u8]| parser.parse(id, body, None).map(|it| it.grains.clone());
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
                add(&id, owner, body.and_then(|body| parse(&id, &body)));
            }
        } else {
            let files = ReportFiles::new(&service.servers_cache_dir);
            for history in files.histories(is_wanted) {
                let latest = history.and_then(|(id, history)| {
                    let bodies = files.bodies(&id).map_err(|error| files.unreadable(&id, Some(error)))?;
                    let digest = history.entries.first().map(|latest| latest.digest);
                    let latest = bodies.iter().find(|body| Some(digest_of(body)) == digest);
                    let grains = latest.and_then(|latest| parse(&id, latest));
                    let grains = grains.ok_or_else(|| files.unreadable(&id, None))?;
                    Ok((id, history.owner, grains))
                });
                match latest {
                    Ok((id, owner, grains)) => add(&id, owner, Some(grains)),
                    Err(error) => failure = Some(error),
                }
            }
        }
        Self { by_minion, failure }
    }

    pub fn of(&self, id: &str) -> Option<Row> {
        self.by_minion.get(id).cloned().flatten()
    }
}
