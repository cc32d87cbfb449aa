//! Compiles every known minion, and names what fails and what is likely a trap.

mod secrets;
mod usage;

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use self::secrets::Secrets;
use self::usage::Usage;
use super::environments::{in_environments, passes};
use super::for_each_minion;
use super::review::{Failure, impersonal, judge, judge_sources};
use crate::compiler::inputs::{CompileContext, Trace};
use crate::compiler::pillar;
use crate::compiler::pillar::{check_has_data, site_warnings};
use crate::tree::File;
use crate::value::{Diagnostic, ErrorKind, FileName, Text, decode_text, yaml};

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    #[value(skip)]
    CompileFailed,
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
    /// A target matches no known minion
    UnmatchedTarget,
    /// No known minion gets an SLS file
    UnusedFile,
    /// YAML 1.1 reads a value as another type than it seems
    YamlSurprise,
}

impl Kind {
    /// The server would refuse the pillar. The other kinds are warnings, and sort after these.
    pub fn is_error(self) -> bool {
        matches!(self, Self::CompileFailed | Self::UnknownGrains)
    }
}

pub struct Finding {
    pub kind: Kind,
    /// As the first of the minions has it.
    pub message: Diagnostic,
    /// The line's text, if it is in a root. It may hold a secret.
    pub source_line: Option<String>,
    /// Empty if it is about the site as a whole.
    pub minions: IndexSet<Text>,
    /// The pillarenv, if it does not show without one.
    pub environment: Option<String>,
}

#[derive(Default)]
struct Findings {
    all: IndexMap<(Kind, Diagnostic), Finding>,
    /// That of the compiles under way.
    environment: Option<String>,
}

impl Findings {
    fn add(&mut self, kind: Kind, message: Diagnostic, minion: Option<&Text>) {
        let key = (kind, impersonal(&message, minion.map_or("", Text::as_str)));
        let environment = self.environment.clone();
        let new = || Finding { kind, message, source_line: None, minions: IndexSet::new(), environment };
        self.all.entry(key).or_insert_with(new).minions.extend(minion.cloned());
    }

    fn add_failure(&mut self, failure: Failure, minion: Option<&Text>) {
        match failure {
            Failure::Broken(error) => self.add(Kind::CompileFailed, error, minion),
            Failure::Skipped(cause) => self.add(Kind::Skipped, cause, minion),
        }
    }
}

/// Errors first, and then by kind and place.
pub fn check(contexts: &[CompileContext], progress: impl Fn()) -> Vec<Finding> {
    let Some(first) = contexts.first() else { return Vec::new() };
    let (renderer, mut findings, mut usage) = (pillar::new_renderer(), Findings::default(), Usage::default());
    let mut unknown_grains = IndexMap::<Text, IndexSet<Text>>::new();
    for warning in site_warnings(&*first.view, first.has_python()) {
        findings.add(Kind::SaltTrap, warning, None);
    }
    if let Err(refusal) = check_has_data(first.files()) {
        findings.add(Kind::CompileFailed, Diagnostic::new(refusal.to_string()), None);
    }
    for (name, environments) in passes(first) {
        findings.environment = name;
        let (sample, mut secrets) = (in_environments(first, &environments), Secrets::default());
        if let Err(failure) = judge_sources(&sample) {
            findings.add_failure(failure, None);
            continue;
        }
        usage.add_roots(&sample);
        let work = |context: &CompileContext| {
            let mut trace = Trace::default();
            trace.reports_lints = true;
            let (compiled, trace) =
                pillar::compile_traced(&in_environments(context, &environments), &renderer, trace);
            (secrets::given_in(&trace, context), compiled, trace)
        };
        for_each_minion(contexts, work, |context, (given, compiled, trace)| {
            let (id, failure) = (&context.grains.id, judge(&compiled, context).err());
            for warning in compiled.warnings {
                let kind =
                    if warning.kind == ErrorKind::YamlLint { Kind::YamlSurprise } else { Kind::SaltTrap };
                findings.add(kind, warning, Some(id));
            }
            for grain in compiled.dependencies.unknown_grains {
                unknown_grains.entry(grain).or_default().insert(id.clone());
            }
            usage.add(&trace, failure.is_some());
            secrets.add(id, given, &trace, failure.is_some());
            failure.into_iter().for_each(|failure| findings.add_failure(failure, Some(id)));
            progress();
        });
        secrets.report(&mut findings);
    }
    findings.environment = None;
    for (grain, minions) in unknown_grains {
        let cause = super::unknown_grains([&grain]);
        minions.iter().for_each(|id| findings.add(Kind::UnknownGrains, Diagnostic::new(&cause), Some(id)));
    }
    usage.report(&mut findings, first);
    usage.files_read().for_each(|file| add_surprises_of_data_file(file, &mut findings));
    finish(findings, usage.sources())
}

/// One that a template imports is never a render's output.
fn add_surprises_of_data_file(file: &File, findings: &mut Findings) {
    let is_yaml = [".yaml", ".yml"].iter().any(|ending| file.name.path.ends_with(ending));
    let text = decode_text(&file.bytes).ok().filter(|_| is_yaml).unwrap_or_default();
    for (line, cause) in yaml::lints(&text) {
        findings.add(Kind::YamlSurprise, Diagnostic::at(Some(&file.name.line(line)), cause), None);
    }
}

fn finish(findings: Findings, sources: HashMap<&Arc<FileName>, &Arc<File>>) -> Vec<Finding> {
    let errors: IndexSet<_> = findings
        .all
        .values()
        .filter(|it| it.kind == Kind::CompileFailed)
        .map(|it| it.message.clone())
        .collect();
    let mut all: Vec<_> = findings.all.into_values().collect();
    all.retain(|finding| finding.kind == Kind::CompileFailed || !errors.contains(&finding.message));
    let mut texts = HashMap::new();
    for finding in &mut all {
        let Some((file, line)) =
            finding.message.file.as_ref().and_then(|it| sources.get(it)).zip(finding.message.line)
        else {
            continue;
        };
        let lines: &Vec<String> = texts.entry(&file.name).or_insert_with(|| {
            decode_text(&file.bytes).unwrap_or_default().lines().map(Into::into).collect()
        });
        finding.source_line = lines.get((line as usize).wrapping_sub(1)).cloned();
    }
    all.sort_by(|a, b| (a.kind, &a.message).cmp(&(b.kind, &b.message)));
    all
}
