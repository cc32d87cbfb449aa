//! What templates and the configuration can ask of Vault.
//!
//! A missing secret and a denial are Vault's answers, and each function treats them as Salt's does. A Vault that
//! cannot be used always refuses the pillar, even where Salt would give the default or add nothing.

use std::sync::Arc;

use super::settings::{Rights, Settings};
use super::{Operation, Request, patterns};
use crate::compiler::Reader;
use crate::compiler::inputs::{Data, Inputs};
use crate::compiler::pillar::{arguments, failed, unknown_data};
use crate::compiler::render::context::TemplateContext;
use crate::config::ExtPillar;
use crate::jinja::python::{Args, Obj, Optional, Result, error, placeholder};
use crate::value::merge::{Strategy, merge};
use crate::value::{Confidential, Diagnostic, ErrorKind, Map, Value, lookup};

/// What Vault says about a path.
enum Found {
    /// It has `data`, and for version 2 of the engine also `metadata`.
    Secret(Arc<Map>),
    Missing,
    Denied,
}

pub(super) fn read_secret(context: &TemplateContext, args: Args) -> Result<Obj> {
    if context.inputs.uses_placeholders() {
        return placeholder::of_call("vault.read_secret", &args);
    }
    let ([path], [key, with_metadata, default, version]) =
        args.bind_keeping_none(["path"], ["key", "metadata", "default", "version"])?;
    let path = path.expect_str()?;
    let version = version.filter(|version| !version.is_none()).map(|version| {
        let number = version.as_int().or_else(|| version.as_str()?.parse().ok());
        number.filter(|number| *number >= 0).ok_or_else(|| version.unexpected("a version's number"))
    });
    let operation = Operation::Read { version: version.transpose()?.filter(|version| *version > 0) };
    let secret = match ask(&context.inputs, Reader::Minion, operation, path)? {
        Found::Secret(secret) => secret,
        other => return default.ok_or_else(|| other.error(path).into()),
    };
    match key.filter(|key| !key.is_none()) {
        Some(key) => {
            let key = key.freeze()?;
            let found = data_of(&secret).get(&key).map(Obj::thaw).or(default);
            let cause = || format!("the secret `{}` has no key `{}`", Confidential(path), Confidential(&key));
            found.ok_or_else(|| error!(LookupFailed, "{}; add it, or pass a `default`", cause()))
        }
        None if with_metadata.flag_or(false)? && secret.field("metadata").is_some() => {
            Ok(Obj::thaw(&Value::Map(secret)))
        }
        None => Ok(Obj::thaw(&Value::Map(data_of(&secret)))),
    }
}

pub(super) fn list_secrets(context: &TemplateContext, args: Args) -> Result<Obj> {
    if context.inputs.uses_placeholders() {
        return placeholder::of_call("vault.list_secrets", &args);
    }
    let ([path], [default, keys_only]) = args.bind_keeping_none(["path"], ["default", "keys_only"])?;
    let path = path.expect_str()?;
    let keys = match ask(&context.inputs, Reader::Minion, Operation::List, path)? {
        Found::Secret(listing) => Obj::thaw(&data_of(&listing).field("keys").cloned().unwrap_or_default()),
        other => return default.ok_or_else(|| other.error(path).into()),
    };
    if keys_only.flag_or(false)? { Ok(keys) } else { Obj::record([("keys", keys)]) }
}

/// `address` is `PATH/KEY` or `PATH?KEY`. If there is no secret at PATH, the first form may name a whole secret.
pub(super) fn sdb_get(inputs: &Inputs, address: &str, reader: Reader) -> Result<Value, Diagnostic> {
    // The pillar without secrets still needs the master's own options, such as a database's password.
    if inputs.is_under_review() || inputs.is_without_secrets() && reader == Reader::Minion {
        return Ok(Value::Str(placeholder::new(&["vault", address])));
    }
    let Some((path, key)) = address.rsplit_once('?').or_else(|| address.rsplit_once('/')) else {
        let cause = "an sdb address for Vault has no key; write it as `sdb://PROFILE/PATH/KEY`";
        return Err(Diagnostic::new(cause).with_kind(ErrorKind::Config));
    };
    let read = |path| match ask(inputs, reader, Operation::Read { version: None }, path)? {
        Found::Secret(secret) => Ok(Some(data_of(&secret))),
        Found::Missing => Ok(None),
        Found::Denied => Err(Found::Denied.error(path)),
    };
    Ok(match read(path)? {
        Some(secret) => secret.field(key).cloned().unwrap_or_default(),
        None if address.contains('?') => Value::Null,
        None => read(address)?.map_or(Value::Null, Value::Map),
    })
}

