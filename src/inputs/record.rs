//! What one compile read, and whether that still holds.

use std::sync::Arc;

use super::choices::GrainChoice;
use super::environment::Environments;
use super::paths::subject;
use super::question::Question;
use super::volatile::Fleeting;
use super::world::World;
use crate::pattern::glob;
use crate::source::{ChangedFiles, Place, is_within};
use crate::value::{Fingerprint, Text};

/// A question, and its answer then.
pub type Read = (Question, Fingerprint);

pub struct Record {
    pub(super) basis: (Fingerprint, Option<Fingerprint>),
    pub(super) reads: Box<[Arc<Read>]>,
    pub(super) git: Vec<GitRecord>,
    /// The pillars that `pillar.items()` compiled.
    pub(super) second: Vec<(Environments, Record)>,
    /// Grains that were taken as absent because the minion has not reported them.
    pub unknown_grains: Vec<Text>,
    pub fleeting: Fleeting,
    pub choices: Arc<[GrainChoice]>,
}

/// One `git` entry's place in `ext_pillar`, and the environment and record of each remote compiled.
pub(super) type GitRecord = (usize, Vec<(Text, Record)>);

impl Record {
    /// Whether a compile in `world` would read just the same, volatile inputs aside.
    pub fn holds_in(&self, world: &World) -> bool {
        self.basis == world.basis()
            && self.reads.iter().all(|read| Fingerprint::of(world.answer(&read.0)) == read.1)
            && self.second.iter().all(|(envs, record)| record.holds_in(&world.second(envs.clone())))
            && self.git.iter().all(|(entry, remotes)| {
                let holds = |(world, (env, record)): (&World, &(Text, Self))| {
                    world.git_env() == Some(env) && record.holds_in(world)
                };
                world.git_worlds(*entry).is_ok_and(|worlds| {
                    worlds.len() == remotes.len() && worlds.iter().zip(remotes).all(holds)
                })
            })
    }

    /// A test that is far cheaper than [`Record::holds_in`], and errs towards yes.
    pub fn may_have_read(&self, changed: &ChangedFiles) -> bool {
        self.questions().any(|question| match question {
            Question::File { path, .. } => changed.paths.contains(path.as_str()),
            Question::SlsNames { pattern, .. } => {
                changed.sls_names.iter().any(|name| glob::matches(pattern, name))
            }
            Question::Path(..) => true,
            Question::GpgKeys => changed.has_others,
            Question::Key(..) | Question::Whole(_) | Question::Plugins => false,
        })
    }

    /// Its own, and those of the compiles inside it.
    pub fn questions(&self) -> Box<dyn Iterator<Item = &Question> + '_> {
        let of_remotes = self.git.iter().flat_map(|(_, remotes)| remotes).map(|(_, record)| record);
        let inner = of_remotes.chain(self.second.iter().map(|(_, record)| record)).flat_map(Self::questions);
        Box::new(self.reads.iter().map(|read| &read.0).chain(inner))
    }

    /// Most reads are the same for many minions, which can then keep one copy.
    pub fn share_reads(&mut self, share: &impl Fn(&mut Arc<Read>)) {
        self.reads.iter_mut().for_each(share);
        self.git
            .iter_mut()
            .flat_map(|(_, remotes)| remotes)
            .for_each(|(_, record)| record.share_reads(share));
    }

    /// Whether a change at `place` could change an answer.
    pub fn depends_on(&self, place: &Place, world: &World) -> bool {
        let is_in = |env: &str| {
            !place.subject.extent.is_on_demand()
                && world.roots_of(env).iter().any(|root| root.path == place.subject.path)
        };
        let of_remotes = self.git.iter().flat_map(|(_, remotes)| remotes).map(|(_, record)| record);
        place.subject.extent.is_configuration()
            || may_define_functions(place, world)
            || self.reads.iter().any(|read| match &read.0 {
                Question::File { env, path } => is_within(path, &place.path) && is_in(env),
                Question::SlsNames { env, pattern } => place.may_hold_sls(pattern) && is_in(env),
                question => is_about_the_host(question, place, world),
            })
            || self.second.iter().any(|(envs, record)| record.depends_on(place, &world.second(envs.clone())))
            || of_remotes
                .flat_map(|record| &record.reads)
                .any(|read| is_about_the_host(&read.0, place, world))
    }
}

/// A module of the site's own can take the place of any native function, so every pillar depends on its names.
fn may_define_functions(place: &Place, world: &World) -> bool {
    let may_be_module = place.path.ends_with(".py") || !place.path.contains('.');
    may_be_module && world.snapshot.plugins.folders().any(|(path, _)| *path == place.subject.path)
}

fn is_about_the_host(question: &Question, place: &Place, world: &World) -> bool {
    match question {
        Question::Path(path, extent) => subject(path, *extent).is_some_and(|asked| asked == *place.subject),
        Question::Plugins => world.snapshot.plugins.folders().any(|(path, _)| *path == place.subject.path),
        Question::GpgKeys => world.is_in_key_folder(place),
        _ => false,
    }
}
