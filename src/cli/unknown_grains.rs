//! The hint that commands give when a pillar reads grains which are neither declared nor reported.

use itertools::Itertools;

use super::terminal::some_minions;
use crate::service::grains::StoredReports;

/// Lists the ways to supply the grains, and says if stored reports are unreadable or lost. `takes_grains_option` is
/// whether the command has `--grains`.
pub fn how_to_supply(reports: &StoredReports, takes_grains_option: bool) -> String {
    let option = if takes_grains_option { "give all the minion's grains with --grains FILE, " } else { "" };
    let hint = format!(
        "{option}declare them in the inventory, set `inventory_complete` (PILLARD_INVENTORY_COMPLETE=true) \
        if a listed minion has no other grains, or run this beside a server to which the minion has reported"
    );
    let lost =
        reports.by_minion.iter().filter(|(_, grains)| grains.is_none()).map(|(id, _)| id).collect_vec();
    match &reports.failure {
        Some(cause) => format!("{hint}. The stored reports cannot be read: {cause}"),
        None if lost.is_empty() => hint,
        None => format!("{hint}. Valkey has lost the reports of {}", some_minions(lost.into_iter())),
    }
}
