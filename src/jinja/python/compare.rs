//! Python's equality, ordering, sorting and `in`. Each can fail: on a strict undefined value, on types that have no
//! order, or when the budget runs out.

use std::cmp::Ordering;

use foldhash::HashSet;

use super::scan::{Reached, are_equal};
use super::{Iter, Obj, Result, SeqKind, ViewKind, budget, fail, in_python, placeholder};
use crate::value::Value;

pub fn is_equal(a: &Obj, b: &Obj) -> Result<bool> {
    budget::spend(1)?;
    match (a.reject_strict_undefined()?, b.reject_strict_undefined()?) {
        (Obj::Str(a) | Obj::Markup(a), Obj::Str(b) | Obj::Markup(b)) => {
            budget::spend(a.len() / 256)?;
            Ok(a == b)
        }
        (Obj::Undefined(_), Obj::Undefined(_)) => Ok(true),
        (Obj::Float(a), Obj::Float(b)) => Ok(a == b),
        _ if is_set_like(a) && is_set_like(b) => {
            Ok(a.length()? == b.length()? && all(a.to_vec()?, |item| contains(b, &item))?)
        }
        (Obj::Seq(x), Obj::Seq(y)) if x.kind.family() == y.kind.family() && x.kind != SeqKind::Generator => {
            budget::descend(|| {
                Ok(x.len() == y.len()
                    && all(x.items().iter().zip(y.items().iter()), |(a, b)| is_same_item(a, b))?)
            })
        }
        (Obj::Dict(x), Obj::Dict(y)) => budget::descend(|| {
            let is_in_other = |(key, value): (Obj, Obj)| {
                y.get(&key)?.map_or(Ok(false), |other| is_same_item(&value, &other))
            };
            Ok(x.len()? == y.len()? && all(x.pairs()?, is_in_other)?)
        }),
        _ => Ok(match (a.scalar(), b.scalar()) {
            (Some(a), Some(b)) => a == b,
            _ if let Some(answer) = in_python("eq", &[a, b]) => answer?.is_truthy()?,
            _ => a.address().is_some() && a.address() == b.address(),
        }),
    }
}

/// Python's `a is b or a == b`, which is how containers compare their items.
pub fn is_same_item(a: &Obj, b: &Obj) -> Result<bool> {
    Ok(a.address().is_some() && a.address() == b.address() || is_equal(a, b)?)
}

fn is_set_like(value: &Obj) -> bool {
    matches!(value, Obj::View(ViewKind::Keys | ViewKind::Items, _)) || value.as_seq(SeqKind::Set).is_some()
}

