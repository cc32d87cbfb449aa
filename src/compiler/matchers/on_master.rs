//! Matches targets as a master does when it looks for minions, which is by its accepted keys and its cache.
//!
//! Salt computes a set of minions for each word of a target. Ids come from the accepted keys, and `not` takes its
//! complement among those. Grains and pillars come from the cache, which may also have minions whose key is gone.

use super::candidate::Found;
use super::{Data, Expression, Target};
use crate::value::{Diagnostic, ErrorKind, Value};

/// What a master knows of its minions.
pub trait CachedMinions {
    fn is_accepted(&mut self, id: &str) -> Result<bool, Diagnostic>;

    /// Whether the cache lists the minion.
    fn is_cached(&mut self, id: &str) -> Result<bool, Diagnostic>;

    /// The grains or the pillar of a minion that the cache lists, or null.
    fn cached(&mut self, data: Data, id: &str) -> Result<Value, Diagnostic>;
}

/// The ways in which Salt's callers differ when they look for minions.
#[derive(Clone, Copy)]
pub struct MasterMatch {
    /// Salt's `greedy`: only accepted minions match, and one without cached grains matches any network.
    pub is_greedy: bool,
    /// The mine takes no patterns in pillar targets, with which a minion could guess another's secrets.
    pub has_exact_pillar: bool,
    /// Whether a glob with commas is several globs.
    pub splits_globs: bool,
}

impl Target {
    pub fn matches_on_master(
        &self,
        id: &str,
        minions: &mut dyn CachedMinions,
        how: MasterMatch,
    ) -> Result<bool, Diagnostic> {
        matches(&self.expression, id, minions, how)
    }

    /// Whether it looks at more than the accepted keys.
    pub fn reads_cache(&self) -> bool {
        self.expression.terms().any(|term| term.source().is_some())
    }
}

fn matches(
    expression: &Expression,
    id: &str,
    minions: &mut dyn CachedMinions,
    how: MasterMatch,
) -> Result<bool, Diagnostic> {
    let is_candidate = match expression {
        Expression::All(_) | Expression::Any(_) => true,
        Expression::Subdict(_) | Expression::Network(_) if !how.is_greedy => minions.is_cached(id)?,
        _ => minions.is_accepted(id)?,
    };
    if !is_candidate {
        return Ok(false);
    }
    let wrong_target = |cause: String| Diagnostic::new(cause).with_kind(ErrorKind::Target);
    Ok(match expression {
        Expression::Nobody => false,
        Expression::Id(pattern) => pattern.matches_on_master(id, how.splits_globs).map_err(wrong_target)?,
        Expression::Network(_) if !minions.is_cached(id)? => true,
        Expression::Network(network) => {
            let grains = minions.cached(Data::Grains, id)?;
            // One minion's malformed address must not take the answer from all who ask.
            let addresses = grains.as_map().and_then(|grains| grains.field(network.grain()));
            network.matches(&Found::new(addresses.cloned())).unwrap_or(false)
        }
        Expression::Subdict(_) if !minions.is_cached(id)? => false,
        Expression::Subdict(pattern) if pattern.source.data == Data::Pillar && how.has_exact_pillar => {
            pattern.matches_exactly_in(&minions.cached(pattern.source.data, id)?)
        }
        Expression::Subdict(pattern) => pattern.matches_in(&minions.cached(pattern.source.data, id)?),
        Expression::Not(inner) => !matches(inner, id, minions, how)?,
        Expression::All(parts) | Expression::Any(parts) => {
            let decisive = matches!(expression, Expression::Any(_));
            for part in parts {
                if matches(part, id, minions, how)? == decisive {
                    return Ok(decisive);
                }
            }
            !decisive
        }
    })
}
