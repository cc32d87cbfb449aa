//! The values that templates work with, which behave as Python's do.
//!
//! An [`Obj`] is one such value. Lists and dicts are shared by reference and change in place, because Salt's
//! templates rely on that, as in `{% do users.append(name) %}`. They use `Rc` and `RefCell`, and so belong to one
//! render on one thread. `convert` makes them from the immutable [`Value`], and back.
//!
//! Whatever is not plain data implements [`Object`]. That includes handles to objects in the Python worker, to which
//! operators, filters and tests are delegated.
//!
//! Nearly every operation returns a `Result`. It may meet an undefined value, fetch a key of a lazy dict, or run out
//! of the render's [`budget`].

pub mod access;
mod aliases;
mod args;
pub mod budget;
pub mod compare;
mod convert;
mod dict;
mod entries;
pub mod format;
pub mod methods;
pub mod operators;
pub mod percent;
pub mod placeholder;
pub mod pretty;
pub mod print;
pub mod scan;
mod sequence;
pub mod set_order;
mod shared_items;
pub mod traverse;
pub mod wrap;

use std::any::Any;
use std::rc::Rc;
use std::sync::Arc;

use num_bigint::BigInt;
use num_traits::ToPrimitive;

pub use self::args::{Args, Optional};
pub use self::convert::KeyOrder;
pub use self::dict::{Backing, Dict, ViewKind};
pub use self::sequence::{Iter, Seq, SeqKind};
use crate::value::{Diagnostic, Text, Value};

pub type Error = Box<Diagnostic>;
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error with this cause, formatted as by `format!`. The interpreter adds the file and line.
///
/// Its kind is `TemplateRuntime`, unless another is named first, as in `error!(Unsupported, "...")`.
macro_rules! error {
    ($kind:ident, $($cause:tt)*) => {
        Box::new($crate::value::Diagnostic::new(format!($($cause)*)).with_kind($crate::value::ErrorKind::$kind))
    };
    ($($cause:tt)*) => { $crate::jinja::python::error!(TemplateRuntime, $($cause)*) };
}

/// Returns early with an error, which is written as for `error!`.
macro_rules! fail {
    ($($cause:tt)*) => { return Err($crate::jinja::python::error!($($cause)*)) };
}

pub(crate) use error;
pub(crate) use fail;

#[derive(Clone, Default)]
pub enum Obj {
    Undefined(Rc<Undefined>),
    #[default]
    None,
    Bool(bool),
    Int(i64),
    BigInt(Arc<BigInt>),
    Float(f64),
    Str(Text),
    /// MarkupSafe's `Markup`: a string that is marked safe for HTML, and so escapes what is added to it.
    Markup(Text),
    Bytes(Arc<[u8]>),
    Seq(Rc<Seq>),
    Dict(Rc<Dict>),
    /// The result of `keys()`, `values()` or `items()`, which shows later changes to its dict.
    View(ViewKind, Rc<Dict>),
    Object(Rc<dyn Object>),
}

pub struct Undefined {
    what: Missing,
    /// A strict value is Jinja2's `StrictUndefined`, which can only be tested or given a default. A lenient one also
    /// acts as empty and false.
    is_strict: bool,
}

enum Missing {
    /// A clause such as "`rack` is undefined".
    Described(String),
    /// Templates often test for a key that is not there, so this clause is put together only for an error.
    Key(access::MissingKey),
}

/// Anything that is not plain data: a function, a macro, a module, `loop`, `salt`.
pub trait Object: Any {
    /// What to call this object in a message, such as "a macro".
    fn kind(&self) -> &'static str;

    fn attribute(self: Rc<Self>, _name: &str) -> Result<Option<Obj>> {
        Ok(None)
    }

    fn is_callable(&self) -> bool {
        false
    }

    fn call(self: Rc<Self>, _args: Args) -> Result<Obj> {
        fail!("{} cannot be called; remove the brackets", self.kind())
    }

    fn contains(self: Rc<Self>, _key: &Obj) -> Result<bool> {
        fail!("`in` cannot look inside {}", self.kind())
    }

    /// Lets an object apply an operation itself, as one that lives in the Python worker does. `kind` is `operator`,
    /// `filter` or `test`. Returns `None` to leave the operation to pillard.
    fn delegate(&self, _kind: &str, _name: &str, _args: &dyn Fn() -> Args) -> Option<Result<Obj>> {
        None
    }

    /// A list or dict with the same items, if it is a container.
    fn as_plain_data(&self) -> Option<Result<Obj>> {
        None
    }

    /// How YAML writes it, if it is a scalar there.
    fn yaml_spelling(&self) -> Option<String> {
        None
    }

    /// What `{{ it }}` shows.
    fn text(&self) -> Result<Text> {
        fail!("{} cannot be printed; call it, or print a value inside it", self.kind())
    }
}

struct Function<F>(F);

