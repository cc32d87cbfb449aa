//! `salt['cp.*']`: files by a `salt://` name, a path or a URL.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Function, beyond_native, file, http, only_options};
use crate::compiler::render::context::Context;
use crate::jinja::python::{Args, Obj, Optional, Result, error, fail};
use crate::tree::{File, Kind};
use crate::value::Text;

pub(super) fn find(name: &str) -> Option<Function> {
    Some(match name {
        "get_file_str" => |context, args| {
            let ([location], [env]) = args.bind(["path"], ["saltenv"])?;
            text_at(context, location.expect_str()?, &env)
        },
        "get_url" => |context, mut args| {
            only_options(&mut args, &["path", "dest", "saltenv"])?;
            match args.bind_keeping_none(["path"], ["dest", "saltenv"])? {
                ([location], [Some(Obj::None), env]) => text_at(context, location.expect_str()?, &env),
                ([location], [to, env]) if !to.flag_or(false)? => {
                    path_of(context, location.expect_str()?, &env)
                }
                _ => Err(beyond_native("writing a file")),
            }
        },
        "cache_file" => |context, mut args| {
            only_options(&mut args, &["path", "saltenv"])?;
            let ([location], [env]) = args.bind(["path"], ["saltenv"])?;
            path_of(context, location.expect_str()?, &env)
        },
        "list_master" => |context, args| list(context, args, Kind::File),
        "list_master_dirs" => |context, args| list(context, args, Kind::Folder),
        _ => return None,
    })
}

pub(super) fn file_roots(context: &Context, env: &str) -> Result<Vec<String>> {
    check_backends(context).and_then(|()| Ok(context.inputs.file_roots(env)?))
}

pub(super) fn served(context: &Context, env: &str, name: &str) -> Result<Option<Arc<File>>> {
    check_backends(context).and_then(|()| Ok(context.inputs.served_file(env, name)?))
}

fn check_backends(context: &Context) -> Result<()> {
    match context.inputs.settings().serves_only_file_roots {
        true => Ok(()),
        false => Err(beyond_native("`salt://` with a `fileserver_backend` other than `roots`")),
    }
}

fn environment(context: &Context, given: &Option<Obj>) -> Result<Text> {
    if given.flag_or(false)? {
        return Ok(given.str_or("")?.into());
    }
    Ok(context.option("saltenv")?.as_str().unwrap_or("base").into())
}

/// `None` if there is no such file.
pub(super) fn locate(context: &Context, location: &str, env: &Option<Obj>) -> Result<Option<Arc<File>>> {
    match location.strip_prefix("salt://") {
        Some(name) => match name.split_once("?saltenv=") {
            Some((name, env)) => served(context, env, name),
            None => served(context, &environment(context, env)?, name),
        },
        None => Ok(context.inputs.content(local_path(context, location)?)?),
    }
}

fn local_path<'a>(context: &Context, location: &'a str) -> Result<&'a str> {
    match location.strip_prefix("file://").unwrap_or(location) {
        _ if context.inputs.is_in_git(location) => Ok(location),
        path if path.starts_with('/') => Ok(path),
        url if url.contains("://") => Err(beyond_native("downloading to a file")),
        _ => Err(error!("the path is not absolute; begin it with `/` or `salt://`")),
    }
}

fn text_at(context: &Context, location: &str, env: &Option<Obj>) -> Result<Obj> {
    if (location.starts_with("http://") || location.starts_with("https://"))
        && !context.inputs.is_in_git(location)
    {
        return http::download(context, location);
    }
    locate(context, location, env)?.map_or(Ok(false.into()), |found| file::text(&found))
}

/// Salt would copy a served file into its cache, and give the copy's path.
fn path_of(context: &Context, location: &str, env: &Option<Obj>) -> Result<Obj> {
    if !location.starts_with("salt://") {
        return Obj::text(local_path(context, location)?);
    }
    let Some(found) = locate(context, location, env)? else { return Ok(false.into()) };
    let path = Text::from(found.name.to_string());
    let mut given = context.cached_paths.borrow_mut();
    if !given.contains(&path) {
        given.push(path.clone());
    }
    Ok(Obj::Str(path))
}

/// The file's own path is as good as the copy's for reading it, but as a value it would not be Salt's.
pub fn refuse_printed_paths(context: &Context, output: &str) -> Result<()> {
    if context.cached_paths.borrow().iter().any(|path| output.contains(path.as_str())) {
        fail!(
            Unsupported,
            "pillard does not support printing the path that `cp.cache_file` or `cp.get_url` gives, which in Salt is that of a copy \
             on the master; print the `salt://` name, or the text from `cp.get_file_str`"
        );
    }
    Ok(())
}

fn list(context: &Context, args: Args, kind: Kind) -> Result<Obj> {
    let ([], [env, prefix]) = args.bind([], ["saltenv", "prefix"])?;
    let (prefix, mut names) = (prefix.str_or("")?.trim_matches('/'), BTreeSet::new());
    for root in file_roots(context, &environment(context, &env)?)? {
        context.inputs.walk(&root, &mut |path, child, _| {
            let name = path[root.len()..].trim_start_matches('/');
            let is_shown = !context.inputs.settings().ignores_folder(name);
            names.extend(
                (is_shown && child.kind == kind && name.starts_with(prefix)).then(|| name.to_owned()),
            );
            Ok(name.starts_with(prefix) || prefix.starts_with(name))
        })?;
    }
    Obj::texts(names)
}
