//! A [`Document`] is one JSON Schema as a file has it: inline under a target, or as the whole of a file that a `$ref`
//! names. It is kept as a [`Value`], because that has the line of each keyword.

use jsonschema::{Draft, ValidationError};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::instance::{self, find_by_pointer};
use crate::limits;
use crate::tree::File;
use crate::value::{Diagnostic, Entry, ErrorKind, Origin, Value, json, yaml};

/// The most memory that a schema may take with all the files that it refers to, by [`Value::weight`].
pub(super) const MAX_WEIGHT: usize = 16 << 20;

/// Each file has a URI below this one. A reference that resolves to any other URI has left the roots.
const ROOTS_URI: &str = "pillar:///roots/";

/// The keywords that hold a schema or a list of schemas, and those that hold a mapping of names to schemas.
const HOLD_SCHEMAS: &str = "additionalItems additionalProperties allOf anyOf contains else if items not oneOf \
    prefixItems propertyNames then unevaluatedItems unevaluatedProperties";
const HOLD_NAMED_SCHEMAS: &str = "$defs definitions dependentSchemas patternProperties properties";

/// The keywords that describe a value and check nothing.
const ANNOTATIONS: &str =
    "$comment $vocabulary default deprecated description examples readOnly title writeOnly";

pub(super) struct Document {
    value: Value,
    /// The line of its target, or the first line of its file.
    pub start: Origin,
    pub weight: usize,
}

/// Parses a file as JSON if its name says so, and otherwise as YAML. It is not rendered as a template.
pub(super) fn parse(file: &File) -> Result<Value, Diagnostic> {
    let load = if file.name.path.ends_with(".json") { json::load } else { yaml::load };
    let parse = || {
        let parsed = file.text().and_then(|text| load(text, &|line| Some(file.name.line(line))));
        parsed.map_err(|error| error.in_file(&file.name))
    };
    limits::file(parse, |limit| {
        Diagnostic::in_file(&file.name, limit.to_string()).with_kind(ErrorKind::LimitExceeded)
    })
}

/// The path below the roots that a URI names, if it does not lead out of them.
pub(super) fn path_in_roots(uri: &str) -> Option<String> {
    Some(percent_decode_str(uri.strip_prefix(ROOTS_URI)?).decode_utf8().ok()?.into())
}

pub(super) fn too_large(at: &Origin) -> Diagnostic {
    let cause = format!(
        "this schema takes more than {} MiB of memory, with the files that it refers to; split it",
        MAX_WEIGHT >> 20
    );
    Diagnostic::at(Some(at), cause).with_kind(ErrorKind::LimitExceeded)
}

impl Document {
    pub fn new(value: Value, start: Origin) -> Result<Self, Diagnostic> {
        let weight = value.weight(MAX_WEIGHT);
        if weight > MAX_WEIGHT { Err(too_large(&start)) } else { Ok(Self { value, start, weight }) }
    }

    pub fn uri(&self) -> String {
        const PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
        format!("{ROOTS_URI}{}", utf8_percent_encode(&self.start.file.path, PATH))
    }

    /// Whether `uri` is that of the document's file, or the `$id` that it has given itself.
    pub fn is_named(&self, uri: &str) -> bool {
        let id = self.value.as_map().and_then(|keywords| keywords.field("$id")?.as_str());
        path_in_roots(uri).is_some_and(|path| path == self.start.file.path)
            || id.is_some_and(|id| uri.ends_with(id.trim_end_matches('#')))
    }

    /// The document as JSON, if it is a valid schema of its draft.
    pub fn to_json(&self) -> Result<serde_json::Value, Diagnostic> {
        let json = instance::to_json(&self.value);
        jsonschema::meta::validate(&json).map_err(|error| self.invalid_schema(&error))?;
        Ok(json)
    }

    pub fn has(&self, pointer: &str) -> bool {
        find_by_pointer(&self.value, pointer).values.len() == pointer.split('/').count()
    }

