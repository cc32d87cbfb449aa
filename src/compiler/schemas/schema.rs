//! Builds the validator of one schema, once for all minions.
//!
//! The validator never fetches a `$ref` itself. It is built from the documents at hand, and if it asks for another,
//! the compile reads that file from the roots and the build is tried again. Each of these steps is cached by the files
//! read so far. So every minion reads the same files and depends on them, and only the first one builds anything.

use std::sync::{Arc, LazyLock, Weak};

use foldhash::HashMap;
use jsonschema::error::ValidationErrorKind;
use jsonschema::{ReferencingError, Retrieve, Uri, ValidationError, Validator};
use percent_encoding::percent_decode_str;

use super::document::{self, Document, MAX_WEIGHT, path_in_roots};
use super::instance::{PillarJson, with_deep_stack};
use super::rules::Rules;
use crate::limits;
use crate::tree::{CacheItem, File, FileScopedCache};
use crate::value::{Diagnostic, ErrorKind, Fingerprint, Origin};

const MAX_CACHED_BYTES: u64 = 256 << 20;
const MAX_REFERENCED_FILES: usize = 200;

pub(super) struct Schema {
    pub validator: Validator<PillarJson>,
    documents: Documents,
    pub warnings: Vec<Diagnostic>,
}

/// The schema under a target, followed by the files that it refers to.
#[derive(Clone)]
struct Documents(Vec<Arc<Document>>);

#[derive(Clone)]
enum Step {
    Built(Arc<Schema>),
    NeedsFile { path: String, documents: Documents },
}

#[derive(Clone)]
struct CachedStep {
    step: Result<Step, Diagnostic>,
    liveness_tokens: Arc<[Weak<()>]>,
}

impl CacheItem for CachedStep {
    fn bytes(&self) -> u32 {
        let weight = match &self.step {
            Ok(Step::Built(schema)) => 3 * schema.weight(),
            Ok(Step::NeedsFile { documents, .. }) => documents.0.last().map_or(0, |last| last.weight),
            Err(_) => 0,
        };
        u32::try_from(1024 + weight).unwrap_or(u32::MAX)
    }

    fn is_alive(&self) -> bool {
        self.liveness_tokens.iter().all(|token| token.strong_count() > 0)
    }
}

impl Schema {
    /// The schema of the rule at `index` of `file`. `read` gives a file of the roots that `file` is in.
    pub fn of(
        file: &File,
        rules: &Rules,
        index: usize,
        read: impl Fn(&str) -> Result<Option<Arc<File>>, Diagnostic>,
    ) -> Result<Arc<Self>, Diagnostic> {
        let mut key = Fingerprint::of((file, index));
        let mut tokens = vec![file.liveness_token()];
        let mut step = cached(key, &tokens, || Documents(vec![rules.all[index].schema.clone()]).build())?;
        loop {
            let (path, documents) = match step {
                Step::Built(schema) => return Ok(schema),
                Step::NeedsFile { path, documents } => (path, documents),
            };
            let Some(referenced) = read(&path)? else {
                let cause = format!("the roots have no file `{path}`; add it, or correct the `$ref`");
                let line = documents.line_of_reference(&path);
                return Err(Diagnostic::at(Some(line), cause).with_kind(ErrorKind::MissingFile));
            };
            key = Fingerprint::of((key, &referenced));
            tokens.push(referenced.liveness_token());
            step = cached(key, &tokens, || documents.with(&referenced)?.build())?;
        }
    }

    /// About how much memory its documents take.
    pub fn weight(&self) -> usize {
        self.documents.weight()
    }

    /// The line of the target.
    pub fn start(&self) -> &Origin {
        &self.documents.0[0].start
    }

    /// The line of the keyword that an error is about.
    pub fn line_of_keyword(&self, error: &ValidationError) -> &Origin {
        let location = error.absolute_keyword_location().and_then(|uri| uri.as_str().split_once('#'));
        let line = location.and_then(|(uri, pointer)| {
            let document = self.documents.0.iter().find(|document| document.is_named(uri))?;
            Some(document.line_at(&percent_decode_str(pointer).decode_utf8_lossy()))
        });
        line.unwrap_or(self.start())
    }
}

