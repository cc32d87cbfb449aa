//! `GET /status` shows an operator the state of the sources, the warnings, and the minions whose pillar fails.
//!
//! The service gathers all this in a [`FleetStatus`]. The types here are its JSON form, and are separate so that a
//! change inside the service does not change the API. Lists are cut to a fixed length, and causes are given without
//! the pillar values that they quote.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use itertools::Itertools;
use serde::Serialize;
use utoipa::ToSchema;

use crate::auth::Credentials;
use crate::compiler::inputs::GrainDependentInclude;
use crate::http::app::App;
use crate::http::middleware::guard::AuthContext;
use crate::http::problem::Problem;
use crate::inspect::rollout::timestamp;
use crate::service;
use crate::service::{FleetStatus, VolatileInput};
use crate::sources::SourceStatus;
use crate::value::{Diagnostic, MinionId};

/// The most items in each list. The counts still include those that are left out.
const MAX_LISTED: usize = 1000;

#[derive(Serialize, ToSchema)]
pub struct Status {
    /// pillard's own.
    version: &'static str,
    /// The major release of Salt whose answers pillard gives, such as 3008.
    salt_version: u32,
    /// Changes with the configuration, the inventory, any file of the roots and any git ref.
    revision: String,
    sources: Vec<Source>,
    /// Null for a server that runs alone.
    valkey: Option<Valkey>,
    /// Edits that are not in force, and places where Salt's answer is likely a surprise. At most 1,000.
    warnings: Vec<Warning>,
    /// Minions whose pillar does not compile. At most 1,000.
    failing: Vec<Failure>,
    /// Minions whose pillar may or may not compile. It needs a command, a request or Python, which run only for a
    /// read, and it has not been read since it changed. At most 1,000.
    not_checked: Vec<Failure>,
    /// What cannot be watched, and so is computed again on each read. At most 1,000.
    volatile: Vec<Volatile>,
    /// Where a minion could get other files by reporting another grain. At most 1,000.
    decided_by_reported_grains: Vec<GrainDecision>,
    counts: Counts,
}

#[derive(Serialize, ToSchema)]
struct Source {
    /// `folder`, `git`, `vault`, `postgres`, `http` or `mine`. The last four appear once a read has needed them.
    kind: &'static str,
    /// The path or the URL.
    name: String,
    /// For a git remote, as configured.
    branch: Option<String>,
    environment: String,
    /// A hash of a folder's content, or the commit. Null while it is missing.
    revision: Option<String>,

    /// RFC 3339. A folder is verified by every request.
    last_verified: Option<String>,
    last_error: Option<String>,
    /// Why each read compares its files' metadata. Null while inotify watches it.
    polled_because: Option<String>,
    /// Whether an announced push has yet to be fetched.
    behind: bool,
    /// How often the repository has been asked since the start.
    fetches: u64,
}

#[derive(Serialize, ToSchema)]
struct Valkey {
    address: String,
    /// Why this replica is cut off. Null while it is not.
    last_error: Option<String>,
    /// For how many repositories it has received a webhook that the other replicas cannot know of.
    unshared_hooks: usize,
}

#[derive(Serialize, ToSchema)]
struct Message {
    file: Option<String>,
    line: Option<u32>,
    /// What is wrong, and what to do.
    cause: String,
}

#[derive(Serialize, ToSchema)]
struct Warning {
    #[serde(flatten)]
    message: Message,
    /// How many minions it concerns. Null if it is about the site as a whole.
    minions: Option<usize>,
}

#[derive(Serialize, ToSchema)]
struct Failure {
    id: String,
    #[serde(flatten)]
    message: Message,
    /// The commit that the file is served from. Null unless it is in git.
    commit: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Volatile {
    /// Such as `cmd.run`, `the clock` or ``Python: the renderer `py` ``.
    input: String,
    /// The SLS file that reaches it, or the configuration file.
    file: Option<String>,
    line: Option<u32>,
    /// How many minions it makes volatile.
    minions: usize,
    /// The first 100 of them.
    ids: Vec<String>,
    /// What it adds to a read, as the mean of each minion's last. Null until one is read.
    milliseconds: Option<f64>,
}

#[derive(Serialize, ToSchema)]
struct GrainDecision {
    /// To take the choice from the minions, name it in `trusted_grains`. `*` is a loop over all grains.
    grain: String,
    file: String,
    /// Of the target or the `include`. Null if the file's template decides.
    line: Option<u32>,
    /// How many minions could claim the grain there.
    minions: usize,
    /// The first 100 of them.
    ids: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct Counts {
    /// In the inventory, or with reported grains.
    known_minions: usize,
    failing_minions: usize,
    minions_not_checked: usize,
    /// Minions whose pillar reads grains that they have not reported.
    minions_awaiting_grains: usize,
    /// Minions whose pillar is compiled on each read, unless `volatile_ttl` is set.
    volatile_minions: usize,
    /// Pillars compiled since the start.
    compiles: u64,
    /// Files rendered since the start, not counting those that the memo answered.
    renders: u64,
    /// Reads that wait for a change now.
    waiting: usize,
}

/// Show the sources, warnings and failing minions
///
/// Every pillar is brought up to date first. This runs no command, no Python and no request,
/// so a minion that needs one
/// counts as it was last read. If its files have changed since, it is listed in `not_checked`.
#[utoipa::path(get, path = "/status", tag = "operations",
    responses(
        (status = 200, description = "The state of the service.", body = Status),
    ),
)]
pub async fn get_status(State(app): State<Arc<App>>, auth: AuthContext) -> Result<Json<Status>, Problem> {
    Ok(Json(Status::of(app.service.status().await?, &app, &auth.credentials)))
}