    /// The line of the keyword at a JSON Pointer.
    pub fn line_at(&self, pointer: &str) -> &Origin {
        find_by_pointer(&self.value, pointer).origin.unwrap_or(&self.start)
    }

    /// The line of the first `$ref` whose text satisfies `is_it`.
    pub fn line_of_reference(&self, is_it: impl Fn(&str) -> bool) -> Option<&Origin> {
        let mut references = self.keywords().into_iter().filter(|(name, _)| name.as_str() == Some("$ref"));
        references.find(|(_, entry)| entry.value.as_str().is_some_and(&is_it))?.1.origin.as_ref()
    }

    /// JSON Schema ignores a keyword that it does not know, so a misspelt one would silently check nothing.
    pub fn unknown_keywords(&self) -> Vec<Diagnostic> {
        let is_known = |name: &str| {
            [Draft::Draft4, Draft::Draft202012].iter().any(|draft| draft.is_known_keyword(name))
                || is_among(ANNOTATIONS, name)
                || name.starts_with("x-")
        };
        let is_known_format = |name: &str| jsonschema::options().is_known_format(Draft::Draft202012, name);
        let warning = |(name, entry): (&Value, &Entry)| {
            let cause = match (name.as_str(), entry.value.as_str()) {
                (Some("format"), Some(format)) if !is_known_format(format) => {
                    "JSON Schema has no such `format`, so it checks nothing; name one such as ipv4, hostname or email".into()
                }
                (Some(name), _) if is_known(name) => return None,
                _ => format!(
                    "`{name}` is no keyword of JSON Schema, so it checks nothing; correct it, or put it under \
                    `properties` or `$defs`"
                ),
            };
            Some(Diagnostic::at(entry.origin.as_ref(), cause).with_kind(ErrorKind::SchemaLint))
        };
        self.keywords().into_iter().filter_map(warning).collect()
    }

    /// The keywords of the schema, and of all the schemas inside it.
    fn keywords(&self) -> Vec<(&Value, &Entry)> {
        let mut keywords = Vec::new();
        let mut schemas = vec![&self.value];
        while let Some(schema) = schemas.pop() {
            for (name, entry) in schema.as_map().into_iter().flat_map(|map| map.entries()) {
                keywords.push((name, entry));
                let name = name.as_str().unwrap_or_default();
                if is_among(HOLD_SCHEMAS, name) {
                    schemas.extend(entry.value.one_or_many());
                } else if let Some(named) =
                    entry.value.as_map().filter(|_| is_among(HOLD_NAMED_SCHEMAS, name))
                {
                    schemas.extend(named.iter().map(|(_, schema)| schema));
                }
            }
        }
        keywords
    }

    /// The validator's own message is not used, because it quotes the file, and a `$ref` may name one with secrets.
    pub fn invalid_schema(&self, error: &ValidationError) -> Diagnostic {
        let pointer = error.instance_path();
        let keyword = pointer.as_str().rsplit('/').find(|step| step.parse::<usize>().is_err());
        let cause = match keyword.unwrap_or_default() {
            "" if self.value.as_map().is_some() => {
                "pillard does not know this schema's `$schema`; name draft 4, 6, 7, 2019-09 or 2020-12, or leave it out".into()
            }
            "" => format!(
                "this holds {}, and a JSON Schema is a mapping; write one, or name its file as in `$ref: web.json`",
                self.value.kind()
            ),
            "type" => "`type` is wrong; write object, array, string, integer, number, boolean or 'null', or a list of them".into(),
            "required" => "`required` takes a list of keys; write one, and quote a key such as '443'".into(),
            "pattern" => "`pattern` is not a regular expression; correct it".into(),
            keyword => format!("JSON Schema does not allow this value for `{keyword}`; correct it"),
        };
        Diagnostic::at(Some(self.line_at(pointer.as_str())), cause).with_kind(ErrorKind::DataShape)
    }
}

fn is_among(words: &str, word: &str) -> bool {
    words.split(' ').any(|it| it == word)
}