fn cached(
    key: Fingerprint,
    liveness_tokens: &[Weak<()>],
    take_step: impl FnOnce() -> Result<Step, Diagnostic>,
) -> Result<Step, Diagnostic> {
    static STEPS: LazyLock<FileScopedCache<CachedStep>> =
        LazyLock::new(|| FileScopedCache::new(MAX_CACHED_BYTES));
    if let Some(known) = STEPS.get(&key) {
        return known.step;
    }
    let step = with_deep_stack(take_step);
    // A compile that has met a limit has that as its error, which other compiles must not get.
    if limits::check().is_ok() {
        STEPS.insert(key, CachedStep { step: step.clone(), liveness_tokens: liveness_tokens.into() });
    }
    step
}

impl Documents {
    fn weight(&self) -> usize {
        self.0.iter().map(|document| document.weight).sum()
    }

    fn with(mut self, file: &File) -> Result<Self, Diagnostic> {
        self.0.push(Arc::new(Document::new(document::parse(file)?, file.name.line(1))?));
        let start = &self.0[0].start;
        if self.0.len() > 1 + MAX_REFERENCED_FILES {
            let cause =
                format!("this schema refers to more than {MAX_REFERENCED_FILES} files; join some of them");
            return Err(Diagnostic::at(Some(start), cause).with_kind(ErrorKind::LimitExceeded));
        }
        if self.weight() > MAX_WEIGHT { Err(document::too_large(start)) } else { Ok(self) }
    }

    fn build(self) -> Result<Step, Diagnostic> {
        let (inline, referenced) = (&self.0[0], &self.0[1..]);
        let by_path = referenced.iter().map(|it| Ok((it.start.file.path.clone(), it.to_json()?)));
        let built = jsonschema::options_for::<PillarJson>()
            .with_base_uri(inline.uri())
            .with_retriever(FilesAtHand(by_path.collect::<Result<_, Diagnostic>>()?))
            .should_validate_formats(true)
            .build(&inline.to_json()?);
        let error = match built {
            Ok(validator) => {
                let warnings = referenced.iter().flat_map(|document| document.unknown_keywords()).collect();
                return Ok(Step::Built(Arc::new(Schema { validator, documents: self, warnings })));
            }
            Err(error) => error,
        };
        let (line, cause) = match error.kind() {
            ValidationErrorKind::Referencing(ReferencingError::Unretrievable { uri, .. }) => {
                if let Some(path) = path_in_roots(uri) {
                    return Ok(Step::NeedsFile { path, documents: self });
                }
                let cause = "this `$ref` leads out of the roots; name a file by its path from this one, and remove \
                    any `$id` that is a URL, since paths would be relative to that";
                (self.line_of_reference(uri), cause.into())
            }
            ValidationErrorKind::Referencing(cause @ ReferencingError::PointerToNowhere { pointer }) => {
                (self.line_of_reference(pointer), format!("a `$ref` is wrong: {cause}; correct it"))
            }
            ValidationErrorKind::Referencing(cause) => {
                (&inline.start, format!("a `$ref` is wrong: {cause}; correct it"))
            }
            _ => return Err(self.document_at_fault(&error).invalid_schema(&error)),
        };
        Err(Diagnostic::at(Some(line), cause).with_kind(ErrorKind::DataShape))
    }

    /// An error of the build has a path but no document, so this takes the first that has a line at that path.
    fn document_at_fault(&self, error: &ValidationError) -> &Document {
        let has_path = |document: &&Arc<Document>| document.has(error.instance_path().as_str());
        self.0.iter().find(has_path).unwrap_or(&self.0[0])
    }

    /// The line of a `$ref` that ends as `target` does. The validator does not say which one it was resolving.
    fn line_of_reference(&self, target: &str) -> &Origin {
        let name = target.rsplit('/').next().unwrap_or(target);
        let is_it = |reference: &str| reference.split('#').any(|part| part.ends_with(name));
        self.0.iter().find_map(|document| document.line_of_reference(is_it)).unwrap_or(&self.0[0].start)
    }
}

/// The referenced files that have been read so far, by their path below the roots.
struct FilesAtHand(HashMap<String, serde_json::Value>);

impl Retrieve for FilesAtHand {
    fn retrieve(
        &self,
        uri: &Uri<String>,
    ) -> Result<serde_json::Value, Box<dyn std::error::Error + Send + Sync>> {
        let found = path_in_roots(uri.as_str()).and_then(|path| self.0.get(&path));
        found.cloned().ok_or_else(|| "it has not been read".into())
    }
}
