//! Answers for people: where a value comes from, what is wrong with a site, and what a change would do.

pub mod check;
pub mod diff;
mod environments;
pub mod explain;
pub mod keys;
mod missing;
mod places;
mod review;

use rayon::prelude::*;

pub use self::environments::{in_environments, passes};
pub use self::places::Place;
pub use self::review::unknown_grains;
use crate::compiler::inputs::CompileContext;

/// Gives the results of `work`, which runs on all cores, in order and without holding them all.
fn for_each_minion<T: Send>(
    contexts: &[CompileContext],
    work: impl Fn(&CompileContext) -> T + Sync,
    mut take: impl FnMut(&CompileContext, T),
) {
    for batch in contexts.chunks(256) {
        let results: Vec<_> = batch.par_iter().map(&work).collect();
        batch.iter().zip(results).for_each(|(context, result)| take(context, result));
    }
}
