//! Those of the functions `salt['file.*']` that only read. Each path that they read becomes a dependency.

use std::sync::Arc;

use super::{Function, python_required};
use crate::compiler::render::context::TemplateContext;
use crate::jinja::filters::digests::digest;
use crate::jinja::python::{Args, Obj, Optional, Result, budget, error, fail, print};
use crate::pattern::path;
use crate::tree::{File, Kind};

pub(super) fn find(name: &str) -> Option<Function> {
    Some(match name {
        "read" => |context, args| {
            let ([path], [is_binary]) = args.bind(["path"], ["binary"])?;
            let file = require(context, path.expect_str()?)?;
            if matches!(is_binary, Some(Obj::Bool(true))) { Obj::bytes(&file.bytes) } else { text(&file) }
        },
        "file_exists" => |context, args| {
            Ok((context.inputs.kind_of(&expanded(context, &args.one("path")?)?)? == Some(Kind::File)).into())
        },
        "directory_exists" => |context, args| {
            Ok((context.inputs.kind_of(&expanded(context, &args.one("path")?)?)? == Some(Kind::Folder))
                .into())
        },
        "path_exists_glob" => |context, args| {
            Ok((!context.inputs.glob(&expanded(context, &args.one("path")?)?)?.is_empty()).into())
        },
        "is_link" => |context, args| {
            let full = expanded(context, &args.bind(["path"], ["nostat"])?.0[0])?;
            let (folder, name) = path::split(&full);
            let listing = context.inputs.listing(&path::join([folder, "."]))?;
            Ok(listing
                .is_some_and(|listing| {
                    listing.children.iter().any(|child| child.name == name && child.is_link)
                })
                .into())
        },
        "readdir" => |context, args| {
            let folder = expanded(context, &args.one("path")?)?;
            if !folder.starts_with('/') && !context.inputs.is_in_git(&folder) {
                fail!("the path is not absolute; begin it with `/`");
            }
            let listing = context.inputs.listing(&folder)?.ok_or_else(|| {
                error!(MissingFile, "{folder} is not a folder; check with `file.directory_exists` first")
            })?;
            Obj::texts(
                [".", ".."].into_iter().chain(listing.children.iter().map(|child| child.name.as_str())),
            )
        },
        "find" => super::find::find,
        "contains" => |context, args| {
            let ([path, wanted], []) = args.bind(["path", "text"], [])?;
            let Some(file) = context.inputs.content(&expanded(context, &path)?)? else {
                return Ok(false.into());
            };
            Ok((!file.bytes.is_empty() && text(&file)?.expect_str()?.contains(print::text(&wanted)?.trim()))
                .into())
        },
        "get_hash" => hash,
        "get_sum" => |context, args| {
            let ([path], [algorithm]) = args.bind(["path"], ["form"])?;
            let file = context.inputs.content(&expanded(context, &path)?)?;
            file.map_or(Ok("File not found".into()), |file| digest(algorithm.str_or("sha256")?, &file.bytes))
        },
        "join" => |_, args| match args.all_positional()? {
            parts if parts.is_empty() => fail!("it needs a path"),
            parts if parts.iter().any(|part| matches!(part, Obj::Markup(_))) => {
                Err(super::python_required("a path that is marked safe, which escapes the other parts,"))
            }
            parts => Obj::text(path::join(parts.iter().map(Obj::expect_str).collect::<Result<Vec<_>>>()?)),
        },
        "dirname" => {
            |_, args| args.one("path").and_then(|path| path.text_like(path::split(path.expect_str()?).0))
        }
        "basename" => {
            |_, args| args.one("path").and_then(|path| path.text_like(path::split(path.expect_str()?).1))
        }
        "normpath" => |_, args| Obj::text(path::normalize(args.one("path")?.expect_str()?)),
        _ => return None,
    })
}

/// The path, with a leading `~` replaced by the home folder.
pub(super) fn expanded(context: &TemplateContext, path: &Obj) -> Result<String> {
    match (path.expect_str()?.strip_prefix('~'), &context.inputs.process_environment()?.home) {
        (Some(below), Some(home)) if below.is_empty() || below.starts_with('/') => {
            Ok(format!("{}{below}", home.display()))
        }
        (Some(_), _) => Err(python_required("another user's `~`")),
        (None, _) => path.expect_str().map(str::to_owned),
    }
}

/// The file at `path`, which must exist.
pub(super) fn require(context: &TemplateContext, path: &str) -> Result<Arc<File>> {
    context.inputs.content(path)?.ok_or_else(|| {
        error!(MissingFile, "there is no file {path}; create it, or check with `file.file_exists` first")
    })
}

/// The file's text, with its line ends unchanged.
pub(super) fn text(file: &File) -> Result<Obj> {
    budget::spend_on_text(file.bytes.len())?;
    file.verbatim_text().map(Obj::Str).ok_or_else(|| {
        error!(UnreadableFile, "{} is not UTF-8 text; read it with `file.read` and `binary=true`", file.name)
    })
}

pub fn hash(context: &TemplateContext, args: Args) -> Result<Obj> {
    let ([path], [algorithm, _]) = args.bind(["path"], ["form", "chunk_size"])?;
    digest(algorithm.str_or("sha256")?, &require(context, &expanded(context, &path)?)?.bytes)
}
