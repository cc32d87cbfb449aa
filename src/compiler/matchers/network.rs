//! The `ipcidr` matcher, which looks for an address or a subnet in the grains `ipv4` and `ipv6`.

use std::net::IpAddr;

use ipnet::IpNet;

use super::candidate::{Found, Source};
use crate::compiler::inputs::Data;
use crate::pattern::address::Address;
use crate::value::{Text, Value};

pub(super) struct Network {
    /// The grain that lists a minion's addresses of this family.
    pub source: Source,
    wanted: Wanted,
}

enum Wanted {
    /// An address in its usual spelling.
    Address(Text),
    Subnet(IpNet),
}

impl Network {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (is_v4, wanted) = match text.parse::<IpAddr>() {
            Ok(address) => (address.is_ipv4(), Wanted::Address(address.to_string().into())),
            Err(_) => {
                let subnet = Address::parse(text).and_then(|address| address.strict_network());
                let subnet = subnet.ok_or_else(|| {
                    format!("`{text}` is not an address or a network; write it as in 10.0.0.0/8, with no host bits")
                })?;
                (subnet.addr().is_ipv4(), Wanted::Subnet(subnet))
            }
        };
        let grain = Text::new_static(if is_v4 { "ipv4" } else { "ipv6" });
        Ok(Self { source: Source { data: Data::Grains, key: Some(grain) }, wanted })
    }

    pub fn grain(&self) -> &str {
        self.source.key.as_deref().unwrap_or_default()
    }

    /// `found` is what the minion has as the grain.
    pub fn matches(&self, found: &Found) -> Result<bool, String> {
        match (&self.wanted, &found.value) {
            (_, None) => Ok(false),
            // Salt tests with Python's `in`, which looks for a substring if the grain is text and not a list.
            (Wanted::Address(wanted), Some(Value::Str(text))) => Ok(text.contains(wanted.as_str())),
            (Wanted::Address(wanted), Some(addresses)) => {
                Ok(addresses.one_or_many().iter().any(|address| address.as_str() == Some(wanted)))
            }
            (Wanted::Subnet(subnet), _) => {
                let invalid = || {
                    format!("the grain `{}` holds something that is not an address; correct it", self.grain())
                };
                for address in found.addresses() {
                    if subnet.contains(&address.ok_or_else(invalid)?) {
                        return Ok(true);
                    }
                }
                Ok(false)
            }
        }
    }
}

/// An item of the grain as an address, without its zone.
pub(super) fn parse_address(item: &Value) -> Option<IpAddr> {
    item.as_str()?.split('%').next()?.parse().ok()
}
