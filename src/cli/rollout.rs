//! `pillard rollout` asks a server until the minions hold their current pillar, and prints those that do not.
//!
//! The answer that it ends on is always one for which the server has asked the git remotes. So a job that has just
//! pushed does not succeed early because the webhook is still on its way.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use itertools::Itertools;
use serde::Serialize;

use super::escape::printable;
use super::remote::ServerArgs;
use super::terminal::{BOLD, DIM, Output, RED, count, first_of, paragraphs, print_json, print_lines, styled};
use super::{CommandFailed, say};
use crate::client::{Failure, OperatorClient};
use crate::inspect::rollout::{Counts, Rollout, RolloutFailure, RolloutMinion, State};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// How often progress is written where there is no terminal, as in the log of a CI job.
const LOG_INTERVAL: Duration = Duration::from_secs(10);

/// A server gets this long to answer even if `--timeout` is about to run out.
const MIN_ANSWER_TIME: Duration = Duration::from_secs(15);

/// A server gets no longer than this to answer, so that there is time left to try the next one.
const MAX_ANSWER_TIME: Duration = Duration::from_secs(60);

const MAX_MINIONS: usize = 20;
const MAX_FAILURES: usize = 10;

/// Wait until the minions have their current pillar, and list those that do not
#[derive(clap::Args)]
#[command(
    after_help = "The exit status is 0 once each minion that the server has seen is current, and 1 at the timeout. \
    The command needs an operator's token.\n\nExamples:\n  git push && pillard rollout --server https://salt:8476\n  \
    pillard rollout --server https://salt:8476 --target 'web* and G@os:Debian' --timeout 0 --output json"
)]
pub struct Args {
    #[command(flatten)]
    server: ServerArgs,

    /// Include only the minions that match this compound target
    #[arg(long, short, value_name = "EXPR")]
    target: Option<String>,

    /// How long to wait. With 0, the command checks once and exits
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = longest_wait)]
    timeout: Duration,

    /// The format to print
    #[arg(long, short, value_enum, default_value = "text")]
    output: Output,
}

#[derive(Serialize)]
struct Query<'a> {
    target: Option<&'a str>,
    verify: bool,
    limit: Option<usize>,
}

struct Waiter<'a> {
    client: OperatorClient,
    target: Option<&'a str>,
    deadline: Instant,
    bar: ProgressBar,
    last_logged: Instant,
    last_failure: String,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args) -> Result<(), CommandFailed> {
    let style = ProgressStyle::with_template("{bar:40} {msg}, {elapsed}").expect("the template is fixed");
    let waiter = Waiter {
        client: args.server.open()?,
        target: args.target.as_deref(),
        deadline: Instant::now() + args.timeout,
        bar: ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear),
        last_logged: Instant::now(),
        last_failure: String::new(),
    };
    let rollout = waiter.wait().await?;
    match args.output {
        Output::Json => print_json(&as_json(&rollout))?,
        Output::Text => print_lines(&describe(&rollout))?,
    }
    if rollout.minions.is_empty() && args.target.is_some() {
        return Err("the target matches no known minion; correct --target".into());
    }
    if !rollout.complete && args.timeout.is_zero() {
        return Err("the rollout is not complete".into());
    }
    if !rollout.complete {
        return Err(format!(
            "the rollout is not complete after {}",
            humantime::format_duration(args.timeout)
        )
        .into());
    }
    if rollout.counts.failing > 0 {
        say(
            "warning",
            "the failing minions have not been seen, so they were not waited for; `pillard check` fails for them",
        );
    }
    if rollout.counts.current == 0 {
        say("warning", "none of these minions has asked the server for its pillar, so none was waited for");
    }
    Ok(())
}

impl Waiter<'_> {
    /// Returns the first verified answer that is complete, or the last one at the deadline. A server that is
    /// unavailable for a while, as during its upgrade, does not end the wait.
    async fn wait(mut self) -> Result<Rollout, Failure> {
        // The last answer that has listed all minions. Most answers only count them.
        let mut listed = None::<Rollout>;
        let (mut verify, mut has_lost_minions) = (true, false);
        loop {
            let time_left = self.deadline.saturating_duration_since(Instant::now());
            verify |= time_left.is_zero();
            let lists_all = verify || has_lost_minions;
            let query = Query { target: self.target, verify, limit: (!lists_all).then_some(0) };
            let answer =
                self.client.get("rollout", &query, time_left.clamp(MIN_ANSWER_TIME, MAX_ANSWER_TIME)).await;
            let is_last = verify && Instant::now() >= self.deadline;
            let mut rollout: Rollout = match answer {
                Err(failure) if is_last || matches!(failure, Failure::Refused(_)) => return Err(failure),
                Err(failure) => {
                    self.warn(failure.to_string());
                    self.pause().await;
                    continue;
                }
                Ok(rollout) => rollout,
            };
            if let Some(earlier) = listed.as_ref().filter(|_| lists_all) {
                has_lost_minions = rollout.keep_awaited_from(earlier);
            }
            if is_last || verify && rollout.complete {
                return Ok(rollout);
            }
            verify = rollout.complete;
            if !rollout.complete {
                self.show(&rollout.counts);
                self.pause().await;
            }
            if lists_all {
                listed = Some(rollout);
            }
        }
    }

    async fn pause(&self) {
        tokio::time::sleep_until(self.deadline.min(Instant::now() + POLL_INTERVAL).into()).await;
    }

    fn show(&mut self, counts: &Counts) {
        self.bar.set_length((counts.current + counts.behind + counts.failing) as u64);
        self.bar.set_position(counts.current as u64);
        self.bar.set_message(headline(counts));
        if !std::io::stderr().is_terminal() && self.last_logged.elapsed() >= LOG_INTERVAL {
            self.last_logged = Instant::now();
            say("waiting", headline(counts));
        }
    }

    fn warn(&mut self, failure: String) {
        if failure != self.last_failure {
            self.bar.suspend(|| say("warning", &failure));
            self.last_failure = failure;
        }
    }
}

