//! Salt's filters for hashes, HMAC signatures and base64. The functions of `salt['hashutil.*']` use them too.

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{EagerHash, Hmac, KeyInit, Mac};
use sha2::Digest;
use uuid::{Uuid, uuid};

use super::Filter;
use crate::jinja::python::{Args, Obj, Result, budget, error, fail};
use crate::value::Confidential;
use crate::value::python::decode_base64;

pub(super) fn find(name: &str) -> Option<Filter> {
    Some(match name {
        "md5" => |value, args| args.none().and_then(|()| digest("md5", value.expect_bytes()?)),
        "sha1" => |value, args| args.none().and_then(|()| digest("sha1", value.expect_bytes()?)),
        "sha256" => |value, args| args.none().and_then(|()| digest("sha256", value.expect_bytes()?)),
        "sha512" => |value, args| args.none().and_then(|()| digest("sha512", value.expect_bytes()?)),
        "base64_encode" => |value, args| args.none().and_then(|()| base64(value.expect_bytes()?)),
        "base64_decode" => |value, args| args.none().and_then(|()| from_base64(&value)),
        "hmac_compute" => |value, args| hmac_compute(args.after(value)),
        "hmac" => |value, args| hmac_signature(args.after(value)),
        "uuid" => |value, args| {
            const SALTS_NAMESPACE: Uuid = uuid!("91633ebf-1c86-5e33-935a-28061f4b480e");
            args.none()
                .and_then(|()| Obj::text(Uuid::new_v5(&SALTS_NAMESPACE, value.expect_bytes()?).to_string()))
        },
        _ => return None,
    })
}

/// Returns the hash of `bytes` in hex. `algorithm` is named as in Python's `hashlib`.
pub fn digest(algorithm: &str, bytes: &[u8]) -> Result<Obj> {
    fn hex_digest<D: Digest>(bytes: &[u8]) -> String {
        hex::encode(D::digest(bytes))
    }
    budget::spend(bytes.len() / 64)?;
    Obj::text(match algorithm {
        "md5" => hex_digest::<md5::Md5>(bytes),
        "sha1" => hex_digest::<sha1::Sha1>(bytes),
        "sha224" => hex_digest::<sha2::Sha224>(bytes),
        "sha256" => hex_digest::<sha2::Sha256>(bytes),
        "sha384" => hex_digest::<sha2::Sha384>(bytes),
        "sha512" => hex_digest::<sha2::Sha512>(bytes),
        "sha3_224" => hex_digest::<sha3::Sha3_224>(bytes),
        "sha3_256" => hex_digest::<sha3::Sha3_256>(bytes),
        "sha3_384" => hex_digest::<sha3::Sha3_384>(bytes),
        "sha3_512" => hex_digest::<sha3::Sha3_512>(bytes),
        "blake2b" => hex_digest::<blake2::Blake2b512>(bytes),
        "blake2s" => hex_digest::<blake2::Blake2s256>(bytes),
        _ => fail!("there is no hash `{}`; use one such as md5, sha256 or sha512", Confidential(algorithm)),
    })
}

pub fn base64(bytes: &[u8]) -> Result<Obj> {
    Obj::text(BASE64_STANDARD.encode(bytes))
}

/// Encodes in lines of 76 characters, as Python's `base64.encodebytes` does.
pub fn base64_lines(bytes: &[u8]) -> Result<Obj> {
    Obj::text(bytes.chunks(57).map(|line| BASE64_STANDARD.encode(line) + "\n").collect::<String>())
}

/// Decodes base64. The result is a string if it is valid UTF-8, and bytes otherwise.
pub fn from_base64(value: &Obj) -> Result<Obj> {
    let mut text = value.expect_bytes()?;
    let is_digit = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/".contains(byte);
    // Python stops at the first padding that completes a group.
    let mut digits = 0;
    let mut padding = 0;
    for (at, byte) in text.iter().enumerate() {
        if is_digit(byte) {
            digits += 1;
            padding = 0;
        } else if *byte == b'=' {
            padding += 1;
        }
        if digits % 4 >= 2 && digits % 4 + padding >= 4 {
            text = &text[..at];
            digits = 0;
            break;
        }
    }
    let decoded = decode_base64(text)
        .filter(|_| digits % 4 == 0)
        .ok_or_else(|| error!("the text is not base64; check its padding"))?;
    str::from_utf8(&decoded).map_or_else(|_| Obj::bytes(&decoded), Obj::text)
}

pub fn signature<D: EagerHash>(message: &Obj, secret: &Obj) -> Result<Vec<u8>> {
    let mac = Hmac::<D>::new_from_slice(secret.expect_bytes()?).map_err(|error| error!("{error}"))?;
    Ok(mac.chain_update(message.expect_bytes()?).finalize().into_bytes().to_vec())
}

pub fn hmac_compute(args: Args) -> Result<Obj> {
    let ([message, secret], []) = args.bind(["string", "shared_secret"], [])?;
    Obj::text(hex::encode(signature::<sha2::Sha256>(&message, &secret)?))
}

pub fn hmac_signature(args: Args) -> Result<Obj> {
    let ([message, secret, challenge], []) = args.bind(["string", "shared_secret", "challenge_hmac"], [])?;
    let expected = BASE64_STANDARD.encode(signature::<sha2::Sha256>(&message, &secret)?);
    Ok((expected.as_bytes() == challenge.expect_bytes()?).into())
}