impl<F: Fn(Args) -> Result<Obj> + 'static> Object for Function<F> {
    fn kind(&self) -> &'static str {
        "a function"
    }

    fn is_callable(&self) -> bool {
        true
    }

    fn call(self: Rc<Self>, args: Args) -> Result<Obj> {
        self.0(args)
    }

    fn text(&self) -> Result<Text> {
        fail!(
            "a function cannot be printed; call it with `()`, or write `['name']` for a key named like a method"
        )
    }
}

/// Calls `operator.NAME` or the built-in `NAME` in the Python worker, if one of the operands lives there.
pub fn in_python(name: &str, operands: &[&Obj]) -> Option<Result<Obj>> {
    let args = || Args::of(operands.iter().copied().cloned().collect::<Vec<_>>());
    operands.iter().find_map(|operand| operand.delegate("operator", name, &args))
}

impl Obj {
    pub fn delegate(&self, kind: &str, name: &str, args: &dyn Fn() -> Args) -> Option<Result<Obj>> {
        if let Self::Object(object) = self { object.delegate(kind, name, args) } else { None }
    }

    /// `what` says what is missing, as in "`rack` is undefined".
    pub fn undefined(what: String) -> Self {
        Self::missing(Missing::Described(what))
    }

    fn missing(what: Missing) -> Self {
        Self::Undefined(Rc::new(Undefined { what, is_strict: !budget::allows_undefined() }))
    }

    pub fn lenient_undefined(what: &str) -> Self {
        Self::Undefined(Rc::new(Undefined { what: Missing::Described(what.into()), is_strict: false }))
    }

    pub fn function(call: impl Fn(Args) -> Result<Obj> + 'static) -> Self {
        Self::object(Function(call))
    }

    pub fn object(object: impl Object) -> Self {
        Self::Object(Rc::new(object))
    }

    /// Text that a template built, which counts against its budget.
    pub fn text(text: impl AsRef<str>) -> Result<Self> {
        budget::spend_on_text(text.as_ref().len())?;
        Ok(Self::Str(Text::new(text)))
    }

    pub fn markup(text: impl AsRef<str>) -> Result<Self> {
        budget::spend_on_text(text.as_ref().len())?;
        Ok(Self::Markup(Text::new(text)))
    }

    pub fn bytes(bytes: impl AsRef<[u8]>) -> Result<Self> {
        budget::spend_on_text(bytes.as_ref().len())?;
        Ok(Self::Bytes(bytes.as_ref().into()))
    }

    pub fn texts(texts: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        Self::collect(texts.into_iter().map(Self::text))
    }

    pub fn dict(pairs: impl IntoIterator<Item = Result<(Obj, Obj)>>) -> Result<Self> {
        Dict::from_pairs(pairs.into_iter().collect::<Result<Vec<_>>>()?).map(Self::Dict)
    }