fn as_json(rollout: &Rollout) -> serde_json::Value {
    let ids = |state| rollout.with_state(state).map(|minion| &minion.id).collect_vec();
    serde_json::json!({
        "current": ids(State::Current),
        "behind": ids(State::Behind),
        "failing": ids(State::Failing),
        "unseen": ids(State::Unseen),
    })
}

fn describe(rollout: &Rollout) -> Vec<String> {
    let mut by_failure = IndexMap::<_, Vec<_>>::new();
    for minion in &rollout.minions {
        if let Some(failure) = &minion.failure {
            by_failure.entry(failure).or_default().push(minion);
        }
    }
    let failing = by_failure.iter().take(MAX_FAILURES);
    let mut blocks =
        failing.map(|(failure, minions)| listed("Failing", Some(failure), minions)).collect_vec();
    let others: usize = by_failure.values().skip(MAX_FAILURES).map(Vec::len).sum();
    if others > 0 {
        blocks.push(vec![format!("And {} with other causes", count(others, "more failing minion"))]);
    }
    blocks.push(listed("Behind", None, &rollout.with_state(State::Behind).collect_vec()));
    let unseen = rollout.with_state(State::Unseen).map(|minion| &minion.id).collect_vec();
    if !unseen.is_empty() {
        let title = format!("Unseen, and so not waited for: {}", count(unseen.len(), "minion"));
        blocks.push(vec![styled(BOLD, title), format!("  {}", first_of(unseen.iter(), MAX_MINIONS))]);
    }
    blocks.push(vec![styled(BOLD, headline(&rollout.counts))]);
    paragraphs(blocks)
}

fn listed(title: &str, failure: Option<&RolloutFailure>, minions: &[&RolloutMinion]) -> Vec<String> {
    if minions.is_empty() {
        return Vec::new();
    }
    let mut lines = vec![styled(BOLD, format!("{title}: {}", count(minions.len(), "minion")))];
    lines.extend(failure.map(|RolloutFailure { file, line, cause, commit }| {
        let line = line.map(|line| format!(":{line}")).unwrap_or_default();
        let commit = commit.as_ref().map(|commit| format!(" at {commit:.12}")).unwrap_or_default();
        let place = file.as_ref().map(|file| format!("{file}{line}{commit}: ")).unwrap_or_default();
        format!("{} {}", styled(RED, "!"), printable(place + cause))
    }));
    lines.extend(minions.iter().take(MAX_MINIONS).map(|minion| {
        let times = match minion.since.as_ref().zip(minion.last_seen.as_ref()) {
            Some((since, last_seen)) => format!("since {since}, last seen {last_seen}"),
            None => "unseen, and so not waited for".into(),
        };
        format!("  {}  {}", printable(&minion.id), styled(DIM, times))
    }));
    if minions.len() > MAX_MINIONS {
        lines.push(format!(
            "  and {} more; --output json names all",
            HumanCount((minions.len() - MAX_MINIONS) as u64)
        ));
    }
    lines
}

/// As in `8 of 10 minions current, 1 behind, 1 unseen`.
fn headline(&Counts { current, behind, failing, unseen }: &Counts) -> String {
    let others =
        [(behind, "behind"), (failing, "failing"), (unseen, "unseen")].into_iter().filter(|(n, _)| *n > 0);
    let others = others.map(|(n, state)| format!(", {} {state}", HumanCount(n as u64))).join("");
    format!(
        "{} of {} current{others}",
        HumanCount(current as u64),
        count(current + behind + failing + unseen, "minion")
    )
}

fn longest_wait(text: &str) -> Result<Duration, &'static str> {
    const LONGEST: Duration = Duration::from_secs(30 * 24 * 3600);
    let parsed = humantime::parse_duration(text).ok().filter(|time| *time <= LONGEST);
    parsed.ok_or("give 0 to 30d, with its unit, as in `90s` or `5m`")
}
