//! `pillard check`: compiles every known minion, and reports what fails and what is likely a mistake.
//!
//! Each minion is compiled with a trace, once for each pass that it takes to cover all environments. Errors and
//! warnings come straight from the compiles. Two analyses need the traces of the whole fleet: `usage` finds targets
//! and files that no minion uses, and `secrets` finds secrets that a minion could get by reporting a false grain.
//!
//! Many minions usually have the same problem, so equal messages are merged into one [`Finding`] that lists them.

mod secrets;
mod usage;

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use self::secrets::SecretAnalysis;
use self::usage::Usage;
use super::environments::{in_environments, passes};
use super::for_each_minion;
use super::review::{Failure, check_sources, pillar_or_failure, without_minion_name};
use crate::compiler::inputs::{CompileContext, Trace};
use crate::compiler::pillar;
use crate::compiler::pillar::{check_has_data, site_warnings};
use crate::tree::File;
use crate::value::{Diagnostic, ErrorKind, FileName, Text, decode_text, yaml};

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum FindingKind {
    #[value(skip)]
    CompileFailed,
    /// A pillar breaks one of the site's JSON Schemas. This is an error
    SchemaViolation,
    /// A pillar reads grains that are not known. This is an error; if it is allowed, they count as absent
    UnknownGrains,
    /// A minion needs something that --review withholds
    Skipped,
    /// A secret is handed out on a grain that a minion can claim
    ClaimedSecret,
    /// pillard gives Salt's answer, and that is likely a surprise
    SaltTrap,
    /// A top file, or a part of one, has no effect
    IgnoredTop,
    /// A JSON Schema has a keyword that checks nothing
    UnknownKeyword,
    /// A target matches no known minion
    UnmatchedTarget,
    /// No known minion gets an SLS file
    UnusedFile,
    /// YAML 1.1 reads a value as another type than it seems
    YamlSurprise,
}

impl FindingKind {
    /// Whether the server would refuse the pillar. The other kinds are warnings, and sort after these.
    pub fn is_error(self) -> bool {
        matches!(self, Self::CompileFailed | Self::SchemaViolation | Self::UnknownGrains)
    }
}

pub struct Finding {
    pub kind: FindingKind,
    /// The message as the first of the minions got it.
    pub message: Diagnostic,
    /// The text of the line that the message points at, if that is source code. It may hold a secret.
    pub source_line: Option<String>,
    /// Empty if the finding is about the site as a whole.
    pub minions: IndexSet<Text>,
    /// The pillarenv with which it was found, if the default request does not show it.
    pub environment: Option<String>,
}

#[derive(Default)]
struct Findings {
    all: IndexMap<(FindingKind, Diagnostic), Finding>,
    /// The pillarenv of the current pass, which new findings are marked with.
    environment: Option<String>,
}

impl Findings {
    fn add(&mut self, kind: FindingKind, message: Diagnostic, minion: Option<&Text>) {
        let key = (kind, without_minion_name(&message, minion.map_or("", Text::as_str)));
        let environment = self.environment.clone();
        let new = || Finding { kind, message, source_line: None, minions: IndexSet::new(), environment };
        self.all.entry(key).or_insert_with(new).minions.extend(minion.cloned());
    }

    fn add_failure(&mut self, failure: Failure, minion: Option<&Text>) {
        match failure {
            Failure::Broken(error) if error.kind == ErrorKind::SchemaViolation => {
                self.add(FindingKind::SchemaViolation, error, minion)
            }
            Failure::Broken(error) => self.add(FindingKind::CompileFailed, error, minion),
            Failure::Skipped(cause) => self.add(FindingKind::Skipped, cause, minion),
        }
    }
}

