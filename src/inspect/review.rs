//! Tells a pillar that is broken from one that cannot be judged, for `check` and `diff`. A pillar cannot be judged
//! if it needs something that `--review` denies, such as a command, if its control flow depends on a look-up,
//! or if it reads grains that are not known.

use itertools::Itertools;

use crate::compiler::inputs::{ALL_GRAINS, CompileContext, denied_in_review};
use crate::compiler::pillar::{Compiled, Refusal, check_environments};
use crate::value::{Diagnostic, ErrorKind, Text, Value};

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Failure {
    Broken(Diagnostic),
    Skipped(Diagnostic),
}

/// Checks that the requested environments exist and that their sources are available. The result is the same for
/// every minion.
pub(super) fn check_sources(context: &CompileContext) -> Result<(), Failure> {
    check_environments(context).map_err(|refusal| match refusal {
        Refusal::SourceUnavailable(cause) => failure(cause, context),
        other => Failure::Broken(Diagnostic::new(other.to_string())),
    })
}

/// Returns the pillar, or why there is none. Under review, a compile that needed a denied input is skipped whatever
/// its result: its pillar would not be the real one, and its error could reveal what was denied.
pub fn pillar_or_failure(compiled: &Compiled, context: &CompileContext) -> Result<Value, Failure> {
    match compiled.dependencies.volatility.volatile.first().filter(|_| context.is_under_review()) {
        Some((input, _)) if matches!(input.kind, ErrorKind::DeniedInReview | ErrorKind::ValueUnknown) => {
            Err(Failure::Skipped(input.clone()))
        }
        Some((input, _)) => Err(Failure::Skipped(denied_at(input, &input.cause))),
        None => compiled.pillar.clone().map_err(|error| failure(error, context)),
    }
}

/// Skips a pillar that has read grains which are not known, and adds their names to `unknown`. With the real grains
/// it might read other files, so nothing can be said about it, not even that it is unchanged.
pub(super) fn check_grains_are_known(
    compiled: &Compiled,
    unknown: &mut impl Extend<Text>,
) -> Result<(), Failure> {
    let names = &compiled.dependencies.unknown_grains;
    if names.is_empty() {
        return Ok(());
    }
    unknown.extend(names.iter().cloned());
    Err(Failure::Skipped(Diagnostic::new(unknown_grains(names))))
}

/// The message for a pillar that has read grains which are not known. The server refuses such a pillar even if it
/// compiles.
pub fn unknown_grains<'a>(names: impl IntoIterator<Item = &'a Text>) -> String {
    let describe = |name: &Text| match name.as_str() {
        ALL_GRAINS => "all of them (`*`)".to_owned(),
        name => format!("`{name}`"),
    };
    format!("the pillar reads grains that are not known: {}", names.into_iter().map(describe).join(", "))
}

fn failure(error: Diagnostic, context: &CompileContext) -> Failure {
    match error.kind {
        ErrorKind::DeniedInReview | ErrorKind::ValueUnknown if context.is_under_review() => {
            Failure::Skipped(error)
        }
        ErrorKind::NeedsPython if context.is_under_review() => Failure::Skipped(denied_at(&error, "Python")),
        _ => Failure::Broken(error),
    }
}

fn denied_at(location: &Diagnostic, what: &str) -> Diagnostic {
    Diagnostic { file: location.file.clone(), line: location.line, ..denied_in_review(what) }
}

/// The error without the minion's own name, so that errors which differ only in that can be grouped.
pub(super) fn without_minion_name(cause: &Diagnostic, id: &str) -> Diagnostic {
    let path = id.replace('.', "/");
    let host = id.split('.').next().unwrap_or(id);
    let names = [id, &path, &id.replace('.', "_"), host].map(String::from);
    let without = |text: String, name: &String| if name.len() < 3 { text } else { text.replace(name, "") };
    Diagnostic { cause: names.iter().fold(cause.cause_without_values(), without), ..cause.clone() }
}
