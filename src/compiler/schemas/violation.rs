//! Validates a pillar, and turns the first violation into an error that names the key, the rule and the line that set
//! the value. The error shows neither the value nor a rule's `const` or `enum`, which may be a secret too.
//!
//! A review has placeholders in place of looked-up values, and does not decrypt. So it reports only the violations
//! that the real values could not mend.

use itertools::Itertools;
use jsonschema::ValidationError;
use jsonschema::error::{TypeKind, ValidationErrorKind as Kind};

use super::instance::{Path, find_by_pointer, has_unknown_part, noting_unknown, within_limits};
use super::schema::Schema;
use crate::jinja::python::placeholder;
use crate::limits;
use crate::value::{Diagnostic, ErrorKind, Value};

pub(super) fn check(schema: &Schema, pillar: &Value) -> Result<(), Diagnostic> {
    let first_violation = || {
        let is_valid = || schema.validator.is_valid(pillar);
        let (is_valid, has_read_unknown) =
            if placeholder::are_in_use() { noting_unknown(is_valid) } else { (is_valid(), false) };
        if is_valid {
            return None;
        }
        let error = match has_read_unknown {
            true => schema.validator.iter_errors(pillar).find(|error| is_certain(error, pillar))?,
            false => schema.validator.validate(pillar).err()?,
        };
        Some(describe(&error, schema, pillar))
    };
    let over_limit = || {
        let cause = format!(
            "checking this schema takes more than {} s of CPU time, or nests too deeply; look for references \
             that lead to each other many times",
            limits::MAX_FILE_SECONDS
        );
        Diagnostic::at(Some(schema.start()), cause).with_kind(ErrorKind::LimitExceeded)
    };
    let validate = || within_limits(schema.weight(), first_violation).ok_or_else(over_limit);
    limits::file(validate, |_| over_limit())?.map_or(Ok(()), Err)
}

fn describe(error: &ValidationError, schema: &Schema, pillar: &Value) -> Diagnostic {
    let Path { values, mut keys, mut origin } = find_by_pointer(pillar, error.instance_path().as_str());
    let value = values[values.len() - 1];
    match error.kind() {
        Kind::Required { property } => keys.extend(property.as_str().map(Into::into)),
        Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected } => {
            let name = unexpected.iter().find(|name| !placeholder::is_in(name));
            let entry = name.and_then(|name| value.as_map()?.entry(name));
            origin = entry.and_then(|entry| entry.origin.as_ref()).or(origin);
            keys.extend(name.cloned());
        }
        _ => {}
    }
    let key = if keys.is_empty() { "the pillar".into() } else { format!("`{}`", keys.join(":")) };
    let rule = if matches!(error.kind(), Kind::FalseSchema) { "false" } else { error.kind().keyword() };
    let line_of_rule = schema.line_of_keyword(error);
    let cause = format!(
        "{key} {}, which breaks the rule `{rule}` at {line_of_rule}; correct the pillar or the schema",
        what_is_wrong(error.kind(), value)
    );
    Diagnostic::at(origin.or(Some(line_of_rule)), cause).with_kind(ErrorKind::SchemaViolation)
}

fn what_is_wrong(kind: &Kind, value: &Value) -> String {
    match kind {
        Kind::Type { kind } => {
            let expected = match kind {
                TypeKind::Single(only) => only.to_string(),
                TypeKind::Multiple(several) => several.iter().join(" or "),
            };
            format!("is {} and not of the type {expected}", value.kind())
        }
        Kind::Required { .. } => "is missing".into(),
        Kind::AdditionalProperties { .. } | Kind::UnevaluatedProperties { .. } | Kind::FalseSchema => {
            "is not allowed".into()
        }
        Kind::Minimum { limit } => format!("is less than {limit}"),
        Kind::Maximum { limit } => format!("is more than {limit}"),
        Kind::MinItems { limit: 1 } | Kind::MinLength { limit: 1 } | Kind::MinProperties { limit: 1 } => {
            "is empty".into()
        }
        Kind::MinItems { limit } => format!("has fewer than {limit} items"),
        Kind::MaxItems { limit } => format!("has more items than {limit}"),
        Kind::MinLength { limit } => format!("has fewer than {limit} characters"),
        Kind::MaxLength { limit } => format!("has more characters than {limit}"),
        Kind::Format { format } => format!("is not in the format {format}"),
        Kind::Pattern { .. } => "does not match the pattern".into(),
        Kind::UniqueItems => "has the same item twice".into(),
        _ => "has a value that is not allowed".into(),
    }
}

/// Whether a violation would be one with the real values too, if the review's validation has met an unknown value.
fn is_certain(error: &ValidationError, pillar: &Value) -> bool {
    let path = find_by_pointer(pillar, error.instance_path().as_str());
    let value = path.values[path.values.len() - 1];
    let is_conditional =
        error.evaluation_path().as_str().split('/').any(|step| matches!(step, "then" | "else"));
    if path.keys.iter().any(|key| placeholder::is_in(key)) || is_conditional && has_unknown_part(pillar) {
        return false;
    }
    // A look-up that adds keys to a mapping may add some to each mapping inside it too.
    let mut mappings = path.values.iter().filter_map(|value| value.as_map());
    let may_lack_keys = mappings.any(|map| map.field(placeholder::UNKNOWN_KEYS).is_some());
    match (value, error.kind()) {
        (
            Value::Map(_) | Value::List(_),
            Kind::Type { .. } | Kind::MinItems { .. } | Kind::MaxItems { .. },
        ) => true,
        (_, Kind::AdditionalProperties { unexpected }) => {
            !unexpected.iter().all(|key| placeholder::is_in(key))
        }
        (_, Kind::Required { .. } | Kind::MinProperties { .. }) => !may_lack_keys,
        (Value::Map(_), _) if may_lack_keys => false,
        _ => !has_unknown_part(value),
    }
}
