//! Python's `str.format`, and the format specifications that it shares with the `%` operator.
//!
//! [`Formatter`] walks the format string and finds the argument for each field. [`Spec`] then formats one value.
//! `percent` parses its own syntax into the same `Spec`.

use num_bigint::BigInt;
use num_traits::Signed;

use super::{Args, Obj, Result, access, budget, error, fail, print};
use crate::value::Confidential;
use crate::value::python::{float_repr, with_python_exponent};

/// A format specification: `[[fill]align][sign][#][0][width][,][.precision][type]`.
#[derive(Default)]
pub(super) struct Spec {
    pub fill: Option<char>,
    pub align: Option<char>,
    pub sign: Option<char>,
    pub alternate: bool,
    pub zero: bool,
    pub width: usize,
    pub grouping: Option<char>,
    pub precision: Option<usize>,
    pub presentation: Option<char>,
}

/// `text.format(...)`. If the text `is_markup`, each field is escaped unless it is markup too.
pub fn format(template: &str, args: &Args, is_markup: bool) -> Result<String> {
    Formatter { args, is_markup, next_index: 0, is_numbered: false }.expand(template, true)
}

/// Turns the one argument of `format_map` into the keyword arguments for [`format()`].
pub fn fields_of_mapping(args: Args) -> Result<Args> {
    let pairs = args.one("mapping")?.expect_dict()?.pairs()?;
    let named = pairs.into_iter().filter_map(|(key, value)| Some((key.as_str()?.into(), value))).collect();
    Ok(Args { positional: Vec::new(), named })
}

struct Formatter<'a> {
    args: &'a Args,
    is_markup: bool,
    next_index: usize,
    is_numbered: bool,
}

impl Formatter<'_> {
    fn expand(&mut self, template: &str, is_outermost: bool) -> Result<String> {
        let mut out = String::new();
        let mut rest = template;
        while let Some(at) = rest.find(['{', '}']) {
            out.push_str(&rest[..at]);
            let (brace, after) = rest[at..].split_at(1);
            if let Some(after) = after.strip_prefix(brace) {
                out.push_str(brace);
                rest = after;
                continue;
            }
            let mut depth = 1;
            let is_closing = |c| {
                depth += i32::from(c == '{') - i32::from(c == '}');
                depth == 0
            };
            let Some(end) = after.find(is_closing).filter(|_| brace == "{") else {
                fail!("the format has a single `{brace}`; double it to print it");
            };
            out.push_str(&self.field(&after[..end], is_outermost)?);
            budget::check_text(out.len())?;
            rest = &after[end + 1..];
        }
        Ok(out + rest)
    }

    fn field(&mut self, field: &str, is_outermost: bool) -> Result<String> {
        let mut in_brackets = false;
        let name_end = field.find(|c| {
            in_brackets = c == '[' || in_brackets && c != ']';
            !in_brackets && matches!(c, ':' | '!')
        });
        let (name, rest) = field.split_at(name_end.unwrap_or(field.len()));
        let (conversion, spec) = rest.split_once(':').unwrap_or((rest, ""));
        let value = self.look_up(name)?;
        let value = match conversion {
            "" => value,
            "!s" => Obj::Str(print::text(&value)?),
            "!r" => Obj::text(print::repr(&value)?)?,
            _ => fail!(
                Unsupported,
                "the conversion `{}` is not supported; use `!s` or `!r`",
                Confidential(conversion)
            ),
        };
        let text = match spec {
            "" => print::text(&value)?.into(),
            // A specification may hold fields of its own, as in `{:{width}}`, but only one level deep.
            _ if is_outermost => Spec::parse(&self.expand(spec, false)?)?.apply(&value)?,
            _ => Spec::parse(spec)?.apply(&value)?,
        };
        let escapes = self.is_markup && !matches!(value, Obj::Markup(_));
        if escapes { print::escaped(&text.as_str().into()) } else { Ok(text) }
    }

    fn look_up(&mut self, name: &str) -> Result<Obj> {
        let (first, mut path) = name.split_at(name.find(['.', '[']).unwrap_or(name.len()));
        let index = first.parse::<usize>().ok();
        self.is_numbered |= index.is_some();
        self.next_index += usize::from(first.is_empty());
        if self.is_numbered && self.next_index > 0 {
            fail!("the format mixes `{{}}` with numbered fields; use one kind");
        }
        let found = match index.or(first.is_empty().then(|| self.next_index - 1)) {
            Some(index) => self.args.positional.get(index),
            None => self.args.named.iter().find(|(given, _)| given == first).map(|(_, value)| value),
        };
        let mut value = found
            .ok_or_else(|| error!("the format has no argument for `{{{}}}`", Confidential(first)))?
            .clone();
        while !path.is_empty() {
            if let Some((key, rest)) = path.strip_prefix('[').and_then(|inside| inside.split_once(']')) {
                value = access::item(&value, &key.parse::<usize>().map_or_else(|_| key.into(), Obj::from))?;
                path = rest;
            } else if let Some(rest) = path.strip_prefix('.') {
                let (attribute, rest) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
                value = access::attribute(&value, &attribute.into())?;
                path = rest;
            } else {
                fail!("the field `{{{}}}` is malformed", Confidential(name));
            }
        }
        Ok(value)
    }
}

