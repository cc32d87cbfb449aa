//! Reads the top files, and finds the SLS names that they assign to a minion.
//!
//! There are two steps, because under `ext_pillar_first` the external pillars run between them. `read_top` renders
//! the top file of each environment and joins them into one [`Top`], in which a target that appears again replaces
//! the earlier one, as in Salt. `match_top` then tests each target against the minion.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;
use smol_str::ToSmolStr;

use super::Compilation;
use crate::compiler::inputs::{Outcome, TargetUse};
use crate::compiler::matchers::Target;
use crate::compiler::render::{FileRole, RenderJob};
use crate::limits;
use crate::tree::File;
use crate::value::python::parse_int;
use crate::value::{Diagnostic, Entry, ErrorKind, Map, Origin, Text, Value};

type IndexMap<K, V> = indexmap::IndexMap<K, V, foldhash::fast::RandomState>;

/// All the top files, joined.
#[derive(Default)]
pub(super) struct Top {
    /// The targets of each environment. A target is a `Value`, since YAML may read it as something other than text.
    environments: IndexMap<Text, IndexMap<Value, Assignment>>,
    /// The SLS names in each environment that may be missing. `ignore_missing` under one target covers a name under
    /// all.
    optional: HashMap<Text, HashSet<Text>>,
}

/// The SLS names and the options that are listed under one target.
struct Assignment {
    matcher: Text,
    order: i64,
    names: SmallVec<[Text; 2]>,
    /// A mistake that is an error only for the minions that match the target.
    error_if_matched: Option<&'static str>,
    origin: Option<Origin>,
}

/// For each environment, each SLS name or glob of the minion, and the line of the first target that named it.
pub(super) type Assigned = IndexMap<Text, IndexMap<Text, Option<Origin>>>;

impl Top {
    pub fn is_optional(&self, env: &str, name: &str) -> bool {
        self.optional.get(env).is_some_and(|names| names.contains(name))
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
            self.add_sections(&mut top, &sections)?;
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
        let mut assigned = Assigned::default();
        for (env, targets) in &top.environments {
            let mut targets: Vec<_> = targets.iter().collect();
            targets.sort_by_key(|(_, assignment)| assignment.order);
            for (target, assignment) in targets {
                let since = self.inputs.trace_mark();
                let outcome = match pillarenv {
                    Some(only) if only != env => Outcome::Ignored,
                    _ if self.target_matches(target, assignment)? => Outcome::Matched,
                    _ => Outcome::Missed,
                };
                self.inputs.with_trace(|trace| {
                    let grains = trace.grains_since(since);
                    trace.targets.push(TargetUse {
                        env: env.clone(),
                        text: target.to_string(),
                        origin: assignment.origin.clone(),
                        names: assignment.names.to_vec(),
                        outcome,
                        grains,
                    });
                });
                if outcome == Outcome::Matched {
                    let names = assigned.entry(env.clone()).or_default();
                    for name in &assignment.names {
                        names.entry(name.clone()).or_insert_with(|| assignment.origin.clone());
                    }
                }
            }
        }
        let rank =
            |env: &Text| self.settings.env_order.iter().position(|named| named == env).unwrap_or(usize::MAX);
        assigned.sort_by(|a, _, b, _| rank(a).cmp(&rank(b)));
        Ok(assigned)
    }

