//! The methods of Python's built-in types. To add one, add an arm to its type's `method`.
//!
//! As in Python, reading `value.name` gives a bound method, which is a function that holds the value. Calling it is a
//! separate step.

mod codec;
pub mod dict;
mod list;
mod set;
pub mod text;

use self::codec::Codec;
use super::{Args, Obj, Result, SeqKind, budget, error, placeholder};
use crate::value::{ConfidentialName, Text};

/// Returns the method `name` bound to `value`, if its type has one.
pub fn bound(value: &Obj, name: &str) -> Option<Obj> {
    supported(value, name).or_else(|| unsupported(value, name))
}

fn supported(value: &Obj, name: &str) -> Option<Obj> {
    match value {
        Obj::Str(_) | Obj::Markup(_) => {
            let of_markup = text::markup_method(name).filter(|_| matches!(value, Obj::Markup(_)));
            let method = of_markup.or(text::method(name))?;
            let method_name = Text::from(name);
            Some(bind(name, value.clone(), move |this, args| {
                let text = this.expect_str()?;
                budget::spend(text.len() / 64)?;
                if placeholder::is_in(text) {
                    return placeholder::of_call(&method_name, &args.after(this.clone()));
                }
                let result = placeholder::call_or_derive(text, args, |args| method(text, args))?;
                // The methods of `Markup` return `Markup`, also inside a list or tuple.
                match (this, result) {
                    (Obj::Markup(_), Obj::Str(result)) => Ok(Obj::Markup(result)),
                    (Obj::Markup(_), Obj::Seq(parts)) => Obj::seq(
                        parts.kind,
                        parts
                            .items()
                            .iter()
                            .map(|part| Obj::markup(part.expect_str()?))
                            .collect::<Result<_>>()?,
                    ),
                    (_, result) => Ok(result),
                }
            }))
        }
        Obj::Bytes(bytes) => {
            bytes_method(name).map(|method| bind(name, bytes.clone(), move |this, args| method(this, args)))
        }
        Obj::Dict(dict) => dict::method(name).map(|method| bind(name, dict.clone(), method)),
        Obj::Seq(seq) if seq.kind == SeqKind::List => {
            list::method(name).map(|method| bind(name, seq.clone(), method))
        }
        Obj::Seq(seq) if seq.kind.is_indexable() => {
            list::read_only_method(name).map(|method| bind(name, seq.clone(), method))
        }
        Obj::Seq(seq) if seq.kind == SeqKind::Set => {
            set::method(name).map(|method| bind(name, seq.clone(), method))
        }
        Obj::Float(number) if name == "is_integer" => {
            Some(bind(name, *number, |number, args| args.none().map(|()| (number.fract() == 0.0).into())))
        }
        _ if name == "bit_length" => value.as_big_int().map(|number| {
            bind(name, number, |number, args| args.none().map(|()| (number.bits() as usize).into()))
        }),
        _ => None,
    }
}

/// Returns a function that fails, for a method that Python has and pillard lacks. Otherwise the method would look
/// undefined, and `default` could hide the difference.
fn unsupported(value: &Obj, name: &str) -> Option<Obj> {
    let lacking = match value {
        Obj::Int(_) | Obj::BigInt(_) => "as_integer_ratio bit_count conjugate to_bytes",
        Obj::Float(_) => "as_integer_ratio conjugate hex",
        Obj::Dict(dict) if dict.is_ordered.get() => "move_to_end",
        Obj::Bytes(_) if text::method(name).is_some() => name,
        _ => return None,
    };
    let kind = value.kind();
    let refuse = move |_: &(), _| {
        Err(error!(
            Unsupported,
            "pillard does not support this method of {kind}; compute the value another way"
        ))
    };
    lacking.split(' ').any(|method| method == name).then(|| bind(name, (), refuse))
}

fn bind<T: 'static>(name: &str, this: T, method: impl Fn(&T, Args) -> Result<Obj> + 'static) -> Obj {
    // Python's other built-in methods take only positional arguments.
    const TAKE_KEYWORDS: [&str; 9] =
        ["decode", "encode", "expandtabs", "format", "rsplit", "sort", "split", "splitlines", "update"];
    let name = Text::from(name);
    Obj::function(move |args| {
        let result = match args.named.first().filter(|_| !TAKE_KEYWORDS.contains(&name.as_str())) {
            Some((keyword, _)) => {
                Err(error!("it takes no arguments by name; leave `{}=` out", ConfidentialName(keyword)))
            }
            None => method(&this, args),
        };
        result.map_err(|error| in_call(&format!("{name}()"), error))
    })
}

/// Puts the callee's name before an error's message. An error that already has a file, as one from inside a macro
/// does, stays as it is.
pub fn in_call(callee: &str, error: super::Error) -> super::Error {
    if error.file.is_some() {
        return error;
    }
    Box::new(error.map_cause(|cause| format!("in `{callee}`: {cause}")))
}

type BytesMethod = fn(&[u8], Args) -> Result<Obj>;

fn bytes_method(name: &str) -> Option<BytesMethod> {
    Some(match name {
        "hex" => |bytes, args| args.none().and_then(|()| Obj::text(hex::encode(bytes))),
        "decode" => |bytes, args| Codec::from_args(args)?.decode(bytes),
        _ => return None,
    })
}
