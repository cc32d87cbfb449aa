//! `GET /status`

use std::sync::Arc;
use std::time::SystemTime;

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use utoipa::ToSchema;

use super::problem::Problem;
use crate::fleet::{Fleet, Survey};
use crate::source::Root;
use crate::value::Diagnostic;

/// The most items in each list. The counts are not cut.
const MAX_LISTED: usize = 1000;

#[derive(Serialize, ToSchema)]
pub struct Status {
    /// pillard's own.
    version: &'static str,
    /// Names the snapshot, as `Pillar-Revision` does.
    revision: String,
    sources: Vec<Source>,
    /// Edits that are not in force, and places where Salt's answer is likely a surprise. At most 1,000.
    warnings: Vec<Warning>,
    /// Minions whose pillar does not compile. At most 1,000.
    failing: Vec<Failure>,
    counts: Counts,
}

#[derive(Serialize, ToSchema)]
struct Source {
    /// `folder`
    kind: &'static str,
    name: String,
    environment: String,
    /// Changes with its content. Null while it is missing.
    revision: Option<String>,
    files: usize,
    /// RFC 3339. A folder is verified by every request.
    last_verified: String,
    last_error: Option<String>,
    /// Why each read compares its files' metadata. Null while inotify watches it.
    polled_because: Option<String>,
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
}

#[derive(Serialize, ToSchema)]
struct Counts {
    /// In the inventory, or with reported grains.
    known_minions: usize,
    failing_minions: usize,
    /// Minions whose pillar reads grains that they have not reported.
    minions_awaiting_grains: usize,
    /// Pillars compiled since the start.
    compiles: u64,
    /// Files rendered since the start, not counting those that the memo answered.
    renders: u64,
}

/// Show the sources, warnings and failing minions
///
/// Every pillar is brought up to date first. With an external pillar configured, a minion counts
/// only as it was last read, since this runs no command.
#[utoipa::path(get, path = "/status", tag = "operations",
    responses(
        (status = 200, description = "The state of the service.", body = Status),
        (status = 403, description = "`forbidden`", body = Problem, content_type = "application/problem+json"),
    ),
)]
pub async fn get_status(State(fleet): State<Arc<Fleet>>) -> Result<Json<Status>, Problem> {
    super::blocking(fleet, |fleet| Json(Status::of(fleet.survey()))).await
}

impl Status {
    fn of(survey: Survey) -> Self {
        let roots =
            survey.snapshot.roots.iter().flat_map(|(env, roots)| roots.iter().map(move |root| (env, root)));
        let warnings = survey.warnings.iter().map(|(warning, &count)| Warning {
            message: warning.into(),
            minions: (count > 0).then_some(count),
        });
        let failing = survey
            .failing
            .iter()
            .map(|(id, cause)| Failure { id: id.as_text().to_string(), message: cause.into() });
        Self {
            version: env!("CARGO_PKG_VERSION"),
            revision: survey.snapshot.revision().to_owned(),
            sources: roots.map(|(env, root)| Source::of(env, root)).collect(),
            warnings: warnings.take(MAX_LISTED).collect(),
            failing: failing.take(MAX_LISTED).collect(),
            counts: Counts {
                known_minions: survey.known_minions,
                failing_minions: survey.failing.len(),
                minions_awaiting_grains: survey.awaiting_grains.len(),
                compiles: survey.compiles,
                renders: survey.renders,
            },
        }
    }
}

impl Source {
    fn of(env: &str, root: &Root) -> Self {
        let unreadable = root.tree.unreadable().next().map(|(_, error)| error.to_string());
        Self {
            kind: "folder",
            name: root.path.display().to_string(),
            environment: env.to_owned(),
            revision: root.exists().then(|| root.tree.fingerprint().to_string()),
            files: root.tree.file_count(),
            last_verified: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            last_error: unreadable.or_else(|| (!root.exists()).then(|| "there is no such folder".into())),
            polled_because: root.polled_because.clone(),
        }
    }
}

impl From<&Diagnostic> for Message {
    fn from(diagnostic: &Diagnostic) -> Self {
        Self {
            file: diagnostic.file.as_ref().map(ToString::to_string),
            line: diagnostic.line,
            cause: diagnostic.cause.clone(),
        }
    }
}