    fn target_matches(&mut self, target: &Value, assignment: &Assignment) -> Result<bool, Diagnostic> {
        let at_target =
            |cause: String| Diagnostic::at(assignment.origin.as_ref(), cause).with_kind(ErrorKind::Target);
        let Some(text) = target.as_str() else {
            self.warnings.insert(at_target(format!(
                "YAML reads this target as {}, which matches nobody; quote it",
                target.kind()
            )));
            return Ok(false);
        };
        let target = Target::parse(text, &assignment.matcher, &self.settings.nodegroups)
            .map_err(|error| at_target(error.to_string()))?;
        for mistake in &target.mistakes {
            self.warnings.insert(at_target(format!("this target may match nobody: {mistake}")));
        }
        limits::check_job().map_err(|limit| at_target(limit.to_string()))?;
        let mark = self.inputs.audit_mark();
        let is_match = target.matches(self.inputs).map_err(at_target)?;
        if let Some(origin) = &assignment.origin {
            self.inputs.note_grain_dependent_include(mark, &origin.file, Some(origin.line));
        }
        if is_match && let Some(error_if_matched) = assignment.error_if_matched {
            return Err(at_target(error_if_matched.into()));
        }
        Ok(is_match)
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
            self.add_sections(top, &sections)?;
        }
        Ok(())
    }

    /// Adds the targets of one top file, which has a section for each environment.
    fn add_sections(&mut self, top: &mut Top, sections: &Map) -> Result<(), Diagnostic> {
        for (env, section) in sections.entries().filter(|(env, _)| env.as_str() != Some("include")) {
            let is_text = env.as_str().is_some();
            let env = Text::from(env.to_string());
            if !is_text && self.inputs.environments().pillarenv(self.settings).is_some() {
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
            let known = top.environments.entry(env.clone()).or_default();
            known.reserve(targets.len());
            for (target, entry) in targets.entries() {
                let at_target =
                    |cause| Diagnostic::at(entry.origin.as_ref(), cause).with_kind(ErrorKind::Target);
                let (mut assignment, is_optional) = Assignment::read(entry).map_err(at_target)?;
                if !is_text && !assignment.names.is_empty() {
                    assignment.error_if_matched =
                        Some("YAML does not read this target's environment as text; quote its name");
                }
                if is_optional {
                    top.optional.entry(env.clone()).or_default().extend(assignment.names.iter().cloned());
                }
                let loses_names = |earlier: &&Assignment| {
                    let kept: HashSet<_> = assignment.names.iter().collect();
                    earlier.names.iter().any(|name| !kept.contains(name))
                };
                if let Some(lost) = known.get(target).filter(loses_names) {
                    let place =
                        lost.origin.as_ref().map_or_else(|| "an earlier top file".into(), Origin::to_string);
                    let cause = format!(
                        "the target `{target}` replaces its list at {place}, as in Salt; keep it in one top file"
                    );
                    self.warnings.insert(at_target(cause));
                }
                known.insert(target.clone(), assignment);
            }
        }
        Ok(())
    }
}

impl Assignment {
    /// Reads what is listed under a target, and also says whether that has `ignore_missing`.
    fn read(entry: &Entry) -> Result<(Self, bool), String> {
        const NOT_A_LIST: &str = "this target has no list of SLS names; put `- name` below it";
        let mut assignment = Self {
            matcher: "compound".into(),
            order: 0,
            names: SmallVec::new(),
            error_if_matched: None,
            origin: entry.origin.clone(),
        };
        // Salt loops over whatever it finds: a mapping's keys, or the letters of a text. So a text works only if it
        // is a single letter.
        let items: SmallVec<[&Value; 4]> = match &entry.value {
            Value::List(list) => list.items.iter().collect(),
            Value::Map(map) => map.keys().collect(),
            Value::Str(text) if text.is_empty() => SmallVec::new(),
            name @ Value::Str(text) => {
                assignment.error_if_matched = text.chars().nth(1).map(|_| NOT_A_LIST);
                [name].into_iter().collect()
            }
            _ => return Err(NOT_A_LIST.into()),
        };
        let mut is_optional = false;
        for item in items {
            match item {
                Value::Str(name) => assignment.names.push(name.clone()),
                Value::Map(options) => {
                    is_optional |= options.field("ignore_missing").is_some_and(Value::is_truthy);
                    if let Some(matcher) = options.field("match") {
                        assignment.matcher = matcher.to_smolstr();
                    }
                    if let Some(value) = options.field("order") {
                        assignment.order = order(value)?;
                    }
                }
                _ => {}
            }
        }
        Ok((assignment, is_optional))
    }
}

/// The value of `order` as a whole number. Text that is not a number counts as 0.
fn order(value: &Value) -> Result<i64, String> {
    match value {
        Value::Int(order) => Ok(*order),
        Value::Bool(flag) => Ok(i64::from(*flag)),
        Value::Float(order) => Ok(*order as i64),
        Value::Str(text) => parse_int(text, 10).as_ref().map_or(Ok(0), order),
        other => Err(format!("`order` is {}; make it a small whole number", other.kind())),
    }
}
