//! What to tell a user whose pillars read grains that are not known.

use itertools::Itertools;

use super::terminal::some_minions;
use crate::service::grains::StoredReports;

pub fn how_to_supply(reports: &StoredReports, takes_grains_option: bool) -> String {
    let option = if takes_grains_option { "give all the minion's grains with --grains FILE, " } else { "" };
    let cure = format!(
        "{option}declare them in the inventory, set `inventory_complete` (PILLARD_INVENTORY_COMPLETE=true) \
        if a listed minion has no other grains, or run this beside a server to which the minion has reported"
    );
    let lost =
        reports.by_minion.iter().filter(|(_, grains)| grains.is_none()).map(|(id, _)| id).collect_vec();
    match &reports.failure {
        Some(cause) => format!("{cure}. The stored reports cannot be read: {cause}"),
        None if lost.is_empty() => cure,
        None => format!("{cure}. Valkey has lost the reports of {}", some_minions(lost.into_iter())),
    }
}
