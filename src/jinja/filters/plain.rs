//! Jinja's own versions of the filters that Salt replaces. Only the files of the `stack` external pillar get these.

use std::cmp::Ordering;

use super::collections::{min_or_max_by_key, or_undefined};
use super::selection::{Attribute, sort_key};
use super::{Filter, serializers};
use crate::jinja::python::compare::Members;
use crate::jinja::python::{Args, Obj, Optional, Result};

pub(super) fn find(name: &str) -> Option<Filter> {
    Some(match name {
        "min" => {
            |value, args| min_or_max_by_key(&value, Ordering::Less, key_function(args)?).map(or_undefined)
        }
        "max" => {
            |value, args| min_or_max_by_key(&value, Ordering::Greater, key_function(args)?).map(or_undefined)
        }
        "unique" => |value, args| {
            let key = key_function(args)?;
            Obj::deferred(move || {
                let mut seen = Members::default();
                let mut kept = Vec::new();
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

fn key_function(args: Args) -> Result<impl Fn(&Obj) -> Result<Obj>> {
    let ([], [is_case_sensitive, attribute]) = args.bind([], ["case_sensitive", "attribute"])?;
    let is_case_sensitive = is_case_sensitive.flag_or(false)?;
    let attribute = Attribute::new(attribute.as_ref());
    Ok(move |item: &Obj| sort_key(attribute.of(item)?, is_case_sensitive))
}
