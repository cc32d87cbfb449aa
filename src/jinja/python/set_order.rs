//! The order in which a set's members are iterated.
//!
//! Python iterates a set in the order of its hash table. The hash of a string differs in each process, so Salt may
//! give any order for a set that holds strings, and pillard keeps the order of insertion.
//!
//! Numbers always have the same hash, so a site can come to depend on their order. For integers, [`SetTable`]
//! reproduces it by filling a table as CPython's `setobject.c` does. Other sets with a fixed order are refused.

use super::{Obj, Result, SeqKind, budget, fail};

/// Whether Python gives these members one order on every run.
pub fn has_fixed_order(members: &[Obj]) -> bool {
    fn has_fixed_hash(member: &Obj) -> bool {
        match member.as_seq(SeqKind::Tuple) {
            Some(tuple) => budget::with_stack(|| tuple.items().iter().all(has_fixed_hash)),
            None => member.as_float().is_some(),
        }
    }
    members.len() > 1 && members.iter().all(has_fixed_hash)
}

/// Fails if Python would give these members a fixed order. Call it where pillard cannot reproduce that order.
pub fn refuse_fixed_order(members: &[Obj]) -> Result<()> {
    if has_fixed_order(members) {
        fail!(
            Unsupported,
            "pillard does not support the order that Python gives this set of numbers; work on lists, with `| list`"
        );
    }
    Ok(())
}

/// Sorts `members`, which has no duplicates, into Python's order. `build` repeats the set operation on the
/// `operands`, and gives the resulting table.
pub fn arrange<const N: usize>(
    mut members: Vec<Obj>,
    operands: [&[Obj]; N],
    build: impl FnOnce([Vec<i64>; N]) -> SetTable,
) -> Result<Vec<Obj>> {
    if !has_fixed_order(&members) {
        return Ok(members);
    }
    if !operands.iter().copied().flatten().all(|member| member.as_int().is_some()) {
        refuse_fixed_order(&members)?;
        return Ok(members);
    }
    budget::spend(operands.iter().map(|operand| 4 * operand.len()).sum())?;
    let table = build(operands.map(|operand| operand.iter().filter_map(Obj::as_int).collect()));
    members.sort_by_cached_key(|member| member.as_int().and_then(|number| table.position(number)));
    Ok(members)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Slot {
    Free,
    Removed,
    Holds(i64),
}

/// CPython's hash table for a set of integers. The order depends on its history, so each method grows and probes
/// exactly as CPython does.
pub struct SetTable {
    slots: Vec<Slot>,
    len: usize,
    /// How many slots hold a member or once held one.
    filled: usize,
}

impl Default for SetTable {
    fn default() -> Self {
        Self { slots: vec![Slot::Free; 8], len: 0, filled: 0 }
    }
}

impl SetTable {
    /// Builds the table of Python's `set(numbers)`.
    pub fn of(numbers: impl IntoIterator<Item = i64>) -> Self {
        let mut table = Self::default();
        for number in numbers {
            table.add(number);
        }
        table
    }

    /// Adds a dict's keys, for which Python makes room beforehand.
    pub fn with_keys(mut self, keys: &[i64]) -> Self {
        self.make_room(keys.len());
        for &key in keys {
            self.add(key);
        }
        self
    }

    pub fn copy(&self) -> Self {
        let mut copy = Self::default();
        copy.make_room(self.len);
        if copy.slots.len() == self.slots.len() && self.filled == self.len {
            return Self { slots: self.slots.clone(), ..*self };
        }
        for number in self.members() {
            copy.add(number);
        }
        copy
    }

    pub fn union(&self, other: &Self) -> Self {
        if self.len == 0 {
            return other.copy();
        }
        self.copy().with_keys(&Vec::from_iter(other.members()))
    }

    pub fn intersection(&self, other: &Self) -> Self {
        let (larger, smaller) = if other.len > self.len { (other, self) } else { (self, other) };
        Self::of(smaller.members().filter(|&number| larger.position(number).is_some()))
    }

    pub fn difference(&self, other: &Self) -> Self {
        if self.len / 4 > other.len {
            return self.copy().without(other.members());
        }
        Self::of(self.members().filter(|&number| other.position(number).is_none()))
    }

    pub fn symmetric_difference(&self, other: &Self) -> Self {
        let mut table = other.copy();
        for number in self.members() {
            if !table.remove(number) {
                table.add(number);
            }
        }
        table
    }

    pub fn without(mut self, numbers: impl IntoIterator<Item = i64>) -> Self {
        for number in numbers {
            self.remove(number);
        }
        if self.filled - self.len > self.mask() / 4 {
            self.grow();
        }
        self
    }

    fn members(&self) -> impl Iterator<Item = i64> {
        self.slots.iter().filter_map(|slot| if let Slot::Holds(number) = slot { Some(*number) } else { None })
    }

    fn position(&self, number: i64) -> Option<usize> {
        let mut occupied = self.probes(number).take_while(|&at| self.slots[at] != Slot::Free);
        occupied.find(|&at| self.slots[at] == Slot::Holds(number))
    }

    fn add(&mut self, number: i64) {
        let mut reusable = None;
        for at in self.probes(number) {
            match self.slots[at] {
                Slot::Holds(held) if held == number => return,
                Slot::Holds(_) => {}
                Slot::Removed => reusable = Some(at),
                Slot::Free => {
                    self.slots[reusable.unwrap_or(at)] = Slot::Holds(number);
                    break;
                }
            }
        }
        self.len += 1;
        if reusable.is_none() {
            self.filled += 1;
            if self.filled * 5 >= self.mask() * 3 {
                self.grow();
            }
        }
    }

    fn remove(&mut self, number: i64) -> bool {
        let Some(at) = self.position(number) else { return false };
        self.slots[at] = Slot::Removed;
        self.len -= 1;
        true
    }

    /// The slots that CPython tries for a number, in order: up to ten adjacent ones, and then such runs at positions
    /// that the hash's higher bits perturb.
    fn probes(&self, number: i64) -> impl Iterator<Item = usize> + use<> {
        const MODULUS: i64 = (1 << 61) - 1;
        // Python hashes an integer modulo this prime, and replaces -1, which means an error in C, with -2.
        let hash = if number % MODULUS == -1 { -2 } else { number % MODULUS } as usize;
        let mask = self.mask();
        let starts = std::iter::successors(Some((hash & mask, hash)), move |&(start, perturb)| {
            Some(((start * 5 + 1).wrapping_add(perturb >> 5) & mask, perturb >> 5))
        });
        starts.flat_map(move |(start, _)| start..=if start + 9 <= mask { start + 9 } else { start })
    }

    fn make_room(&mut self, more: usize) {
        if (self.filled + more) * 5 >= self.mask() * 3 {
            self.resize((self.len + more) * 2);
        }
    }

    fn grow(&mut self) {
        self.resize(self.len * if self.len > 50_000 { 2 } else { 4 });
    }

    fn resize(&mut self, more_than: usize) {
        let slots = vec![Slot::Free; (more_than + 1).next_power_of_two().max(8)];
        let old = std::mem::replace(self, Self { slots, len: 0, filled: 0 });
        for number in old.members() {
            self.add(number);
        }
    }

    fn mask(&self) -> usize {
        self.slots.len() - 1
    }
}
