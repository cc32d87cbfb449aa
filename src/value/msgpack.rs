//! Reads and writes MessagePack, which keeps the types of keys and numbers that JSON loses.

use jiff::civil::DateTime;
use num_bigint::BigInt;
use num_traits::ToPrimitive;
use rmp::encode::{self, ByteBuf};

use rmpv::ValueRef;

use super::{MAX_DEPTH, Map, Value};

/// The extension type in which Salt writes a date, as in `20240131T12:00:00.000000`.
const SALT_DATE: i8 = 78;

/// Reads what Salt has written. With `field`, that is a mapping of which only this key's value is wanted.
pub fn load(mut bytes: &[u8], field: Option<&str>) -> Result<Value, String> {
    // The reader counts two levels for each list or mapping, and up to three for a scalar. This leaves room for the
    // mapping around `field`, and `convert` applies the exact limit.
    let whole = rmpv::decode::read_value_ref_with_max_depth(&mut bytes, 2 * (MAX_DEPTH + 1) + 3)
        .map_err(|_| format!("it is not complete MessagePack, or nests more than {MAX_DEPTH} deep"))?;
    let (Some(field), ValueRef::Map(pairs)) = (field, &whole) else { return convert(&whole, 0) };
    let wanted = pairs.iter().find(|(key, _)| *key == ValueRef::from(field));
    wanted.map_or(Ok(Value::Null), |(_, value)| convert(value, 0))
}

/// `depth` counts the lists and mappings around the value.
fn convert(value: &ValueRef, depth: usize) -> Result<Value, String> {
    let convert_inner = |inner: &ValueRef| convert(inner, depth + 1);
    Ok(match value {
        ValueRef::Array(_) | ValueRef::Map(_) if depth == MAX_DEPTH => {
            return Err(format!("it nests more than {MAX_DEPTH} deep"));
        }
        ValueRef::Nil => Value::Null,
        ValueRef::Boolean(flag) => Value::Bool(*flag),
        ValueRef::Integer(number) => number
            .as_i64()
            .map_or_else(|| BigInt::from(number.as_u64().unwrap_or_default()).into(), Value::Int),
        ValueRef::F32(number) => Value::Float((*number).into()),
        ValueRef::F64(number) => Value::Float(*number),
        ValueRef::String(text) => {
            text.as_str().map_or_else(|| Value::Bytes(text.as_bytes().into()), Value::from)
        }
        ValueRef::Ext(SALT_DATE, bytes) => {
            date_as_printed(bytes).ok_or("it holds a date that is not valid")?
        }
        ValueRef::Binary(bytes) | ValueRef::Ext(_, bytes) => Value::Bytes((*bytes).into()),
        ValueRef::Array(items) => items.iter().map(convert_inner).collect::<Result<Vec<_>, _>>()?.into(),
        ValueRef::Map(pairs) => {
            let pair = |(key, value): &(_, _)| match convert_inner(key)? {
                Value::List(_) | Value::Map(_) => Err("it has a list or a mapping as a key".to_owned()),
                key => Ok((key, convert_inner(value)?)),
            };
            pairs.iter().map(pair).collect::<Result<Map, _>>()?.into()
        }
    })
}

/// A value cannot hold a date, so it becomes the text that a template would print for it.
fn date_as_printed(bytes: &[u8]) -> Option<Value> {
    let date = DateTime::strptime("%Y%m%dT%H:%M:%S%.f", bytes).ok()?;
    let format = if date.subsec_nanosecond() == 0 { "%Y-%m-%d %H:%M:%S" } else { "%Y-%m-%d %H:%M:%S%.6f" };
    Some(date.strftime(format).to_string().as_str().into())
}

pub fn dump(value: &Value) -> Vec<u8> {
    let mut out = ByteBuf::new();
    write(&mut out, value);
    out.into_vec()
}

// Writing to a `ByteBuf` cannot fail, so the results carry nothing.
fn write(out: &mut ByteBuf, value: &Value) {
    match value {
        Value::Null => _ = encode::write_nil(out),
        Value::Bool(flag) => _ = encode::write_bool(out, *flag),
        Value::Int(number) => _ = encode::write_sint(out, *number),
        Value::BigInt(number) => match number.to_u64() {
            Some(number) => _ = encode::write_uint(out, number),
            // The format ends at 64 bits. Salt's transport sends longer integers as text too.
            None => _ = encode::write_str(out, &number.to_string()),
        },
        Value::Float(number) => _ = encode::write_f64(out, *number),
        Value::Str(text) => _ = encode::write_str(out, text),
        Value::Bytes(bytes) => match str::from_utf8(bytes) {
            Ok(text) => _ = encode::write_str(out, text),
            Err(_) => _ = encode::write_bin(out, bytes),
        },
        Value::List(list) => {
            _ = encode::write_array_len(out, list.items.len() as u32);
            for item in &list.items {
                write(out, item);
            }
        }
        Value::Map(map) => {
            _ = encode::write_map_len(out, map.len() as u32);
            for (key, value) in map.iter() {
                write(out, key);
                write(out, value);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_may_nest_as_deeply_as_in_any_other_format() {
        let nested = |levels| (0..levels).fold(Value::from("text"), |inner, _| vec![inner].into());
        let under_key = |value| Value::from(Map::from_iter([(Value::from("data"), value)]));
        for (levels, is_read) in [(MAX_DEPTH, true), (MAX_DEPTH + 1, false)] {
            assert_eq!(load(&dump(&nested(levels)), None).is_ok(), is_read);
            assert_eq!(load(&dump(&under_key(nested(levels))), Some("data")).is_ok(), is_read);
        }
    }
}
