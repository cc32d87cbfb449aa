//! Python's `%` operator on strings, which Jinja's `format` filter uses too. Each field is parsed into a [`Spec`].

use num_bigint::BigInt;
use num_traits::FromPrimitive;

use super::format::{Spec, character, take_number, take_one_of};
use super::{Obj, Result, SeqKind, budget, error, fail, print};
use crate::value::Confidential;

pub fn format(template: &str, values: &Obj) -> Result<String> {
    let is_tuple = values.as_seq(SeqKind::Tuple).is_some();
    let mut unused = if is_tuple { values.to_vec()? } else { vec![values.clone()] }.into_iter();
    let mut next = || {
        unused
            .next()
            .ok_or_else(|| error!("the format has more fields than values; pass a tuple with one for each"))
    };
    let mut out = String::new();
    let mut rest = template;
    while let Some((before, after)) = rest.split_once('%') {
        out.push_str(before);
        rest = after;
        if take_one_of(&mut rest, "%").is_some() {
            out.push('%');
            continue;
        }
        let mut named = None;
        if let Some((name, after)) = rest.strip_prefix('(').and_then(|inside| inside.split_once(')')) {
            named = Some(
                values
                    .expect_dict()?
                    .get(&name.into())?
                    .ok_or_else(|| error!("the dict has no key `{}` for the format", Confidential(name)))?,
            );
            rest = after;
        }
        let spec = parse(&mut rest, &mut next)?;
        out.push_str(&convert(spec, &named.map_or_else(&mut next, Ok)?)?);
        budget::check_text(out.len())?;
    }
    // Python does not complain of an unused value that supports `[key]`, since it takes that for a mapping of named
    // fields.
    let takes_keys =
        matches!(values, Obj::Dict(_) | Obj::Undefined(_)) || values.as_seq(SeqKind::List).is_some();
    if next().is_ok() && !takes_keys {
        fail!("the format has fewer fields than values");
    }
    Ok(out + rest)
}

fn parse(rest: &mut &str, next: &mut impl FnMut() -> Result<Obj>) -> Result<Spec> {
    let flags: String = std::iter::from_fn(|| take_one_of(rest, "-+ #0")).collect();
    let mut number = |rest: &mut &str| match take_one_of(rest, "*") {
        Some(_) => next()?.expect_int(),
        None => Ok(take_number(rest).map_or(0, |number| i64::try_from(number).unwrap_or(i64::MAX))),
    };
    let width = number(rest)?;
    let precision = take_one_of(rest, ".").map(|_| number(rest)).transpose()?;
    // Python accepts C's length modifiers, and ignores them.
    take_one_of(rest, "hlL");
    let is_left_aligned = flags.contains('-') || width < 0;
    Ok(Spec {
        align: is_left_aligned.then_some('<'),
        sign: ['+', ' '].into_iter().find(|&sign| flags.contains(sign)),
        alternate: flags.contains('#'),
        zero: flags.contains('0') && !is_left_aligned,
        width: width.unsigned_abs() as usize,
        precision: precision.map(|precision| precision.max(0) as usize),
        presentation: take_one_of(rest, "srcdiuoxXeEfFgG"),
        ..Spec::default()
    })
}

fn convert(spec: Spec, value: &Obj) -> Result<String> {
    let as_text =
        |spec: Spec, text: &str| Spec { zero: false, align: spec.align.or(Some('>')), ..spec }.text(text);
    match (spec.presentation, value) {
        (None, _) => fail!("the format has a `%` with no known letter after it; write `%%` to print one"),
        (Some('s'), _) => as_text(spec, &print::text(value)?),
        (Some('r'), _) => as_text(spec, &print::repr(value)?),
        (Some('c'), Obj::Str(text)) if text.chars().count() == 1 => as_text(spec, text),
        (Some('c'), _) => as_text(spec, &character(value)?.to_string()),
        (Some('d' | 'i' | 'u'), Obj::Float(number)) => spec.integer(
            &BigInt::from_f64(*number).ok_or_else(|| error!("infinity and NaN are not whole numbers"))?,
        ),
        (Some('d' | 'i' | 'u' | 'o' | 'x' | 'X'), _) => {
            spec.integer(&value.as_big_int().ok_or_else(|| value.unexpected("a whole number"))?)
        }
        _ => spec.float(value.expect_float()?),
    }
}
