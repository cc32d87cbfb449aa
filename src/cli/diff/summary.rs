//! A diff in a few lines, for a terminal or a merge request.

use anstream::adapter::strip_str;
use itertools::Itertools;

use super::one_line;
use crate::cli::escape::printable;
use crate::cli::terminal::{BOLD, GREEN, RED, YELLOW, count, short_message, some_minions, styled};
use crate::inspect::diff::{Change, Diff, FailureGroup};

/// A forge takes comments of 65,536 characters or more.
const MAX_GROUPS: usize = 20;
const MAX_KEYS: usize = 30;
const MAX_MARKDOWN_CHARACTERS: usize = 60_000;

pub fn text(diff: &Diff, shows_values: bool) -> Vec<String> {
    let blocks =
        groups(diff, shows_values).into_iter().flat_map(|lines| lines.into_iter().chain([String::new()]));
    blocks.chain([styled(BOLD, headline(diff))]).collect()
}

/// All that a branch can write is inside one code block, where it can neither format, mention nor command.
pub fn markdown(diff: &Diff, shows_values: bool) -> String {
    let groups = groups(diff, shows_values);
    let whole = strip_str(&groups.iter().map(|lines| lines.join("\n")).join("\n\n")).to_string();
    let block: String = whole.chars().take(MAX_MARKDOWN_CHARACTERS).collect();
    let longest_run = block.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let sandbox = "`".repeat((longest_run + 1).max(3));
    let cut = if block.len() < whole.len() { "\n... cut here; --output json has all" } else { "" };
    let body = if block.is_empty() { block } else { format!("\n{sandbox}diff\n{block}{cut}\n{sandbox}\n") };
    format!("### Pillar: {}\n{body}", headline(diff))
}

fn headline(diff: &Diff) -> String {
    let changed = diff.changed.iter().map(|group| group.minions.len()).sum();
    let [broken, skipped] = [&diff.broken, &diff.skipped].map(|groups| groups.iter().map(Vec::len).sum());
    let parts =
        [(changed, "changed"), (broken, "broken"), (skipped, "skipped")].into_iter().filter(|(n, _)| *n > 0);
    match parts.map(|(n, what): (usize, _)| format!("{} {what}", indicatif::HumanCount(n as u64))).join(", ")
    {
        none if none.is_empty() => format!("no change for {}", count(diff.compared, "minion")),
        some => format!("{some}, of {}", count(diff.compared, "minion")),
    }
}

fn groups(diff: &Diff, shows_values: bool) -> Vec<Vec<String>> {
    let failing = |title: &'static str| {
        move |group: &FailureGroup| {
            let heading = format!("{title} for {}", some_minions(group.iter().map(|(id, _)| id)));
            let cause = group
                .first()
                .map(|(_, cause)| format!("{} {}", styled(RED, "!"), short_message(cause, shows_values)));
            (group.len(), [styled(BOLD, heading)].into_iter().chain(cause).collect())
        }
    };
    let changed = diff.changed.iter().map(|group| {
        let mut lines = vec![styled(BOLD, format!("Changed for {}", some_minions(group.minions.iter())))];
        lines.extend(group.what.iter().take(MAX_KEYS).map(|change| describe(change, shows_values)));
        let more = group.what.len().saturating_sub(MAX_KEYS);
        lines.extend((more > 0).then(|| format!("  and {}", count(more, "more key"))));
        (group.minions.len(), lines)
    });
    [
        first_of(diff.broken.iter().map(failing("Broken"))),
        first_of(diff.skipped.iter().map(failing("Skipped"))),
        first_of(changed),
    ]
    .concat()
}

/// Takes each group's number of minions, and its lines.
fn first_of(mut groups: impl Iterator<Item = (usize, Vec<String>)>) -> Vec<Vec<String>> {
    let mut shown = groups.by_ref().take(MAX_GROUPS).map(|(_, lines)| lines).collect_vec();
    let rest = groups.map(|(minions, _)| minions).collect_vec();
    if !rest.is_empty() {
        let (minions, groups) = (count(rest.iter().sum(), "more minion"), count(rest.len(), "group"));
        shown.push(vec![format!("And {minions} in {groups}; --output json has all")]);
    }
    shown
}

fn describe(change: &Change, shows_values: bool) -> String {
    let sign = match (&change.before, &change.after) {
        (None, _) => styled(GREEN, "+"),
        (_, None) => styled(RED, "-"),
        _ => styled(YELLOW, "~"),
    };
    let values = shows_values
        .then(|| [&change.before, &change.after].into_iter().flatten().map(one_line).join(" -> "));
    format!(
        "{sign} {}",
        printable(format!("{}{}", change.key, values.map(|it| format!(": {it}")).unwrap_or_default()))
    )
}
