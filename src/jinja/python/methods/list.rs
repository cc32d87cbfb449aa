//! The methods of Python's `list` and `tuple`.

use std::rc::Rc;

use crate::jinja::python::{Args, Obj, Optional, Result, Seq, access, budget, compare, error};
use crate::value::{Value, lookup};

type Method = fn(&Rc<Seq>, Args) -> Result<Obj>;

pub(super) fn method(name: &str) -> Option<Method> {
    Some(match name {
        "append" => |list, args| {
            let item = args.one("object")?;
            list.change(|items| items.push_back(item))?;
            Ok(Obj::None)
        },
        "extend" => |list, args| {
            let more = args.one("iterable")?.to_vec()?;
            list.change(|items| items.extend(more))?;
            Ok(Obj::None)
        },
        "insert" => |list, args| {
            let ([index, item], []) = args.bind(["index", "object"], [])?;
            let index = index.expect_int()?;
            let len = list.len() as i64;
            let at = if index < 0 { index + len } else { index }.clamp(0, len);
            budget::spend(at.min(len - at) as usize / 16)?;
            list.change(|items| items.insert(at as usize, item))?;
            Ok(Obj::None)
        },
        "pop" => |list, args| {
            let ([], [index]) = args.bind([], ["index"])?;
            let at = lookup::position(&Value::Int(index.int_or(-1)?), list.len());
            let at = at.ok_or_else(|| error!("the list has no item there"))?;
            budget::spend(at.min(list.len() - at) / 16)?;
            list.change(|items| items.remove(at).unwrap_or_default())
        },
        "remove" => |list, args| {
            let at = position(&Obj::Seq(list.clone()), &args.one("value")?)?;
            list.change(|items| items.remove(at))?;
            Ok(Obj::None)
        },
        "reverse" => |list, args| {
            args.none()?;
            budget::spend(list.len())?;
            list.change(|items| items.make_contiguous().reverse())?;
            Ok(Obj::None)
        },
        "sort" => |list, args| {
            let ([], [key, reverse]) = args.bind([], ["key", "reverse"])?;
            let key_of =
                |item: &Obj| key.as_ref().map_or(Ok(item.clone()), |key| key.call(Args::of([item.clone()])));
            let sorted = compare::sorted(Obj::Seq(list.clone()).to_vec()?, reverse.flag_or(false)?, key_of)?;
            list.change(|items| *items = sorted.into())?;
            Ok(Obj::None)
        },
        "clear" => |list, args| {
            args.none()?;
            list.change(std::mem::take)?;
            Ok(Obj::None)
        },
        "copy" => |list, args| args.none().and_then(|()| Obj::list(Obj::Seq(list.clone()).to_vec()?)),
        _ => return read_only_method(name),
    })
}

/// The methods that tuples have too.
pub(super) fn read_only_method(name: &str) -> Option<Method> {
    Some(match name {
        "count" => |seq, args| {
            let wanted = args.one("value")?;
            let counts = Obj::Seq(seq.clone())
                .iterate()?
                .map(|item| compare::is_same_item(&item?, &wanted).map(usize::from));
            counts.sum::<Result<usize>>().map(Obj::from)
        },
        "index" => |seq, args| {
            let ([wanted], [start, stop]) = args.bind(["value"], ["start", "stop"])?;
            let whole = Obj::Seq(seq.clone());
            let start = Obj::Int(start.int_or(0)?);
            let skipped = access::slice(&whole, &[Obj::None, start.clone(), Obj::None])?.length()?;
            let searched = access::slice(&whole, &[start, stop.unwrap_or_default(), Obj::None])?;
            Ok((skipped + position(&searched, &wanted)?).into())
        },
        _ => return None,
    })
}

fn position(list: &Obj, item: &Obj) -> Result<usize> {
    compare::position(list, item)?
        .ok_or_else(|| error!("the list does not hold that value; check with `in` first"))
}
