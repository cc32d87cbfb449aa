//! The filters that need a source: this host's files, its clock, random values and the network.
//!
//! The pure ones are in `jinja/filters/`. To add one here, add an arm to [`find`].

pub(super) mod time;

use std::net::SocketAddr;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::functions::rng::Rng;
use super::functions::{file, http, random};
use super::keys::system::{FirstReachable, HostFact, Resolve};
use super::render::context::TemplateContext;
use crate::jinja::filters::digests;
use crate::jinja::python::{Args, Obj, Optional, Result, access, budget, error, print};
use crate::tree::Kind;

type Filter = fn(&TemplateContext, Obj, Args) -> Result<Obj>;

pub(super) fn find(name: &str) -> Option<Filter> {
    Some(match name {
        "strftime" | "date_format" => |context, value, args| time::strftime(&context.inputs, &value, args),
        "file_hashsum" => |context, value, args| file::hash(context, args.after(value)),
        "is_empty" => |context, value, args| {
            args.none()?;
            let file = context.inputs.content(value.expect_str()?)?;
            Ok(file.is_some_and(|file| file.bytes.is_empty()).into())
        },
        "is_text_file" => |context, value, args| {
            let size = args.bind([], ["blocksize"])?.1[0].int_or(512)?;
            let has_one_rule = context.inputs.release().has_one_rule_for_binary_files();
            let is_text =
                if has_one_rule { |sample: &[u8]| !is_binary(sample) } else { is_utf8_or_mostly_ascii };
            test_file_start(context, &value, usize::try_from(size).unwrap_or(usize::MAX), is_text)
        },
        "is_bin_file" => |context, value, args| {
            args.none()?;
            let has_one_rule = context.inputs.release().has_one_rule_for_binary_files();
            test_file_start(context, &value, 2048, if has_one_rule { is_binary } else { is_not_plain_utf8 })
        },
        "list_files" => |context, value, args| {
            args.none()?;
            let mut paths = vec![value.expect_str()?.to_owned()];
            context.inputs.walk(value.expect_str()?, &mut |path, child, _| {
                if child.kind != Kind::Other {
                    paths.push(path.to_owned());
                }
                Ok(true)
            })?;
            Obj::texts(paths)
        },
        "which" => |context, value, args| args.none().and_then(|()| which(context, &value)),
        "get_uid" => |context, value, args| {
            args.none()?;
            let name = if value.is_none() { None } else { Some(value.expect_str()?) };
            context.inputs.refuse_under_review("get_uid")?;
            let uid = context.inputs.read_volatile("get_uid", HostFact::UserId(name.map(str::to_owned)))?;
            Ok(uid.and_then(|uid| uid.parse().ok()).map_or(Obj::None, Obj::Int))
        },
        "random" => |context, value, args| match args.none().and_then(|()| value.length())? {
            0 => Ok(Obj::undefined("the list is empty".into())),
            len => {
                let at = random::with_system_rng(context, "random", |rng| rng.below(len as i64))?;
                access::own_item(&value, &Obj::Int(at))?.ok_or_else(|| value.unexpected("a list"))
            }
        },
        "random_sample" => |context, value, args| random::sample(context, args.after(value)),
        "random_shuffle" => |context, value, args| random::shuffle(context, args.after(value)),
        "random_hash" | "rand_str" => |context, value, args| {
            let number = random::with_system_rng(context, "random_hash", |rng| {
                rng.below(value.expect_int()?.saturating_add(1))
            })?;
            digests::digest(args.bind([], ["hash_type"])?.1[0].str_or("md5")?, number.to_string().as_bytes())
        },
        "random_str" => |context, value, args| {
            args.none()?;
            let size = usize::try_from(value.expect_int()?).map_err(|_| error!("the size is negative"))?;
            let bytes = random::with_system_rng(context, "random_str", |rng| random_bytes(rng, size))?;
            Obj::text(&BASE64_STANDARD.encode(bytes)[..size])
        },
        "gen_mac" => |context, value, args| {
            args.none()?;
            let bytes = random::with_system_rng(context, "gen_mac", |rng| random_bytes(rng, 3))?;
            Obj::text(format!("{}:{:02X}:{:02X}:{:02X}", print::text(&value)?, bytes[0], bytes[1], bytes[2]))
        },
        "dns_check" => |context, value, args| dns_check(context, value.expect_str()?, args),
        "http_query" => |context, value, args| http::query(context, args.after(value)),
        _ => return None,
    })
}

