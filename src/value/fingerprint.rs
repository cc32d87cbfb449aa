//! Short stand-ins for anything that has to be compared later without being kept.

use std::fmt;
use std::hash::{Hash, Hasher};

use smallvec::SmallVec;

use super::Value;

/// 128 bits of BLAKE3, so equal fingerprints mean equal inputs even if a minion chose them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fingerprint([u8; 16]);

impl Fingerprint {
    pub fn of(input: impl Hash) -> Self {
        let mut collected = Collector(SmallVec::new());
        input.hash(&mut collected);
        Self::of_bytes(&collected.0)
    }

    pub fn of_bytes(bytes: &[u8]) -> Self {
        Self::head(blake3::hash(bytes))
    }

    pub fn keyed(self, key: &[u8; 32]) -> Self {
        Self::head(blake3::keyed_hash(key, &self.0))
    }

    /// For naming a set that changes a little at a time. Adding one again takes it out.
    pub fn toggled(self, member: Self) -> Self {
        Self((u128::from_ne_bytes(self.0) ^ u128::from_ne_bytes(member.0)).to_ne_bytes())
    }

    fn head(hash: blake3::Hash) -> Self {
        let mut head = [0; 16];
        head.copy_from_slice(&hash.as_bytes()[..16]);
        Self(head)
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut digits = [0; 32];
        hex::encode_to_slice(self.0, &mut digits).map_err(|_| fmt::Error)?;
        f.write_str(str::from_utf8(&digits).map_err(|_| fmt::Error)?)
    }
}

struct Collector(SmallVec<[u8; 192]>);

impl Hasher for Collector {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        unreachable!("only `Fingerprint::of` holds a collector, and it hashes the bytes itself")
    }
}

/// Hashes a whole tree with its types and key order, as [`Value::is_identical`] compares it.
pub struct Exactly<'a>(pub &'a Value);

impl Hash for Exactly<'_> {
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
                with_class(list.items.len(), [list.aggregate, list.is_tuple]).hash(state);
                list.items.iter().for_each(|item| Exactly(item).hash(state));
            }
            Value::Map(map) => {
                with_class(map.len(), [map.aggregate, map.is_ordered]).hash(state);
                map.iter().for_each(|(key, value)| (Exactly(key), Exactly(value)).hash(state));
            }
        }
    }
}

/// A template can tell Python's classes of lists and dicts apart, so they go into the top bits of the length.
fn with_class(len: usize, [first, second]: [bool; 2]) -> usize {
    len | usize::from(first).rotate_right(1) | usize::from(second).rotate_right(2)
}
