//! Filters that select, sort or transform items by an attribute, a test or another filter.
//!
//! As in Jinja2, `map`, `select` and their relatives return generators. They do nothing, and so report no error,
//! until the result is read.

use std::rc::Rc;
use std::sync::{Arc, LazyLock};

use itertools::Itertools;

use super::Filter;
use super::shared_tests::without_rejected;
use crate::jinja::python::methods::text;
use crate::jinja::python::scan::is_dict_attribute;
use crate::jinja::python::{
    Args, Obj, Optional, Result, SeqKind, ViewKind, access, budget, compare, fail, print,
};
use crate::jinja::{Host, predicates};
use crate::value::{Map, PerMap, Value};

pub(super) fn find(name: &str) -> Option<Filter> {
    Some(match name {
        "join" => |value, args| {
            let ([], [separator, attribute]) = args.bind_keeping_none([], ["d", "attribute"])?;
            let separator = separator.as_ref().map(print::text).transpose()?;
            let attribute = Attribute::new(attribute.as_ref());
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

    /// The path, as `SharedItem::follow` takes it.
    fn shared_path(&self) -> Option<Vec<Value>> {
        self.steps.iter().map(|step| step.scalar().filter(|step| !is_dict_attribute(step))).collect()
    }

    pub fn of(&self, item: &Obj) -> Result<Obj> {
        self.steps.iter().try_fold(item.clone(), |value, step| {
            let found = access::item(&value, step)?;
            Ok(self.default.clone().filter(|_| found.is_undefined()).unwrap_or(found))
        })
    }
}

/// Returns the key by which Jinja sorts a value. Strings are lowercased unless the sort is case-sensitive.
pub(super) fn sort_key(value: Obj, is_case_sensitive: bool) -> Result<Obj> {
    match value.as_str() {
        Some(text) if !is_case_sensitive => Obj::text(text.to_lowercase()),
        _ => Ok(value),
    }
}

/// Returns a generator that calls `each` on `value` when it is first read. As in Jinja2, a falsy value
/// such as None counts as empty.
fn generator_over(value: Obj, each: impl FnOnce(Obj) -> Result<Obj> + 'static) -> Result<Obj> {
    Obj::deferred(move || if value.is_truthy()? { each(value) } else { Obj::list(Vec::new()) })
}

fn take_first(args: &mut Args) -> Option<Obj> {
    if args.positional.is_empty() {
        return None;
    }
    Some(args.positional.remove(0))
}

pub(super) fn map(host: &Rc<dyn Host>, value: Obj, args: Args) -> Result<Obj> {
    let host = host.clone();
    generator_over(value, move |items| map_items(host, items, args))
}

fn map_items(host: Rc<dyn Host>, items: Obj, mut args: Args) -> Result<Obj> {
    let items = items.iterate()?;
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

/// Implements `select` and `reject`, or with `has_attribute`, `selectattr` and `rejectattr`. An item is kept if the
/// test's result equals `wanted`.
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
    items: Obj,
    mut args: Args,
    has_attribute: bool,
    wanted: bool,
) -> Result<Obj> {
    let path = if has_attribute { take_first(&mut args) } else { None };
    if has_attribute && path.is_none() {
        fail!("the attribute's name is missing");
    }
    let attribute = Attribute::new(path.as_ref());
    let items = match (items.scan()?, attribute.shared_path()) {
        (Some(scan), Some(path)) if scan.can_skip() && args.named.is_empty() => {
            without_rejected(scan, path, args.positional.clone(), wanted)
        }
        _ => items.iterate()?,
    };
    // An unknown test is an error only once there is an item to apply it to.
    let test = take_first(&mut args).map(|name| {
        let name = name.expect_str()?;
        predicates::find(name).ok_or_else(|| predicates::missing(name))
    });
    let if_wanted = move |item: Obj| {
        budget::spend(1)?;
        let tested = attribute.of(&item)?;
        let passes = match &test {
            Some(test) => test.clone()?.apply(&*host, &tested, args.clone())?,
            None => tested.is_truthy()?,
        };
        Ok((passes == wanted).then_some(item))
    };
    Obj::lazy(items.filter_map(move |item| item.and_then(&if_wanted).transpose()))
}

fn sort(value: Obj, args: Args) -> Result<Obj> {
    let ([], [reverse, is_case_sensitive, paths]) =
        args.bind([], ["reverse", "case_sensitive", "attribute"])?;
    let attributes: Vec<_> = match paths.as_ref().and_then(Obj::as_str) {
        Some(paths) => paths.split(',').map(|path| Attribute::new(Some(&path.into()))).collect(),
        None => vec![Attribute::new(paths.as_ref())],
    };
    let is_case_sensitive = is_case_sensitive.flag_or(false)?;
    // As in Jinja2, each key is a list. Lists skip the items that are equal, so two Nones can be sorted although None
    // has no order.
    let key = |item: &Obj| {
        Obj::list(
            attributes
                .iter()
                .map(|attribute| sort_key(attribute.of(item)?, is_case_sensitive))
                .collect::<Result<_>>()?,
        )
    };
    Obj::list(compare::sorted(value.to_vec()?, reverse.flag_or(false)?, key)?)
}

fn dictsort(value: Obj, args: Args) -> Result<Obj> {
    let ([], [is_case_sensitive, by, reverse]) = args.bind([], ["case_sensitive", "by", "reverse"])?;
    let side = match by.str_or("key")? {
        "key" => Obj::Int(0),
        "value" => Obj::Int(1),
        _ => fail!("`by` must be `key` or `value`"),
    };
    let dict = value.expect_dict()?;
    let (is_case_sensitive, reverse) = (is_case_sensitive.flag_or(false)?, reverse.flag_or(false)?);
    if let (Obj::Int(0), false, false) = (&side, is_case_sensitive, reverse)
        && let Some(order) = dict.shared_keys()?.as_ref().and_then(order_of_keys)
    {
        return dict.to_list(ViewKind::Items, Some(order));
    }
    let pairs = Obj::View(ViewKind::Items, dict.clone()).to_vec()?;
    Obj::list(compare::sorted(pairs, reverse, |pair| {
        sort_key(access::item(pair, &side)?, is_case_sensitive)
    })?)
}

/// The positions of a mapping's keys in the order that `dictsort` has by default, if all the keys are text.
fn order_of_keys(map: &Arc<Map>) -> Option<Arc<[usize]>> {
    static ORDERS: LazyLock<PerMap<Option<Arc<[usize]>>>> = LazyLock::new(PerMap::default);
    ORDERS.get_or_compute(map, || {
        let keys: Vec<_> = map.keys().map(|key| Some(key.as_str()?.to_lowercase())).collect::<Option<_>>()?;
        Some((0..keys.len()).sorted_by_key(|&index| &keys[index]).collect())
    })
}

fn groupby(value: Obj, args: Args) -> Result<Obj> {
    let ([path], [default, is_case_sensitive]) = args.bind(["attribute"], ["default", "case_sensitive"])?;
    let attribute = Attribute { default, ..Attribute::new(Some(&path)) };
    let is_case_sensitive = is_case_sensitive.flag_or(false)?;
    let key = |item: &Obj| sort_key(attribute.of(item)?, is_case_sensitive);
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
