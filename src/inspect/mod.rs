//! The tools that help an operator understand a site.
//!
//! | Module | The question that it answers |
//! |---|---|
//! | `explain`, `missing` | Where does this value come from, or why is this key absent? |
//! | `keys` | Which keys does this mapping have, and who set them? |
//! | `check` | Which minions fail to compile, and what is likely a mistake? |
//! | `diff` | Which pillars would this change alter? |
//! | `log` | Which commits have changed this minion's pillar? |
//! | `query` | Which minions have this key, and which have the same value? |
//! | `rollout` | Which minions hold their current pillar? |
//!
//! They use the same compiler as a read, so they cannot disagree with the server. They return data, and leave its
//! presentation to the CLI and the HTTP routes.

pub mod changes;
pub mod check;
pub mod diff;
mod environments;
pub mod explain;
pub mod keys;
pub mod log;
mod missing;
mod origins;
mod places;
pub mod query;
mod review;
pub mod rollout;

use rayon::prelude::*;

pub use self::environments::{in_environments, passes};
pub use self::places::Place;
pub use self::review::{Failure, pillar_or_failure, unknown_grains};
use crate::compiler::inputs::CompileContext;

/// Runs `work` for each minion on all cores, and passes the results to `take` in order. It works in batches, so that
/// the results of a large fleet are never all in memory.
fn for_each_minion<T: Send>(
    contexts: &[CompileContext],
    work: impl Fn(&CompileContext) -> T + Sync,
    mut take: impl FnMut(&CompileContext, T),
) {
    for batch in contexts.chunks(256) {
        let results: Vec<_> = batch.par_iter().map(&work).collect();
        for (context, result) in batch.iter().zip(results) {
            take(context, result);
        }
    }
}