fn random_bytes(rng: &mut Rng, count: usize) -> Result<Vec<u8>> {
    budget::check_text(count)?;
    (0..count).map(|_| rng.below(256).map(|byte| byte as u8)).collect()
}

/// Applies `test` to the first bytes of a file. A missing file gives false, so it is neither text nor binary.
fn test_file_start(
    context: &TemplateContext,
    path: &Obj,
    sample_size: usize,
    test: fn(&[u8]) -> bool,
) -> Result<Obj> {
    let file = context.inputs.content(path.expect_str()?)?;
    Ok(file.is_some_and(|file| test(&file.bytes[..file.bytes.len().min(sample_size)])).into())
}

fn is_printable(byte: u8) -> bool {
    matches!(byte, b' '..=b'~' | b'\n' | b'\r' | b'\t' | 0x0c | 0x08)
}

/// Whether more than 30% of the items are not text.
fn exceeds_non_text_limit(is_text: impl Iterator<Item = bool> + Clone) -> bool {
    is_text.clone().filter(|is_text| !is_text).count() * 10 > is_text.count() * 3
}

fn is_binary(sample: &[u8]) -> bool {
    // The sample may end in the middle of a character, which does not count as invalid.
    let is_utf8 = str::from_utf8(sample).err().is_none_or(|error| error.error_len().is_none());
    sample.contains(&0)
        || exceeds_non_text_limit(sample.iter().map(|&byte| is_printable(byte) || is_utf8 && byte > 0x7f))
}

/// The rule of `is_text_file` in Salt 3006, by which all UTF-8 without a NUL is text.
fn is_utf8_or_mostly_ascii(sample: &[u8]) -> bool {
    !sample.contains(&0)
        && (str::from_utf8(sample).is_ok()
            || !exceeds_non_text_limit(sample.iter().map(|&byte| is_printable(byte))))
}

/// The rule of `is_bin_file` in Salt 3006, by which accents and form feeds count against text.
fn is_not_plain_utf8(sample: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(sample) else { return true };
    let is_text = |letter| u8::try_from(letter).is_ok_and(|byte| is_printable(byte) && byte != 0x0c);
    sample.contains(&0) || exceeds_non_text_limit(text.chars().map(is_text))
}

pub fn which(context: &TemplateContext, name: &Obj) -> Result<Obj> {
    if !name.is_truthy()? {
        return Ok(Obj::None);
    }
    context.inputs.refuse_under_review("which")?;
    let found = context.inputs.read_volatile("which", HostFact::ProgramPath(name.expect_str()?.into()))?;
    found.map_or(Ok(Obj::None), Obj::text)
}

/// The first of a host's addresses that accepts a connection, or else the first of all.
fn dns_check(context: &TemplateContext, host: &str, args: Args) -> Result<Obj> {
    let ([port], [_, wants_v6]) = args.bind(["port"], ["safe", "ipv6"])?;
    let port: u16 =
        print::text(&port)?.parse().map_err(|_| error!("the port is not a number below 65536"))?;
    let wants_v6 = wants_v6.map(|flag| flag.is_truthy()).transpose()?;
    let mut found = context.inputs.run("dns_check", Resolve(host.into()), str::to_owned)?;
    if wants_v6 == Some(false) || found.iter().any(|address| address.is_ipv6()) {
        found.retain(|address| wants_v6.is_none_or(|wants_v6| wants_v6 == address.is_ipv6()));
    }
    let first = *found
        .first()
        .ok_or_else(|| error!(LookupFailed, "the name has no address; check it, and this host's DNS"))?;
    let candidates = found.into_iter().map(|ip| SocketAddr::new(ip, port)).collect();
    let reachable = context.inputs.run("dns_check", FirstReachable(candidates), str::to_owned)?;
    let ip = reachable.map_or(first, |address| address.ip());
    Obj::text(if ip.is_ipv6() { format!("[{ip}]") } else { ip.to_string() })
}
