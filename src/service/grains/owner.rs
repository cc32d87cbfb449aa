//! An [`Owner`] identifies the machine that a minion's reports came from.
//!
//! An id can be given to a new machine, which must not get the pillar of the old one's grains. A machine is
//! known by its Salt key, so reports are stored with the key that the id had when they came.

use std::fmt;
use std::str::FromStr;

use hex::{FromHex, FromHexError};

/// SHA-256 of a public key's PEM file, without its white space.
pub type KeyDigest = [u8; 32];

/// A minion's key according to two sources. A field is `None` if its source cannot tell.
///
/// Each field is compared only with the same field of another owner, because a server's copy of the keys may lag
/// behind the master's or lack some.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Owner {
    /// From the server's folder of accepted keys. An id that has no key there has the digest of no bytes.
    pub in_folder: Option<KeyDigest>,
    /// From the header `Minion-Key`, which a master sends.
    pub at_master: Option<KeyDigest>,
}

impl Owner {
    /// Whether either source has a key in both owners, and those keys differ. An unknown key never differs.
    pub fn differs_from(&self, other: &Self) -> bool {
        let differ = |a: Option<KeyDigest>, b| a.zip(b).is_some_and(|(a, b)| a != b);
        differ(self.in_folder, other.in_folder) || differ(self.at_master, other.at_master)
    }

    /// Fills the fields that are unknown here from `other`.
    pub fn or(self, other: Self) -> Self {
        Self { in_folder: self.in_folder.or(other.in_folder), at_master: self.at_master.or(other.at_master) }
    }
}

/// The stored form is the two digests in hex, with a colon between them. An unknown digest is left empty.
impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let in_hex = |digest: Option<KeyDigest>| digest.map(hex::encode).unwrap_or_default();
        write!(f, "{}:{}", in_hex(self.in_folder), in_hex(self.at_master))
    }
}

impl FromStr for Owner {
    type Err = FromHexError;

    fn from_str(text: &str) -> Result<Self, FromHexError> {
        let digest = |hex: &str| (!hex.is_empty()).then(|| KeyDigest::from_hex(hex)).transpose();
        let (in_folder, at_master) = text.split_once(':').unwrap_or((text, ""));
        Ok(Self { in_folder: digest(in_folder)?, at_master: digest(at_master)? })
    }
}
