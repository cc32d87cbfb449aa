//! The `ipcidr` matcher, which looks for an address or a subnet in the grains `ipv4` and `ipv6`.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::pattern::address::Address;
use crate::value::Value;

pub(super) enum Network {
    Address(IpAddr),
    Subnet(IpNet),
}

impl Network {
    pub fn parse(text: &str) -> Result<Self, String> {
        let parsed = text
            .parse()
            .map(Self::Address)
            .ok()
            .or_else(|| Address::parse(text)?.strict_network().map(Self::Subnet));
        parsed.ok_or_else(|| {
            format!("`{text}` is not an address or a network; write it as in 10.0.0.0/8, with no host bits")
        })
    }

    /// The grain that lists a minion's addresses of this family.
    pub fn grain(&self) -> &'static str {
        let is_v4 = matches!(self, Self::Address(IpAddr::V4(_)) | Self::Subnet(IpNet::V4(_)));
        if is_v4 { "ipv4" } else { "ipv6" }
    }

    /// `grain_value` is what the minion has as that grain.
    pub fn matches(&self, grain_value: Option<&Value>) -> Result<bool, String> {
        let Some(grain_value) = grain_value else { return Ok(false) };
        let grain = self.grain();
        let addresses = grain_value.one_or_many();
        match (self, grain_value) {
            // Salt tests with Python's `in`, which looks for a substring if the grain is text and not a list.
            (Self::Address(wanted), Value::Str(text)) => Ok(text.contains(&wanted.to_string())),
            (Self::Address(wanted), _) => Ok(addresses.contains(&wanted.to_string().as_str().into())),
            (Self::Subnet(subnet), _) => {
                for address in addresses {
                    let without_zone =
                        address.as_str().and_then(|text| text.split('%').next()?.parse::<IpAddr>().ok());
                    let invalid =
                        || format!("the grain `{grain}` holds something that is not an address; correct it");
                    if subnet.contains(&without_zone.ok_or_else(invalid)?) {
                        return Ok(true);
                    }
                }
                Ok(false)
            }
        }
    }
}
