//! Hashes and base64.

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::Digest;

use super::Filter;
use crate::render::python::{Args, Obj, Result, error};
use crate::value::python::decode_base64;

pub(super) fn find(name: &str) -> Option<Filter> {
    Some(match name {
        "md5" => digest::<md5::Md5>,
        "sha1" => digest::<sha1::Sha1>,
        "sha256" => digest::<sha2::Sha256>,
        "sha512" => digest::<sha2::Sha512>,
        "base64_encode" => |value, args| Obj::text(BASE64_STANDARD.encode(bytes(&value, args)?)),
        "base64_decode" => |value, args| {
            let text = bytes(&value, args)?;
            let padding = text.iter().filter(|&&byte| byte == b'=').count();
            let decoded = decode_base64(text).filter(|decoded| (3 - decoded.len() % 3) % 3 <= padding);
            let decoded = decoded.ok_or_else(|| error!("the text is not base64; check its padding"))?;
            String::from_utf8(decoded)
                .map_or_else(|binary| Ok(Obj::Bytes(binary.into_bytes().into())), Obj::text)
        },
        _ => return None,
    })
}

fn digest<D: Digest>(value: Obj, args: Args) -> Result<Obj> {
    Obj::text(hex::encode(D::digest(bytes(&value, args)?)))
}

fn bytes(value: &Obj, args: Args) -> Result<&[u8]> {
    args.none()?;
    if let Obj::Bytes(bytes) = value { Ok(bytes) } else { value.expect_str().map(str::as_bytes) }
}
