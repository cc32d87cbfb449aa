//! Chooses a file's renderers, from its shebang or the `renderer` option, and runs them.

use std::rc::Rc;

use super::Job;
use super::context::Context;
use super::jinja::{self, Output};
use super::python::budget;
use crate::config::Settings;
use crate::inputs::Inputs;
use crate::value::{Diagnostic, Locate, ParseError, Value, decode_text, json, toml, yaml};

type Load = fn(&str, Locate) -> Result<Value, ParseError>;

enum Renderer {
    Jinja,
    Data(Load),
}

/// To add a renderer, add it here.
fn find(name: &str) -> Option<Renderer> {
    Some(match name {
        "jinja" => Renderer::Jinja,
        "yaml" => Renderer::Data(|text, locate| yaml::load(text, locate).map(or_empty)),
        "yamlex" => Renderer::Data(|text, locate| yaml::load_yamlex(text, locate).map(or_empty)),
        "json" => Renderer::Data(load_json),
        "toml" => Renderer::Data(toml::load),
        _ => return None,
    })
}

pub(super) fn run(inputs: &Rc<Inputs>, job: &Job) -> Result<Value, Diagnostic> {
    let file = &job.file.name;
    let source = decode_text(&job.file.bytes).map_err(|error| error.in_file(file))?;
    if source.trim().is_empty() {
        return Ok(Value::empty_map());
    }
    let shebang =
        source.lines().next().and_then(|line| line.strip_prefix("#!")).filter(|line| !line.starts_with('/'));
    let refused = |cause: String| Diagnostic { line: shebang.map(|_| 1), ..Diagnostic::in_file(file, cause) };
    let mut renderers = renderers(shebang.unwrap_or(&inputs.settings().renderer).trim(), inputs.settings())
        .map_err(refused)?;
    let Some(Renderer::Data(load)) = renderers.pop() else {
        return Err(refused("the renderers end in text, not data; end them with `yaml` or `json`".into()));
    };
    let mut rendered: Option<Output> = None;
    for renderer in renderers {
        let Renderer::Jinja = renderer else {
            return Err(refused("only the last renderer can read data; write it as in `jinja|yaml`".into()));
        };
        rendered = Some(run_jinja(inputs, job, rendered.as_ref().map_or(&source, |output| &output.text))?);
    }
    match rendered {
        None => load(&source, &|line| Some(file.line(line))).map_err(|error| error.in_file(file)),
        Some(output) => load(&output.text, &|line| output.origin(line)).map_err(|error| {
            Diagnostic::at(output.origin(error.line).as_ref(), error.cause).or_at(Some(&file.line(1)))
        }),
    }
}

fn run_jinja(inputs: &Rc<Inputs>, job: &Job, text: &str) -> Result<Output, Diagnostic> {
    let settings = inputs.settings();
    let options = if job.sls.is_empty() { &settings.top_jinja_options } else { &settings.sls_jinja_options };
    let rendered = budget::with_fresh(settings.allow_undefined, || {
        let context = Context::new(inputs, job);
        let output = jinja::render(text, &job.file.name, options, &context)?;
        context.keep_changes().map(|()| output)
    });
    rendered.map_err(|error| Diagnostic { file: error.file.or(Some(job.file.name.clone())), ..*error })
}

fn renderers(pipe: &str, settings: &Settings) -> Result<Vec<Renderer>, String> {
    // `yaml_jinja` is the old spelling of `jinja|yaml`.
    let names: Vec<&str> = match pipe.split_once('_') {
        Some((data @ ("yaml" | "json" | "yamlex"), template)) if !pipe.contains('|') => vec![template, data],
        _ => pipe.split('|').map(|part| part.split_whitespace().next().unwrap_or_default()).collect(),
    };
    let is_listed = |list: &[String], name: &str| list.iter().any(|listed| listed == name);
    let is_allowed = |name: &&str| {
        (settings.renderer_whitelist.is_empty() || is_listed(&settings.renderer_whitelist, name))
            && !is_listed(&settings.renderer_blacklist, name)
    };
    let missing =
        |name| format!("pillard has no renderer `{name}`; it has jinja, yaml, yamlex, json and toml");
    names.into_iter().filter(is_allowed).map(|name| find(name).ok_or_else(|| missing(name))).collect()
}

fn or_empty(data: Value) -> Value {
    if data.is_truthy() { data } else { Value::empty_map() }
}

fn load_json(text: &str, locate: Locate) -> Result<Value, ParseError> {
    // The shebang goes, and its newline stays so that lines keep their numbers.
    let text = if text.starts_with("#!") { text.trim_start_matches(|c| c != '\n') } else { text };
    if text.trim().is_empty() { Ok(Value::empty_map()) } else { json::load(text, locate) }
}
