//! The methods of Python's built-in types. To add one, add an arm to its type's `method`.

pub mod dict;
mod list;
pub mod text;

use super::{Args, Obj, Result, SeqKind, budget, error};
use crate::value::Text;

/// `value.name`, ready to be called.
pub fn bound(value: &Obj, name: &str) -> Option<Obj> {
    match value {
        Obj::Str(_) | Obj::Markup(_) => {
            let (method, method_name) = (text::method(name)?, Text::from(name));
            Some(bind(name, value.clone(), move |this, mut args| {
                if matches!(this, Obj::Markup(_)) {
                    text::escape_what_is_added(&method_name, &mut args)?;
                }
                let text = this.expect_str()?;
                budget::spend(text.len() / 64)?;
                match (this, method(text, args)?) {
                    (Obj::Markup(_), Obj::Str(result)) => Ok(Obj::Markup(result)),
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
            list::reading_method(name).map(|method| bind(name, seq.clone(), method))
        }
        _ => None,
    }
}

fn bind<T: 'static>(name: &str, this: T, method: impl Fn(&T, Args) -> Result<Obj> + 'static) -> Obj {
    let name = Text::from(name);
    Obj::function(move |args| method(&this, args).map_err(|error| in_call(&format!("{name}()"), error)))
}

/// Says which call failed, unless the error already has a place of its own inside a macro.
pub fn in_call(callee: &str, error: super::Error) -> super::Error {
    if error.file.is_some() { error } else { error!("in `{callee}`: {}", error.cause) }
}

type BytesMethod = fn(&[u8], Args) -> Result<Obj>;

fn bytes_method(name: &str) -> Option<BytesMethod> {
    Some(match name {
        "hex" => |bytes, args| args.none().and_then(|()| Obj::text(hex::encode(bytes))),
        "decode" => |bytes, args| {
            let encoding = text::Encoding::from_args(args)?;
            let text = str::from_utf8(bytes).ok().filter(|text| encoding.covers(text));
            Obj::text(text.ok_or_else(|| error!("these bytes are not text in that encoding"))?)
        },
        _ => return None,
    })
}
