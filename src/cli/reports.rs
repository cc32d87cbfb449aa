//! The grains that minions have reported, for the commands that must give the server's answer.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;

use super::terminal::some_minions;
use crate::config::ServiceConfig;
use crate::fleet::stored_reports;
use crate::value::{Diagnostic, Map, Text};

/// The latest reports that a server of this site has stored.
#[derive(Default)]
pub struct Reports {
    /// `None` for a minion whose report Valkey has lost.
    pub by_minion: BTreeMap<Text, Option<Arc<Map>>>,
    /// Why none could be read. Each minion's grains are then unknown, except for those that the inventory declares.
    pub failure: Option<Diagnostic>,
}

impl Reports {
    pub fn load(service: &ServiceConfig, is_wanted: impl Fn(&str) -> bool) -> Self {
        match stored_reports(service, is_wanted) {
            Ok(by_minion) => Self { by_minion, failure: None },
            Err(cause) => Self { by_minion: BTreeMap::new(), failure: Some(cause) },
        }
    }

    pub fn of(&self, id: &str) -> Option<Arc<Map>> {
        self.by_minion.get(id).cloned().flatten()
    }

    /// Says how to supply the grains that pillars have read and that are not known.
    pub fn how_to_supply(&self, takes_grains_option: bool) -> String {
        let option =
            if takes_grains_option { "give all the minion's grains with --grains FILE, " } else { "" };
        let cure = format!(
            "{option}declare them in the inventory, set `inventory_complete` (PILLARD_INVENTORY_COMPLETE=true) \
            if a listed minion has no other grains, or run this beside a server to which the minion has reported"
        );
        let lost =
            self.by_minion.iter().filter(|(_, grains)| grains.is_none()).map(|(id, _)| id).collect_vec();
        match &self.failure {
            Some(cause) => format!("{cure}. The stored reports cannot be read: {cause}"),
            None if lost.is_empty() => cure,
            None => format!("{cure}. Valkey has lost the reports of {}", some_minions(lost.into_iter())),
        }
    }
}
