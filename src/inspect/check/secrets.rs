//! Finds secrets that a minion could get by reporting a false grain.
//!
//! A minion reports its own grains, so it can claim any of them but `id` and those in `trusted_grains`. A value
//! counts as a secret if its key is named like one, or if it holds a PGP message or a private key.
//!
//! If a target in a top file reads a grain that can be claimed, that grain decides who gets the target's files, so
//! their secrets are reported. A template may read a grain for any reason, so it is reported only if the known
//! minions do not all get the same secret from it.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use regex::Regex;

use super::{FindingKind, Findings};
use crate::compiler::inputs::{ALL_GRAINS, AppliedSls, CompileContext, Outcome, Trace};
use crate::tree::File;
use crate::value::{Diagnostic, ExactHash, Fingerprint, Origin, Text, Value};

static SECRET_NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("(?i-u)(passw(or)?d|passphrase|secret|token|credential|(priv(ate)?|api|access|secret)[-_]?key|(^|[-_.])(pass|pw))s?([-_]hash)?$")
        .expect("the pattern is fixed")
});

/// The secrets in one SLS file that a minion was given, and in the files that it includes.
pub(super) struct SlsSecrets {
    name: Text,
    /// The line of the target that gave it.
    target: Option<Origin>,
    /// The claimable grains that the target has read.
    target_grains: Vec<Text>,
    /// The claimable grains that the top file's template has read.
    top_file_grains: Vec<Text>,
    secrets: Vec<Secret>,
}

struct Secret {
    origin: Origin,
    key: String,
    /// `None` if values are not to be compared. A line that mentions the minion's id is expected to differ.
    value: Option<Fingerprint>,
    file_reads_id: bool,
    /// The claimable grains that the secret's own file has read.
    file_grains: Vec<Text>,
    /// The claimable grains that the SLS file and all its includes have read.
    include_grains: Vec<Text>,
}

#[derive(Default)]
pub(super) struct SecretAnalysis {
    /// How many minions have compiled without an error.
    minions: usize,
    /// For a target's line and an SLS name: how many minions' top files have that entry, whether or not it matches.
    offered: HashMap<(Origin, Text), usize>,
    /// The minions that were given each SLS file.
    receivers: HashMap<Text, HashSet<Text>>,
    /// The keys are the name of the SLS file that was given, and the secret's line.
    seen: IndexMap<(Text, Origin), SecretUsage>,
}

/// One secret, across all the minions that got it.
struct SecretUsage {
    first: Secret,
    values: HashSet<Option<Fingerprint>>,
    minions: IndexSet<Text>,
    /// For each target that gave it: the claimable grains that the target and its top file have read.
    target_grains: IndexMap<Origin, (Vec<Text>, Vec<Text>)>,
}

/// Whether `word` is in `text`, and not just as a part of a longer word, as `db` is in `mongodb`.
fn has_word(text: &str, word: &str) -> bool {
    text.match_indices(word).any(|(at, _)| {
        !text[..at].ends_with(char::is_alphanumeric)
            && !text[at + word.len()..].starts_with(char::is_alphanumeric)
    })
}

