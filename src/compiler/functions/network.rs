//! The functions `salt['network.*']` and `salt['dnsutil.*']`. Most only calculate with addresses. Those that ask for
//! this host's name, routes or resolver make the pillar volatile.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use itertools::Itertools;

use super::grains::grains;
use super::{Function, python_required};
use crate::compiler::keys::system::{HostFact, Resolve};
use crate::compiler::render::context::TemplateContext;
use crate::jinja::filters::addresses::{expect_address, parse};
use crate::jinja::python::traverse::traverse;
use crate::jinja::python::{Args, Obj, Optional, Result, error, fail, print};
use crate::pattern::address::Address;

pub(super) fn find(name: &str) -> Option<Function> {
    Some(match name {
        "network.ip_in_subnet" => |_, args| {
            let ([addresses, subnet], []) = args.bind(["ip_addr", "cidr"], [])?;
            let Some(subnet) = parse(&subnet)?.and_then(|subnet| subnet.strict_network()) else {
                return Ok(false.into());
            };
            let addresses = match addresses {
                Obj::None => return Err(python_required("testing this host's own addresses")),
                list if list.is_list_or_tuple() => list.to_vec()?,
                one => vec![one],
            };
            for address in &addresses {
                if subnet.contains(&expect_address(address)?.ip()) {
                    return Ok(true.into());
                }
            }
            Ok(false.into())
        },
        "network.calc_net" => |_, args| {
            let ([address], [mask]) = args.bind(["ip_addr"], ["netmask"])?;
            let address = match mask {
                Some(mask) => Obj::text(format!("{}/{}", print::text(&address)?, print::text(&mask)?))?,
                None => address,
            };
            Obj::text(network(&address)?.to_string())
        },
        "network.convert_cidr" => |_, args| {
            let address = network(&args.one("cidr")?)?;
            let text = |address: Address| address.to_string().as_str().into();
            let mask = text(address.net.netmask().into());
            let last = text(address.net.broadcast().into());
            Obj::record([("network", text(address.without_prefix())), ("netmask", mask), ("broadcast", last)])
        },
        "network.is_private" => {
            |_, args| Ok((expect_address(&args.one("ip_addr")?)?.is("private") == Some(true)).into())
        }
        "network.is_loopback" => {
            |_, args| Ok(expect_address(&args.one("ip_addr")?)?.ip().is_loopback().into())
        }
        "network.reverse_ip" => |_, args| {
            let address = expect_address(&args.one("ip_addr")?)?;
            Obj::text(match address.ip() {
                _ if address.zone.is_some() => fail!("the address has a zone; remove it"),
                IpAddr::V4(ip) => ip.octets().iter().rev().join(".") + ".in-addr.arpa",
                IpAddr::V6(ip) => hex::encode(ip.octets()).chars().rev().join(".") + ".ip6.arpa",
            })
        },
        "network.get_hostname" => |context, args| {
            args.none()?;
            Obj::text(
                context.inputs.read_volatile("network.get_hostname", HostFact::HostName)?.unwrap_or_default(),
            )
        },
        "network.default_route" => default_routes,
        "dnsutil.A" => |context, args| resolve(context, args, "dnsutil.A", IpAddr::is_ipv4),
        "dnsutil.AAAA" => |context, args| resolve(context, args, "dnsutil.AAAA", IpAddr::is_ipv6),
        _ => return None,
    })
}

fn network(value: &Obj) -> Result<Address> {
    parse(value)?
        .map(Address::network)
        .ok_or_else(|| error!("this is not a network; write it as in 10.0.0.0/8"))
}

