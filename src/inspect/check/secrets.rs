//! Finds secrets that a minion could get by reporting another grain.
//!
//! A target that reads a grain plainly decides by it. A template may read one for any reason, so it counts only
//! if the known minions do not all get the same secret from it.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use regex::Regex;

use super::{Findings, Kind};
use crate::compiler::inputs::{ALL_GRAINS, AppliedSls, CompileContext, Outcome, Trace};
use crate::tree::File;
use crate::value::{Diagnostic, Exactly, Fingerprint, Origin, Text, Value};

static SECRET_NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("(?i-u)(passw(or)?d|passphrase|secret|token|credential|(priv(ate)?|api|access|secret)[-_]?key|(^|[-_.])(pass|pw))s?([-_]hash)?$")
        .expect("the pattern is fixed")
});

/// The secrets in one file that a minion was given, with its includes.
pub(super) struct Handout {
    name: Text,
    target: Option<Origin>,
    /// The grains that can be claimed, of those that the target and its top file have read.
    by_target: Vec<Text>,
    by_top_file: Vec<Text>,
    secrets: Vec<Secret>,
}

struct Secret {
    origin: Origin,
    key: String,
    /// `None` if its line names the id, which is reason enough to differ.
    value: Option<Fingerprint>,
    file_reads_id: bool,
    /// Those of its own file, and of the includes around it.
    by_file: Vec<Text>,
    by_includes: Vec<Text>,
}

#[derive(Default)]
pub(super) struct Secrets {
    minions: usize,
    /// How many minions' top files name an SLS at a line, whether or not they match there.
    offered: HashMap<(Origin, Text), usize>,
    receivers: HashMap<Text, usize>,
    /// By the SLS that was given, and the secret's line.
    seen: IndexMap<(Text, Origin), Seen>,
}

struct Seen {
    first: Secret,
    values: HashSet<Option<Fingerprint>>,
    minions: IndexSet<Text>,
    /// By the target's line.
    by_target: IndexMap<Origin, (Vec<Text>, Vec<Text>)>,
}

pub(super) fn given_in(trace: &Trace, context: &CompileContext) -> Vec<Handout> {
    let (trusted, host) =
        (&context.grains.policy.trusted_grains, context.id().split('.').next().unwrap_or_default());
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
    let handout = |given: &AppliedSls| {
        let mut found = IndexMap::new();
        find_secrets(&Value::Map(given.data.clone()), None, &mut found);
        // A file that is named after the minion is chosen by its id.
        let is_its_own = |origin: &Origin| origin.file.path.contains(host);
        let secrets = found.into_iter().map(|(origin, (key, values))| {
            let reads_id = grains_of(&origin).iter().any(|name| name == "id" || name == ALL_GRAINS);
            Secret {
                value: (!(reads_id && names_id(&origin))).then(|| Fingerprint::of(values)),
                file_reads_id: reads_id,
                by_file: claimable(grains_of(&origin)),
                by_includes: if is_its_own(&origin) { Vec::new() } else { claimable(&given.grains) },
                origin,
                key,
            }
        });
        let targets =
            trace.targets.iter().filter(|it| it.outcome == Outcome::Matched && it.origin == given.target);
        let top_file = given.target.as_ref().filter(|_| !given.name.contains(host));
        Handout {
            name: given.name.clone(),
            target: given.target.clone(),
            by_target: claimable(&targets.flat_map(|target| target.grains.clone()).collect_vec()),
            by_top_file: top_file.map(|at| claimable(grains_of(at))).unwrap_or_default(),
            secrets: secrets.collect(),
        }
    };
    let is_encrypted = |origin: &Origin| {
        trace
            .files
            .get(&origin.file)
            .is_some_and(|used| used.file.bytes.starts_with(b"#!") && holds_armour(&used.file.bytes))
    };
    let with_decrypted = |given: &AppliedSls| {
        let mut handout = handout(given);
        let first = given
            .data
            .entries()
            .find_map(|(key, entry)| Some((key, entry.origin.as_ref().filter(|it| is_encrypted(it))?)));
        if let Some((key, origin)) = first.filter(|_| handout.secrets.is_empty()) {
            let (key, origin, by_includes) = (key.to_string(), origin.clone(), claimable(&given.grains));
            handout.secrets.push(Secret {
                origin,
                key,
                value: None,
                file_reads_id: false,
                by_file: Vec::new(),
                by_includes,
            });
        }
        handout
    };
    trace.applied.iter().map(with_decrypted).collect()
}

