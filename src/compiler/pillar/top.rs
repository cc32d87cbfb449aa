//! Reads the top files, and finds the SLS names that they assign to a minion.
//!
//! There are two steps, because under `ext_pillar_first` the external pillars run between them. `read_top` renders
//! the top file of each environment and joins them into one [`Top`], in which a target that appears again replaces
//! the earlier one, as in Salt. `match_top` then tests each target against the minion.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::Compilation;
use super::rules::{Rule, RuleId, RuleTable, Section};
use crate::compiler::inputs::{Outcome, TargetGrains, TargetUse};
use crate::compiler::matchers::Candidate;
use crate::compiler::render::{FileRole, RenderJob};
use crate::limits;
use crate::tree::File;
use crate::value::{Diagnostic, Entry, ErrorKind, Fingerprint, Map, Origin, Text, Value};

type IndexMap<K, V> = indexmap::IndexMap<K, V, foldhash::fast::RandomState>;

/// All the top files, joined.
#[derive(Default)]
pub(super) struct Top {
    tables: Vec<Arc<RuleTable>>,
    environments: IndexMap<Text, Environment>,
}

#[derive(Default)]
struct Environment {
    rules: Vec<RuleId>,
    /// Where each target is in `rules`. This is filled only once a second top file has a section for the environment.
    positions: HashMap<Fingerprint, usize>,
    /// The rules that a later top file has replaced. Their `ignore_missing` still counts.
    replaced: Vec<RuleId>,
}

/// For each environment, each SLS name or glob of the minion, and the line of the first target that named it.
pub(super) type Assigned = IndexMap<Text, IndexMap<Text, Option<Origin>>>;

impl Top {
    /// Whether an SLS file may be missing. `ignore_missing` under one target covers a name under all.
    pub fn is_optional(&self, env: &str, name: &str) -> bool {
        let Some(env) = self.environments.get(env) else { return false };
        let mut assignments = env.rules.iter().chain(&env.replaced).map(|&id| &self.rule(id).assignment);
        assignments.any(|assignment| assignment.is_optional && assignment.names.iter().any(|it| it == name))
    }

    fn rule(&self, id: RuleId) -> &Rule {
        &self.tables[id.table].rules[id.rule]
    }
}

