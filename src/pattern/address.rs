//! IP addresses and networks, as Python's `ipaddress` parses, prints and classifies them.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;

/// An address, perhaps with a prefix length.
#[derive(Clone)]
pub struct Address {
    /// The address and its prefix length. The host bits are kept.
    pub net: IpNet,
    pub has_prefix: bool,
    /// The zone of an IPv6 address, such as `eth0` in `fe80::1%eth0`.
    pub zone: Option<String>,
}

const PRIVATE: &str = "0.0.0.0/8 10.0.0.0/8 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/29 192.0.0.170/31 \
    192.0.2.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 240.0.0.0/4 \
    ::/127 100::/64 2001::/23 2001:db8::/32 fc00::/7 fe80::/10";
const RESERVED: &str = "240.0.0.0/4 ::/3 4000::/2 8000::/2 c000::/3 e000::/4 f000::/5 f800::/6 fe00::/9";

impl Address {
    pub fn parse(text: &str) -> Option<Self> {
        let (address, mask) =
            text.split_once('/').map_or((text, None), |(address, mask)| (address, Some(mask)));
        let (address, zone) =
            address.split_once('%').map_or((address, None), |(address, zone)| (address, Some(zone)));
        let ip: IpAddr = address.parse().ok()?;
        if zone.is_some_and(|zone| ip.is_ipv4() || zone.is_empty() || zone.contains('%')) {
            return None;
        }
        let net = mask.map_or(Some(ip.into()), |mask| IpNet::new(ip, prefix_length(mask, ip)?).ok())?;
        Some(Self { net, has_prefix: mask.is_some(), zone: zone.map(str::to_owned) })
    }

    /// The network, if no host bit is set.
    pub fn strict_network(&self) -> Option<IpNet> {
        Some(self.net).filter(|net| *net == net.trunc())
    }

    /// Returns the network that holds this address, by clearing the host bits.
    pub fn network(self) -> Self {
        let zone = self.zone.filter(|_| self.net == self.net.trunc());
        Self { net: self.net.trunc(), has_prefix: true, zone }
    }

    pub fn ip(&self) -> IpAddr {
        self.net.addr()
    }

    pub fn with_prefix(self) -> Self {
        Self { has_prefix: true, ..self }
    }

    pub fn without_prefix(self) -> Self {
        Self { has_prefix: false, ..self }
    }

    /// Whether it is of a class such as `private`; `None` if there is no such class.
    pub fn is(&self, class: &str) -> Option<bool> {
        let ip = self.ip();
        let is_in =
            |networks: &str, ip| networks.split(' ').flat_map(str::parse).any(|net: IpNet| net.contains(&ip));
        let is_ipv4_or_single_address = ip.is_ipv4() || self.net.prefix_len() == 128;
        Some(match class {
            "private" => is_in(PRIVATE, ip.to_canonical()),
            "public" | "global" => !self.is("private")?,
            "reserved" => is_in(RESERVED, ip),
            "link-local" | "link_local" | "linklocal" | "ll" => is_in("169.254.0.0/16 fe80::/10", ip),
            "site-local" | "site_local" | "sl" => is_in("fec0::/10", ip),
            "loopback" | "lo" => ip.is_loopback() && is_ipv4_or_single_address,
            "multicast" => ip.is_multicast(),
            "unspecified" => ip.is_unspecified() && self.net.prefix_len() == self.net.max_prefix_len(),
            _ => return None,
        })
    }
}

/// Parses what follows the slash: a prefix length, or for IPv4 also a netmask or a host mask.
fn prefix_length(mask: &str, ip: IpAddr) -> Option<u8> {
    if mask.bytes().all(|byte| byte.is_ascii_digit()) {
        return mask.parse().ok();
    }
    let mask: Ipv4Addr = mask.parse().ok().filter(|_| ip.is_ipv4())?;
    ipnet::ipv4_mask_to_prefix(mask).or_else(|_| ipnet::ipv4_mask_to_prefix(!mask)).ok()
}

impl From<IpAddr> for Address {
    fn from(ip: IpAddr) -> Self {
        Self { net: ip.into(), has_prefix: false, zone: None }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ip() {
            // Rust would print an IPv4-mapped address as `::ffff:1.2.3.4`, whereas Salt prints it all in hex.
            IpAddr::V6(ip) if ip.to_ipv4_mapped().is_some() => {
                write!(f, "::ffff:{:x}:{:x}", ip.segments()[6], ip.segments()[7])?
            }
            ip => write!(f, "{ip}")?,
        }
        if let Some(zone) = &self.zone {
            write!(f, "%{zone}")?;
        }
        if self.has_prefix { write!(f, "/{}", self.net.prefix_len()) } else { Ok(()) }
    }
}
