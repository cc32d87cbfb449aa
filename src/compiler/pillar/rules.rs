//! Parses each target of a top file once for all minions.
//!
//! A top file is a template, so its targets may differ from one minion to the next. Most do not. The targets of a
//! section are therefore looked up in the [`RuleTable`]s that earlier renders of that file have left, and only those
//! that are in none make a new table.

use std::sync::{Arc, LazyLock, Weak};

use foldhash::HashMap;

use super::assignment::Assignment;
use crate::compiler::inputs::{GrainDependentInclude, Inputs};
use crate::compiler::matchers::Target;
use crate::limits;
use crate::tree::{CacheItem, File, FileScopedCache};
use crate::value::{Diagnostic, Entry, ErrorKind, ExactHash, Fingerprint, Map, Origin, Value};

const MAX_CACHED_BYTES: u64 = 256 << 20;
/// About what a rule takes in memory.
const BYTES_PER_RULE: usize = 1024;

/// Each target that is in no table is looked up in all of them, so a section does not keep many.
const MAX_TABLES: usize = 32;

/// A few new targets are probably made for one minion, and are cheap to parse again if they are not.
const MIN_RULES_TO_KEEP: usize = 16;

/// One target of a top file, with what is listed under it.
pub(super) struct Rule {
    /// The target as it is written. It is a `Value`, since YAML may read it as something other than text.
    pub key: Value,
    entry: Entry,
    /// Equal for two rules of which the later replaces the earlier.
    pub key_fingerprint: Fingerprint,
    pub assignment: Assignment,
    /// `None` if the target is not text. An error counts only if the rule's environment is read.
    pub target: Option<Result<Target, String>>,
    /// The positions of the target's grains in [`RuleTable::grains`].
    pub grains: std::ops::Range<usize>,
}

pub(super) struct RuleTable {
    pub rules: Vec<Rule>,
    by_key: HashMap<Value, usize>,
    /// Each grain that a target may read, at that target's line.
    pub grains: Arc<[GrainDependentInclude]>,
}

/// Where a rule is in a list of tables.
#[derive(Clone, Copy)]
pub(super) struct RuleId {
    pub table: usize,
    pub rule: usize,
}

/// The targets of one environment in one top file.
pub(super) struct Section<'a> {
    pub file: &'a File,
    pub env: &'a Value,
    pub targets: &'a Map,
}

#[derive(Clone)]
struct KnownTables {
    tables: Arc<[Arc<RuleTable>]>,
    liveness_token: Weak<()>,
}

impl CacheItem for KnownTables {
    fn bytes(&self) -> u32 {
        let rules: usize = self.tables.iter().map(|table| table.rules.len()).sum();
        u32::try_from(rules * BYTES_PER_RULE).unwrap_or(u32::MAX)
    }

    fn is_alive(&self) -> bool {
        self.liveness_token.strong_count() > 0
    }
}

impl Section<'_> {
    /// Gives the rules in the order of the file. The tables that hold them are appended to `tables`.
    pub fn rules(
        &self,
        inputs: &Inputs,
        tables: &mut Vec<Arc<RuleTable>>,
    ) -> Result<Vec<RuleId>, Diagnostic> {
        static KNOWN: LazyLock<FileScopedCache<KnownTables>> =
            LazyLock::new(|| FileScopedCache::new(MAX_CACHED_BYTES));
        let key = Fingerprint::of((self.file, ExactHash(self.env), inputs.settings().fingerprint));
        let first = tables.len();
        tables.extend(KNOWN.get(&key).iter().flat_map(|known| known.tables.iter().cloned()));
        let mut ids = Vec::with_capacity(self.targets.len());
        let mut new = Vec::new();
        // The rule after the last one that was found is nearly always the next.
        let mut expected = RuleId { table: first, rule: 0 };
        for (target, entry) in self.targets.entries() {
            let is_it = |id: &RuleId| id.get(tables).is_some_and(|rule| rule.is_read_from(target, entry));
            let in_table = |table: usize| Some(RuleId { table, rule: *tables[table].by_key.get(target)? });
            match Some(expected)
                .filter(is_it)
                .or_else(|| (first..tables.len()).filter_map(in_table).find(is_it))
            {
                Some(id) => {
                    ids.push(id);
                    expected = RuleId { rule: id.rule + 1, ..id };
                }
                None => {
                    ids.push(RuleId { table: tables.len(), rule: new.len() });
                    new.push((target, entry));
                }
            }
        }
        if new.is_empty() {
            return Ok(ids);
        }
        tables.push(Arc::new(self.parse(&new, inputs)?));
        let count = tables.len() - first;
        // A target that met a limit has that as its error, which other compiles must not get.
        if (count == 1 || new.len() >= MIN_RULES_TO_KEEP) && limits::check().is_ok() {
            // Once there are too many tables, those go that this render has no target from.
            let is_kept = |table: &usize| count <= MAX_TABLES || ids.iter().any(|id| id.table == *table);
            let kept =
                (first..tables.len()).filter(is_kept).take(MAX_TABLES).map(|table| tables[table].clone());
            KNOWN.insert(
                key,
                KnownTables { tables: kept.collect(), liveness_token: self.file.liveness_token() },
            );
        }
        Ok(ids)
    }

    fn parse(&self, targets: &[(&Value, &Entry)], inputs: &Inputs) -> Result<RuleTable, Diagnostic> {
        let mut rules = Vec::with_capacity(targets.len());
        let mut grains = Vec::new();
        for &(key, entry) in targets {
            let at_target = |cause| Diagnostic::at(entry.origin.as_ref(), cause).with_kind(ErrorKind::Target);
            let mut assignment = Assignment::read(entry).map_err(at_target)?;
            if self.env.as_str().is_none() && !assignment.names.is_empty() {
                assignment.error_if_matched =
                    Some("YAML does not read this target's environment as text; quote its name");
            }
            let parse = |text| Target::parse(text, &assignment.matcher, &inputs.settings().nodegroups);
            let target = key.as_str().map(|text| parse(text).map_err(|error| error.to_string()));
            limits::check_job().map_err(|limit| at_target(limit.to_string()))?;
            let first_grain = grains.len();
            if let (Some(Ok(target)), Some(Origin { file, line })) = (&target, &entry.origin) {
                let include = |grain: &str| GrainDependentInclude {
                    file: file.clone(),
                    line: Some(*line),
                    grain: grain.into(),
                };
                grains.extend(target.grains().map(include));
            }
            rules.push(Rule {
                key: key.clone(),
                entry: entry.clone(),
                key_fingerprint: Fingerprint::of(ExactHash(key)),
                assignment,
                target,
                grains: first_grain..grains.len(),
            });
        }
        let by_key = rules.iter().enumerate().map(|(at, rule)| (rule.key.clone(), at)).collect();
        Ok(RuleTable { rules, by_key, grains: grains.into() })
    }
}

impl RuleId {
    fn get(self, tables: &[Arc<RuleTable>]) -> Option<&Rule> {
        tables.get(self.table)?.rules.get(self.rule)
    }
}

impl Rule {
    pub fn origin(&self) -> Option<&Origin> {
        self.entry.origin.as_ref()
    }

    /// A warning or an error at the target's line.
    pub fn diagnostic(&self, cause: impl Into<String>) -> Diagnostic {
        Diagnostic::at(self.origin(), cause).with_kind(ErrorKind::Target)
    }

    fn is_read_from(&self, target: &Value, entry: &Entry) -> bool {
        self.key.is_identical(target)
            && self.entry.origin == entry.origin
            && self.entry.value.is_identical(&entry.value)
    }
}
