//! The functions `salt['hashutil.*']`, most of which share their code with the filters for digests and base64.

use super::{Function, file};
use crate::jinja::filters::digests;
use crate::jinja::filters::digests::{base64, base64_lines, digest, from_base64, signature};
use crate::jinja::python::{Args, Obj, Optional, Result, fail};

pub(super) fn find(name: &str) -> Option<Function> {
    Some(match name {
        "md5_digest" => |_, args| digest("md5", args.one("instr")?.expect_bytes()?),
        "sha256_digest" => |_, args| digest("sha256", args.one("instr")?.expect_bytes()?),
        "sha512_digest" => |_, args| digest("sha512", args.one("instr")?.expect_bytes()?),
        "digest" => |_, args| {
            let ([text], [algorithm]) = args.bind(["instr"], ["checksum"])?;
            digest(checksum(&algorithm)?, text.expect_bytes()?)
        },
        "digest_file" => |context, args| {
            let ([path], [algorithm]) = args.bind(["infile"], ["checksum"])?;
            digest(checksum(&algorithm)?, &file::require(context, path.expect_str()?)?.bytes)
        },
        "base64_b64encode" => |_, args| base64(args.one("instr")?.expect_bytes()?),
        "base64_encodestring" => |_, args| base64_lines(args.one("instr")?.expect_bytes()?),
        "base64_encodefile" => {
            |context, args| base64_lines(&file::require(context, args.one("fname")?.expect_str()?)?.bytes)
        }
        "base64_b64decode" | "base64_decodestring" => |_, args| from_base64(&args.one("instr")?),
        "hmac_compute" => |_, args| digests::hmac_compute(args),
        "hmac_signature" => |_, args| digests::hmac_signature(args),
        "github_signature" => |_, args| github_signature(args),
        _ => return None,
    })
}

fn checksum(algorithm: &Option<Obj>) -> Result<&str> {
    match algorithm.str_or("md5")? {
        known @ ("md5" | "sha256" | "sha512") => Ok(known),
        _ => fail!("`checksum` must be md5, sha256 or sha512"),
    }
}

fn github_signature(args: Args) -> Result<Obj> {
    let ([message, secret, challenge], []) = args.bind(["string", "shared_secret", "challenge_hmac"], [])?;
    let (expected, given) = match challenge.expect_str()?.split_once('=') {
        Some(("sha1", given)) => (signature::<sha1::Sha1>(&message, &secret)?, given),
        Some(("sha256", given)) => (signature::<sha2::Sha256>(&message, &secret)?, given),
        _ => fail!("the signature must begin with `sha1=` or `sha256=`"),
    };
    Ok((hex::encode(expected) == given).into())
}
