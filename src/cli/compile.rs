//! `pillard compile` prints the pillar of one minion, or of every minion in the inventory, without a server.
//!
//! With `--all`, minions are compiled in parallel and share one memo. A minion that fails is reported and the others
//! are still printed. Warnings are collected, and each is printed once at the end.

use std::path::PathBuf;
use std::sync::Arc;

use clap::builder::NonEmptyStringValueParser;
use indexmap::IndexSet;
use rayon::prelude::*;

use super::environments::EnvironmentArgs;
use super::escape::{printable_json, printable_yaml};
use super::local::{LocalSite, Minions, use_grains_file};
use super::revisions::pillar_of;
use super::site::SiteArgs;
use super::terminal::{Progress, print_data};
use super::unknown_grains::how_to_supply;
use super::{CommandFailed, say};
use crate::compiler::inputs::CompileContext;
use crate::compiler::pillar;
use crate::compiler::pillar::{Refusal, check_environments, site_warnings};
use crate::compiler::render::Renderer;
use crate::inspect::unknown_grains;
use crate::scheduler;
use crate::service::grains::StoredReports;
use crate::sources::folder::WatchMode;
use crate::value::json::{SharingWriter, Style};
use crate::value::{Diagnostic, ErrorKind, Map, Text, Value, json, lookup, suggest};

/// Print a minion's pillar, as Salt would compile it
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  pillard compile --config /etc/salt/master --grains web1.json web1\n  \
    pillard compile --root /srv/pillar --key users:deploy --output yaml web1\n  pillard compile --all > pillars.jsonl")]
pub struct Args {
    #[command(flatten)]
    site: SiteArgs,

    /// The minion's id
    #[arg(required_unless_present = "all")]
    id: Option<String>,

    /// Compile every minion of the inventory, and print {"id": ..., "pillar": ...} for each
    #[arg(long, conflicts_with_all = ["id", "grains"])]
    all: bool,

    /// A YAML or JSON file with all of the minion's grains. It replaces the grains from the inventory and from the
    /// minion's last report
    #[arg(long, value_name = "FILE")]
    grains: Option<PathBuf>,

    #[command(flatten)]
    environments: EnvironmentArgs,

    /// Use the pillar files of this git revision, with the current grains. Commands and Python in those files are not
    /// run
    #[arg(long, value_name = "REV")]
    at: Option<String>,

    /// Print only the value of this key, such as users:deploy:groups:0
    #[arg(long)]
    key: Option<String>,

    /// The separator between the parts of a nested key
    #[arg(long, default_value = ":", value_parser = NonEmptyStringValueParser::new())]
    delimiter: String,

    /// The format to print
    #[arg(long, short, value_enum, default_value = "json")]
    output: Output,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Json,
    Yaml,
}

/// A batch has about this much output, which then stays in the processor's cache until it is written.
const BATCH_BYTES: usize = 1 << 20;
const MAX_BATCH_LEN: usize = 256;

/// Each thread needs several minions of a batch, or it would mostly wait for the slowest.
const MIN_BATCH_LEN_PER_CORE: usize = 8;

pub fn run(args: &Args) -> Result<(), CommandFailed> {
    let (local, Minions { contexts, reports }) = open(args)?;
    let renderer = pillar::new_renderer();
    let progress = Progress::new(contexts.len());
    let warnings = site_warnings(&*local.view, local.service().python.is_some()).into_iter().collect();
    let mut report = Report { warnings, ..Report::default() };
    let series = SharingWriter::default();
    // Batches keep the output in order without holding all of it.
    let min_batch_len = MIN_BATCH_LEN_PER_CORE * scheduler::cores();
    let (mut rest, mut batch_len) = (&contexts[..], min_batch_len);
    while let Some(batch) = rest.split_off(..batch_len.min(rest.len())).filter(|batch| !batch.is_empty()) {
        let results: Vec<_> = match batch {
            [only] => vec![compile_one(args, only, &renderer, &series)],
            _ => batch.par_iter().map(|context| compile_one(args, context, &renderer, &series)).collect(),
        };
        let mut texts = Vec::new();
        for (context, outcome) in batch.iter().zip(results) {
            if let Some(text) = report.note(args.all.then_some(&context.grains.id), outcome) {
                texts.push(text);
            }
        }
        let text = texts.concat();
        batch_len = (batch.len() * BATCH_BYTES / text.len().max(1)).min(MAX_BATCH_LEN).max(min_batch_len);
        let is_output_open = progress.suspend(|| print_data(text))?;
        if !is_output_open {
            break;
        }
        progress.advance(batch.len());
    }
    drop(progress);
    // The process is about to exit, which frees the files and the memo much faster than dropping them would.
    std::mem::forget((local.view.snapshot.roots.clone(), renderer));
    report.finish(args, &reports)
}

/// What [`run`] prints for one minion, or why it refuses. The conformance tests call this.
pub fn compile_minion(args: &Args) -> Result<String, Refusal> {
    let (_local, minions) = open(args)?;
    let [context] = &minions.contexts[..] else { panic!("the arguments must name one minion") };
    match compile_one(args, context, &pillar::new_renderer(), &SharingWriter::default()) {
        CompileOutcome::Compiled { text, .. } => text.map_err(Refusal::CompileFailed),
        CompileOutcome::UnknownGrains(names) => Err(Refusal::GrainsRequired(names)),
    }
}