fn all<T>(items: impl IntoIterator<Item = T>, mut test: impl FnMut(T) -> Result<bool>) -> Result<bool> {
    for item in items {
        if !test(item)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Orders two values. Returns `None` where `<`, `==` and `>` are all false: with a NaN, or between sets of which
/// neither holds the other.
pub fn order(a: &Obj, b: &Obj) -> Result<Option<Ordering>> {
    budget::spend(1)?;
    if let (Obj::Str(a), Obj::Str(b)) = (a, b) {
        return Ok(Some(a.cmp(b)));
    }
    if let (Obj::Seq(x), Obj::Seq(y)) = (a.defined()?, b.defined()?)
        && x.kind.family() == y.kind.family()
        && matches!(x.kind.family(), SeqKind::List | SeqKind::Tuple)
    {
        return budget::descend(|| {
            for (a, b) in x.items().iter().zip(y.items().iter()) {
                if !is_same_item(a, b)? {
                    return order(a, b);
                }
            }
            Ok(Some(x.len().cmp(&y.len())))
        });
    }
    if is_set_like(a) && is_set_like(b) {
        let by_size = a.length()?.cmp(&b.length()?);
        let (smaller, larger) = if by_size.is_le() { (a, b) } else { (b, a) };
        return Ok(all(smaller.to_vec()?, |item| contains(larger, &item))?.then_some(by_size));
    }
    if let Some(is_less) = in_python("lt", &[a, b]) {
        if is_less?.is_truthy()? {
            return Ok(Some(Ordering::Less));
        }
        return Ok(Some(if is_equal(a, b)? { Ordering::Equal } else { Ordering::Greater }));
    }
    match a.scalar().zip(b.scalar()).and_then(|(a, b)| a.compare_scalars(&b)) {
        None if a.as_float().is_none() || b.as_float().is_none() => {
            fail!("{} and {} have no order; convert one, as with `| int` or `| string`", a.kind(), b.kind())
        }
        ordering => Ok(ordering),
    }
}

/// Sorts `items` by `key`, keeping equal ones in their order even in reverse.
pub fn sorted(items: Vec<Obj>, reverse: bool, key: impl Fn(&Obj) -> Result<Obj>) -> Result<Vec<Obj>> {
    let keyed = items.into_iter().map(|item| Ok((key(&item)?, item))).collect::<Result<Vec<_>>>()?;
    let wanted = if reverse { Ordering::Greater } else { Ordering::Less };
    let sorted = merge_sort(keyed, &|a, b| Ok(order(&a.0, &b.0)? == Some(wanted)))?;
    Ok(sorted.into_iter().map(|(_, item)| item).collect())
}

/// A stable sort. The standard library's cannot stop at an error, and may panic on an order that is not total, as
/// with NaN.
fn merge_sort<T>(mut items: Vec<T>, comes_first: &impl Fn(&T, &T) -> Result<bool>) -> Result<Vec<T>> {
    if items.len() < 2 {
        return Ok(items);
    }
    let mut merged = Vec::with_capacity(items.len());
    let mut right = merge_sort(items.split_off(items.len() / 2), comes_first)?.into_iter().peekable();
    let mut left = merge_sort(items, comes_first)?.into_iter().peekable();
    while let (Some(a), Some(b)) = (left.peek(), right.peek()) {
        merged.extend(if comes_first(b, a)? { right.next() } else { left.next() });
    }
    merged.extend(left.chain(right));
    Ok(merged)
}

pub fn contains(container: &Obj, item: &Obj) -> Result<bool> {
    match (container.reject_strict_undefined()?, item) {
        (Obj::Str(text) | Obj::Markup(text), _) => {
            budget::spend(text.len() / 64)?;
            Ok(text.contains(item.expect_str()?))
        }
        (Obj::Bytes(bytes), Obj::Bytes(part)) => {
            budget::spend(bytes.len().saturating_mul(1 + part.len() / 64) / 16)?;
            Ok(part.is_empty() || bytes.windows(part.len()).any(|window| window == &**part))
        }
        (Obj::Bytes(_), _) if !item.as_int().is_some_and(|byte| (0..256).contains(&byte)) => {
            Err(item.unexpected("bytes, or a number from 0 to 255"))
        }
        (Obj::Dict(dict) | Obj::View(ViewKind::Keys, dict), _) => match dict.get_known(item)? {
            None if dict.unknown_keys()?.is_some() => Err(placeholder::value_unknown()),
            found => Ok(found.is_some()),
        },
        (Obj::Object(_), _) if let Some(answer) = in_python("contains", &[container, item]) => {
            answer?.is_truthy()
        }
        (Obj::Object(object), _) => object.clone().contains(item),
        _ if container.is_iterable() => Ok(position(container, item)?.is_some()),
        _ => fail!("`in` cannot look inside {}; give it text, a list or a dict", container.kind()),
    }
}

pub fn position(container: &Obj, item: &Obj) -> Result<Option<usize>> {
    let mut skipped = 0;
    let candidates: Iter = match (container.scan()?, item.scalar()) {
        (Some(mut scan), Some(wanted)) => {
            let differs = |value: &Value| are_equal(value, &wanted) == Some(false);
            skipped = scan
                .skip_shared_while(|it| matches!(it.follow(&[]), Some(Reached::Value(it)) if differs(it)))?;
            Box::new(scan)
        }
        _ => container.iterate()?,
    };
    for (at, candidate) in (skipped..).zip(candidates) {
        if is_same_item(&candidate?, item)? {
            return Ok(Some(at));
        }
    }
    Ok(None)
}

/// Removes each item that equals an earlier one.
pub fn deduplicate(items: Vec<Obj>) -> Result<Vec<Obj>> {
    let mut seen = Members::default();
    let mut kept = Vec::new();
    for item in items {
        if !seen.has(&item)? {
            seen.add(&item);
            kept.push(item);
        }
    }
    Ok(kept)
}

/// A set of values, which need not be hashable. Scalars, which most lists hold, are found by their hash, and the rest
/// by a linear search.
#[derive(Default)]
pub struct Members {
    scalars: HashSet<Value>,
    others: Vec<Obj>,
}

impl Members {
    pub fn of(items: &[Obj]) -> Self {
        let mut members = Self::default();
        for item in items {
            members.add(item);
        }
        members
    }

    pub fn has(&self, item: &Obj) -> Result<bool> {
        match item.reject_strict_undefined()?.scalar() {
            Some(scalar) => Ok(self.scalars.contains(&scalar)),
            None => Ok(!all(&self.others, |other| Ok(!is_same_item(other, item)?))?),
        }
    }

    pub fn add(&mut self, item: &Obj) {
        match item.scalar() {
            Some(scalar) => _ = self.scalars.insert(scalar),
            None => self.others.push(item.clone()),
        }
    }
}
