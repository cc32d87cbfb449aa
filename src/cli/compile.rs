//! `pillard compile`

use std::path::PathBuf;
use std::sync::Arc;

use clap::builder::NonEmptyStringValueParser;
use indexmap::IndexSet;
use rayon::prelude::*;

use super::environments::EnvironmentArgs;
use super::local::{Local, warn_of_unknown_grains};
use super::site::SiteArgs;
use super::terminal::{Progress, print_data};
use super::{Refused, say};
use crate::inputs::World;
use crate::pillar::{self, check_environments, site_warnings};
use crate::render::Renderer;
use crate::source::Vigilance;
use crate::value::json::{self, Series, Style};
use crate::value::yaml::{self, Layout};
use crate::value::{Diagnostic, Map, Text, Value, lookup, suggest};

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

    /// A YAML or JSON file of the minion's grains, in place of the inventory's
    #[arg(long, value_name = "FILE")]
    grains: Option<PathBuf>,

    #[command(flatten)]
    environments: EnvironmentArgs,

    /// Print this value alone, as in users:deploy:groups:0
    #[arg(long)]
    key: Option<String>,

    /// What stands between the steps of --key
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

pub fn run(args: &Args) -> Result<(), Refused> {
    let vigilance = if args.all { Vigilance::ReadOnce } else { Vigilance::ReadOnUse };
    let local = Local::open(&args.site, &args.environments, vigilance, |service| {
        _ = service.inventory.take_if(|_| args.grains.is_some())
    })?;
    let worlds = match &args.id {
        Some(id) => vec![local.minion(id, args.grains.as_deref())?],
        None if local.snapshot.inventory.fingerprint.is_some() => local.inventory(),
        None => {
            return Err("--all needs an inventory; set `inventory` under `pillard:` in the configuration, or PILLARD_INVENTORY".into());
        }
    };
    worlds.first().map_or(Ok(()), check_environments)?;

    let (renderer, progress) = (pillar::new_renderer(), Progress::new(worlds.len()));
    let warnings = site_warnings(&local.snapshot, local.service().python.is_some()).into_iter().collect();
    let mut report = Report { warnings, ..Report::default() };
    let series = Series::default();
    // Batches keep the output in order without holding all of it.
    for batch in worlds.chunks(256) {
        let results: Vec<_> = match batch {
            [only] => vec![compile_one(args, only, &renderer, &series)],
            _ => batch.par_iter().map(|world| compile_one(args, world, &renderer, &series)).collect(),
        };
        let texts = (batch.iter().zip(results))
            .filter_map(|(world, result)| report.note(args.all.then_some(&world.grains.id), result));
        if !progress.aside(|| print_data(texts.collect::<Vec<_>>().concat()))? {
            break;
        }
        progress.advance(batch.len());
    }
    drop(progress);
    report.finish()
}

struct Outcome {
    text: Result<String, Diagnostic>,
    warnings: Vec<Diagnostic>,
    unknown_grains: Vec<Text>,
}

fn compile_one(args: &Args, world: &World, renderer: &Arc<Renderer>, series: &Series) -> Outcome {
    let compiled = pillar::compile(world, renderer);
    let text = compiled.pillar.and_then(|pillar| {
        let missing = |key| {
            let hint = suggest::key_hint(&pillar, key, &args.delimiter, "leave --key out to see what it has");
            Diagnostic::new(format!("the pillar has no key {key:?}; {hint}"))
        };
        let found = args
            .key
            .as_ref()
            .map(|key| lookup::find(&pillar, key, &args.delimiter).cloned().ok_or_else(|| missing(key)));
        let value = found.unwrap_or(Ok(pillar))?;
        let labelled =
            |value| Map::from_iter([("id", Value::Str(world.grains.id.clone())), ("pillar", value)]).into();
        let as_yaml = |value| yaml::dump(&value, Layout { flow: Some(false), ..Layout::default() });
        Ok(match (args.output, args.all) {
            (Output::Json, false) => json::dump(&value, Style::FOR_PEOPLE)? + "\n",
            (Output::Json, true) => series.dump(&labelled(value))? + "\n",
            (Output::Yaml, false) => as_yaml(value),
            (Output::Yaml, true) => format!("---\n{}", as_yaml(labelled(value))),
        })
    });
    Outcome { text, warnings: compiled.warnings, unknown_grains: compiled.record.unknown_grains }
}

/// The messages of a run, with each warning said once.
#[derive(Default)]
struct Report {
    warnings: IndexSet<Diagnostic>,
    unknown_grains: IndexSet<Text>,
    has_failed: bool,
}

impl Report {
    /// Gives the text to print, or says why there is none.
    fn note(&mut self, id: Option<&Text>, outcome: Outcome) -> Option<String> {
        self.warnings.extend(outcome.warnings);
        self.unknown_grains.extend(outcome.unknown_grains);
        let said = outcome.text.map_err(|error| {
            self.warnings.shift_remove(&error);
            say(
                "error",
                id.map_or_else(|| error.with_values(), |id| format!("{id}: {}", error.with_values())),
            );
        });
        self.has_failed |= said.is_err();
        said.ok()
    }

    fn finish(self) -> Result<(), Refused> {
        self.warnings.iter().for_each(|warning| say("warning", warning.with_values()));
        warn_of_unknown_grains(&self.unknown_grains, "--grains or the inventory");
        if self.has_failed { Err(Refused) } else { Ok(()) }
    }
}