/// The secrets in each SLS file that one compile has applied.
pub(super) fn secrets_in(trace: &Trace, context: &CompileContext) -> Vec<SlsSecrets> {
    let trusted = &context.grains.policy.trusted_grains;
    let host = context.id().split('.').next().unwrap_or_default();
    let claimable = |grains: &[Text]| -> Vec<Text> {
        grains
            .iter()
            .filter(|name| *name != "id" && trusted.iter().all(|it| it != *name))
            .unique()
            .cloned()
            .collect()
    };
    let grains_of = |origin: &Origin| trace.files.get(&origin.file).map_or(&[][..], |used| &used.grains);
    let names_id = |origin: &Origin| {
        let lines = trace
            .files
            .get(&origin.file)
            .into_iter()
            .flat_map(|used| used.file.bytes.split(|byte| *byte == b'\n'));
        let line = lines.take(origin.line as usize).last().unwrap_or_default();
        line.split(|byte| !byte.is_ascii_alphabetic()).any(|word| word == b"id")
    };
    let sls_secrets = |given: &AppliedSls| {
        let mut found = IndexMap::new();
        find_secrets(&Value::Map(given.data.clone()), None, &mut found);
        // A file that is named after the minion was chosen by its id, which cannot be claimed.
        let is_its_own = |origin: &Origin| has_word(&origin.file.path, host);
        let secrets = found.into_iter().map(|(origin, (key, values))| {
            let reads_id = grains_of(&origin).iter().any(|name| name == "id" || name == ALL_GRAINS);
            Secret {
                value: (!(reads_id && names_id(&origin))).then(|| Fingerprint::of(values)),
                file_reads_id: reads_id,
                file_grains: claimable(grains_of(&origin)),
                include_grains: if is_its_own(&origin) { Vec::new() } else { claimable(&given.grains) },
                origin,
                key,
            }
        });
        let targets =
            trace.targets.iter().filter(|it| it.outcome == Outcome::Matched && it.origin == given.target);
        let top_file = given.target.as_ref().filter(|_| !has_word(&given.name, host));
        SlsSecrets {
            name: given.name.clone(),
            target: given.target.clone(),
            target_grains: claimable(&targets.flat_map(|target| target.grains.clone()).collect_vec()),
            top_file_grains: top_file.map(|at| claimable(grains_of(at))).unwrap_or_default(),
            secrets: secrets.collect(),
        }
    };
    let is_encrypted = |origin: &Origin| {
        trace
            .files
            .get(&origin.file)
            .is_some_and(|used| used.file.bytes.starts_with(b"#!") && has_ascii_armor(&used.file.bytes))
    };
    // A file that was decrypted holds a secret even if no key is named like one, so its first key stands for that.
    let with_decrypted = |given: &AppliedSls| {
        let mut sls_secrets = sls_secrets(given);
        let first = given
            .data
            .entries()
            .find_map(|(key, entry)| Some((key, entry.origin.as_ref().filter(|it| is_encrypted(it))?)));
        if let Some((key, origin)) = first.filter(|_| sls_secrets.secrets.is_empty()) {
            sls_secrets.secrets.push(Secret {
                origin: origin.clone(),
                key: key.to_string(),
                value: None,
                file_reads_id: false,
                file_grains: Vec::new(),
                include_grains: claimable(&given.grains),
            });
        }
        sls_secrets
    };
    trace.applied.iter().map(with_decrypted).collect()
}

pub(super) fn claimed_secret_warning(at: &Origin, key: &str, sls: &str, grains: &[Text]) -> Diagnostic {
    let grains = grains.iter().map(|name| format!("`{name}`")).join(" or ");
    let hint = "declare that grain in the inventory, and name it in `trusted_grains`";
    Diagnostic::at(
        Some(at),
        format!("a minion may get the secret `{key}` of `{sls}` by reporting another {grains}; {hint}"),
    )
}

/// Looks in a file's source text for a key that is named like a secret. This is for a file that no known minion gets,
/// and that is therefore never rendered.
pub(super) fn secret_key_in_source(file: &File) -> Option<String> {
    let text = String::from_utf8_lossy(&file.bytes);
    let keys = text
        .lines()
        .filter(|line| !line.trim_start().starts_with('#'))
        .filter_map(|line| line.split_once(':'));
    // Only the last word is the key. What stands before it on the line may be a value.
    let is_in_name = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-' | '.');
    keys.filter(|(_, value)| value.is_empty() || value.starts_with([' ', '\t']))
        .filter_map(|(before, _)| before.rsplit(|c| !is_in_name(c)).next())
        .find(|key| SECRET_NAME.is_match(key))
        .map(Into::into)
}

fn has_ascii_armor(bytes: &[u8]) -> bool {
    static ASCII_ARMOR: LazyLock<regex::bytes::Regex> = LazyLock::new(|| {
        regex::bytes::Regex::new("BEGIN PGP MESSAGE|PRIVATE KEY( BLOCK)?-----").expect("the pattern is fixed")
    });
    ASCII_ARMOR.is_match(bytes)
}

