//! Parses a file `pillard-schemas.yaml` once for all minions.
//!
//! Salt lets a wrong target in a top file match nobody. Here that would turn a schema off without a word, so it is an
//! error. A mistake inside a schema is an error only for the minions that its target matches.

use std::sync::{Arc, LazyLock, Weak};

use super::document::{self, Document};
use crate::compiler::matchers::Target;
use crate::config::Settings;
use crate::limits;
use crate::tree::{CacheItem, File, FileScopedCache};
use crate::value::{Diagnostic, Entry, ErrorKind, Fingerprint, Origin, Text, Value};

const MAX_CACHED_BYTES: u64 = 64 << 20;
/// About how much memory the parsed rules take for each byte of their file.
const BYTES_PER_FILE_BYTE: usize = 30;

pub(super) struct Rules {
    pub all: Vec<Rule>,
    pub warnings: Vec<Diagnostic>,
}

/// One target, and the schema under it.
pub(super) struct Rule {
    pub text: Text,
    pub target: Target,
    pub origin: Origin,
    pub schema: Arc<Document>,
}

#[derive(Clone)]
struct Parsed {
    rules: Result<Arc<Rules>, Diagnostic>,
    file_bytes: usize,
    liveness_token: Weak<()>,
}

impl CacheItem for Parsed {
    fn bytes(&self) -> u32 {
        u32::try_from(self.file_bytes * BYTES_PER_FILE_BYTE).unwrap_or(u32::MAX)
    }

    fn is_alive(&self) -> bool {
        self.liveness_token.strong_count() > 0
    }
}

impl Rules {
    pub fn of(file: &File, settings: &Settings) -> Result<Arc<Self>, Diagnostic> {
        static PARSED: LazyLock<FileScopedCache<Parsed>> =
            LazyLock::new(|| FileScopedCache::new(MAX_CACHED_BYTES));
        let key = Fingerprint::of((file, settings.fingerprint));
        if let Some(parsed) = PARSED.get(&key) {
            return parsed.rules;
        }
        let rules = Self::parse(file, settings).map(Arc::new);
        // A compile that has met a limit has that as its error, which other compiles must not get.
        if limits::check().is_ok() {
            let liveness_token = file.liveness_token();
            PARSED.insert(key, Parsed { rules: rules.clone(), file_bytes: file.bytes.len(), liveness_token });
        }
        rules
    }

    fn parse(file: &File, settings: &Settings) -> Result<Self, Diagnostic> {
        let targets = match document::parse(file)? {
            Value::Null => Arc::default(),
            Value::Map(targets) => targets,
            other => {
                let cause = format!(
                    "this holds {}; give it targets such as `'*':`, each with a schema",
                    other.kind()
                );
                return Err(Diagnostic::in_file(&file.name, cause).with_kind(ErrorKind::DataShape));
            }
        };
        let all = targets.entries().map(|(target, entry)| Rule::parse(target, entry, file, settings));
        let all = all.collect::<Result<Vec<_>, _>>()?;
        let warnings = all.iter().flat_map(|rule| rule.schema.unknown_keywords()).collect();
        Ok(Self { all, warnings })
    }
}

impl Rule {
    fn parse(target: &Value, entry: &Entry, file: &File, settings: &Settings) -> Result<Self, Diagnostic> {
        let origin = entry.origin.clone().unwrap_or_else(|| file.name.line(1));
        let at_target = |cause| Diagnostic::at(Some(&origin), cause).with_kind(ErrorKind::Target);
        let Some(text) = target.as_str() else {
            return Err(at_target(format!("YAML reads this target as {}; quote it", target.kind())));
        };
        if text.starts_with('$') || ["type", "properties", "required", "definitions", "title"].contains(&text)
        {
            return Err(at_target(format!(
                "`{text}` is a keyword of JSON Schema, and a target is expected here; indent the schema under `'*':`"
            )));
        }
        let target = Target::parse_strictly(text, &settings.nodegroups)
            .map_err(|cause| at_target(format!("this target is wrong: {cause}")))?;
        let schema = Arc::new(Document::new(entry.value.clone(), origin.clone())?);
        Ok(Self { text: text.into(), target, origin, schema })
    }
}
