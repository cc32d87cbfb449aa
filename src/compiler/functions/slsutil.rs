//! The functions `salt['slsutil.*']`, which merge dicts, render and serialize data, and look for files in
//! `file_roots`.

use std::sync::Arc;

use super::data::{merge, update};
use super::{Function, cp, python_required, require_native_options};
use crate::compiler::inputs::Sink;
use crate::compiler::render::context::TemplateContext;
use crate::compiler::render::timestamp::Timestamp;
use crate::compiler::render::{FileRole, RenderJob, Renderers, pipeline};
use crate::jinja::filters::serializers::{refuse_markup, to_json};
use crate::jinja::python::{Args, Dict, KeyOrder, Obj, Optional, Result, budget, error, fail};
use crate::pattern::path;
use crate::tree::{File, Kind};
use crate::value::json::Style;
use crate::value::merge::Strategy;
use crate::value::yaml::Layout;
use crate::value::{DataFormat, Diagnostic, FileName, yaml};

pub(super) fn find(name: &str) -> Option<Function> {
    Some(match name {
        "update" => |_, args| {
            let ([target, later], [is_deep, joins_lists]) =
                args.bind(["dest", "upd"], ["recursive_update", "merge_lists"])?;
            let dict = target.expect_dict()?;
            let later = later.expect_dict()?;
            if is_deep.flag_or(true)? {
                update(dict, later, joins_lists.flag_or(false)?)?;
            } else {
                for (key, value) in later.pairs()? {
                    dict.insert(key, value)?;
                }
            }
            Ok(target)
        },
        "merge" => |_, args| {
            let ([earlier, later], merge_options) = args.bind(["obj_a", "obj_b"], MERGE_OPTIONS)?;
            merge_by(&earlier, &later, &merge_options)
        },
        "merge_all" => |_, args| {
            let ([dicts], merge_options) = args.bind(["lst"], MERGE_OPTIONS)?;
            dicts
                .to_vec()?
                .iter()
                .try_fold(Obj::Dict(Dict::new()), |merged, later| merge_by(&merged, later, &merge_options))
        },
        "renderer" => render,
        "serialize" => |_, args| serialize(args),
        "deserialize" => deserialize,
        "boolstr" => |_, args| {
            let ([value], [yes, no]) = args.bind_keeping_none(["value"], ["true", "false"])?;
            Ok(if value.is_truthy()? { yes.unwrap_or("true".into()) } else { no.unwrap_or("false".into()) })
        },
        "file_exists" => |context, args| exists(context, args, &[Kind::File]),
        "dir_exists" => |context, args| exists(context, args, &[Kind::Folder]),
        "path_exists" => |context, args| exists(context, args, &[Kind::File, Kind::Folder]),
        "findup" => find_up,
        _ => return None,
    })
}

const MERGE_OPTIONS: [&str; 3] = ["strategy", "renderer", "merge_lists"];

fn merge_by(earlier: &Obj, later: &Obj, [strategy, renderer, joins_lists]: &[Option<Obj>; 3]) -> Result<Obj> {
    let strategy = strategy.str_or("smart")?;
    let aggregates = Strategy::named(strategy, renderer.str_or("yaml")?, false) == Strategy::Aggregate;
    merge(earlier, later, if aggregates { "aggregate" } else { strategy }, joins_lists.flag_or(false)?)
}

/// `slsutil.renderer`. What it reads is recorded as read by the calling template.
fn render(context: &TemplateContext, mut args: Args) -> Result<Obj> {
    let mut keywords =
        Args { named: args.take_all_but(&["path", "string", "default_renderer"]), ..Args::default() };
    let ([], [path, text, default]) = args.bind([], ["path", "string", "default_renderer"])?;
    let env = keywords.take("saltenv").or(Some("base".into()));
    let sls = keywords.take("sls");
    let file = match (path.flag_or(false)?, text.flag_or(false)?) {
        (true, false) => cp::locate(context, path.str_or("")?, &env)?,
        (false, true) => {
            context.inputs.check_injection(text.str_or("")?, Sink::Template)?;
            Some(Arc::new(File::new(FileName::standalone(":string:".as_ref()), text.str_or("")?.into())))
        }
        _ => fail!("it takes either a `path` or a `string`"),
    };
    let Some(file) = file else {
        context.inputs.warn("`slsutil.renderer` is given a file that does not exist, and gives `{}`, as in Salt; check the path");
        return Ok(Obj::Dict(Dict::new()));
    };
    // Salt drops `env`, an old name for `saltenv`, and makes each key of `context` a variable.
    keywords.take("env");
    if let Some(Obj::Dict(more)) = keywords.take("context") {
        keywords.named.extend(
            more.pairs()?.into_iter().filter_map(|(name, value)| Some((name.as_str()?.into(), value))),
        );
    }
    let settings = context.inputs.settings();
    let renderers = Renderers {
        default: default.str_or("jinja|yaml")?,
        allowed: &settings.renderer_whitelist,
        forbidden: &settings.renderer_blacklist,
    };
    let job = RenderJob {
        sls: sls.str_or("")?,
        ..RenderJob::new(&file, env.str_or("")?, FileRole::SlsutilRenderer(renderers))
    };
    context.write_back_changes()?;
    budget::spend(file.bytes.len() / 2)?;
    // The memo knows neither a template's objects nor a string, which is likely made for one minion.
    let rendered = budget::descend(|| match keywords.named.is_empty() && path.flag_or(false)? {
        true => Ok(context.renderer.render_inside(&context.inputs, &job)?),
        false => Ok(pipeline::run(&context.renderer, &context.inputs, &job, &keywords.named)?),
    });
    // An error in a string has no file of its own, so it is placed at the call.
    rendered.map(|data| Obj::thaw(&data)).map_err(|error| match &error.file {
        Some(name) if name.path == ":string:" => {
            let cause = format!("line {} of the string: {}", error.line.unwrap_or(1), error.cause);
            Box::new(Diagnostic::new(cause).with_kind(error.kind))
        }
        _ => error,
    })
}

