//! Finds the targets that match no known minion, and the SLS files that none gets. It compares what the roots hold
//! with what the traces of all compiles have read.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;

use super::secrets::{claimed_secret_warning, secret_key_in_source};
use super::{FindingKind, Findings};
use crate::compiler::SCHEMAS_FILE;
use crate::compiler::inputs::{CompileContext, Outcome, Trace};
use crate::pattern::glob;
use crate::tree::File;
use crate::value::{Diagnostic, ErrorKind, FileName, Origin, Text};

#[derive(Default)]
pub(super) struct Usage {
    in_roots: IndexMap<Arc<FileName>, Arc<File>>,
    read: IndexMap<Arc<FileName>, Arc<File>>,
    /// For each file that was hidden, the file that was read in its place.
    shadowed: HashMap<Arc<FileName>, Arc<FileName>>,
    /// Each target's best outcome over all minions. The key is its line, its environment and its text.
    targets: IndexMap<(Origin, Text, String), Outcome>,
    /// For the line and the text of each target that has a schema, whether it has matched any minion.
    schema_targets: IndexMap<(Origin, Text), bool>,
    /// For each SLS name: a target that names it and did not match, and the grains which that target has read.
    missed: HashMap<Text, (Origin, Vec<Text>)>,
    /// The SLS names and globs that were given to a minion which failed. It may not have got as far as reading them,
    /// so they are not reported as unused.
    given_to_failed_minions: HashSet<Text>,
    has_failed: bool,
    has_failed_early: bool,
}

impl Usage {
    pub fn add_roots(&mut self, context: &CompileContext) {
        for context in context.with_git_contexts() {
            let roots = context.top_file_envs().into_iter().flat_map(|env| context.roots_of(env));
            self.in_roots
                .extend(roots.flat_map(|root| root.tree.files()).map(|it| (it.name.clone(), it.clone())));
        }
    }

    pub fn add(&mut self, trace: &Trace, has_failed: bool) {
        for (name, used) in &trace.files {
            self.read.entry(name.clone()).or_insert_with(|| used.file.clone());
        }
        self.shadowed.extend(trace.shadowed.clone());
        self.has_failed_early |= has_failed && trace.targets.is_empty();
        for (origin, text, is_match) in &trace.schema_targets {
            *self.schema_targets.entry((origin.clone(), text.clone())).or_default() |= is_match;
        }
        self.has_failed |= has_failed;
        for target in &trace.targets {
            let Some(origin) = target.origin.clone() else { continue };
            for name in target.names.iter().filter(|_| target.outcome == Outcome::Missed) {
                self.missed.entry(name.clone()).or_insert_with(|| (origin.clone(), target.grains.clone()));
            }
            let best = self
                .targets
                .entry((origin, target.env.clone(), target.text.clone()))
                .or_insert(target.outcome);
            *best = target.outcome.max(*best);
            if has_failed && target.outcome == Outcome::Matched {
                self.given_to_failed_minions.extend(target.names.iter().cloned());
            }
        }
    }

    pub fn files_read(&self) -> impl Iterator<Item = &Arc<File>> {
        self.read.values()
    }

    /// The files whose lines may be shown. Others that were read, such as keys, are not source code.
    pub fn sources(&self) -> HashMap<&Arc<FileName>, &Arc<File>> {
        let is_source =
            |name: &FileName| [".sls", ".jinja", ".yaml", ".yml"].iter().any(|it| name.path.ends_with(it));
        self.in_roots.iter().chain(self.read.iter().filter(|(name, _)| is_source(name))).collect()
    }

    pub fn report(&self, findings: &mut Findings, context: &CompileContext) {
        // If a minion's top file has failed, it is unknown what it would have been given, so nothing counts as unused.
        if !self.has_failed_early {
            self.report_targets(findings);
            self.report_files(findings, context);
        }
        // A minion that has failed may not have got as far as the schemas.
        for ((origin, text), _) in
            self.schema_targets.iter().filter(|(_, is_match)| !**is_match && !self.has_failed)
        {
            findings.add(
                FindingKind::UnmatchedTarget,
                Diagnostic::at(Some(origin), matches_nobody(text)),
                None,
            );
        }
    }