/// Adds the secrets in `value` to `found`, by line: the first key on that line, and a hash of each value, since a loop
/// can set many on one line. `within` is an enclosing key that is named like a secret.
fn find_secrets(
    value: &Value,
    within: Option<&Value>,
    found: &mut IndexMap<Origin, (String, Vec<Fingerprint>)>,
) {
    for map in value.one_or_many().iter().filter_map(Value::as_map) {
        for (key, entry) in map.entries() {
            let name = within.or(key.as_str().is_some_and(|name| SECRET_NAME.is_match(name)).then_some(key));
            let is_secret = |item: &Value| match item {
                Value::Str(text) => !text.is_empty() && name.is_some() || has_ascii_armor(text.as_bytes()),
                Value::Bytes(_) => name.is_some(),
                // A number is a secret only under a name like `password`, and not in `max_tokens: 5`.
                Value::Int(_) | Value::BigInt(_) => {
                    name.is_some_and(|name| name.to_string().contains("pass"))
                }
                _ => false,
            };
            if let Some(origin) =
                entry.origin.as_ref().filter(|_| entry.value.one_or_many().iter().any(is_secret))
            {
                let (_, values) = found
                    .entry(origin.clone())
                    .or_insert_with(|| (name.unwrap_or(key).to_string(), Vec::new()));
                values.push(Fingerprint::of(ExactHash(&entry.value)));
            }
            find_secrets(&entry.value, name, found);
        }
    }
}

impl SecretAnalysis {
    pub fn add(&mut self, id: &Text, applied: Vec<SlsSecrets>, trace: &Trace, has_failed: bool) {
        if !has_failed {
            self.minions += 1;
            let named =
                trace.targets.iter().flat_map(|it| it.origin.iter().cartesian_product(&it.names)).unique();
            for (origin, name) in named {
                *self.offered.entry((origin.clone(), name.clone())).or_default() += 1;
            }
        }
        for sls_secrets in applied
            .into_iter()
            .unique_by(|sls_secrets| (sls_secrets.name.clone(), sls_secrets.target.clone()))
        {
            self.receivers.entry(sls_secrets.name.clone()).or_default().insert(id.clone());
            for secret in sls_secrets.secrets {
                let value = secret.value;
                let seen =
                    self.seen.entry((sls_secrets.name.clone(), secret.origin.clone())).or_insert_with(|| {
                        SecretUsage {
                            first: secret,
                            values: HashSet::new(),
                            minions: IndexSet::new(),
                            target_grains: IndexMap::new(),
                        }
                    });
                seen.values.insert(value);
                seen.minions.insert(id.clone());
                if let Some(target) = &sls_secrets.target {
                    let grains = || (sls_secrets.target_grains.clone(), sls_secrets.top_file_grains.clone());
                    seen.target_grains.entry(target.clone()).or_insert_with(grains);
                }
            }
        }
    }

    pub fn report(&self, findings: &mut Findings) {
        let mut reported = IndexSet::new();
        for ((name, origin), seen) in &self.seen {
            let mut report = |at: &Origin, grains: &[Text]| {
                if grains.is_empty() || !reported.insert((at.clone(), name)) {
                    return;
                }
                let message = claimed_secret_warning(at, &seen.first.key, name, grains);
                for id in &seen.minions {
                    findings.add(FindingKind::ClaimedSecret, message.clone(), Some(id));
                }
            };
            for (target, (target_grains, top_file_grains)) in &seen.target_grains {
                // If only some minions' top files have this entry, the top file's template decides who gets it.
                let is_templated =
                    self.offered.get(&(target.clone(), name.clone())).is_some_and(|n| *n < self.minions);
                report(
                    target,
                    if target_grains.is_empty() && is_templated { top_file_grains } else { target_grains },
                );
            }
            let secret = &seen.first;
            let is_for_some = seen.minions.len() < self.receivers[name].len();
            // If each of at least three minions has a value of its own, the value most likely depends on the id.
            let is_personal = secret.file_reads_id && seen.values.len() == seen.minions.len().max(3);
            if is_for_some || seen.values.len() > 1 && !is_personal {
                let grains = if secret.file_grains.is_empty() && is_for_some {
                    &secret.include_grains
                } else {
                    &secret.file_grains
                };
                report(origin, grains);
            }
        }
    }
}
