//! Answers a [`Query`] from a copy of the master's cache, as Salt's runners do.
//!
//! Where Salt's order of minions is that of a Python set, which differs from run to run, they are sorted here.

use std::sync::Arc;

use foldhash::HashSet;
use indexmap::IndexMap;
use itertools::Itertools;

use super::{Bank, MasterCache, Query, Selection, TargetText};
use crate::compiler::inputs::Data;
use crate::compiler::inputs::python::needs_python;
use crate::compiler::matchers::{CachedMinions, MasterMatch, Target, TargetError};
use crate::config::Settings;
use crate::pattern::glob;
use crate::value::{Confidential, Diagnostic, ErrorKind, Map, Text, Value};

/// A mine entry that has this key is a wrapper, with the data and an ACL.
const ACL_MARK: &str = "__saltmine_acl__";

pub(super) fn answer(
    query: &Query,
    cache: &mut dyn MasterCache,
    settings: &Settings,
) -> Result<Value, Diagnostic> {
    let mut master = Master { cache, settings };
    match query {
        Query::Acls(selection) => {
            let acls = master.entries(selection)?.into_iter().filter_map(|entry| entry.acl).unique();
            Ok(Vec::from_iter(acls.map(|acl| acl.to_value())).into())
        }
        Query::Admitting { acls, minion } => {
            let mut admitting = Vec::new();
            for acl in acls {
                if master.admits(acl, minion)? {
                    admitting.push(acl.to_value());
                }
            }
            Ok(admitting.into())
        }
        Query::Entries { selection, admitting } => master.mine_get(selection, &HashSet::from_iter(admitting)),
        Query::Grains(target) => master.grains(target),
    }
}

impl TargetText {
    /// `expression` is a text, or a list of ids or of the words of a compound target.
    pub(super) fn new(expression: &Value, kind: &str) -> Self {
        let separator = if kind == "compound" { " " } else { "," };
        Self { expression: expression.one_or_many().iter().join(separator).into(), kind: kind.into() }
    }

    pub(super) fn from_value(pair: &Value) -> Option<Self> {
        let [expression, kind] = pair.as_list()? else { return None };
        Some(Self::new(expression, kind.as_str()?))
    }

    fn to_value(&self) -> Value {
        vec![Value::Str(self.expression.clone()), Value::Str(self.kind.clone())].into()
    }
}

/// What one minion has in the mine for one function.
struct MineEntry {
    minion: Text,
    function: Text,
    data: Value,
    acl: Option<TargetText>,
}

struct Master<'a> {
    cache: &'a mut dyn MasterCache,
    settings: &'a Settings,
}