pub(super) fn claimed(at: &Origin, key: &str, sls: &str, grains: &[Text]) -> Diagnostic {
    let grains = grains.iter().map(|name| format!("`{name}`")).join(" or ");
    let cure = "declare that grain in the inventory, and name it in `trusted_grains`";
    Diagnostic::at(
        Some(at),
        format!("a minion may get the secret `{key}` of `{sls}` by reporting another {grains}; {cure}"),
    )
}

/// For a file that no known minion gets, and that therefore has no render.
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

fn holds_armour(bytes: &[u8]) -> bool {
    static ARMOUR: LazyLock<regex::bytes::Regex> = LazyLock::new(|| {
        regex::bytes::Regex::new("BEGIN PGP MESSAGE|PRIVATE KEY( BLOCK)?-----").expect("the pattern is fixed")
    });
    ARMOUR.is_match(bytes)
}

/// By line: a key there, and a hash of each value. A loop sets many on one line.
fn find_secrets(
    value: &Value,
    within: Option<&Value>,
    found: &mut IndexMap<Origin, (String, Vec<Fingerprint>)>,
) {
    for map in value.one_or_many().iter().filter_map(Value::as_map) {
        for (key, entry) in map.entries() {
            let name = within.or(key.as_str().is_some_and(|name| SECRET_NAME.is_match(name)).then_some(key));
            let is_secret = |item: &Value| match item {
                Value::Str(text) => !text.is_empty() && name.is_some() || holds_armour(text.as_bytes()),
                Value::Bytes(_) => name.is_some(),
                // Unlike `max_tokens: 5`.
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
                values.push(Fingerprint::of(Exactly(&entry.value)));
            }
            find_secrets(&entry.value, name, found);
        }
    }
}

impl Secrets {
    pub fn add(&mut self, id: &Text, handouts: Vec<Handout>, trace: &Trace, has_failed: bool) {
        if !has_failed {
            self.minions += 1;
            let named =
                trace.targets.iter().flat_map(|it| it.origin.iter().cartesian_product(&it.names)).unique();
            named.for_each(|(origin, name)| {
                *self.offered.entry((origin.clone(), name.clone())).or_default() += 1
            });
        }
        for handout in
            handouts.into_iter().unique_by(|handout| (handout.name.clone(), handout.target.clone()))
        {
            *self.receivers.entry(handout.name.clone()).or_default() += 1;
            for secret in handout.secrets {
                let value = secret.value;
                let seen =
                    self.seen.entry((handout.name.clone(), secret.origin.clone())).or_insert_with(|| Seen {
                        first: secret,
                        values: HashSet::new(),
                        minions: IndexSet::new(),
                        by_target: IndexMap::new(),
                    });
                seen.values.insert(value);
                seen.minions.insert(id.clone());
                if let Some(target) = &handout.target {
                    let grains = || (handout.by_target.clone(), handout.by_top_file.clone());
                    seen.by_target.entry(target.clone()).or_insert_with(grains);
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
                let message = claimed(at, &seen.first.key, name, grains);
                seen.minions
                    .iter()
                    .for_each(|id| findings.add(Kind::ClaimedSecret, message.clone(), Some(id)));
            };
            for (target, (by_target, by_top_file)) in &seen.by_target {
                let is_templated =
                    self.offered.get(&(target.clone(), name.clone())).is_some_and(|n| *n < self.minions);
                report(target, if by_target.is_empty() && is_templated { by_top_file } else { by_target });
            }
            let (secret, is_for_some) = (&seen.first, seen.minions.len() < self.receivers[name]);
            let is_personal = secret.file_reads_id && seen.values.len() == seen.minions.len().max(3);
            if is_for_some || seen.values.len() > 1 && !is_personal {
                report(
                    origin,
                    if secret.by_file.is_empty() && is_for_some {
                        &secret.by_includes
                    } else {
                        &secret.by_file
                    },
                );
            }
        }
    }
}
