//! The functions `salt['cp.*']`, which read files by a `salt://` name, a path or a URL. pillard has no file server
//! and no cache of files, so a `salt://` name is read straight from `file_roots`.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Function, file, http, python_required, require_native_options};
use crate::compiler::render::context::TemplateContext;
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
            require_native_options(&mut args, &["path", "dest", "saltenv"])?;
            match args.bind_keeping_none(["path"], ["dest", "saltenv"])? {
                ([location], [Some(Obj::None), env]) => text_at(context, location.expect_str()?, &env),
                ([location], [to, env]) if !to.flag_or(false)? => {
                    path_of(context, location.expect_str()?, &env)
                }
                _ => Err(python_required("writing a file")),
            }
        },
        "cache_file" => |context, mut args| {
            require_native_options(&mut args, &["path", "saltenv"])?;
            let ([location], [env]) = args.bind(["path"], ["saltenv"])?;
            path_of(context, location.expect_str()?, &env)
        },
        "list_master" => |context, args| list(context, args, Kind::File),
        "list_master_dirs" => |context, args| list(context, args, Kind::Folder),
        _ => return None,
    })
}

pub(super) fn file_roots(context: &TemplateContext, env: &str) -> Result<Vec<String>> {
    check_backends(context)?;
    Ok(context.inputs.file_roots(env)?)
}

pub(super) fn served(context: &TemplateContext, env: &str, name: &str) -> Result<Option<Arc<File>>> {
    check_backends(context)?;
    Ok(context.inputs.served_file(env, name)?)
}

fn check_backends(context: &TemplateContext) -> Result<()> {
    match context.inputs.settings().serves_only_file_roots {
        true => Ok(()),
        false => Err(python_required("`salt://` with a `fileserver_backend` other than `roots`")),
    }
}

fn environment(context: &TemplateContext, given: &Option<Obj>) -> Result<Text> {
    if given.flag_or(false)? {
        return Ok(given.str_or("")?.into());
    }
    Ok(context.option("saltenv")?.as_str().unwrap_or("base").into())
}

/// The file at a `salt://` name or an absolute path, or `None` if there is no such file.
pub(super) fn locate(
    context: &TemplateContext,
    location: &str,
    env: &Option<Obj>,
) -> Result<Option<Arc<File>>> {
    match location.strip_prefix("salt://") {
        Some(name) => match name.split_once("?saltenv=") {
            Some((name, env)) => served(context, env, name),
            None => served(context, &environment(context, env)?, name),
        },
        None => Ok(context.inputs.content(local_path(context, location)?)?),
    }
}

fn local_path<'a>(context: &TemplateContext, location: &'a str) -> Result<&'a str> {
    match location.strip_prefix("file://").unwrap_or(location) {
        _ if context.inputs.is_in_git(location) => Ok(location),
        path if path.starts_with('/') => Ok(path),
        url if url.contains("://") => Err(python_required("downloading to a file")),
        _ => Err(error!("the path is not absolute; begin it with `/` or `salt://`")),
    }
}

fn text_at(context: &TemplateContext, location: &str, env: &Option<Obj>) -> Result<Obj> {
    if (location.starts_with("http://") || location.starts_with("https://"))
        && !context.inputs.is_in_git(location)
    {
        return http::download(context, location);
    }
    locate(context, location, env)?.map_or(Ok(false.into()), |found| file::text(&found))
}

/// The local path of a file. Salt would copy a `salt://` file into its cache and give the copy's path. pillard gives
/// the path of the file itself, and notes it for [`refuse_printed_paths`].
fn path_of(context: &TemplateContext, location: &str, env: &Option<Obj>) -> Result<Obj> {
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

/// Refuses a template whose output holds a path from [`path_of`]. Such a path is as good as Salt's for reading the
/// file, but as a value in the pillar it would differ from Salt's.
pub fn refuse_printed_paths(context: &TemplateContext, output: &str) -> Result<()> {
    if context.cached_paths.borrow().iter().any(|path| output.contains(path.as_str())) {
        fail!(
            Unsupported,
            "pillard does not support printing the path that `cp.cache_file` or `cp.get_url` gives, which in Salt is that of a copy \
             on the master; print the `salt://` name, or the text from `cp.get_file_str`"
        );
    }
    Ok(())
}

fn list(context: &TemplateContext, args: Args, kind: Kind) -> Result<Obj> {
    let ([], [env, prefix]) = args.bind([], ["saltenv", "prefix"])?;
    let prefix = prefix.str_or("")?.trim_matches('/');
    let mut names = BTreeSet::new();
    for root in file_roots(context, &environment(context, &env)?)? {
        context.inputs.walk(&root, &mut |path, child, _| {
            let name = path[root.len()..].trim_start_matches('/');
            let is_shown = !context.inputs.settings().ignores_folder(name);
            if is_shown && child.kind == kind && name.starts_with(prefix) {
                names.insert(name.to_owned());
            }
            Ok(name.starts_with(prefix) || prefix.starts_with(name))
        })?;
    }
    Obj::texts(names)
}