impl Master<'_> {
    fn mine_get(
        &mut self,
        selection: &Selection,
        admitting: &HashSet<&TargetText>,
    ) -> Result<Value, Diagnostic> {
        let mut by_function = IndexMap::<Text, Map>::new();
        for MineEntry { minion, function, data, acl } in self.entries(selection)? {
            if acl.is_none_or(|acl| admitting.contains(&acl)) {
                by_function.entry(function).or_default().insert(Value::Str(minion), data);
            }
        }
        if !selection.is_by_function {
            return Ok(by_function.into_values().next().unwrap_or_default().into());
        }
        Ok(Map::from_iter(by_function.into_iter().map(|(function, all)| (Value::Str(function), all.into())))
            .into())
    }

    fn entries(
        &mut self,
        Selection { target, functions, .. }: &Selection,
    ) -> Result<Vec<MineEntry>, Diagnostic> {
        let has_exact_pillar = matches!(target.kind.as_str(), "pillar" | "compound");
        let mut entries = Vec::new();
        for minion in
            self.matching(target, MasterMatch { is_greedy: false, has_exact_pillar, ..self.greedy() })?
        {
            let Value::Map(mine) = self.cache.entry(Bank::Mine, &minion)? else { continue };
            for function in functions {
                let Some(stored) = mine.field(function) else { continue };
                let (data, acl) = match stored.as_map().filter(|wrapper| wrapper.field(ACL_MARK).is_some()) {
                    Some(wrapper) => {
                        (wrapper.field("__data__").cloned().unwrap_or_default(), acl_of(wrapper))
                    }
                    None => (stored.clone(), None),
                };
                entries.push(MineEntry { minion: minion.clone(), function: function.clone(), data, acl });
            }
        }
        Ok(entries)
    }

    fn grains(&mut self, target: &TargetText) -> Result<Value, Diagnostic> {
        let mut all = Map::default();
        for minion in self.matching(target, self.greedy())? {
            let grains = self.cache.entry(Bank::Grains, &minion)?;
            all.insert(Value::Str(minion), Value::Map(grains.as_map().cloned().unwrap_or_else(Arc::default)));
        }
        Ok(all.into())
    }

    /// An ACL is written by the minion that owns the entry. As in Salt, one that is not a valid target admits nobody.
    fn admits(&mut self, acl: &TargetText, minion: &str) -> Result<bool, Diagnostic> {
        let Ok(target) = self.parse(acl) else { return Ok(false) };
        let how = self.greedy();
        match target.matches_on_master(minion, self, how) {
            Err(error) if error.kind == ErrorKind::Target => Ok(false),
            result => result,
        }
    }

    fn matching(&mut self, text: &TargetText, how: MasterMatch) -> Result<Vec<Text>, Diagnostic> {
        let accepted = self.cache.accepted()?;
        // Each minion may ask for itself, which must not take a look at every other.
        let is_one_id =
            text.kind == "glob" && !glob::is_glob(&text.expression) && !text.expression.contains(',');
        if is_one_id || text.kind == "list" {
            return Ok(text.expression.split(',').filter_map(|id| accepted.get(id).cloned()).collect());
        }
        let target = self.parse(text)?;
        let cached = if target.reads_cache() { self.cache.cached()? } else { Arc::default() };
        let mut matching = Vec::new();
        for id in accepted.union(&cached) {
            if target.matches_on_master(id, self, how)? {
                matching.push(id.clone());
            }
        }
        matching.sort_by_cached_key(|id| id.to_lowercase());
        Ok(matching)
    }

    /// Where Salt logs a mistake and finds no minion, this fails, since that would look like an empty mine.
    fn parse(&self, TargetText { expression, kind }: &TargetText) -> Result<Target, Diagnostic> {
        let wrong = |cause: &str| {
            let cause =
                format!("the target `{}` is wrong: {}", Confidential(expression), Confidential(cause));
            Diagnostic::new(cause).with_kind(ErrorKind::Target)
        };
        match Target::parse(expression, kind, &self.settings.nodegroups) {
            Ok(target) => target.mistakes.first().map(|mistake| wrong(mistake)).map_or(Ok(target), Err),
            Err(TargetError::Invalid(cause)) => Err(wrong(&cause)),
            Err(TargetError::Unsupported(_))
                if matches!(kind.as_str(), "compound" | "nodegroup" | "range") =>
            {
                Err(needs_python("a target of ranges or resources"))
            }
            Err(TargetError::Unsupported(cause)) => Err(Diagnostic::new(cause).with_kind(ErrorKind::Target)),
        }
    }

    fn greedy(&self) -> MasterMatch {
        let splits_globs = self.settings.release.splits_globs_at_commas();
        MasterMatch { is_greedy: true, has_exact_pillar: false, splits_globs }
    }
}

fn acl_of(wrapper: &Map) -> Option<TargetText> {
    let kind = wrapper.field("allow_tgt_type").map_or("glob".into(), Value::to_string);
    Some(TargetText::new(wrapper.field("allow_tgt")?, &kind))
}

impl CachedMinions for Master<'_> {
    fn is_accepted(&mut self, id: &str) -> Result<bool, Diagnostic> {
        Ok(self.cache.accepted()?.contains(id))
    }

    fn is_cached(&mut self, id: &str) -> Result<bool, Diagnostic> {
        Ok(self.cache.cached()?.contains(id))
    }

    fn cached(&mut self, data: Data, id: &str) -> Result<Value, Diagnostic> {
        self.cache.entry(if data == Data::Pillar { Bank::Pillar } else { Bank::Grains }, id)
    }
}
