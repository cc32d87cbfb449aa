//! What one compile read, and whether that still holds.

use super::question::Question;
use super::world::World;
use crate::source::{Extent, Place, is_within};
use crate::value::{Fingerprint, Text};

pub struct Record {
    pub(super) settings: Fingerprint,
    pub(super) reads: Box<[(Question, Fingerprint)]>,
    pub(super) git: Vec<GitRecord>,
    /// Grains that were taken as absent because the minion has not reported them.
    pub unknown_grains: Vec<Text>,
    /// Whether it also read something that cannot be watched.
    pub is_volatile: bool,
}

/// One `git` entry's place in `ext_pillar`, and the environment and record of each remote compiled.
pub(super) type GitRecord = (usize, Vec<(Text, Record)>);

impl Record {
    /// Whether a compile in `world` would read just the same, volatile inputs aside.
    pub fn holds_in(&self, world: &World) -> bool {
        self.settings == world.snapshot.config.settings.fingerprint
            && self.reads.iter().all(|(question, answer)| Fingerprint::of(world.answer(question)) == *answer)
            && self.git.iter().all(|(entry, remotes)| {
                let holds = |(world, (env, record)): (&World, &(Text, Self))| {
                    world.git_env() == Some(env) && record.holds_in(world)
                };
                world.git_worlds(*entry).is_ok_and(|worlds| {
                    worlds.len() == remotes.len() && worlds.iter().zip(remotes).all(holds)
                })
            })
    }

    /// Whether a change at `place` could change an answer.
    pub fn depends_on(&self, place: &Place, world: &World) -> bool {
        let is_in = |env: &str| world.roots_of(env).iter().any(|root| root.path == place.subject.path);
        // Anything but a root is configuration or the inventory.
        place.subject.extent != Extent::Tree
            || self.reads.iter().any(|(question, _)| match question {
                Question::File { env, path } => is_within(path, &place.path) && is_in(env),
                Question::SlsNames { env, pattern } => place.may_hold_sls(pattern) && is_in(env),
                Question::Key(..) | Question::Whole(_) => false,
            })
    }
}
