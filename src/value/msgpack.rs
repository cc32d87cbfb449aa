//! Writes MessagePack, which keeps the types of keys and numbers that JSON loses.

use num_traits::ToPrimitive;
use rmp::encode::{self, ByteBuf};

use super::Value;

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
