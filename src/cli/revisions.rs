//! Finds the revisions that `--at`, `--from` and `--to` name, and makes the site as it was at them.

use std::sync::Arc;

use itertools::Itertools;

use super::say;
use crate::compiler::{CompileContext, Compiled};
use crate::inspect::{Failure, pillar_or_failure};
use crate::sources::Snapshot;
use crate::sources::snapshot::{Revision, Revisions};
use crate::value::{Diagnostic, ErrorKind, Value};

pub const HOW_OLD_COMMITS_COMPILE: &str =
    "with today's grains. Nothing is run or decrypted, and placeholders stand for look-ups such as Vault's";

/// The site at the revision that one name means.
pub struct Past {
    pub snapshot: Arc<Snapshot>,
    pub revisions: Vec<Revision>,
    /// Names each commit with its repository.
    pub description: String,
}

impl Past {
    /// Fails unless one of the site's repositories knows the name. With `compared_with`, that has to be one of those.
    pub fn named(
        name: &str,
        revisions: &mut Revisions,
        compared_with: &[Revision],
    ) -> Result<Self, Diagnostic> {
        let refusal = |cause| Diagnostic::new(cause).with_kind(ErrorKind::Config);
        let found = revisions.resolve(name, compared_with)?;
        let searched = match compared_with {
            [] => revisions.repositories().collect_vec(),
            others => others.iter().map(|other| other.repository).collect(),
        };
        if !found.iter().any(|revision| searched.contains(&revision.repository)) {
            let names = searched.iter().map(|repository| revisions.name(*repository)).join(" or ");
            return Err(refusal(format!(
                "there is no revision {name:?} in {names}; correct it, or fetch it if the clone is shallow"
            )));
        }
        let describe =
            |it: &Revision| format!("{} of {}", it.commit.to_hex_with_len(12), revisions.name(it.repository));
        let description = found.iter().map(describe).join(" and ");
        let Some(snapshot) = revisions.snapshot_of_past(&found)? else {
            return Err(refusal(format!(
                "{description} has none of today's roots; if they have moved, name the old folder with --root"
            )));
        };
        let empty = snapshot.roots.values().flatten().filter(|root| root.exists() && root.tree.is_empty());
        for path in empty.map(|root| &root.path).unique() {
            say("warning", format!("the root {} has no files at {name}", path.display()));
        }
        Ok(Self { snapshot: snapshot.into(), revisions: found, description })
    }
}

/// The pillar of a compile. One of an old commit is refused if it has needed something that a review does not allow.
pub fn pillar_of(compiled: &Compiled, context: &CompileContext) -> Result<Value, Diagnostic> {
    pillar_or_failure(compiled, context).map_err(|failure| match failure {
        Failure::Broken(cause) => cause,
        Failure::Skipped(cause) => {
            cause.map_cause(|cause| format!("{cause}, and --at compiles as a review does"))
        }
    })
}