    /// A dict whose keys are names.
    pub fn record<'a>(fields: impl IntoIterator<Item = (&'a str, Obj)>) -> Result<Self> {
        Self::dict(fields.into_iter().map(|(name, value)| Ok((name.into(), value))))
    }

    /// Makes a new string, which is `Markup` if `self` is.
    pub fn text_like(&self, text: impl AsRef<str>) -> Result<Self> {
        if matches!(self, Self::Markup(_)) { Self::markup(text) } else { Self::text(text) }
    }

    /// What to call this kind of value in a message, without showing the value.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Undefined(_) => "an undefined value",
            Self::None => "None",
            Self::Bool(_) => "a boolean",
            Self::Int(_) | Self::BigInt(_) | Self::Float(_) => "a number",
            Self::Str(_) | Self::Markup(_) => "text",
            Self::Bytes(_) => "bytes",
            Self::Seq(seq) => seq.kind.name(),
            Self::Dict(_) => "a dict",
            Self::View(..) => "a view of a dict",
            Self::Object(object) => object.kind(),
        }
    }

    /// The error for using this where `expected` is needed.
    pub fn unexpected(&self, expected: &str) -> Error {
        match self {
            Self::Undefined(undefined) => undefined.error(),
            _ if placeholder::is_placeholder(self) => placeholder::value_unknown(),
            _ => error!("expected {expected}, but this is {}", self.kind()),
        }
    }

    pub fn is_undefined(&self) -> bool {
        matches!(self, Self::Undefined(_))
    }

    pub fn is_none(&self) -> bool {
        matches!(self, Self::None)
    }

    /// Fails on a strict undefined value. A lenient one passes, for operations in which it acts as empty.
    pub fn reject_strict_undefined(&self) -> Result<&Self> {
        match self {
            Self::Undefined(undefined) if undefined.is_strict => Err(undefined.error()),
            _ => Ok(self),
        }
    }

    /// Fails on any undefined value.
    pub fn defined(&self) -> Result<&Self> {
        if let Self::Undefined(undefined) = self { Err(undefined.error()) } else { Ok(self) }
    }

    pub fn is_truthy(&self) -> Result<bool> {
        Ok(match self.reject_strict_undefined()? {
            Self::Undefined(_) | Self::None => false,
            Self::Bool(flag) => *flag,
            Self::Int(number) => *number != 0,
            Self::Float(number) => *number != 0.0,
            Self::Str(text) | Self::Markup(text) => !text.is_empty(),
            Self::BigInt(_) => true,
            Self::Object(_) => in_python("truth", &[self]).map_or(Ok(true), |truth| truth?.is_truthy())?,
            Self::Seq(seq) if seq.kind == SeqKind::Generator => true,
            Self::Dict(dict) | Self::View(_, dict) => !dict.is_empty()?,
            Self::Bytes(_) | Self::Seq(_) => self.length()? > 0,
        })
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::Str(text) | Self::Markup(text) = self { Some(text) } else { None }
    }

    pub fn expect_str(&self) -> Result<&str> {
        self.as_str().ok_or_else(|| self.unexpected("text"))
    }

    /// Bytes, or text as UTF-8.
    pub fn expect_bytes(&self) -> Result<&[u8]> {
        if let Self::Bytes(bytes) = self { Ok(bytes) } else { self.expect_str().map(str::as_bytes) }
    }

    pub fn as_int(&self) -> Option<i64> {
        match self {
            Self::Bool(flag) => Some(i64::from(*flag)),
            Self::Int(number) => Some(*number),
            _ => None,
        }
    }

    pub fn expect_int(&self) -> Result<i64> {
        self.as_int().ok_or_else(|| self.unexpected("a whole number"))
    }

    pub fn as_big_int(&self) -> Option<BigInt> {
        if let Self::BigInt(number) = self {
            Some((**number).clone())
        } else {
            self.as_int().map(BigInt::from)
        }
    }

    /// Any number, as a float.
    pub fn as_float(&self) -> Option<f64> {
        match self {
            Self::Float(number) => Some(*number),
            Self::BigInt(number) => number.to_f64(),
            _ => self.as_int().map(|number| number as f64),
        }
    }

    pub fn expect_float(&self) -> Result<f64> {
        self.as_float().ok_or_else(|| self.unexpected("a number"))
    }

    pub fn expect_dict(&self) -> Result<&Rc<Dict>> {
        if let Self::Dict(dict) = self { Ok(dict) } else { Err(self.unexpected("a dict")) }
    }

    pub fn downcast<T: Object>(&self) -> Option<&T> {
        if let Self::Object(object) = self { (&**object as &dyn Any).downcast_ref() } else { None }
    }

    /// Returns the same value as a [`Value`], if it is None, a boolean, a number, a string or bytes.
    pub fn scalar(&self) -> Option<Value> {
        Some(match self {
            Self::None => Value::Null,
            Self::Bool(flag) => Value::Bool(*flag),
            Self::Int(number) => Value::Int(*number),
            Self::BigInt(number) => Value::BigInt(number.clone()),
            Self::Float(number) => Value::Float(*number),
            Self::Str(text) | Self::Markup(text) => Value::Str(text.clone()),
            Self::Bytes(bytes) => Value::Bytes(bytes.clone()),
            _ => return None,
        })
    }

    /// What Python's `is` compares, for the values that have an identity.
    pub fn address(&self) -> Option<usize> {
        match self {
            Self::Seq(seq) => Some(Rc::as_ptr(seq).addr()),
            Self::Dict(dict) => Some(Rc::as_ptr(dict).addr()),
            Self::Object(object) => Some(Rc::as_ptr(object).addr()),
            Self::Undefined(undefined) => Some(Rc::as_ptr(undefined).addr()),
            _ => None,
        }
    }

    pub fn call(&self, args: Args) -> Result<Obj> {
        match self {
            Self::Object(object) => object.clone().call(args),
            _ => Err(self.unexpected("a function or a macro")),
        }
    }
}

impl Undefined {
    fn error(&self) -> Error {
        let what: &dyn std::fmt::Display = match &self.what {
            Missing::Described(clause) => clause,
            Missing::Key(key) => key,
        };
        error!(UndefinedName, "{what}; set it, or guard it with `is defined` or `| default(...)`")
    }
}

impl From<bool> for Obj {
    fn from(flag: bool) -> Self {
        Self::Bool(flag)
    }
}

impl From<usize> for Obj {
    fn from(count: usize) -> Self {
        Self::Int(count as i64)
    }
}

impl From<&str> for Obj {
    fn from(text: &str) -> Self {
        Self::Str(text.into())
    }
}

impl From<BigInt> for Obj {
    fn from(number: BigInt) -> Self {
        number.to_i64().map_or_else(|| Self::BigInt(Arc::new(number)), Self::Int)
    }
}
