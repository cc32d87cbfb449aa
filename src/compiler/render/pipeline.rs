//! Chooses a file's renderers, from its shebang or the `renderer` option, and runs them.
//!
//! A pipe such as `jinja|yaml|gpg` is a list of steps, each of which hands a [`Stage`] to the next: text or data. The
//! renderers in [`find`] are native. Any other, or one that a custom module replaces, runs in Python.
//!
//! Text from Jinja keeps the template line that each of its lines came from, so that the keys and the errors of the
//! YAML in it point to the template.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use smol_str::ToSmolStr;

use super::context::TemplateContext;
use super::{FileRole, RenderJob, Renderer, Renderers, gpg};
use crate::compiler::functions::cp;
use crate::compiler::inputs::python::{Request, wire};
use crate::compiler::inputs::{Inputs, Sink};
use crate::jinja;
use crate::jinja::python::{Obj, budget, placeholder};
use crate::jinja::{Output, python};
use crate::value::{
    Diagnostic, ErrorKind, Locate, Map, Origin, ParseError, SharedText, Text, Value, json, toml, yaml,
};

/// Parses text, given its constant parts. `Locate` gives the origin of each of its lines.
type Load = fn(&str, &[yaml::Constant], Locate) -> Result<Value, ParseError>;

pub(super) enum NativeRenderer {
    Jinja,
    Gpg,
    /// A parser whose text is also checked for YAML lints.
    Yaml(Load),
    Data(Load),
}

/// The native renderer of this name. To add a renderer, add it here.
pub(super) fn find(name: &str) -> Option<NativeRenderer> {
    Some(match name {
        "jinja" => NativeRenderer::Jinja,
        "gpg" => NativeRenderer::Gpg,
        "yaml" => NativeRenderer::Yaml(|text, constants, locate| {
            yaml::load_rendered(text, constants, locate, true).map(or_empty)
        }),
        "yamlex" => NativeRenderer::Yaml(|text, _, locate| yaml::load_yamlex(text, locate).map(or_empty)),
        "json" => NativeRenderer::Data(|text, _, locate| load_json(text, locate)),
        "toml" => NativeRenderer::Data(|text, _, locate| toml::load(text, locate)),
        _ => return None,
    })
}

/// What one renderer hands to the next.
enum Stage {
    /// Salt passes the file, and Jinja's output, as a stream. Other text it passes as a string.
    Text {
        text: Output,
        is_stream: bool,
    },
    Data(Value),
}

struct Pipeline<'a> {
    renderer: &'a Arc<Renderer>,
    inputs: &'a Rc<Inputs>,
    job: &'a RenderJob<'a>,
    keywords: &'a [(Text, Obj)],
}

/// Renders the job's file, without the memo. `keywords` are further variables for the template.
pub fn run(
    renderer: &Arc<Renderer>,
    inputs: &Rc<Inputs>,
    job: &RenderJob,
    keywords: &[(Text, Obj)],
) -> Result<Value, Diagnostic> {
    let pipeline = Pipeline { renderer, inputs, job, keywords };
    let file = &job.file.name;
    let settings = inputs.settings();
    let source = job.file.text().map_err(|error| error.in_file(file))?;
    let result = match job.role {
        FileRole::StackConfig => pipeline.run_jinja(source).map(|output| stack_items(output.as_str())),
        FileRole::StackFile { .. } => {
            let load: Load = |text, constants, locate| yaml::load_rendered(text, constants, locate, false);
            pipeline.run_jinja(source).and_then(|output| pipeline.load_yaml(load, &output))
        }
        _ if source.trim().is_empty() => Ok(Value::empty_map()),
        FileRole::SlsutilRenderer(renderers) | FileRole::FileTreeTemplate(renderers) => {
            pipeline.run_keeping_line_ends(source, renderers)
        }
        FileRole::Pillar => {
            let renderers = Renderers {
                default: &settings.renderer,
                allowed: &settings.renderer_whitelist,
                forbidden: &settings.renderer_blacklist,
            };
            pipeline.run(source, renderers)
        }
    };
    result.map_err(|error| Diagnostic { file: error.file.or(Some(file.clone())), ..error })
}

