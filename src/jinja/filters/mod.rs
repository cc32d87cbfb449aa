//! Jinja's and Salt's filters, with a file for each kind of value. To add one, add an arm to that file's `find`.
//!
//! A filter is a function of the filtered value and the other arguments. It binds those itself, with [`Args::bind`]
//! and Python's parameter names, or calls [`Args::none`] to refuse any. The parser looks each name up once and stores
//! the function in the syntax tree.
//!
//! The filters here are pure. Those that read files, the clock or the network belong to the [`Host`].
//!
//! There are two dialects. SLS files get Salt's filters, some of which replace Jinja's. The files of the `stack`
//! external pillar get plain Jinja, whose versions of the replaced filters are in `plain`.

pub mod addresses;
mod collections;
mod combinations;
mod dicts;
pub mod digests;
pub mod html;
mod numbers;
mod plain;
mod query;
pub mod regex;
mod selection;
pub mod serializers;
mod sets;
mod shared_tests;
mod text;
mod words;
mod xml;

use std::rc::Rc;

use super::Host;
use super::python::methods::in_call;
use super::python::{Args, Error, Obj, Result, budget, error, fail, placeholder};
use crate::config::catalog;
use crate::value::ConfidentialName;

type Filter = fn(Obj, Args) -> Result<Obj>;

/// A filter that applies other filters or tests by name, or that differs between Salt's releases.
type FilterWithHost = fn(&Rc<dyn Host>, Obj, Args) -> Result<Obj>;

#[derive(Clone, Copy)]
pub enum AnyFilter {
    Pure(Filter),
    WithHost(FilterWithHost),
    /// A filter that the host implements. It is called by name, through [`Host::apply_filter`].
    OfHost,
}

/// Looks a filter up among those of this module, without the host's.
pub fn find(name: &str) -> Option<AnyFilter> {
    let pure = [
        text::find,
        words::find,
        numbers::find,
        collections::find,
        selection::find,
        sets::find,
        combinations::find,
        dicts::find,
        serializers::find,
        html::find,
        regex::find,
        digests::find,
        addresses::find,
    ];
    let with_host: FilterWithHost = match name {
        "map" => selection::map,
        "select" => |host, value, args| selection::select(host, value, args, false, true),
        "reject" => |host, value, args| selection::select(host, value, args, false, false),
        "selectattr" => |host, value, args| selection::select(host, value, args, true, true),
        "rejectattr" => |host, value, args| selection::select(host, value, args, true, false),
        "path_join" => |host, value, args| words::path_join(host.release(), value, args),
        "regex_search" => |host, text, args| regex::groups(host.release(), &text, args, false),
        "regex_match" => |host, text, args| regex::groups(host.release(), &text, args, true),
        _ => return pure.into_iter().find_map(|find| find(name)).map(AnyFilter::Pure),
    };
    Some(AnyFilter::WithHost(with_host))
}

/// Looks a filter up as an SLS file sees it: in this module, and then in the host.
pub fn find_in_salt_dialect(name: &str, host: &dyn Host) -> Option<AnyFilter> {
    find(name).or_else(|| host.has_filter(name).then_some(AnyFilter::OfHost))
}

/// Looks a filter up in the host's dialect. Plain Jinja has fewer filters than Salt, and its own versions of some.
pub fn find_in_dialect(name: &str, host: &dyn Host) -> Option<AnyFilter> {
    if !host.is_plain() {
        return find_in_salt_dialect(name, host);
    }
    let shared = || find_in_salt_dialect(name, host).filter(|_| catalog::is_plain_filter(name));
    plain::find(name).map(AnyFilter::Pure).or_else(shared)
}

impl AnyFilter {
    pub fn apply(self, name: &str, host: &Rc<dyn Host>, value: Obj, args: Args) -> Result<Obj> {
        budget::spend(value.as_str().map_or(0, str::len) / 64)?;
        let release = host.release();
        if release.lacks_filter(name) {
            fail!(
                UndefinedName,
                "Salt {release} has no filter `{name}`; do without it, or correct `salt_version`"
            );
        }
        // An object that lives in the Python worker is filtered there.
        if (!matches!(name, "default" | "d") || placeholder::is_placeholder(&value))
            && let Some(result) = value.delegate("filter", name, &|| args.clone().after(value.clone()))
        {
            return result;
        }
        if !placeholder::are_in_use() {
            return self.call(name, host, value, args);
        }
        if placeholder::is_misread_by_filter(name, &value) {
            return placeholder::of_call(name, &args.after(value));
        }
        placeholder::call_or_derive(name, args.after(value), |mut args| {
            let value = args.positional.remove(0);
            self.call(name, host, value, args)
        })
    }

    fn call(self, name: &str, host: &Rc<dyn Host>, value: Obj, args: Args) -> Result<Obj> {
        let result = match self {
            Self::Pure(filter) => filter(value, args),
            Self::WithHost(filter) => budget::check_limits().and_then(|()| filter(host, value, args)),
            Self::OfHost => return host.clone().apply_filter(name, value, args),
        };
        result.map_err(|error| in_call(name, error))
    }
}

/// The error for a name that [`find_in_dialect`] does not know.
pub fn missing(name: &str, host: &dyn Host) -> Error {
    match find_in_salt_dialect(name, host) {
        Some(_) => {
            error!(
                UndefinedName,
                "Salt does not give a stack's files the filter `{}`; use a function of `__salt__`",
                ConfidentialName(name)
            )
        }
        None => error!(
            UndefinedName,
            "there is no filter `{}`, in Salt either; check its spelling",
            ConfidentialName(name)
        ),
    }
}
