//! Tells a pillar that is broken from one that cannot be judged, because a review may not compile it or
//! because its grains are not known.

use itertools::Itertools;

use crate::inputs::python::is_for_lack_of_python;
use crate::inputs::{ALL_GRAINS, World};
use crate::pillar::{Compiled, Refusal, check_environments};
use crate::source::{what_is_withheld, withheld};
use crate::value::{Diagnostic, Text, Value};

pub(super) enum Failure {
    Broken(Diagnostic),
    Skipped(Diagnostic),
}

/// The same for every minion.
pub(super) fn judge_sources(world: &World) -> Result<(), Failure> {
    check_environments(world).map_err(|refusal| match refusal {
        Refusal::SourceUnavailable(cause) => failure(cause, world),
        other => Failure::Broken(Diagnostic::new(other.to_string())),
    })
}

/// A result that rests on something withheld is no result, and its error could tell what that was.
pub(super) fn judge(compiled: &Compiled, world: &World) -> Result<Value, Failure> {
    match compiled.record.fleeting.volatile.first().filter(|_| world.is_under_review()) {
        Some((input, _)) => {
            Err(Failure::Skipped(Diagnostic { cause: withheld(&input.cause).cause, ..input.clone() }))
        }
        None => compiled.pillar.clone().map_err(|error| failure(error, world)),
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

fn failure(error: Diagnostic, world: &World) -> Failure {
    match what_is_withheld(&error) {
        _ if !world.is_under_review() => Failure::Broken(error),
        Some(_) => Failure::Skipped(error),
        None if is_for_lack_of_python(&error) => {
            Failure::Skipped(Diagnostic { cause: withheld("Python").cause, ..error })
        }
        None => Failure::Broken(error),
    }
}

/// A cause with the minion's own name left out, so that those which differ only in that are equal.
pub(super) fn impersonal(cause: &Diagnostic, id: &str) -> Diagnostic {
    let (path, host) = (id.replace('.', "/"), id.split('.').next().unwrap_or(id));
    let names = [id, &path, &id.replace('.', "_"), host].map(String::from);
    let without = |text: String, name: &String| if name.len() < 3 { text } else { text.replace(name, "") };
    Diagnostic { cause: names.iter().fold(cause.cause_without_values(), without), ..cause.clone() }
}