/// Passes data through one renderer, as `decrypt_pillar` does.
pub fn apply_renderer(inputs: &Inputs, name: &str, data: &Value) -> Result<Value, Diagnostic> {
    if name == "gpg" {
        return gpg::decrypt_tree(inputs, data);
    }
    let keywords = Map::from_iter([("saltenv", "base".into()), ("sls", "".into()), ("tmplpath", "".into())]);
    call_python_renderer(inputs, name, Stage::Data(data.clone()), "", keywords)
        .map(|(stage, _)| stage.into_value())
}

impl Pipeline<'_> {
    /// Like [`Self::run`], but a file with CRLF that renders to text keeps its CRLF, as in Salt. It is likely meant
    /// for a Windows minion.
    fn run_keeping_line_ends(
        &self,
        source: &Arc<SharedText>,
        renderers: Renderers,
    ) -> Result<Value, Diagnostic> {
        let bytes = &self.job.file.bytes;
        // `file_tree` has cut the LF of the last line, which leaves half of a CRLF.
        let cut = bytes.ends_with(b"\r").then(|| SharedText::new(&source[..source.len() - 1]));
        Ok(match self.run(cut.as_ref().unwrap_or(source), renderers)? {
            Value::Str(text) if bytes.windows(2).any(|pair| pair == b"\r\n") && !text.contains("\r\n") => {
                text.replace('\n', "\r\n").as_str().into()
            }
            data => data,
        })
    }

    fn run(&self, source: &Arc<SharedText>, renderers: Renderers) -> Result<Value, Diagnostic> {
        let shebang = source.strip_prefix("#!").map(|rest| rest.lines().next().unwrap_or_default());
        let shebang = shebang.filter(|line| !line.starts_with('/'));
        let first_line = shebang.map(|_| self.job.file.name.line(1));
        let steps = parse_pipe(shebang.unwrap_or(renderers.default).trim(), renderers);
        let mut stage = Stage::Text { text: Output::of_shared(source), is_stream: true };
        for &(name, arguments) in &steps {
            stage = self
                .step(name, arguments, stage, source)
                .map_err(|error| error.or_at(first_line.as_ref()))?;
        }
        match (stage, self.job.role) {
            (Stage::Text { is_stream: true, .. }, FileRole::Pillar) => Err(Diagnostic::at(
                first_line.as_ref(),
                "the renderers end in text, not data; end them with `yaml` or `json`",
            )
            .with_kind(ErrorKind::RenderPipe)),
            _ if steps.is_empty() => Ok(Value::empty_map()),
            (stage, _) => Ok(stage.into_value()),
        }
    }

    /// Runs one renderer. `source` is the file's text before any renderer.
    fn step(&self, name: &str, arguments: &str, stage: Stage, source: &str) -> Result<Stage, Diagnostic> {
        // An earlier renderer may have printed a grain into what this one will run.
        if let (Stage::Text { text, .. }, "jinja" | "mako") = (&stage, name)
            && !std::ptr::eq(text.as_str(), source)
            && text.as_str() != source
        {
            self.inputs.check_injection(text.as_str(), Sink::Template)?;
        }
        let refused = |cause: &str| Err(Diagnostic::new(cause).with_kind(ErrorKind::RenderPipe));
        match (find(name).filter(|_| !self.inputs.modules().has_module("renderers", name)), stage) {
            (None, stage) => self.run_python_step(name, arguments, stage, source),
            (Some(NativeRenderer::Gpg), Stage::Data(data)) => {
                gpg::decrypt_tree(self.inputs, &data).map(Stage::Data)
            }
            (Some(NativeRenderer::Gpg), Stage::Text { mut text, .. }) => {
                match gpg::decrypt_tree(self.inputs, &Value::Str(text.to_text()))? {
                    Value::Str(plain) => {
                        text.replace_text(plain.into());
                        Ok(Stage::Text { text, is_stream: false })
                    }
                    binary => Ok(Stage::Data(binary)),
                }
            }
            (Some(_), Stage::Data(_)) => refused(&format!(
                "`{name}` reads text, and is given data; put it earlier, as in `jinja|yaml|gpg`"
            )),
            (Some(NativeRenderer::Yaml(load)), Stage::Text { text, .. }) => {
                self.load_yaml(load, &text).map(Stage::from_value)
            }
            (Some(NativeRenderer::Data(load)), Stage::Text { text, .. }) => {
                self.load(load, &text).map(Stage::from_value)
            }
            (Some(NativeRenderer::Jinja), Stage::Text { text, is_stream }) => match arguments {
                "" if !is_stream => {
                    refused("Salt takes the text before `jinja` for a file's name; write `jinja -s`")
                }
                "" | "-s" => self.run_jinja(text.as_str()).map(|text| Stage::Text { text, is_stream: true }),
                _ => refused("`jinja` has no option but `-s`; remove the others"),
            },
        }
    }

    /// The file and line that produced a line of `text`.
    fn locate(&self, text: &Output, line: u32) -> Option<Origin> {
        if text.has_origins() { text.origin(line) } else { Some(self.job.file.name.line(line)) }
    }

    fn load_yaml(&self, load: Load, text: &Output) -> Result<Value, Diagnostic> {
        if self.inputs.with_trace(|trace| trace.reports_lints) == Some(true) {
            for (line, cause) in yaml::lints(text.as_str()) {
                self.inputs.add_warning(
                    Diagnostic::at(self.locate(text, line).as_ref(), cause).with_kind(ErrorKind::YamlLint),
                );
            }
        }
        self.load(load, text)
    }

    fn load(&self, load: Load, text: &Output) -> Result<Value, Diagnostic> {
        let file = &self.job.file.name;
        let locate = |line| self.locate(text, line);
        load(text.as_str(), text.constants(), &locate).or_else(|error| {
            let cause =
                match placeholder::with_lines_as_keys(text.as_str()).map(|text| load(&text, &[], &locate)) {
                    Some(Ok(data)) => return Ok(data),
                    Some(Err(_)) => *placeholder::value_unknown(),
                    None => Diagnostic::new(error.cause).with_kind(error.kind),
                };
            Err(cause.or_at(locate(error.line).as_ref()).or_at(Some(&file.line(1))))
        })
    }

    fn run_jinja(&self, text: &str) -> Result<Output, Diagnostic> {
        let context = TemplateContext::new(self.renderer, self.inputs, self.job);
        let settings = self.inputs.settings();
        let options =
            if self.job.sls.is_empty() { &settings.top_jinja_options } else { &settings.sls_jinja_options };
        let allows_undefined = settings.allow_undefined || context.is_stack();
        let rendered: python::Result<Output> = budget::allowing_undefined(allows_undefined, || {
            let mut variables = context.variables(self.job)?;
            let defaults = self.thaw_defaults();
            variables.extend_from_slice(&defaults);
            variables.extend_from_slice(self.keywords);
            let output = jinja::render(text, self.job.file, options, context.clone(), variables)?;
            cp::refuse_printed_paths(&context, output.as_str())?;
            // Only a value with an address, such as a list or a dict, can have been changed in place.
            for (name, value) in defaults.iter().filter(|(_, value)| value.address().is_some()) {
                self.write_back_default(name, value.freeze()?);
            }
            context.write_back_changes()?;
            Ok(output)
        });
        rendered
            .map_err(|error| Diagnostic { file: error.file.or(Some(self.job.file.name.clone())), ..*error })
    }

    /// Mutable copies of the include's `defaults`, as variables for the template.
    fn thaw_defaults(&self) -> Vec<(Text, Obj)> {
        let Some(defaults) = self.job.defaults else { return Vec::new() };
        defaults.borrow().iter().map(|(name, value)| (name.to_smolstr(), Obj::thaw(value))).collect()
    }

    /// Passes on what this file has made of one of its `defaults`, if it has changed it in place.
    fn write_back_default(&self, name: &str, current: Value) {
        let Some(mut defaults) = self.job.defaults.map(RefCell::borrow_mut) else { return };
        if matches!(defaults.field(name), Some(given @ (Value::List(_) | Value::Map(_))) if !given.is_identical(&current))
        {
            Arc::make_mut(&mut defaults).insert(name, current);
        }
    }

    fn run_python_step(
        &self,
        name: &str,
        arguments: &str,
        stage: Stage,
        source: &str,
    ) -> Result<Stage, Diagnostic> {
        let job = self.job;
        let mut keywords = job.defaults.map(|defaults| Map::clone(&defaults.borrow())).unwrap_or_default();
        for (name, value) in self.keywords {
            keywords.insert(name.as_str(), value.freeze().map_err(|error| *error)?);
        }
        let standard_keywords =
            [("saltenv", job.env), ("sls", job.sls), ("tmplpath", &job.file.name.to_string())];
        keywords.update(&standard_keywords.into_iter().map(|(name, text)| (name, text.into())).collect());
        if !arguments.is_empty() {
            keywords.insert("argline", arguments.into());
        }
        if matches!(job.role, FileRole::Pillar) {
            keywords.insert("_pillar_rend", Value::Bool(true));
        }
        let (mut stage, keywords) = call_python_renderer(self.inputs, name, stage, source, keywords)?;
        for (name, value) in keywords.iter() {
            self.write_back_default(&name.to_string(), value.clone());
        }
        if let Stage::Data(Value::Map(data)) = &mut stage {
            Arc::make_mut(data).place_at(&job.file.name.line(1));
        }
        Ok(stage)
    }
}

