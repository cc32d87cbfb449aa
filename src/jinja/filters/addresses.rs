//! Salt's filters on IP addresses. Most take one address or a list, and ignore whatever is not an address.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use num_bigint::BigInt;
use num_traits::ToPrimitive;

use super::Filter;
use crate::jinja::python::{Args, Obj, Optional, Result, SeqKind, budget, error, fail};
use crate::pattern::address::Address;

pub(super) fn find(name: &str) -> Option<Filter> {
    Some(match name {
        "is_ip" => |value, args| is_address(&value, args, &[4, 6]),
        "is_ipv4" => |value, args| is_address(&value, args, &[4]),
        "is_ipv6" => |value, args| is_address(&value, args, &[6]),
        "ipaddr" => |value, args| addresses(&value, args, &[4, 6]),
        "ipv4" => |value, args| addresses(&value, args, &[4]),
        "ipv6" => |value, args| addresses(&value, args, &[6]),
        "ip_host" => {
            |value, args| map_addresses(&value, args, |address| Obj::text(address.with_prefix().to_string()))
        }
        "network_hosts" => |value, args| map_addresses(&value, args, hosts),
        "network_size" => |value, args| {
            map_addresses(&value, args, |address| Ok((BigInt::from(1) << host_bits(address.net)).into()))
        },
        "ipwrap" => |value, args| {
            args.none()?;
            if value.is_list_or_tuple() {
                Obj::collect(value.to_vec()?.iter().map(bracket_ipv6))
            } else {
                bracket_ipv6(&value)
            }
        },
        "filter_by_networks" => filter_by_networks,
        _ => return None,
    })
}

/// Reads an address from a string or, as Python's `ipaddress` does, from an integer. Returns `None` if it is not one.
pub fn parse(value: &Obj) -> Result<Option<Address>> {
    budget::spend(8)?;
    if value.as_seq(SeqKind::Tuple).is_some() {
        fail!(Unsupported, "pillard does not support an address as a tuple; write it as text");
    }
    let Some(number) = value.reject_strict_undefined()?.as_big_int() else {
        return Ok(value.as_str().and_then(Address::parse));
    };
    let v4 = number.to_u32().map(|bits| IpAddr::V4(Ipv4Addr::from_bits(bits)));
    Ok(v4.or(number.to_u128().map(|bits| Ipv6Addr::from_bits(bits).into())).map(Address::from))
}

pub fn expect_address(value: &Obj) -> Result<Address> {
    parse(value)?
        .filter(|address| !address.has_prefix)
        .ok_or_else(|| error!("this is not an IP address; check it with `is_ip` first"))
}

/// Returns the address if it has that IP version and belongs to each class in `options`, such as `private,loopback`.
/// Unknown classes are ignored.
fn parse_if_matching(value: &Obj, options: &Option<Obj>, version: i64) -> Result<Option<Address>> {
    let Some(address) = parse(value)?.filter(|address| address.ip().is_ipv4() == (version == 4)) else {
        return Ok(None);
    };
    let options = if options.flag_or(false)? { options.str_or("")? } else { "" };
    Ok(options.split(',').all(|class| address.is(class.trim()) != Some(false)).then_some(address))
}

fn is_address(value: &Obj, args: Args, versions: &[i64]) -> Result<Obj> {
    let ([], [options]) = args.bind([], ["options"])?;
    Ok((!select(std::slice::from_ref(value), &options, versions)?.is_empty()).into())
}

/// Returns the matching addresses among `items`, grouped in the order of `versions`.
fn select(items: &[Obj], options: &Option<Obj>, versions: &[i64]) -> Result<Vec<Address>> {
    let of_version =
        |&version| items.iter().filter_map(move |item| parse_if_matching(item, options, version).transpose());
    versions.iter().flat_map(of_version).collect()
}

