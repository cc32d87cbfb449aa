//! The functions `salt['random.*']`. With a seed they are pure, and give the same numbers as Salt. Without one they
//! use the kernel's random values, which makes the pillar volatile.

use super::grains::grains;
use super::rng::Rng;
use super::{Function, python_required};
use crate::compiler::render::context::TemplateContext;
use crate::jinja::filters::digests::{base64, digest};
use crate::jinja::python::{Args, Obj, Optional, Result, access, budget, error, print};

pub(super) fn find(name: &str) -> Option<Function> {
    Some(match name {
        "hash" => |_, args| {
            let ([value], [algorithm]) = args.bind(["value"], ["algorithm"])?;
            digest(algorithm.str_or("sha512")?, value.expect_bytes()?)
        },
        "str_encode" => |_, args| match args.bind(["value"], ["encoder"])? {
            ([value], [encoder]) if encoder.str_or("base64")? == "base64" => base64(value.expect_bytes()?),
            _ => Err(error!("`encoder` can only be base64, in Salt too")),
        },
        "seed" => |context, args| {
            let ([], [bound, seed]) = args.bind([], ["range", "hash"])?;
            let seed = seed.map_or_else(|| access::item(&grains(context)?, &"id".into()), Ok)?;
            seeded(&seed)?.below(bound.int_or(10)?).map(Obj::Int)
        },
        "rand_int" => |context, args| {
            let ([], [start, end, seed]) = args.bind([], ["start", "end", "seed"])?;
            let start = start.int_or(1)?;
            let end = end.int_or(10)?;
            let count = end
                .checked_sub(start)
                .and_then(|span| span.checked_add(1))
                .ok_or_else(|| python_required("so wide a range"))?;
            draw(context, "random.rand_int", seed, |rng| rng.below(count))
                .map(|number| Obj::Int(start + number))
        },
        "get_str" => get_str,
        "sample" => sample,
        "shuffle" => shuffle,
        _ => return None,
    })
}

fn seeded(seed: &Obj) -> Result<Rng<'static>> {
    if matches!(seed, Obj::Float(_)) {
        Err(python_required("a seed with a decimal point"))
    } else {
        Rng::seeded(seed)
    }
}

/// Runs `pick` with the kernel's random values. `name` is what `/status` shows as the volatile input.
pub fn with_system_rng<T>(
    context: &TemplateContext,
    name: &str,
    pick: impl FnOnce(&mut Rng) -> Result<T>,
) -> Result<T> {
    pick(&mut Rng::System { inputs: &context.inputs, name, unused: Vec::new() })
}

/// Runs `pick` with a seeded generator or, without a seed, with the kernel's random values.
fn draw<T>(
    context: &TemplateContext,
    name: &str,
    seed: Option<Obj>,
    pick: impl FnOnce(&mut Rng) -> Result<T>,
) -> Result<T> {
    match seed {
        Some(seed) => pick(&mut seeded(&seed)?),
        None => with_system_rng(context, name, pick),
    }
}

pub fn sample(context: &TemplateContext, args: Args) -> Result<Obj> {
    let ([items, size], [seed]) = args.bind(["value", "size"], ["seed"])?;
    if !items.is_sequence() {
        return Err(items.unexpected("a list"));
    }
    // Salt seeds with the SHA-512 of the seed, in hex.
    let seed = seed.map(|seed| digest("sha512", seed.expect_bytes()?)).transpose()?;
    Obj::list(draw(context, "random.sample", seed, |rng| rng.sample(items.to_vec()?, size.expect_int()?))?)
}

pub fn shuffle(context: &TemplateContext, args: Args) -> Result<Obj> {
    let ([items], [seed]) = args.bind(["value"], ["seed"])?;
    sample(context, Args::of([items.clone(), items.length()?.into(), seed.unwrap_or_default()]))
}

fn get_str(context: &TemplateContext, args: Args) -> Result<Obj> {
    let optional =
        ["length", "chars", "lowercase", "uppercase", "digits", "punctuation", "whitespace", "printable"];
    let ([], [length, given, lower, upper, digits, punctuation, whitespace, all]) =
        args.bind([], optional)?;
    let length = length
        .as_ref()
        .map_or(Ok("20".into()), print::text)?
        .parse::<i64>()
        .map_err(|_| error!("the length is not a whole number"))?;
    let classes = [
        (lower.flag_or(true)?, char::is_ascii_lowercase as fn(&char) -> bool),
        (upper.flag_or(true)?, char::is_ascii_uppercase),
        (digits.flag_or(true)?, char::is_ascii_digit),
        (punctuation.flag_or(true)?, char::is_ascii_punctuation),
        (whitespace.flag_or(false)?, |c| matches!(c, ' ' | '\t'..='\r')),
    ];
    let takes_all = all.flag_or(false)?;
    let alphabet: Vec<char> = match given.str_or("")? {
        chars if !chars.is_empty() && !takes_all => chars.chars().collect(),
        _ => ('\0'..='~')
            .filter(|c| classes.iter().any(|(is_on, has)| (*is_on || takes_all) && has(c)))
            .collect(),
    };
    budget::check_text(length.max(0) as usize)?;
    Obj::text(with_system_rng(context, "random.get_str", |rng| {
        (0..length).map(|_| rng.choose(&alphabet)).collect::<Result<String>>()
    })?)
}
