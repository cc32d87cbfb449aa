//! Python's `random`. With a seed it gives the very same numbers, and without one the kernel's.

use foldhash::HashSet;
use num_bigint::BigUint;
use rand_mt::Mt;
use sha2::{Digest, Sha512};

use crate::compiler::inputs::Inputs;
use crate::compiler::keys::system::RandomWords;
use crate::jinja::python::{Obj, Result, budget, fail};

pub enum Rng<'a> {
    Seeded(Box<Mt>),
    /// Fit for passwords. `name` is the function that `/status` names as the volatile input.
    System {
        inputs: &'a Inputs,
        name: &'a str,
        unused: Vec<u32>,
    },
}

impl Rng<'_> {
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
        let (removes, mut taken, mut sample) = (items.len() <= set_size, HashSet::default(), Vec::new());
        while sample.len() < size {
            let at = self.below(items.len() as i64)? as usize;
            sample.extend(if removes {
                Some(items.swap_remove(at))
            } else {
                taken.insert(at).then(|| items[at].clone())
            });
        }
        Ok(sample)
    }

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
