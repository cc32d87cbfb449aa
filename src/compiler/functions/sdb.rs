//! The function `salt['sdb.get']`.

use crate::compiler::render::context::TemplateContext;
use crate::jinja::python::{Args, Obj, Optional, Result, fail, placeholder};

pub(super) fn get(context: &TemplateContext, args: Args) -> Result<Obj> {
    let ([address], [is_strict]) = args.bind(["uri"], ["strict"])?;
    match address.as_str() {
        Some(text) if text.starts_with("sdb://") => value_at(context, text),
        _ if is_strict.flag_or(false)? => {
            fail!("this is not an sdb address; write it as `sdb://PROFILE/KEY`")
        }
        _ => Ok(address),
    }
}

pub(super) fn value_at(context: &TemplateContext, address: &str) -> Result<Obj> {
    if context.inputs.is_under_review() {
        return Ok(Obj::Str(placeholder::new(&["sdb.get", address.trim_start_matches("sdb://")])));
    }
    Ok(Obj::thaw(&context.inputs.sdb_value(address)?))
}