/// Returns the matching addresses in `value`, and whether `value` is a list rather than one address.
fn addresses_in(value: &Obj, options: &Option<Obj>, versions: &[i64]) -> Result<(Vec<Address>, bool)> {
    Ok(match value {
        // Salt loops over the value once for each IP version, so a generator is exhausted after the first.
        _ if value.as_seq(SeqKind::Generator).is_some() => {
            (select(&value.to_vec()?, options, &versions[..1])?, true)
        }
        _ if value.is_list_or_tuple() => (select(&value.to_vec()?, options, versions)?, true),
        Obj::Str(_) | Obj::Markup(_) => (select(std::slice::from_ref(value), options, versions)?, false),
        _ => (Vec::new(), false),
    })
}

fn addresses(value: &Obj, args: Args, versions: &[i64]) -> Result<Obj> {
    let ([], [options]) = args.bind([], ["options"])?;
    let (found, is_list) = addresses_in(value, &options, versions)?;
    let mut texts = found.iter().map(Address::to_string);
    if is_list { Obj::texts(texts) } else { texts.next().map_or(Ok(Obj::None), Obj::text) }
}

fn map_addresses(value: &Obj, args: Args, describe: fn(Address) -> Result<Obj>) -> Result<Obj> {
    let ([], [options, version]) = args.bind([], ["options", "version"])?;
    let versions = match version.as_ref().and_then(Obj::as_int) {
        _ if !version.flag_or(false)? => vec![4, 6],
        Some(version @ (4 | 6)) => vec![version],
        _ => return Ok(Obj::None),
    };
    match addresses_in(value, &options, &versions)? {
        (found, true) if !found.is_empty() => Obj::collect(found.into_iter().map(describe)),
        (mut found, _) => found.pop().map_or(Ok(Obj::None), describe),
    }
}

fn host_bits(net: IpNet) -> u32 {
    (net.max_prefix_len() - net.prefix_len()).into()
}

fn hosts(address: Address) -> Result<Obj> {
    let net = address.net;
    if host_bits(net) == 0 {
        return Obj::texts([address.without_prefix().to_string()]);
    }
    budget::check_items(1usize.checked_shl(host_bits(net)).unwrap_or(usize::MAX))?;
    // Python's `hosts()` leaves out the first address of an IPv6 network, which is the routers' anycast address.
    let reserved = usize::from(net.addr().is_ipv6() && host_bits(net) > 1);
    Obj::texts(net.hosts().skip(reserved).map(|ip| Address::from(ip).to_string()))
}

fn bracket_ipv6(value: &Obj) -> Result<Obj> {
    match parse_if_matching(value, &None, 6)? {
        Some(address) if address.has_prefix || value.as_str().is_none() => {
            fail!("only an address can be put in brackets; remove the prefix")
        }
        Some(address) => Obj::text(format!("[{address}]")),
        None => Ok(value.clone()),
    }
}

fn filter_by_networks(value: Obj, args: Args) -> Result<Obj> {
    let networks = args.one("networks")?;
    if networks.is_none() {
        return Ok(value);
    }
    let network = |given: &Obj| {
        parse(given)?
            .and_then(|address| address.strict_network())
            .ok_or_else(|| error!("a network is not valid; write it as in 10.0.0.0/8, with no host bits"))
    };
    let networks = networks.to_vec()?.iter().map(network).collect::<Result<Vec<_>>>()?;
    // An address that is in two of the networks is listed twice.
    let filtered = |addresses: &Obj| {
        let pairs = itertools::iproduct!(addresses.to_vec()?, &networks);
        Obj::collect(pairs.filter_map(|(item, net)| {
            expect_address(&item).map(|address| net.contains(&address.ip()).then_some(item)).transpose()
        }))
    };
    match &value {
        Obj::Dict(dict) => {
            Obj::dict(dict.pairs()?.into_iter().map(|(name, addresses)| Ok((name, filtered(&addresses)?))))
        }
        _ if value.is_sequence() => filtered(&value),
        _ => Err(value.unexpected("a list or a dict")),
    }
}
