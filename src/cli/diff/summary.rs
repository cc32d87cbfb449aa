//! Summarises a diff as text for a terminal, or as Markdown for a merge request. Minions with the same changes or the
//! same error are listed as one group, and long lists are cut.

use anstream::adapter::strip_str;
use itertools::Itertools;

use crate::cli::terminal::{BOLD, RED, change_lines, count, paragraphs, short_message, some_minions, styled};
use crate::inspect::diff::{Diff, FailureGroup};

const MAX_GROUPS: usize = 20;
/// Forges limit the length of a comment, the strictest of them to 65,536 characters.
const MAX_MARKDOWN_CHARACTERS: usize = 60_000;

pub fn text(diff: &Diff, shows_values: bool) -> Vec<String> {
    paragraphs(groups(diff, shows_values).into_iter().chain([vec![styled(BOLD, headline(diff))]]))
}

/// All text that the reviewed branch controls is inside one code block, where it cannot add formatting, mention users
/// or give the forge commands.
pub fn markdown(diff: &Diff, shows_values: bool) -> String {
    let groups = groups(diff, shows_values);
    let whole = strip_str(&groups.iter().map(|lines| lines.join("\n")).join("\n\n")).to_string();
    let block: String = whole.chars().take(MAX_MARKDOWN_CHARACTERS).collect();
    // The fence is longer than any run of backticks in the block, so that the text cannot close it.
    let longest_run = block.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat((longest_run + 1).max(3));
    let cut = if block.len() < whole.len() { "\n... cut here; --output json has all" } else { "" };
    let body = if block.is_empty() { block } else { format!("\n{fence}diff\n{block}{cut}\n{fence}\n") };
    format!("### Pillar: {}\n{body}", headline(diff))
}

fn headline(diff: &Diff) -> String {
    let changed = diff.changed.iter().map(|group| group.minions.len()).sum();
    let [broken, skipped] = [&diff.broken, &diff.skipped].map(|groups| groups.iter().map(Vec::len).sum());
    let parts =
        [(changed, "changed"), (broken, "broken"), (skipped, "skipped")].into_iter().filter(|(n, _)| *n > 0);
    let totals = parts
        .map(|(n, outcome): (usize, _)| format!("{} {outcome}", indicatif::HumanCount(n as u64)))
        .join(", ");
    let compared = count(diff.compared, "minion");
    if totals.is_empty() { format!("no change for {compared}") } else { format!("{totals}, of {compared}") }
}

/// The lines of each group of minions: first the broken, then the skipped and then the changed.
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
        let heading = styled(BOLD, format!("Changed for {}", some_minions(group.minions.iter())));
        (group.minions.len(), [vec![heading], change_lines(&group.changes, shows_values)].concat())
    });
    [
        truncate_groups(diff.broken.iter().map(failing("Broken"))),
        truncate_groups(diff.skipped.iter().map(failing("Skipped"))),
        truncate_groups(changed),
    ]
    .concat()
}

/// Keeps the lines of the first [`MAX_GROUPS`] groups, and sums up the others in one line. Each item is a group's
/// number of minions, and its lines.
fn truncate_groups(mut groups: impl Iterator<Item = (usize, Vec<String>)>) -> Vec<Vec<String>> {
    let mut shown = groups.by_ref().take(MAX_GROUPS).map(|(_, lines)| lines).collect_vec();
    let rest = groups.map(|(minions, _)| minions).collect_vec();
    if !rest.is_empty() {
        let minions = count(rest.iter().sum(), "more minion");
        let groups = count(rest.len(), "group");
        shown.push(vec![format!("And {minions} in {groups}; --output json has all")]);
    }
    shown
}