impl Status {
    fn of(status: FleetStatus, app: &App, credentials: &Credentials) -> Self {
        let minions = &status.minions;
        let of_site = status.site_warnings.iter().chain(&credentials.problems).map(|warning| (warning, None));
        let of_minions = minions.warnings.iter().map(|(warning, ids)| (warning, Some(ids.len())));
        let warnings: BTreeMap<_, _> = of_site.chain(of_minions).collect();
        let warnings =
            warnings.into_iter().map(|(warning, minions)| Warning { message: warning.into(), minions });
        let not_checked = minions.not_checked.iter().map(Failure::of).map(|mut failure| {
            failure.message.cause = format!("not checked from here on, since {}", failure.message.cause);
            failure
        });
        Self {
            version: env!("CARGO_PKG_VERSION"),
            salt_version: app.service.config().salt_release.major(),
            revision: credentials.secrets.keyed_hash(status.revision).to_string(),
            warnings: warnings.take(MAX_LISTED).collect(),
            failing: minions.failing.iter().take(MAX_LISTED).map(Failure::of).collect(),
            not_checked: not_checked.take(MAX_LISTED).collect(),
            volatile: minions.volatile.iter().take(MAX_LISTED).map(Volatile::of).collect(),
            decided_by_reported_grains: minions
                .grain_dependent
                .iter()
                .take(MAX_LISTED)
                .map(GrainDecision::of)
                .collect(),
            counts: Counts {
                volatile_minions: minions.volatile.values().flat_map(|input| &input.minions).unique().count(),
                known_minions: status.known_minions,
                failing_minions: minions.failing.len(),
                minions_not_checked: minions.not_checked.len(),
                minions_awaiting_grains: minions.awaiting_grains.len(),
                compiles: status.compiles,
                renders: status.renders,
                waiting: status.waiting,
            },
            sources: status.sources.into_iter().map(Source::from).collect(),
            valkey: status.cluster.map(|cluster| Valkey {
                address: cluster.address,
                last_error: cluster.failure.map(|cause| cause.to_string()),
                unshared_hooks: cluster.unshared_hooks,
            }),
        }
    }
}

impl Failure {
    fn of((id, service::Failure { cause, commit }): (&MinionId, &service::Failure)) -> Self {
        Self {
            id: id.as_text().to_string(),
            message: cause.into(),
            commit: commit.as_deref().map(Into::into),
        }
    }
}

impl Volatile {
    fn of((input, VolatileInput { minions, costs }): (&Diagnostic, &VolatileInput)) -> Self {
        let Message { file, line, cause } = input.into();
        let mean = costs.iter().sum::<Duration>().checked_div(costs.len() as u32);
        Self {
            input: cause,
            file,
            line,
            minions: minions.len(),
            ids: first_ids(minions),
            milliseconds: mean.map(|mean| mean.as_micros() as f64 / 1000.0),
        }
    }
}

impl GrainDecision {
    fn of((include, minions): (&GrainDependentInclude, &BTreeSet<MinionId>)) -> Self {
        Self {
            grain: include.grain.to_string(),
            file: include.file.to_string(),
            line: include.line,
            minions: minions.len(),
            ids: first_ids(minions),
        }
    }
}

fn first_ids<'a>(minions: impl IntoIterator<Item = &'a MinionId>) -> Vec<String> {
    minions.into_iter().take(100).map(|id| id.as_text().to_string()).collect()
}

impl From<SourceStatus> for Source {
    fn from(source: SourceStatus) -> Self {
        Self {
            kind: source.kind,
            name: source.name,
            branch: source.branch,
            environment: source.environment,
            revision: source.revision,
            last_verified: source.last_verified.map(timestamp),
            last_error: source.last_error,
            polled_because: source.polled_because,
            behind: source.is_behind,
            fetches: source.fetches,
        }
    }
}

impl From<&Diagnostic> for Message {
    fn from(diagnostic: &Diagnostic) -> Self {
        Self {
            file: diagnostic.file.as_ref().map(ToString::to_string),
            line: diagnostic.line,
            cause: diagnostic.cause_without_values(),
        }
    }
}