    fn report_targets(&self, findings: &mut Findings) {
        // A target that already has a warning of its own is not reported again as unmatched.
        let is_about_target = |message: &&Diagnostic| message.kind == ErrorKind::Target;
        let traps = findings.all.values().map(|finding| &finding.message).filter(is_about_target);
        let explained: HashSet<_> = traps.map(|message| (message.file.clone(), message.line)).collect();
        for ((origin, env, text), outcome) in &self.targets {
            let (kind, cause) = match outcome {
                Outcome::Ignored => (
                    FindingKind::IgnoredTop,
                    format!(
                        "this top file is never read for `{env}`, so this target is ignored; move it to that environment's top file"
                    ),
                ),
                Outcome::Missed if !explained.contains(&(Some(origin.file.clone()), Some(origin.line))) => {
                    (FindingKind::UnmatchedTarget, matches_nobody(text))
                }
                _ => continue,
            };
            findings.add(kind, Diagnostic::at(Some(origin), cause), None);
        }
    }

    fn report_files(&self, findings: &mut Findings, context: &CompileContext) {
        let top_file = context.settings().top_file.as_str();
        let trusted = &context.grains.policy.trusted_grains;
        // Names are compared as text, because a file that a template reads by its path has another `FileName`.
        let read: HashSet<_> = self.read.keys().map(ToString::to_string).collect();
        let globs: Vec<_> = self.given_to_failed_minions.iter().filter(|name| glob::is_glob(name)).collect();
        for (name, file) in self.in_roots.iter().filter(|(name, _)| !read.contains(&name.to_string())) {
            let is_named_like_schemas = name
                .path
                .rsplit('/')
                .next()
                .is_some_and(|it| it.replace('_', "-").starts_with("pillard-schema"));
            // A minion that has failed may not have got as far as the schemas.
            if is_named_like_schemas && !self.has_failed {
                let cause = format!(
                    "this file checks nothing, since only the first root's `{SCHEMAS_FILE}` beside {top_file} is read; \
                    rename it, or move its targets there"
                );
                findings.add(FindingKind::UnusedFile, Diagnostic::in_file(name, cause), None);
            }
            let Some(sls) = file.sls_name() else { continue };
            let is_top = name.path == top_file || name.path.ends_with(&format!("/{top_file}"));
            let cause = match self.shadowed.get(name) {
                Some(winner) => {
                    format!("this file is hidden by {winner}, so nobody gets it; merge the two, or delete it")
                }
                None if is_top => format!(
                    "this top file is ignored, since only the first root's {top_file} is read; include it there, or delete it"
                ),
                None if self.given_to_failed_minions.contains(&sls)
                    || globs.iter().any(|pattern| glob::matches(pattern, &sls)) =>
                {
                    continue;
                }
                None if let Some((target, grains)) = self.missed.get(&sls) => {
                    let claimable = Vec::from_iter(
                        grains
                            .iter()
                            .filter(|it| *it != "id" && trusted.iter().all(|name| name != *it))
                            .cloned(),
                    );
                    if let Some(key) = secret_key_in_source(file).filter(|_| !claimable.is_empty()) {
                        findings.add(
                            FindingKind::ClaimedSecret,
                            claimed_secret_warning(target, &key, &sls, &claimable),
                            None,
                        );
                    }
                    format!(
                        "no known minion gets `{sls}`, since none matches its target; correct that, or delete both"
                    )
                }
                None => {
                    format!("no known minion gets `{sls}`; name it in a top file or an include, or delete it")
                }
            };
            let kind = if is_top { FindingKind::IgnoredTop } else { FindingKind::UnusedFile };
            findings.add(kind, Diagnostic::in_file(name, cause), None);
        }
    }
}

fn matches_nobody(target: &str) -> String {
    format!("the target `{target}` matches no known minion; correct or remove it")
}
