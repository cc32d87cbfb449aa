//! Jinja's own versions of the filters that Salt replaces. Only a stack's files get these.

use std::cmp::Ordering;

use super::collections::{extreme, or_undefined};
use super::selection::{Attribute, sort_key};
use super::{Filter, serializers};
use crate::jinja::python::compare::Members;
use crate::jinja::python::{Args, Obj, Optional, Result};

pub(super) fn find(name: &str) -> Option<Filter> {
    Some(match name {
        "min" => |value, args| extreme(&value, Ordering::Less, key(args)?).map(or_undefined),
        "max" => |value, args| extreme(&value, Ordering::Greater, key(args)?).map(or_undefined),
        "unique" => |value, args| {
            let key = key(args)?;
            Obj::deferred(move || {
                let (mut seen, mut kept) = (Members::default(), Vec::new());
                for item in value.to_vec()? {
                    let key = key(&item)?;
                    if !seen.has(key.expect_hashable()?)? {
                        seen.add(&key);
                        kept.push(item);
                    }
                }
                Obj::list(kept)
            })
        },
        "tojson" => |value, args| {
            let ([], [indent]) = args.bind([], ["indent"])?;
            let sorted = Args { named: vec![("sort_keys".into(), true.into())], ..Args::of(indent) };
            Obj::markup(serializers::tojson(&value, sorted)?.expect_str()?)
        },
        _ => return None,
    })
}

fn key(args: Args) -> Result<impl Fn(&Obj) -> Result<Obj>> {
    let ([], [minds_case, attribute]) = args.bind([], ["case_sensitive", "attribute"])?;
    let (minds_case, attribute) = (minds_case.flag_or(false)?, Attribute::new(attribute.as_ref()));
    Ok(move |item: &Obj| sort_key(attribute.of(item)?, minds_case))
}
