//! Fingerprints: short hashes by which data can be compared later without being kept. Dependencies and cache keys are
//! made of them.

use std::fmt;
use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::Value;

/// 128 bits of BLAKE3, so equal fingerprints mean equal inputs even if a minion chose them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Fingerprint(#[serde(with = "hex")] [u8; 16]);

impl Fingerprint {
    pub fn of(input: impl Hash) -> Self {
        let mut collected = ByteCollector(SmallVec::new());
        input.hash(&mut collected);
        Self::of_bytes(&collected.0)
    }

    pub fn of_bytes(bytes: &[u8]) -> Self {
        Self::from_hash_prefix(blake3::hash(bytes))
    }

    pub fn keyed(self, key: &[u8; 32]) -> Self {
        Self::from_hash_prefix(blake3::keyed_hash(key, &self.0))
    }

    /// Adds `member` to the fingerprint of a set, or removes it if it is in the set. This is an XOR, so a small
    /// change to a large set is cheap.
    pub fn toggled(self, member: Self) -> Self {
        Self((u128::from_ne_bytes(self.0) ^ u128::from_ne_bytes(member.0)).to_ne_bytes())
    }

    fn from_hash_prefix(hash: blake3::Hash) -> Self {
        let mut prefix = [0; 16];
        prefix.copy_from_slice(&hash.as_bytes()[..16]);
        Self(prefix)
    }

    pub fn hex(self) -> [u8; 32] {
        let mut digits = [0; 32];
        hex::encode_to_slice(self.0, &mut digits).expect("there is room for two digits a byte");
        digits
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(str::from_utf8(&self.hex()).map_err(|_| fmt::Error)?)
    }
}

/// Collects the bytes that a `Hash` implementation writes, so that BLAKE3 can hash them in one call.
struct ByteCollector(SmallVec<[u8; 192]>);

impl Hasher for ByteCollector {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        unreachable!("only `Fingerprint::of` holds a collector, and it hashes the bytes itself")
    }
}

/// Hashes a whole tree with all that a template could tell apart: its types, its key order, and which lists are tuples.
pub struct ExactHash<'a>(pub &'a Value);

impl Hash for ExactHash<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::mem::discriminant(self.0).hash(state);
        match self.0 {
            Value::Null => {}
            Value::Bool(flag) => flag.hash(state),
            Value::Int(number) => number.hash(state),
            Value::BigInt(number) => number.hash(state),
            Value::Float(number) => number.to_bits().hash(state),
            Value::Str(text) => text.hash(state),
            Value::Bytes(bytes) => bytes.hash(state),
            Value::List(list) => {
                len_with_flags(list.items.len(), [list.aggregate, list.is_tuple]).hash(state);
                for item in &list.items {
                    ExactHash(item).hash(state);
                }
            }
            Value::Map(map) => {
                len_with_flags(map.len(), [map.aggregate, map.is_ordered]).hash(state);
                for (key, value) in map.iter() {
                    ExactHash(key).hash(state);
                    ExactHash(value).hash(state);
                }
            }
        }
    }
}

/// Packs two flags into the top bits of a length. The flags stand for the Python class of a list or dict, which a
/// template can tell apart.
fn len_with_flags(len: usize, [first, second]: [bool; 2]) -> usize {
    len | usize::from(first).rotate_right(1) | usize::from(second).rotate_right(2)
}
