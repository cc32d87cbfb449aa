//! Tells a pillar that is broken from one that cannot be judged, because a review may not compile it or
//! because its grains are not known.

use itertools::Itertools;

use crate::compiler::inputs::{ALL_GRAINS, CompileContext, denied_in_review};
use crate::compiler::pillar::{Compiled, Refusal, check_environments};
use crate::value::{Diagnostic, ErrorKind, Text, Value};

pub(super) enum Failure {
    Broken(Diagnostic),
    Skipped(Diagnostic),
}

/// The same for every minion.
pub(super) fn judge_sources(context: &CompileContext) -> Result<(), Failure> {
    check_environments(context).map_err(|refusal| match refusal {
        Refusal::SourceUnavailable(cause) => failure(cause, context),
        other => Failure::Broken(Diagnostic::new(other.to_string())),
    })
}

/// A result that rests on something withheld is no result, and its error could tell what that was.
pub(super) fn judge(compiled: &Compiled, context: &CompileContext) -> Result<Value, Failure> {
    match compiled.dependencies.volatility.volatile.first().filter(|_| context.is_under_review()) {
        Some((input, _)) if input.kind == ErrorKind::DeniedInReview => Err(Failure::Skipped(input.clone())),
        Some((input, _)) => Err(Failure::Skipped(denied_at(input, &input.cause))),
        None => compiled.pillar.clone().map_err(|error| failure(error, context)),
    }
}

/// Says that a pillar has read grains which are not known. The server refuses such a pillar, whatever came of it.
pub fn unknown_grains<'a>(names: impl IntoIterator<Item = &'a Text>) -> String {
    let describe = |name: &Text| match name.as_str() {
        ALL_GRAINS => "all of them (`*`)".to_owned(),
        name => format!("`{name}`"),
    };
    format!("the pillar reads grains that are not known: {}", names.into_iter().map(describe).join(", "))
}

fn failure(error: Diagnostic, context: &CompileContext) -> Failure {
    match error.kind {
        ErrorKind::DeniedInReview if context.is_under_review() => Failure::Skipped(error),
        ErrorKind::NeedsPython if context.is_under_review() => Failure::Skipped(denied_at(&error, "Python")),
        _ => Failure::Broken(error),
    }
}

fn denied_at(place: &Diagnostic, what: &str) -> Diagnostic {
    Diagnostic { file: place.file.clone(), line: place.line, ..denied_in_review(what) }
}

/// A cause with the minion's own name left out, so that those which differ only in that are equal.
pub(super) fn impersonal(cause: &Diagnostic, id: &str) -> Diagnostic {
    let (path, host) = (id.replace('.', "/"), id.split('.').next().unwrap_or(id));
    let names = [id, &path, &id.replace('.', "_"), host].map(String::from);
    let without = |text: String, name: &String| if name.len() < 3 { text } else { text.replace(name, "") };
    Diagnostic { cause: names.iter().fold(cause.cause_without_values(), without), ..cause.clone() }
}