fn resolve(context: &TemplateContext, args: Args, name: &str, is_wanted: fn(&IpAddr) -> bool) -> Result<Obj> {
    let ([host], [None]) = args.bind(["host"], ["nameserver"])? else {
        return Err(python_required("the option `nameserver`"));
    };
    let host = host.expect_str()?;
    let found = context.inputs.run(name, Resolve(host.into()), str::to_owned)?;
    // Resolvers rotate their answers, which would change the ETag, so the addresses are sorted.
    match found.into_iter().filter(is_wanted).sorted().dedup().collect_vec() {
        none if none.is_empty() => Obj::text(format!("Unable to resolve {host}")),
        addresses => Obj::texts(addresses.iter().map(IpAddr::to_string)),
    }
}

fn default_routes(context: &TemplateContext, args: Args) -> Result<Obj> {
    let ([], [family]) = args.bind([], ["family"])?;
    let families = match family.str_or("")? {
        "" => vec!["inet", "inet6"],
        family @ ("inet" | "inet6") => vec![family],
        _ => fail!("the family must be `inet` or `inet6`"),
    };
    if traverse(&grains(context)?, &"kernel".into(), ":")?.as_ref().and_then(Obj::as_str) != Some("Linux") {
        fail!(
            "Salt reads this host's routes by the minion's grain `kernel`, which is not Linux here; guard the call"
        );
    }
    context.inputs.refuse_under_review("network.default_route")?;
    let mut routes = Vec::new();
    for family in families {
        let (is_ipv6, read, destination, mask): (_, fn(&[&str]) -> _, _, _) = match family {
            "inet" => (false, default_route_v4, "0.0.0.0", "0.0.0.0"),
            _ => (true, default_route_v6, "::/0", ""),
        };
        // A host without IPv6 has no such table.
        let table = context
            .inputs
            .read_volatile("network.default_route", HostFact::Routes { is_ipv6 })?
            .unwrap_or_default();
        for (gateway, interface) in
            table.lines().filter_map(|line| read(&line.split_whitespace().collect_vec()))
        {
            let flags = if gateway.is_unspecified() { "U" } else { "UG" };
            let values = [family, destination, &gateway.to_string(), mask, flags, &interface].map(Obj::from);
            routes.push(Obj::record(
                ["addr_family", "destination", "gateway", "netmask", "flags", "interface"]
                    .into_iter()
                    .zip(values),
            )?);
        }
    }
    Obj::list(routes)
}

/// The gateway and the interface, if this row of the kernel's table is a default route.
fn default_route_v4(row: &[&str]) -> Option<(IpAddr, String)> {
    let [interface, "00000000", gateway, _, _, _, _, "00000000", ..] = row else { return None };
    Some((Ipv4Addr::from(u32::from_str_radix(gateway, 16).ok()?.to_ne_bytes()).into(), interface.to_string()))
}

fn default_route_v6(row: &[&str]) -> Option<(IpAddr, String)> {
    let [_, "00", _, _, gateway, .., interface] = row else { return None };
    // The kernel lists a default route on `lo` that stands for "no route".
    if *interface == "lo" {
        return None;
    }
    Some((Ipv6Addr::from_bits(u128::from_str_radix(gateway, 16).ok()?).into(), interface.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_default_routes_are_taken_from_the_kernels_tables() {
        let v4 = |row: &str| default_route_v4(&row.split(' ').collect_vec());
        let gateway = format!("{:08X}", u32::from_ne_bytes([10, 0, 0, 1]));
        assert_eq!(
            v4(&format!("eth0 00000000 {gateway} 0003 0 0 0 00000000 0 0 0")),
            Some(([10, 0, 0, 1].into(), "eth0".into()))
        );
        assert_eq!(v4("eth0 0000000A 00000000 0001 0 0 0 00FFFFFF 0 0 0"), None);
        let v6 = |interface| {
            default_route_v6(&[
                "0",
                "00",
                "0",
                "00",
                "fe800000000000000000000000000001",
                "400",
                "1",
                "0",
                "3",
                interface,
            ])
        };
        assert_eq!((v6("eth0"), v6("lo")), (Some(("fe80::1".parse().unwrap(), "eth0".into())), None));
    }
}