/// Takes the digits off the front of `text`.
pub(super) fn take_number(text: &mut &str) -> Option<usize> {
    let (digits, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    *text = rest;
    (!digits.is_empty()).then(|| digits.parse().unwrap_or(usize::MAX))
}

/// Takes the first character off `text` if it is one of `choices`.
pub(super) fn take_one_of(text: &mut &str, choices: &str) -> Option<char> {
    let first = text.chars().next().filter(|&c| choices.contains(c))?;
    *text = &text[first.len_utf8()..];
    Some(first)
}

impl Spec {
    fn parse(text: &str) -> Result<Self> {
        let mut chars = text.chars();
        let fill = chars.next().filter(|_| chars.as_str().starts_with(['<', '>', '^', '=']));
        let rest = &mut if fill.is_some() { chars.as_str() } else { text };
        let spec = Self {
            fill,
            align: take_one_of(rest, "<>^="),
            sign: take_one_of(rest, "+- "),
            alternate: take_one_of(rest, "#").is_some(),
            zero: take_one_of(rest, "0").is_some(),
            width: take_number(rest).unwrap_or(0),
            grouping: take_one_of(rest, ",_"),
            precision: take_one_of(rest, ".").and_then(|_| take_number(rest)),
            presentation: take_one_of(rest, "bcdeEfFgGnosxX%"),
        };
        if !rest.is_empty() {
            fail!("`{}` is not a format specification", Confidential(text));
        }
        Ok(spec)
    }

    fn apply(&self, value: &Obj) -> Result<String> {
        match (value.as_str(), value.as_big_int(), self.presentation) {
            (Some(text), _, None | Some('s')) if self.sign.is_none() && self.grouping.is_none() => {
                self.text(text)
            }
            (_, Some(_), Some('c')) => self.pad("", &character(value)?.to_string(), '>'),
            (_, Some(integer), None | Some('b' | 'd' | 'n' | 'o' | 'x' | 'X'))
                if self.precision.is_none() =>
            {
                self.integer(&integer)
            }
            (None, None, None) | (None, _, Some('e' | 'E' | 'f' | 'F' | 'g' | 'G' | 'n' | '%')) => {
                self.float(value.expect_float()?)
            }
            _ => fail!(
                "this format does not suit {}; convert it first, as with `| int`",
                value.defined()?.kind()
            ),
        }
    }

    pub fn text(&self, text: &str) -> Result<String> {
        self.pad("", &text.chars().take(self.precision.unwrap_or(usize::MAX)).collect::<String>(), '<')
    }

    /// Formats an integer. A precision, which only `%` allows here, is the least number of digits.
    pub fn integer(&self, number: &BigInt) -> Result<String> {
        let (radix, prefix) = match self.presentation {
            Some('b') => (2, "0b"),
            Some('o') => (8, "0o"),
            Some('x' | 'X') => (16, "0x"),
            _ => (10, ""),
        };
        let digits = number.magnitude().to_str_radix(radix);
        let digits = "0".repeat(self.checked_precision(0)?.saturating_sub(digits.len())) + &digits;
        self.number(
            number.is_negative(),
            if self.alternate { prefix } else { "" },
            &digits,
            if radix == 10 { 3 } else { 4 },
            "",
        )
    }

    pub fn float(&self, number: f64) -> Result<String> {
        let magnitude = number.abs();
        let precision = self.checked_precision(6)?;
        let mut body = match self.presentation.map(|letter| letter.to_ascii_lowercase()) {
            Some('%') if !number.is_finite() => float_repr(magnitude) + "%",
            _ if !number.is_finite() => float_repr(magnitude),
            Some('f') => format!("{magnitude:.precision$}"),
            Some('%') => format!("{:.precision$}%", magnitude * 100.0),
            Some('e') => with_python_exponent(format!("{magnitude:.precision$e}")),
            None if self.precision.is_none() => float_repr(magnitude),
            _ => self.general(magnitude, precision.max(1)),
        };
        let whole_len = |body: &str| body.find(|c: char| !c.is_ascii_digit()).unwrap_or(body.len());
        if self.alternate && number.is_finite() && !body.contains('.') {
            body.insert(whole_len(&body), '.');
        }
        let (whole, rest) = body.split_at(whole_len(&body));
        self.number(number.is_sign_negative() && !number.is_nan(), "", whole, 3, rest)
    }

    /// Python's `g` format: `digits` significant digits, with an exponent if the number is very small or has more
    /// whole digits than that.
    fn general(&self, magnitude: f64, digits: usize) -> String {
        let scientific = format!("{magnitude:.0$e}", digits - 1);
        let (mantissa, exponent) = scientific.split_once('e').unwrap_or_default();
        let power: i64 = exponent.parse().unwrap_or_default();
        let trimmed = |text: &str| {
            if self.alternate || !text.contains('.') {
                text
            } else {
                text.trim_end_matches('0').trim_end_matches('.')
            }
            .to_owned()
        };
        let keeps_a_point = self.presentation.is_none();
        if power < -4 || power >= digits as i64 - i64::from(keeps_a_point) {
            return with_python_exponent(format!("{}e{power}", trimmed(mantissa)));
        }
        let fixed = trimmed(&format!("{magnitude:.0$}", (digits as i64 - 1 - power) as usize));
        if keeps_a_point && !fixed.contains('.') { fixed + ".0" } else { fixed }
    }

    fn checked_precision(&self, default: usize) -> Result<usize> {
        let precision = self.precision.unwrap_or(default);
        if precision > 10_000 {
            Err(error!(LimitExceeded, "a precision above 10,000 is not supported"))
        } else {
            Ok(precision)
        }
    }

    /// Assembles a number from its sign, a prefix such as `0x`, its `whole` digits, which may be grouped, and the
    /// `rest`.
    fn number(
        &self,
        is_negative: bool,
        prefix: &str,
        whole: &str,
        group_len: usize,
        rest: &str,
    ) -> Result<String> {
        budget::spend_on_text(self.width)?;
        let sign = if is_negative { Some('-') } else { self.sign.filter(|&sign| sign != '-') };
        let lead: String = sign.into_iter().chain(prefix.chars()).collect();
        // Python groups the padding zeros too, as in `0,001`, so they are added here and not by `pad`.
        let pads_with_digits = self.zero && self.align.is_none() && !whole.is_empty();
        let least_len = if pads_with_digits { self.width.saturating_sub(lead.len() + rest.len()) } else { 0 };
        let mut reversed = String::new();
        for (at, digit) in whole.chars().rev().chain(std::iter::repeat('0')).enumerate() {
            if at >= whole.len() && reversed.len() >= least_len {
                break;
            }
            if let Some(separator) = self.grouping
                && at > 0
                && at % group_len == 0
            {
                reversed.push(separator);
            }
            reversed.push(digit);
        }
        let body: String = reversed.chars().rev().chain(rest.chars()).collect();
        let default_align = if self.zero { '=' } else { '>' };
        match self.presentation {
            Some('E' | 'F' | 'G' | 'X') => {
                self.pad(&lead.to_uppercase(), &body.to_uppercase(), default_align)
            }
            _ => self.pad(&lead, &body, default_align),
        }
    }

    fn pad(&self, lead: &str, body: &str, default_align: char) -> Result<String> {
        budget::spend_on_text(self.width)?;
        let missing = self.width.saturating_sub(lead.len() + body.chars().count());
        let fill = |count| String::from(self.fill.unwrap_or(if self.zero { '0' } else { ' ' })).repeat(count);
        Ok(match self.align.unwrap_or(default_align) {
            '<' => [lead, body, &fill(missing)].concat(),
            '^' => [&fill(missing / 2), lead, body, &fill(missing - missing / 2)].concat(),
            '=' => [lead, &fill(missing), body].concat(),
            _ => [&fill(missing), lead, body].concat(),
        })
    }
}

pub(super) fn character(code: &Obj) -> Result<char> {
    u32::try_from(code.expect_int()?)
        .ok()
        .and_then(char::from_u32)
        .ok_or_else(|| error!("this number is not a character's code"))
}
