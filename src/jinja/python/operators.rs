//! Python's arithmetic operators, on numbers and also on strings, lists and sets.
//!
//! Integers have no fixed size. They are computed as `i64` where that works, and otherwise as `BigInt`. Division and
//! modulo round towards negative infinity, as in Python.

use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::{Pow, Signed, ToPrimitive, Zero};

use super::set_order::SetTable;
use super::{
    Error, Obj, Result, SeqKind, ViewKind, budget, compare, error, fail, in_python, percent, print, set_order,
};
use crate::limits::with_commas;

/// This is a little over 4,300 decimal digits, beyond which Python refuses to print an integer.
const MAX_BITS: u64 = 14_300;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    FloorDivide,
    Modulo,
    Power,
}

impl Operator {
    pub fn apply(self, a: &Obj, b: &Obj) -> Result<Obj> {
        if let (Self::Modulo, Some(template)) = (self, a.as_str()) {
            return a.text_like(percent::format(template, b)?);
        }
        let (a, b) = (a.defined()?, b.defined()?);
        if let Some(result) = a.as_int().zip(b.as_int()).and_then(|(a, b)| self.on_small_integers(a, b)) {
            return Ok(Obj::Int(result));
        }
        let gives_a_float = |b: &BigInt| self == Self::Divide || self == Self::Power && b.is_negative();
        if let Some((a, b)) = a.as_big_int().zip(b.as_big_int()).filter(|(_, b)| !gives_a_float(b)) {
            return self.on_integers(a, b).map(Obj::from);
        }
        match a.as_float().zip(b.as_float()) {
            Some((a, b)) => self.on_floats(a, b).map(Obj::Float),
            None => self.on_sequences(a, b),
        }
    }

    /// The fast path. Returns `None` on overflow, and for the cases that it does not handle.
    fn on_small_integers(self, a: i64, b: i64) -> Option<i64> {
        match self {
            Self::Add => a.checked_add(b),
            Self::Subtract => a.checked_sub(b),
            Self::Multiply => a.checked_mul(b),
            Self::FloorDivide if b > 0 => Some(a.div_euclid(b)),
            Self::Modulo if b > 0 => Some(a.rem_euclid(b)),
            _ => None,
        }
    }

    fn on_integers(self, a: BigInt, b: BigInt) -> Result<BigInt> {
        let too_large = || {
            error!(
                LimitExceeded,
                "the result has more than {} bits; use smaller numbers",
                with_commas(MAX_BITS as usize)
            )
        };
        budget::spend((a.bits() + b.bits()) as usize / 16)?;
        let result = match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Power => {
                let is_small =
                    |exponent: &u64| exponent.saturating_mul(a.bits().saturating_sub(1)) <= MAX_BITS;
                let exponent = b.to_u64().filter(is_small).ok_or_else(too_large)?;
                Pow::pow(a, exponent)
            }
            _ if b.is_zero() => return Err(division_by_zero()),
            Self::Modulo => a.mod_floor(&b),
            Self::Divide | Self::FloorDivide => a.div_floor(&b),
        };
        if result.bits() > MAX_BITS { Err(too_large()) } else { Ok(result) }
    }

    fn on_floats(self, a: f64, b: f64) -> Result<f64> {
        // In Python the remainder has the sign of the divisor, and in Rust that of the dividend.
        let remainder = || match a % b {
            0.0 => 0f64.copysign(b),
            rest if (rest < 0.0) != (b < 0.0) => rest + b,
            rest => rest,
        };
        Ok(match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Power => match a.powf(b) {
                power if !power.is_finite() && a.is_finite() && b.is_finite() => {
                    fail!("this power is not a finite, real number")
                }
                power => power,
            },
            _ if b == 0.0 => return Err(division_by_zero()),
            Self::Divide => a / b,
            Self::Modulo => remainder(),
            Self::FloorDivide => ((a - remainder()) / b).round().copysign(a / b),
        })
    }

    fn on_sequences(self, a: &Obj, b: &Obj) -> Result<Obj> {
        let is_joinable = |kind: SeqKind| matches!(kind.family(), SeqKind::List | SeqKind::Tuple);
        let is_set = |value: &Obj| {
            matches!(value, Obj::View(ViewKind::Keys, _)) || value.as_seq(SeqKind::Set).is_some()
        };
        match (self, a, b) {
            (Self::Add, Obj::Str(x), Obj::Str(y)) => Obj::text([x.as_str(), y].concat()),
            (Self::Add, Obj::Str(_) | Obj::Markup(_), Obj::Str(_) | Obj::Markup(_)) => {
                Obj::markup([print::escaped(a)?, print::escaped(b)?].concat())
            }
            (Self::Add, Obj::Bytes(x), Obj::Bytes(y)) => {
                budget::spend_on_text(x.len() + y.len())?;
                Ok(Obj::Bytes([&**x, y].concat().into()))
            }
            (Self::Add, Obj::Seq(x), Obj::Seq(y))
                if x.kind.family() == y.kind.family() && is_joinable(x.kind) =>
            {
                Obj::seq(x.kind.family(), x.items().iter().chain(y.items().iter()).cloned().collect())
            }
            (Self::Subtract, ..) if is_set(a) && b.is_iterable() => {
                let mut rest = Vec::new();
                let removed = Obj::list(b.to_vec()?)?;
                for item in a.to_vec()? {
                    if !compare::contains(&removed, &item)? {
                        rest.push(item);
                    }
                }
                if matches!(a, Obj::View(..)) {
                    let remove = |[keys, removed]: [Vec<i64>; 2]| {
                        SetTable::default().with_keys(&keys).without(removed)
                    };
                    rest = set_order::arrange(rest, [&a.to_vec()?, &removed.to_vec()?], remove)?;
                } else {
                    set_order::refuse_fixed_order(&rest)?;
                }
                Obj::seq(SeqKind::Set, rest)
            }
            (Self::Multiply, Obj::Int(_) | Obj::Bool(_), _) if b.is_iterable() => self.on_sequences(b, a),
            (Self::Multiply, Obj::Str(text) | Obj::Markup(text), Obj::Int(_) | Obj::Bool(_)) => {
                let times = b.expect_int()?.max(0) as usize;
                budget::check_text(text.len().saturating_mul(times))?;
                a.text_like(text.repeat(times))
            }
            (Self::Multiply, Obj::Seq(seq), Obj::Int(_) | Obj::Bool(_)) if is_joinable(seq.kind) => {
                let len = seq.len().saturating_mul(b.expect_int()?.max(0) as usize);
                budget::check_items(len)?;
                Obj::seq(seq.kind.family(), seq.items().iter().cycle().take(len).cloned().collect())
            }
            _ if let Some(result) = in_python(
                ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow"][self as usize],
                &[a, b],
            ) =>
            {
                result
            }
            _ => {
                let symbol = ["+", "-", "*", "/", "//", "%", "**"][self as usize];
                fail!(
                    "`{symbol}` does not work on {} and {}; convert one, or join text with `~`",
                    a.kind(),
                    b.kind()
                )
            }
        }
    }
}

fn division_by_zero() -> Error {
    error!("division by zero; check the divisor first")
}

pub fn negate(value: &Obj) -> Result<Obj> {
    match value.as_big_int() {
        Some(integer) => Ok((-integer).into()),
        None => value.expect_float().map(|number| Obj::Float(-number)),
    }
}