fn serialize(mut args: Args) -> Result<Obj> {
    let mut options = Args { named: args.take_all_but(&["serializer", "obj"]), ..Args::default() };
    let ([format, value], []) = args.bind(["serializer", "obj"], [])?;
    match format.expect_str()? {
        "json" => {
            require_native_options(&mut options, &["indent", "sort_keys", "ensure_ascii", "separators"])?;
            let ([], [indent, sorts, ascii_only, separators]) =
                options.bind([], ["indent", "sort_keys", "ensure_ascii", "separators"])?;
            let style = Style {
                sort_keys: sorts.flag_or(false)?,
                ascii_only: ascii_only.flag_or(false)?,
                ..Style::PYTHON
            };
            Obj::text(to_json(&value, indent, separators, style)?)
        }
        "yaml" => {
            let flow = options.take("default_flow_style").filter(|flow| !flow.is_none());
            let sorts = options.take("sort_keys");
            let allows_unicode = options.take("allow_unicode").flag_or(false)?;
            require_native_options(&mut options, &[])?;
            refuse_markup(&value)?;
            let data = value.freeze_for_yaml(if sorts.flag_or(true)? {
                KeyOrder::Sorted
            } else {
                KeyOrder::AsInserted
            })?;
            let layout = Layout {
                flow: flow.map(|flow| flow.is_truthy()).transpose()?,
                anchors: true,
                escapes_unicode: !allows_unicode,
            };
            let text = yaml::dump(&data, layout);
            Obj::text(text.strip_suffix("\n...\n").or(text.strip_suffix('\n')).unwrap_or(&text))
        }
        other => Err(other_serializer(other)),
    }
}

fn deserialize(context: &TemplateContext, mut args: Args) -> Result<Obj> {
    require_native_options(&mut args, &["serializer", "stream_or_string"])?;
    let ([format, text], []) = args.bind(["serializer", "stream_or_string"], [])?;
    let format = match format.expect_str()? {
        "json" => DataFormat::Json,
        "yaml" if matches!(text, Obj::Markup(_)) => {
            fail!("Salt cannot load what `yaml`, `json` or `e` gave; add `~ ''` to make it plain text")
        }
        "yaml" => DataFormat::PlainYaml,
        "toml" => DataFormat::Toml,
        other => return Err(other_serializer(other)),
    };
    let text = match text.as_str() {
        Some(text) => text,
        None => str::from_utf8(text.expect_bytes()?).map_err(|_| error!("the bytes are not UTF-8 text"))?,
    };
    budget::spend(text.len() / 2)?;
    let parsed = format.parse_shared(text).map_err(|error| error.in_text("the text"))?;
    if !parsed.has_timestamps {
        return Ok(Obj::thaw(&parsed.data));
    }
    Obj::thaw_with(&parsed.data, &|text| match yaml::as_typed_text(text) {
        Some(spelling) => Timestamp::parse(&context.inputs, spelling).map(Obj::object),
        None => Ok(Obj::Str(text.clone())),
    })
}

fn other_serializer(name: &str) -> crate::jinja::python::Error {
    python_required(format!("the serializer `{name}`, if Salt has it,"))
}

fn exists(context: &TemplateContext, args: Args, kinds: &[Kind]) -> Result<Obj> {
    let ([name], [env]) = args.bind(["path"], ["saltenv"])?;
    is_served(context, name.expect_str()?, env.str_or("base")?, kinds).map(Obj::Bool)
}

/// Whether `file_roots` has `name` as one of `kinds`. Salt looks the name up in a list of paths, so it is found only
/// in its normal form, without `./` or a doubled slash.
fn is_served(context: &TemplateContext, name: &str, env: &str, kinds: &[Kind]) -> Result<bool> {
    let is_normalized = !name.is_empty() && path::below_root(name).as_deref() == Some(name);
    for root in cp::file_roots(context, env)?.iter().filter(|_| is_normalized) {
        if context
            .inputs
            .kind_of(&path::join([root.as_str(), name]))?
            .is_some_and(|kind| kinds.contains(&kind))
        {
            return Ok(true);
        }
    }
    Ok(false)
}

fn find_up(context: &TemplateContext, args: Args) -> Result<Obj> {
    let ([start, names], [env]) = args.bind(["startpath", "filenames"], ["saltenv"])?;
    let is_there = |name: &str| is_served(context, name, env.str_or("base")?, &[Kind::File, Kind::Folder]);
    let start = if start.is_truthy()? { path::normalize(start.expect_str()?) } else { String::new() };
    if !start.is_empty() && !is_there(&start)? {
        fail!(MissingFile, "`file_roots` has no {start}; start from a folder that it has");
    }
    let names = if names.is_list() { names.to_vec()? } else { vec![names] };
    for folder in std::iter::successors(Some(start.as_str()), |folder| {
        (!folder.is_empty()).then(|| path::split(folder).0)
    }) {
        for name in &names {
            let candidate =
                path::normalize(&path::join([folder, name.expect_str()?.trim_start_matches('/')]));
            if is_there(&candidate)? {
                return Obj::text(candidate);
            }
        }
    }
    fail!(MissingFile, "no folder from there up has such a file; create one")
}