pub(super) fn ext_pillar(inputs: &Inputs, entry: &ExtPillar) -> Result<Value, Diagnostic> {
    let [path, nesting_key, strategy, joins_lists, _, legacy_path] = arguments(
        entry,
        ["path", "nesting_key", "merge_strategy", "merge_lists", "extra_minion_data", "conf"],
    )?;
    let pattern = path_pattern(&path, &legacy_path)
        .ok_or_else(|| failed(entry, ErrorKind::Config, "it has no path; write `vault: secret/PATH`"))?;
    if inputs.is_without_secrets() {
        return Ok(Value::Null);
    }
    let paths = patterns::expand(pattern, |name, keys| value_for_path(inputs, name, keys))?;
    let mut data = Arc::default();
    if inputs.is_under_review() {
        data = Arc::new(unknown_data(entry, pattern, &Vec::from_iter(paths.iter().map(String::as_str))));
    } else {
        let strategy = merge_strategy(inputs, &strategy, &joins_lists)?;
        for path in &paths {
            if let Found::Secret(secret) =
                ask(inputs, Reader::Minion, Operation::Read { version: None }, path)?
            {
                merge(&mut data, &data_of(&secret), strategy);
            }
        }
    }
    let data = Value::Map(data);
    Ok(if nesting_key.is_truthy() { Map::from_iter([(nesting_key, data)]).into() } else { data })
}

/// The path of an entry, which older configurations write as `path=PATH` among other words.
fn path_pattern<'a>(path: &'a Value, legacy_path: &'a Value) -> Option<&'a str> {
    let words: Vec<_> = legacy_path.as_str().or(path.as_str())?.split_whitespace().collect();
    let alone = || words.first().copied().filter(|_| words.len() == 1 && legacy_path.as_str().is_none());
    words.iter().find_map(|word| word.strip_prefix("path=")).or_else(alone)
}

fn value_for_path(inputs: &Inputs, name: &str, keys: &[Value]) -> Result<Option<Value>, Diagnostic> {
    match (name, keys) {
        ("minion", []) => Ok(Some(inputs.id().into())),
        ("pillar", _) => {
            Ok(lookup::by_keys(&Value::Map(inputs.accumulated(Data::ExtPillarInput)), keys).cloned())
        }
        _ => {
            inputs.warn(&format!(
                "this entry adds nothing, as in Salt, since its path cannot use `{name}`; use `{{minion}}` or `{{pillar[KEY]}}`"
            ));
            Ok(None)
        }
    }
}

/// How the secrets of one entry are merged with each other.
fn merge_strategy(inputs: &Inputs, name: &Value, joins_lists: &Value) -> Result<Strategy, Diagnostic> {
    let name = match name.is_truthy() {
        true => name.clone(),
        false => inputs.key(Data::FunctionOptions, "pillar_source_merging_strategy")?.unwrap_or_default(),
    };
    let joins_lists =
        if *joins_lists == Value::Null { inputs.settings().merge_lists } else { joins_lists.is_truthy() };
    Ok(Strategy::named(name.as_str().unwrap_or("smart"), "yaml", joins_lists))
}

fn ask(inputs: &Inputs, reader: Reader, operation: Operation, path: &str) -> Result<Found, Diagnostic> {
    let path = path.trim_matches('/');
    if path.split('/').any(|step| matches!(step, "." | "..")) || path.contains(['?', '#', '%']) {
        let cause = format!(
            "the path `{}` has `..`, `?`, `#` or `%`, with which it would lead to another; write it out plainly",
            Confidential(path)
        );
        return Err(Diagnostic::new(cause).with_kind(ErrorKind::InjectionRefused));
    }
    let settings = Settings::read(inputs)?;
    let connection = Arc::new(settings.connection()?);
    let rights = match reader {
        Reader::Master => Rights::Master,
        Reader::Minion => match settings.token_spec()? {
            Some(spec) => Rights::Minion(spec),
            None => return Ok(Found::Denied),
        },
    };
    match inputs.look_up("Vault", Request { connection, rights, operation, path: path.into() }) {
        Ok(Value::Map(secret)) => {
            inputs.note_origin(|| (format!("Vault: {path}"), Value::Map(data_of(&secret))));
            Ok(Found::Secret(secret))
        }
        Ok(_) => {
            inputs.note_origin(|| (format!("Vault: {path}, which does not exist"), Value::empty_map()));
            Ok(Found::Missing)
        }
        Err(error) if error.kind == ErrorKind::AccessDenied => {
            inputs.note_origin(|| (format!("Vault: {path}, which is denied"), Value::empty_map()));
            Ok(Found::Denied)
        }
        Err(error) => Err(error),
    }
}

fn data_of(secret: &Map) -> Arc<Map> {
    secret.field("data").and_then(Value::as_map).cloned().unwrap_or_default()
}

impl Found {
    fn error(&self, path: &str) -> Diagnostic {
        let path = Confidential(path);
        let (cause, kind) = match self {
            Self::Denied => (
                format!(
                    "Vault denies this minion `{path}`; check the mount's name, or allow the path in one of its policies"
                ),
                ErrorKind::AccessDenied,
            ),
            _ => (
                format!("Vault has no secret `{path}`; write it, or pass a `default`"),
                ErrorKind::LookupFailed,
            ),
        };
        Diagnostic::new(cause).with_kind(kind)
    }
}