/// Runs one renderer in Python. It also gives the keywords back, since the renderer may have changed them in place.
fn call_python_renderer(
    inputs: &Inputs,
    name: &str,
    stage: Stage,
    source: &str,
    keywords: Map,
) -> Result<(Stage, Arc<Map>), Diagnostic> {
    let is_stream = Value::Bool(matches!(stage, Stage::Text { is_stream: true, .. }));
    let arguments =
        [name.into(), stage.into_value(), is_stream, Value::Bytes(source.as_bytes().into()), keywords.into()];
    let what = &format!("the renderer `{name}`");
    let reply = inputs.ask_python(Request {
        what,
        operation: "render",
        arguments: arguments.iter().map(wire::encode).collect(),
    })?;
    let reply = wire::decode(&reply)?;
    let [result, is_stream, Value::Map(keywords)] = reply.one_or_many() else {
        return Err(Diagnostic::new("Python's answer is malformed").with_kind(ErrorKind::PythonFailed));
    };
    let stage = match result {
        Value::Str(text) => {
            Stage::Text { text: Output::of_text(text.to_string()), is_stream: is_stream.is_truthy() }
        }
        data => Stage::Data(data.clone()),
    };
    Ok((stage, keywords.clone()))
}

impl Stage {
    fn from_value(value: Value) -> Self {
        match value {
            Value::Str(text) => Self::Text { text: Output::of_text(text.into()), is_stream: false },
            data => Self::Data(data),
        }
    }

