//! What a read asks for, and the context that it is compiled in.

use std::sync::Arc;

use super::Service;
use super::cache::{PillarKey, VerifiedAt};
use super::grains::{Digest, KeyDigest, Report, SelectedReport};
use crate::compiler::inputs::{Environments, Grains};
use crate::compiler::pillar::{check_environments, check_has_data};
use crate::compiler::{CompileContext, Refusal};
use crate::config::ServiceConfig;
use crate::sources::{Freshness, Snapshot, SourceView};
use crate::value::{Diagnostic, MinionId};

/// Whose pillar is wanted, and from which grains.
#[derive(Clone)]
pub struct Request {
    pub id: MinionId,
    pub environments: Environments,
    /// `None` takes the latest report.
    pub digest: Option<Digest>,
    /// Takes the latest report under `inventory_complete` too, and is refused if there is none.
    pub needs_report: bool,
    /// Grains that come with the request. They take the place of any report, and are not stored.
    pub preview: Option<Arc<Report>>,
    /// The minion's key, as its master has it. The reports of another key are not used.
    pub key_at_master: Option<KeyDigest>,
    /// Asks the git remotes first.
    pub verifies: bool,
    /// Runs commands and the like again, although `volatile_ttl` has not passed.
    pub recomputes: bool,
    /// The read waits for a change, so the last poll will do for commands and other volatile inputs.
    pub accepts_last_poll: bool,
    /// The read waits for a change, so the last poll will do for look-ups such as those in Vault.
    pub accepts_polled_lookups: bool,
    /// Nothing with effects is run. A volatile pillar is given as it was last read, or as far as its first command.
    pub runs_nothing: bool,
    /// Valkey could not be asked, so neither the latest report nor the last push is known.
    pub is_without_valkey: bool,
}

impl Request {
    pub fn latest(id: MinionId) -> Self {
        Self {
            id,
            environments: Environments::default(),
            digest: None,
            needs_report: false,
            preview: None,
            key_at_master: None,
            verifies: false,
            recomputes: false,
            accepts_last_poll: false,
            accepts_polled_lookups: false,
            runs_nothing: false,
            is_without_valkey: false,
        }
    }
}

impl From<PillarKey> for Request {
    fn from(key: PillarKey) -> Self {
        Self { environments: key.environments, digest: key.named_report, ..Self::latest(key.id) }
    }
}

/// A request, tied to one snapshot and one grains report.
pub(super) struct Resolved {
    pub key: PillarKey,
    pub at: VerifiedAt,
    report: Option<Arc<Report>>,
}

impl Resolved {
    pub fn new(request: &Request, snapshot: &Snapshot, selected: SelectedReport) -> Self {
        let key = PillarKey {
            id: request.id.clone(),
            environments: request.environments.clone(),
            named_report: selected.named_digest,
            is_transient: selected.is_transient,
        };
        let at = VerifiedAt {
            generation: snapshot.generation,
            report: selected.entry.as_ref().map(|entry| entry.digest),
            is_report_missing: selected.is_missing,
        };
        Self { key, at, report: selected.entry.and_then(|entry| entry.report) }
    }
}

impl Service {
    /// Finds the request's grains, which may wait for Valkey, and makes the context to compile them in.
    pub(super) fn resolve(
        &self,
        request: &Request,
        snapshot: &Arc<Snapshot>,
        freshness: Freshness,
    ) -> Result<(Resolved, CompileContext), Refusal> {
        let resolved = Resolved::new(request, snapshot, self.grains.select_and_load(request, snapshot)?);
        let lacks_inventory = check_inventory(&request.id, snapshot, self.config()).is_err();
        let grains = Grains {
            reported: resolved
                .report
                .as_ref()
                .filter(|_| !lacks_inventory)
                .map(|report| report.grains.clone()),
            lacks_inventory,
            ..declared_grains(&request.id, snapshot, self.config())
        };
        let mut view = SourceView::new(self.sources.clone(), snapshot.clone(), freshness);
        view.is_without_valkey = request.is_without_valkey;
        let mut context = CompileContext::new(Arc::new(view), grains, request.environments.clone());
        context.audits_grains = true;
        context.is_background = request.runs_nothing || matches!(freshness, Freshness::LastKnown);
        Ok((resolved, context))
    }

    /// A context for questions about the sources, which are the same for every minion.
    pub(super) fn context_of_nobody(
        &self,
        snapshot: Arc<Snapshot>,
        environments: Environments,
    ) -> CompileContext {
        let nobody = Grains::declared_only("".into(), None, self.config().clone());
        CompileContext::new(self.sources.view(snapshot, Freshness::LastKnown), nobody, environments)
    }
}

pub(super) fn declared_grains(id: &MinionId, snapshot: &Snapshot, config: &Arc<ServiceConfig>) -> Grains {
    let declared = snapshot.inventory.minions.get(id.as_text()).cloned();
    Grains::declared_only(id.as_text().clone(), declared, config.clone())
}

/// Fails if the inventory cannot say what it declares for this minion.
pub(super) fn check_inventory(
    id: &MinionId,
    snapshot: &Snapshot,
    config: &ServiceConfig,
) -> Result<(), Diagnostic> {
    match &snapshot.inventory_error {
        Some(error) => Err(error.clone()),
        None => snapshot.inventory.check_trusted_grains(id.as_text(), config),
    }
}

/// Fails if the configuration is broken, or a root or a remote that the context reads is missing.
pub(super) fn check_sources(context: &CompileContext, snapshot: &Snapshot) -> Result<(), Refusal> {
    if let Some(error) = &snapshot.config_error {
        return Err(refusal_for_site_file(error));
    }
    check_environments(context)?;
    check_has_data(snapshot.files())
}

/// The configuration and the inventory are refused as a top file is. A mistake on a line fails the compile,
/// and a file that is missing or unreadable as a whole is a source that is unavailable.
pub(super) fn refusal_for_site_file(error: &Diagnostic) -> Refusal {
    match error.line {
        Some(_) => Refusal::CompileFailed(error.clone()),
        None => Refusal::SourceUnavailable(error.clone()),
    }
}
