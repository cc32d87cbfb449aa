//! Describes a remote for the metrics and for `/status`.

use super::RemoteSnapshot;
use crate::compiler::inputs::{BranchSelection, Environments};
use crate::config::GitRemote;
use crate::sources::{Health, SourceStatus, SourceView};

pub(super) fn health(remote_snapshot: &RemoteSnapshot) -> Health {
    let health = remote_snapshot.remote.health();
    Health {
        kind: "git",
        name: remote_snapshot.remote.repository.clone(),
        error: health.last_error,
        is_behind: health.is_behind,
        last_verified: health.last_verified,
    }
}

/// One repository has a row for each of its entries in `ext_pillar`.
pub(super) fn of_remote(remote: &GitRemote, view: &SourceView) -> Option<SourceStatus> {
    let remote_snapshot = view.snapshot.remote(&remote.endpoint)?;
    let health = remote_snapshot.remote.health();
    let environments = Environments::default();
    let selection = BranchSelection::new(remote, &environments, &view.snapshot.config.settings);
    let failure = selection.root(view).err();
    let tip = selection.branches().into_iter().find_map(|name| {
        let fetched = remote_snapshot.fetched.as_ref()?;
        fetched.served_tip(name)
    });
    Some(SourceStatus {
        kind: "git",
        name: remote.endpoint.url.clone(),
        branch: Some(remote.branch.clone()),
        environment: if remote.follows_the_environment() { &remote.branch } else { selection.env }.to_owned(),
        revision: tip.map(|commit| commit.to_string()),
        last_verified: health.last_verified,
        last_error: health.last_error.or_else(|| failure.map(|error| error.cause_without_values())),
        polled_because: None,
        is_behind: health.is_behind,
        fetches: health.fetches,
    })
}
