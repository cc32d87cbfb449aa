//! The algorithms of Python's `random` module. With a seed they give the same numbers as Python, and without one they
//! draw from the kernel.

use foldhash::HashSet;
use num_bigint::BigUint;
use rand_mt::Mt;
use sha2::{Digest, Sha512};

use crate::compiler::inputs::Inputs;
use crate::compiler::keys::system::RandomWords;
use crate::jinja::python::{Obj, Result, budget, fail};

pub enum Rng<'a> {
    Seeded(Box<Mt>),
    /// The kernel's random values, which are fit for passwords. `name` is the function that `/status` shows as the
    /// volatile input.
    System {
        inputs: &'a Inputs,
        name: &'a str,
        unused: Vec<u32>,
    },
}

impl Rng<'_> {
    /// Seeds as Python does: with the absolute value of a number, or with a text followed by its SHA-512.
    pub fn seeded(seed: &Obj) -> Result<Self> {
        let number = match seed.as_big_int() {
            Some(number) => number.into_parts().1,
            None => seed
                .expect_bytes()
                .map(|text| BigUint::from_bytes_be(&[text, &Sha512::digest(text)].concat()))?,
        };
        budget::spend(200)?;
        let key = if number == BigUint::ZERO { vec![0] } else { number.to_u32_digits() };
        Ok(Self::Seeded(Box::new(Mt::new_with_key(key))))
    }

    /// A number from 0 up to `bound`, but not `bound` itself.
    pub fn below(&mut self, bound: i64) -> Result<i64> {
        let Ok(bound @ 1..) = u64::try_from(bound) else { fail!("the range is empty") };
        let bits = bound.ilog2() + 1;
        loop {
            let low = self.bits(bits.min(32))?;
            let number = if bits > 32 { self.bits(bits - 32)? << 32 | low } else { low };
            if number < bound {
                return Ok(number as i64);
            }
        }
    }

    pub fn choose<'a, T>(&mut self, items: &'a [T]) -> Result<&'a T> {
        Ok(&items[self.below(items.len() as i64)? as usize])
    }

    pub fn sample(&mut self, mut items: Vec<Obj>, size: i64) -> Result<Vec<Obj>> {
        let Some(size) = usize::try_from(size).ok().filter(|&size| size <= items.len()) else {
            fail!("the sample is larger than the list, or negative");
        };
        // Python draws in one of two ways, whichever takes less memory, and they give different results.
        let set_size = 21 + if size > 5 { 4usize.pow((size * 3 - 1).ilog(4) + 1) } else { 0 };
        let removes_from_list = items.len() <= set_size;
        let mut taken = HashSet::default();
        let mut sample = Vec::new();
        while sample.len() < size {
            let at = self.below(items.len() as i64)? as usize;
            if removes_from_list {
                sample.push(items.swap_remove(at));
            } else if taken.insert(at) {
                sample.push(items[at].clone());
            }
        }
        Ok(sample)
    }

    /// A random number of `count` bits, which is at most 32.
    fn bits(&mut self, count: u32) -> Result<u64> {
        budget::spend(8)?;
        let word = match self {
            Self::Seeded(generator) => generator.next_u32(),
            Self::System { inputs, name, unused } => loop {
                match unused.pop() {
                    Some(word) => break word,
                    None => *unused = inputs.read_volatile(name, RandomWords)?,
                }
            },
        };
        Ok(u64::from(word >> (32 - count)))
    }
}