/// Reads the site, finds the minions to compile, and checks that their environments exist.
fn open(args: &Args) -> Result<(LocalSite, Minions), Refusal> {
    let watch_mode = if args.all { WatchMode::ReadOnce } else { WatchMode::ReadOnUse };
    let local = LocalSite::open(&args.site, &args.environments, watch_mode, |service| {
        service.is_reviewing = args.at.is_some();
        if args.grains.is_some() {
            use_grains_file(service);
        }
    });
    let mut local = local.map_err(Refusal::CompileFailed)?;
    if let Some(revision) = &args.at {
        local.go_back_to(revision).map_err(Refusal::CompileFailed)?;
    }
    let minions = match &args.id {
        Some(id) => local.minion(id, args.grains.as_deref()).map_err(Refusal::CompileFailed)?,
        None if local.view.snapshot.inventory.fingerprint.is_some() => local.listed_minions(),
        None => {
            let cause = "--all needs an inventory; set `inventory` under `pillard:` in the configuration, or PILLARD_INVENTORY";
            return Err(Refusal::CompileFailed(Diagnostic::new(cause).with_kind(ErrorKind::Config)));
        }
    };
    // All minions ask for the same environments, so checking one is enough.
    if let Some(context) = minions.contexts.first() {
        check_environments(context)?;
    }
    Ok((local, minions))
}

enum CompileOutcome {
    Compiled {
        text: Result<String, Diagnostic>,
        warnings: Vec<Diagnostic>,
    },
    /// The compile read these grains, which are not known. It took them as absent, so its result is not printed.
    UnknownGrains(Vec<Text>),
}

fn compile_one(
    args: &Args,
    context: &CompileContext,
    renderer: &Arc<Renderer>,
    series: &SharingWriter,
) -> CompileOutcome {
    let compiled = pillar::compile(context, renderer);
    if !compiled.dependencies.unknown_grains.is_empty() {
        return CompileOutcome::UnknownGrains(compiled.dependencies.unknown_grains);
    }
    let pillar = pillar_of(&compiled, context);
    // A second reference would make the writer take this for a pillar that minions share, and keep its text.
    drop(compiled.pillar);
    let text = pillar.and_then(|pillar| {
        let missing = |key| {
            let hint = suggest::key_hint(&pillar, key, &args.delimiter, "leave --key out to see what it has");
            Diagnostic::new(format!("the pillar has no key {key:?}; {hint}")).with_kind(ErrorKind::NoSuchKey)
        };
        let value = match &args.key {
            Some(key) => lookup::find(&pillar, key, &args.delimiter).cloned().ok_or_else(|| missing(key))?,
            None => pillar,
        };
        let labelled =
            |value| Map::from_iter([("id", Value::Str(context.grains.id.clone())), ("pillar", value)]).into();
        Ok(match (args.output, args.all) {
            (Output::Json, false) => printable_json(json::dump(&value, Style::PRETTY)?) + "\n",
            (Output::Json, true) => printable_json(series.dump(&labelled(value))?) + "\n",
            (Output::Yaml, false) => printable_yaml(&value),
            (Output::Yaml, true) => format!("---\n{}", printable_yaml(&labelled(value))),
        })
    });
    CompileOutcome::Compiled { text, warnings: compiled.warnings }
}

/// Collects the messages of a run, so that each warning is printed only once.
#[derive(Default)]
struct Report {
    warnings: IndexSet<Diagnostic>,
    unknown_grains: IndexSet<Text>,
    has_failed: bool,
}

impl Report {
    /// Gives the text to print, or prints the error and gives `None`. `id` is given if the run has several minions.
    fn note(&mut self, id: Option<&Text>, outcome: CompileOutcome) -> Option<String> {
        let cause = match outcome {
            CompileOutcome::Compiled { text, warnings } => {
                self.warnings.extend(warnings);
                let error = match text {
                    Ok(text) => return Some(text),
                    Err(error) => error,
                };
                // An unsupported option is both a warning about the site and the compile's error, and is printed only
                // once.
                self.warnings.shift_remove(&error);
                error.with_values()
            }
            CompileOutcome::UnknownGrains(names) => {
                // `finish` names the grains again along with a hint, which is enough if there is only one minion.
                if let Some(id) = id {
                    say("error", format!("{id}: {}", unknown_grains(&names)));
                }
                self.unknown_grains.extend(names);
                return None;
            }
        };
        self.has_failed = true;
        match id {
            Some(id) => say("error", format!("{id}: {cause}")),
            None => say("error", cause),
        }
        None
    }

    fn finish(self, args: &Args, reports: &StoredReports) -> Result<(), CommandFailed> {
        for warning in &self.warnings {
            say("warning", warning.with_values());
        }
        if !self.unknown_grains.is_empty() {
            let hint = how_to_supply(reports, !args.all);
            return Err(format!("{}; {hint}", unknown_grains(&self.unknown_grains)).into());
        }
        if self.has_failed { Err(CommandFailed) } else { Ok(()) }
    }
}
