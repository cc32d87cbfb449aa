//! Filters that pick, order or change items by an attribute, a test or another filter.

use std::rc::Rc;

use super::Filter;
use crate::jinja::python::methods::text;
use crate::jinja::python::{
    Args, Iter, Obj, Optional, Result, SeqKind, ViewKind, access, budget, compare, fail, print,
};
use crate::jinja::{Host, predicates};

pub(super) fn find(name: &str) -> Option<Filter> {
    Some(match name {
        "join" => |value, args| {
            let ([], [separator, attribute]) = args.bind_keeping_none([], ["d", "attribute"])?;
            let (separator, attribute) =
                (separator.as_ref().map(print::text).transpose()?, Attribute::new(attribute.as_ref()));
            text::join(
                &separator.unwrap_or_default(),
                value.to_vec()?.iter().map(|item| print::text(&attribute.of(item)?)),
            )
        },
        "sort" => sort,
        "sorted_ignorecase" => |value, args| {
            args.none()?;
            Obj::list(compare::sorted(value.to_vec()?, false, |item| {
                Obj::text(item.expect_str()?.to_lowercase())
            })?)
        },
        "dictsort" => dictsort,
        "groupby" => groupby,
        _ => return None,
    })
}

/// An `attribute` argument: an index, or a path such as `disks.0.size`.
pub(super) struct Attribute {
    steps: Vec<Obj>,
    default: Option<Obj>,
}

impl Attribute {
    pub fn new(path: Option<&Obj>) -> Self {
        let step = |name: &str| name.parse::<usize>().map_or_else(|_| name.into(), Obj::from);
        let steps = match path {
            None | Some(Obj::None) => Vec::new(),
            Some(path) => {
                path.as_str().map_or_else(|| vec![path.clone()], |path| path.split('.').map(step).collect())
            }
        };
        Self { steps, default: None }
    }

    pub fn of(&self, item: &Obj) -> Result<Obj> {
        self.steps.iter().try_fold(item.clone(), |value, step| {
            let found = access::item(&value, step)?;
            Ok(self.default.clone().filter(|_| found.is_undefined()).unwrap_or(found))
        })
    }
}

/// What Jinja orders by: text counts as lower case unless `minds_case`.
pub(super) fn sort_key(value: Obj, minds_case: bool) -> Result<Obj> {
    match value.as_str() {
        Some(text) if !minds_case => Obj::text(text.to_lowercase()),
        _ => Ok(value),
    }
}

/// A generator of what `each` makes of `value`. None and other false values count as empty here.
fn generator_over(value: Obj, each: impl FnOnce(Iter) -> Result<Obj> + 'static) -> Result<Obj> {
    Obj::deferred(move || if value.is_truthy()? { each(value.iterate()?) } else { Obj::list(Vec::new()) })
}

fn take_first(args: &mut Args) -> Option<Obj> {
    (!args.positional.is_empty()).then(|| args.positional.remove(0))
}

pub(super) fn map(host: &Rc<dyn Host>, value: Obj, args: Args) -> Result<Obj> {
    let host = host.clone();
    generator_over(value, move |items| map_items(host, items, args))
}

fn map_items(host: Rc<dyn Host>, items: Iter, mut args: Args) -> Result<Obj> {
    let Some(name) = take_first(&mut args) else {
        let ([path], [default]) = args.bind(["attribute"], ["default"])?;
        let attribute = Attribute { default, ..Attribute::new(Some(&path)) };
        return Obj::lazy(items.map(move |item| attribute.of(&item?)));
    };
    Obj::lazy(items.map(move |item| {
        let name = name.expect_str()?;
        let filter = super::find_in_dialect(name, &*host).ok_or_else(|| super::missing(name, &*host))?;
        filter.apply(name, &host, item?, args.clone())
    }))
}

pub(super) fn select(
    host: &Rc<dyn Host>,
    value: Obj,
    args: Args,
    has_attribute: bool,
    wanted: bool,
) -> Result<Obj> {
    let host = host.clone();
    generator_over(value, move |items| select_items(host, items, args, has_attribute, wanted))
}

fn select_items(
    host: Rc<dyn Host>,
    items: Iter,
    mut args: Args,
    has_attribute: bool,
    wanted: bool,
) -> Result<Obj> {
    let path = if has_attribute { take_first(&mut args) } else { None };
    if has_attribute && path.is_none() {
        fail!("the attribute's name is missing");
    }
    let (attribute, test) = (Attribute::new(path.as_ref()), take_first(&mut args));
    let if_wanted = move |item: Obj| {
        budget::spend(1)?;
        let tested = attribute.of(&item)?;
        let passes = match test.as_ref().map(Obj::expect_str).transpose()? {
            Some(name) => predicates::find(name).ok_or_else(|| predicates::missing(name))?.apply(
                &*host,
                &tested,
                args.clone(),
            )?,
            None => tested.is_truthy()?,
        };
        Ok((passes == wanted).then_some(item))
    };
    Obj::lazy(items.filter_map(move |item| item.and_then(&if_wanted).transpose()))
}

fn sort(value: Obj, args: Args) -> Result<Obj> {
    let ([], [reverse, minds_case, paths]) = args.bind([], ["reverse", "case_sensitive", "attribute"])?;
    let attributes: Vec<_> = match paths.as_ref().and_then(Obj::as_str) {
        Some(paths) => paths.split(',').map(|path| Attribute::new(Some(&path.into()))).collect(),
        None => vec![Attribute::new(paths.as_ref())],
    };
    let minds_case = minds_case.flag_or(false)?;
    // As lists, keys that are equal need no order of their own.
    let key = |item: &Obj| {
        Obj::list(
            attributes
                .iter()
                .map(|attribute| sort_key(attribute.of(item)?, minds_case))
                .collect::<Result<_>>()?,
        )
    };
    Obj::list(compare::sorted(value.to_vec()?, reverse.flag_or(false)?, key)?)
}

fn dictsort(value: Obj, args: Args) -> Result<Obj> {
    let ([], [minds_case, by, reverse]) = args.bind([], ["case_sensitive", "by", "reverse"])?;
    let side = match by.str_or("key")? {
        "key" => Obj::Int(0),
        "value" => Obj::Int(1),
        _ => fail!("`by` must be `key` or `value`"),
    };
    let (pairs, minds_case) =
        (Obj::View(ViewKind::Items, value.expect_dict()?.clone()).to_vec()?, minds_case.flag_or(false)?);
    Obj::list(compare::sorted(pairs, reverse.flag_or(false)?, |pair| {
        sort_key(access::item(pair, &side)?, minds_case)
    })?)
}

fn groupby(value: Obj, args: Args) -> Result<Obj> {
    let ([path], [default, minds_case]) = args.bind(["attribute"], ["default", "case_sensitive"])?;
    let (attribute, minds_case) =
        (Attribute { default, ..Attribute::new(Some(&path)) }, minds_case.flag_or(false)?);
    let key = |item: &Obj| sort_key(attribute.of(item)?, minds_case);
    let mut groups: Vec<Vec<Obj>> = Vec::new();
    for item in compare::sorted(value.to_vec()?, false, key)? {
        match groups.last_mut() {
            Some(group) if compare::is_equal(&key(&group[0])?, &key(&item)?)? => group.push(item),
            _ => groups.push(vec![item]),
        }
    }
    let named = |group: Vec<Obj>| Obj::seq(SeqKind::Group, vec![attribute.of(&group[0])?, Obj::list(group)?]);
    Obj::list(groups.into_iter().map(named).collect::<Result<_>>()?)
}