/// Returns the findings sorted by kind, which puts errors first, and then by their place.
pub fn check(contexts: &[CompileContext], progress: impl Fn()) -> Vec<Finding> {
    let Some(first) = contexts.first() else { return Vec::new() };
    let renderer = pillar::new_renderer();
    let mut findings = Findings::default();
    let mut usage = Usage::default();
    let mut unknown_grains = IndexMap::<Text, IndexSet<Text>>::new();
    for warning in site_warnings(&*first.view, first.has_python()) {
        findings.add(FindingKind::SaltTrap, warning, None);
    }
    if let Err(refusal) = check_has_data(first.files()) {
        findings.add(FindingKind::CompileFailed, Diagnostic::new(refusal.to_string()), None);
    }
    for (name, environments) in passes(first) {
        findings.environment = name;
        let sample = in_environments(first, &environments);
        let mut secrets = SecretAnalysis::default();
        if let Err(failure) = check_sources(&sample) {
            findings.add_failure(failure, None);
            continue;
        }
        usage.add_roots(&sample);
        let work = |context: &CompileContext| {
            let mut trace = Trace::default();
            trace.reports_lints = true;
            let (compiled, trace) =
                pillar::compile_traced(&in_environments(context, &environments), &renderer, trace);
            (secrets::secrets_in(&trace, context), compiled, trace)
        };
        for_each_minion(contexts, work, |context, (sls_secrets, compiled, trace)| {
            let id = &context.grains.id;
            let failure = pillar_or_failure(&compiled, context).err();
            for warning in compiled.warnings {
                let kind = match warning.kind {
                    ErrorKind::YamlLint => FindingKind::YamlSurprise,
                    ErrorKind::SchemaLint => FindingKind::UnknownKeyword,
                    _ => FindingKind::SaltTrap,
                };
                findings.add(kind, warning, Some(id));
            }
            for grain in compiled.dependencies.unknown_grains {
                unknown_grains.entry(grain).or_default().insert(id.clone());
            }
            usage.add(&trace, failure.is_some());
            secrets.add(id, sls_secrets, &trace, failure.is_some());
            if let Some(failure) = failure {
                findings.add_failure(failure, Some(id));
            }
            progress();
        });
        secrets.report(&mut findings);
    }
    findings.environment = None;
    for (grain, minions) in unknown_grains {
        let cause = super::unknown_grains([&grain]);
        for id in &minions {
            findings.add(FindingKind::UnknownGrains, Diagnostic::new(&cause), Some(id));
        }
    }
    usage.report(&mut findings, first);
    for file in usage.files_read() {
        add_lints_of_data_file(file, &mut findings);
    }
    finish(findings, usage.sources())
}

/// Lints a YAML file that a template imports. A compile lints only the output of a render, which such a file never is.
fn add_lints_of_data_file(file: &File, findings: &mut Findings) {
    if ![".yaml", ".yml"].iter().any(|ending| file.name.path.ends_with(ending)) {
        return;
    }
    let Ok(text) = decode_text(&file.bytes) else { return };
    for (line, cause) in yaml::lints(&text) {
        findings.add(FindingKind::YamlSurprise, Diagnostic::at(Some(&file.name.line(line)), cause), None);
    }
}

/// Drops the warnings that repeat an error, adds the source lines, and sorts.
fn finish(findings: Findings, sources: HashMap<&Arc<FileName>, &Arc<File>>) -> Vec<Finding> {
    let errors: IndexSet<_> = findings
        .all
        .values()
        .filter(|it| it.kind == FindingKind::CompileFailed)
        .map(|it| it.message.clone())
        .collect();
    let mut all: Vec<_> = findings.all.into_values().collect();
    all.retain(|finding| finding.kind == FindingKind::CompileFailed || !errors.contains(&finding.message));
    let mut texts = HashMap::new();
    for finding in &mut all {
        let Some(file) = finding.message.file.as_ref().and_then(|name| sources.get(name)) else { continue };
        let Some(line) = finding.message.line else { continue };
        let lines: &Vec<String> = texts.entry(&file.name).or_insert_with(|| {
            decode_text(&file.bytes).unwrap_or_default().lines().map(Into::into).collect()
        });
        finding.source_line = lines.get((line as usize).wrapping_sub(1)).cloned();
    }
    all.sort_by(|a, b| (a.kind, &a.message).cmp(&(b.kind, &b.message)));
    all
}
