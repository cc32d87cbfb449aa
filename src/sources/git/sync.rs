//! Holds a read back until the remotes that it needs have been fetched.

use super::remote::FETCH_WAIT_TIMEOUT;
use crate::compiler::inputs::BranchSelection;
use crate::config::ServiceConfig;
use crate::sources::{Snapshot, SyncRequest, Unverified};
use crate::value::{Diagnostic, Fingerprint};

/// Waits until a new snapshot would have every announced push that the request depends on. Returns a warning for
/// each remote that cannot be fetched, and whose mirror is used as it is.
pub(super) async fn await_fetches(
    snapshot: &Snapshot,
    request: &SyncRequest<'_>,
    config: &ServiceConfig,
) -> Result<Vec<Unverified>, Diagnostic> {
    let settings = &snapshot.config.settings;
    let selections: Vec<_> =
        BranchSelection::all(settings.git_remotes(), request.environments, settings).collect();
    let deadline = request.arrived.map(|arrived| arrived + FETCH_WAIT_TIMEOUT);
    // Every fetch starts before any is waited for.
    let mut waits = Vec::new();
    for remote_snapshot in &snapshot.remotes {
        let own: Vec<_> = selections
            .iter()
            .filter(|selection| selection.remote.endpoint == remote_snapshot.remote.endpoint)
            .collect();
        let Some(&first) = own.first() else { continue };
        let exists =
            |branch| remote_snapshot.fetched.as_ref().is_some_and(|fetched| fetched.tip(branch).is_some());
        // A fallback branch is read only while the branch itself does not exist.
        let branches = own.iter().flat_map(|selection| {
            if exists(selection.branch) { vec![selection.branch] } else { selection.branches() }
        });
        waits.push((
            first,
            remote_snapshot,
            remote_snapshot.remote.prepare(branches.collect(), request.verifies),
        ));
    }
    let mut unverified = Vec::new();
    for (selection, remote_snapshot, wait) in waits {
        wait.finish(deadline).await.map_err(|cause| selection.problem(&cause))?;
        let health = remote_snapshot.remote.health();
        let Some(cause) = health.last_error else { continue };
        let age = health.last_verified.and_then(|time| time.elapsed().ok()).unwrap_or_default();
        if config.git_max_staleness.is_none_or(|limit| age <= limit) {
            let cause =
                selection.problem(&format!("its mirror is used, since it cannot be fetched: {cause}"));
            unverified.push(Unverified { age, cause });
            continue;
        }
        // Trying once more makes the first read after a repair succeed.
        let retried = remote_snapshot.remote.prepare(Vec::new(), true).finish(deadline).await;
        retried
            .map_err(|cause| selection.problem(&format!("it is past `git_max_staleness`, and {cause}")))?;
    }
    Ok(unverified)
}

/// Returns a fingerprint for each remote whose failure makes some reads be refused. That is so if a push was
/// announced, if the remote is past `git_max_staleness`, or if each read has to verify it.
pub(super) fn outages(
    snapshot: &Snapshot,
    request: &SyncRequest,
    config: &ServiceConfig,
) -> Vec<Fingerprint> {
    let outages = snapshot.remotes.iter().filter_map(|remote_snapshot| {
        let (last_push, age) = remote_snapshot.remote.failure()?;
        let is_too_old = request.verifies || config.git_max_staleness.is_some_and(|limit| age > limit);
        (last_push > 0 || is_too_old)
            .then(|| Fingerprint::of((&remote_snapshot.remote.endpoint.url, last_push, is_too_old)))
    });
    outages.collect()
}