impl Compilation<'_> {
    pub(super) fn read_top(&mut self) -> Result<Top, Diagnostic> {
        let mut top = Top::default();
        let envs = self.inputs.top_file_envs();
        let mut has_top_file = false;
        for &env in &envs {
            let Some(file) = self.inputs.file(env, &self.settings.top_file)? else { continue };
            has_top_file = true;
            let sections = self.render_top_file(&file, env)?;
            self.add_sections(&mut top, &file, &sections)?;
            if let Some(include) = sections.entry("include") {
                self.add_included(&mut top, include, env)?;
            }
        }
        if let Some(env) =
            self.inputs.git_env().filter(|env| has_top_file && !top.environments.contains_key(*env))
        {
            let cause = format!(
                "this branch is the environment `{env}`, which its top file has no section for, so it gives nothing; \
                 set `git_pillar_base` to the branch that is `base`, or give the remote an `env`"
            );
            if let Some(file) = self.inputs.file(env, &self.settings.top_file)? {
                self.warnings.insert(Diagnostic::in_file(&file.name, cause));
            }
        }
        if !has_top_file && (self.settings.ext_pillars.is_empty() || self.inputs.git_env().is_some()) {
            let env = self.inputs.environments().dynamic_env(self.settings);
            let cause = format!(
                "there is no `{}` for the environment `{env}`, so no SLS file applies; add one, or correct the root",
                self.settings.top_file
            );
            self.warnings.insert(Diagnostic::new(cause));
        }
        Ok(top)
    }

    /// Matches the targets of each environment by their `order`, and sorts the environments by `env_order`.
    pub(super) fn match_top(&mut self, top: &Top) -> Result<Assigned, Diagnostic> {
        let pillarenv = self.inputs.environments().pillarenv(self.settings);
        let is_traced = self.inputs.with_trace(|_| ()).is_some();
        let mut assigned = Assigned::default();
        let mut minion = Candidate::new(self.inputs);
        let mut grains: Vec<_> = top.tables.iter().map(|table| TargetGrains::new(&table.grains)).collect();
        for (env, Environment { rules, .. }) in &top.environments {
            let mut rules = Cow::Borrowed(&rules[..]);
            if !rules.is_sorted_by_key(|&id| top.rule(id).assignment.order) {
                rules.to_mut().sort_by_key(|&id| top.rule(id).assignment.order);
            }
            let is_ignored = pillarenv.is_some_and(|only| only != env);
            for &id in rules.iter().filter(|_| is_traced || !is_ignored) {
                let rule = top.rule(id);
                let is_match = match is_traced {
                    true => self.trace_rule(env, rule, is_ignored, &mut grains[id.table])?,
                    false => self.rule_matches(rule, &mut minion, &mut grains[id.table])?,
                };
                if is_match {
                    let names = assigned.entry(env.clone()).or_default();
                    for name in &rule.assignment.names {
                        names.entry(name.clone()).or_insert_with(|| rule.origin().cloned());
                    }
                }
            }
        }
        self.inputs.note_grains_of_targets(grains);
        let rank =
            |env: &Text| self.settings.env_order.iter().position(|named| named == env).unwrap_or(usize::MAX);
        assigned.sort_by(|a, _, b, _| rank(a).cmp(&rank(b)));
        Ok(assigned)
    }

    /// Like [`Self::rule_matches`], and adds the target to the trace.
    fn trace_rule(
        &mut self,
        env: &Text,
        rule: &Rule,
        is_ignored: bool,
        grains: &mut TargetGrains,
    ) -> Result<bool, Diagnostic> {
        let since = self.inputs.trace_mark();
        // A new candidate reads each grain again, and so the trace sees which ones this target reads.
        let outcome = match is_ignored {
            true => Outcome::Ignored,
            false if self.rule_matches(rule, &mut Candidate::new(self.inputs), grains)? => Outcome::Matched,
            false => Outcome::Missed,
        };
        self.inputs.with_trace(|trace| {
            let grains = trace.grains_since(since);
            trace.targets.push(TargetUse {
                env: env.clone(),
                text: rule.key.to_string(),
                origin: rule.origin().cloned(),
                names: rule.assignment.names.to_vec(),
                outcome,
                grains,
            });
        });
        Ok(outcome == Outcome::Matched)
    }

    /// `grains` belongs to the rule's table, and gets those that the target has read.
    fn rule_matches(
        &mut self,
        rule: &Rule,
        minion: &mut Candidate,
        grains: &mut TargetGrains,
    ) -> Result<bool, Diagnostic> {
        let Some(target) = &rule.target else {
            let cause =
                format!("YAML reads this target as {}, which matches nobody; quote it", rule.key.kind());
            self.warnings.insert(rule.diagnostic(cause));
            return Ok(false);
        };
        let target = target.as_ref().map_err(|cause| rule.diagnostic(cause))?;
        for mistake in &target.mistakes {
            self.warnings.insert(rule.diagnostic(format!("this target may match nobody: {mistake}")));
        }
        limits::tick_job().map_err(|limit| rule.diagnostic(limit.to_string()))?;
        let is_match = target.matches_candidate(minion, &mut |grain| grains.note(rule.grains.clone(), grain));
        match (is_match.map_err(|cause| rule.diagnostic(cause))?, rule.assignment.error_if_matched) {
            (true, Some(error)) => Err(rule.diagnostic(error)),
            (is_match, _) => Ok(is_match),
        }
    }

    fn render_top_file(&mut self, file: &File, env: &str) -> Result<Arc<Map>, Diagnostic> {
        match self.render(&RenderJob::new(file, env, FileRole::Pillar))? {
            Value::Map(sections) => Ok(sections),
            other => {
                let cause = format!("the top file holds {}; begin it with `base:`", other.kind());
                Err(Diagnostic::in_file(&file.name, cause).with_kind(ErrorKind::DataShape))
            }
        }
    }

    /// Adds the top files that a top file includes. As in Salt, their own `include` is ignored.
    fn add_included(&mut self, top: &mut Top, include: &Entry, env: &str) -> Result<(), Diagnostic> {
        let at_include = |cause: String| Diagnostic::at(include.origin.as_ref(), cause);
        let names = include
            .value
            .as_list()
            .and_then(|names| names.iter().map(Value::as_str).collect::<Option<indexmap::IndexSet<_>>>());
        let Some(names) = names else {
            let cause = "`include` is not a list of names; put `- ` before each";
            return Err(at_include(cause.into()).with_kind(ErrorKind::DataShape));
        };
        for name in names {
            let Some(file) = self.find_sls(env, name)? else {
                self.warnings.insert(at_include(format!(
                    "the top file `{name}` does not exist, so it adds nothing; create it or remove it here"
                )));
                continue;
            };
            let sections = self.render_top_file(&file, env)?;
            if let Some(ignored) = sections.entry("include") {
                let cause = "the `include` of an included top file is ignored, as in Salt; move it to the first top file";
                self.warnings.insert(Diagnostic::at(ignored.origin.as_ref(), cause));
            }
            self.add_sections(top, &file, &sections)?;
        }
        Ok(())
    }

    /// Adds the targets of one top file, which has a section for each environment.
    fn add_sections(&mut self, top: &mut Top, file: &File, sections: &Map) -> Result<(), Diagnostic> {
        for (name, section) in sections.entries().filter(|(name, _)| name.as_str() != Some("include")) {
            let env = Text::from(name.to_string());
            if name.as_str().is_none() && self.inputs.environments().pillarenv(self.settings).is_some() {
                let cause = format!(
                    "YAML does not read the environment `{env}` as text, so no pillarenv selects it, as in Salt; quote it"
                );
                self.warnings.insert(Diagnostic::at(section.origin.as_ref(), cause));
                continue;
            }
            let targets = match &section.value {
                Value::Map(targets) if targets.is_empty() => continue,
                Value::Map(targets) => targets,
                empty @ (Value::List(_) | Value::Str(_)) if !empty.is_truthy() => continue,
                other => {
                    let cause = format!(
                        "the environment `{env}` holds {}; give it targets such as `'*':`, or remove it",
                        other.kind()
                    );
                    return Err(
                        Diagnostic::at(section.origin.as_ref(), cause).with_kind(ErrorKind::DataShape)
                    );
                }
            };
            let rules = Section { file, env: name, targets }.rules(self.inputs, &mut top.tables)?;
            let mut joined = std::mem::take(top.environments.entry(env.clone()).or_default());
            self.join(&mut joined, rules, top);
            top.environments.insert(env, joined);
        }
        Ok(())
    }

    /// Adds the rules of one section to its environment. A target that is there already keeps its place.
    fn join(&mut self, env: &mut Environment, rules: Vec<RuleId>, top: &Top) {
        if env.rules.is_empty() {
            env.rules = rules;
            return;
        }
        if env.positions.is_empty() {
            env.positions =
                env.rules.iter().zip(0..).map(|(&id, at)| (top.rule(id).key_fingerprint, at)).collect();
        }
        for id in rules {
            let rule = top.rule(id);
            let position = *env.positions.entry(rule.key_fingerprint).or_insert(env.rules.len());
            let Some(earlier) = env.rules.get_mut(position) else {
                env.rules.push(id);
                continue;
            };
            let lost = top.rule(*earlier);
            env.replaced.push(std::mem::replace(earlier, id));
            let kept: HashSet<_> = rule.assignment.names.iter().collect();
            if lost.assignment.names.iter().any(|name| !kept.contains(name)) {
                let place = lost.origin().map_or_else(|| "an earlier top file".into(), Origin::to_string);
                self.warnings.insert(rule.diagnostic(format!(
                    "the target `{}` replaces its list at {place}, as in Salt; keep it in one top file",
                    rule.key
                )));
            }
        }
    }
}