    fn into_value(self) -> Value {
        match self {
            Self::Text { text, .. } => Value::Str(text.to_text()),
            Self::Data(data) => data,
        }
    }
}

/// The name and the arguments of each renderer in `pipe`. Those that are not allowed are skipped without an error.
fn parse_pipe<'a>(pipe: &'a str, renderers: Renderers) -> Vec<(&'a str, &'a str)> {
    // `yaml_jinja` is the old spelling of `jinja|yaml`.
    let parts: Vec<&str> = match pipe.split_once('_') {
        Some((data @ ("yaml" | "json" | "yamlex"), template @ ("jinja" | "mako" | "wempy"))) => {
            vec![template, data]
        }
        _ if pipe.is_empty() => Vec::new(),
        _ => pipe.split('|').map(str::trim).collect(),
    };
    let is_listed = |list: &[String], name: &str| list.iter().any(|listed| listed == name);
    let is_allowed = |(name, _): &(&str, &str)| {
        (renderers.allowed.is_empty() || is_listed(renderers.allowed, name))
            && !is_listed(renderers.forbidden, name)
    };
    let split =
        |part: &'a str| part.split_once(' ').map_or((part, ""), |(name, arguments)| (name, arguments.trim()));
    parts.into_iter().map(split).filter(is_allowed).collect()
}

/// A stack's config is a YAML list, or else has a path on each line.
fn stack_items(text: &str) -> Value {
    let list = yaml::load(text, &|_| None).ok().filter(|items| items.as_list().is_some());
    list.unwrap_or_else(|| Vec::from_iter(text.lines().map(Value::from)).into())
}

fn or_empty(data: Value) -> Value {
    if data.is_truthy() { data } else { Value::empty_map() }
}

fn load_json(text: &str, locate: Locate) -> Result<Value, ParseError> {
    // The shebang goes, and its newline stays so that lines keep their numbers.
    let text = if text.starts_with("#!") { text.trim_start_matches(|c| c != '\n') } else { text };
    if text.trim().is_empty() { Ok(Value::empty_map()) } else { json::load(text, locate) }
}
