//! What a compile can ask, how the world answers, and whether old answers still hold.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::environment::Environments;
use super::grains::{Grains, LINE_BREAKS};
use crate::source::{Extent, File, Place, Root, Snapshot, is_within};
use crate::value::{Diagnostic, Exactly, Fingerprint, Map, Text, Value};

/// The dicts that templates are given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Data {
    Grains,
    /// What `salt['grains.get']` sees: the grains, until Salt gives its functions a copy of their own.
    FunctionGrains,
    Options,
    Pillar,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Question {
    File { env: Text, path: Text },
    SlsNames { env: Text, pattern: Text },
    Key(Data, Text),
    Whole(Data),
}

impl Question {
    /// Whether no two minions get the same answer.
    pub fn is_personal(&self) -> bool {
        match self {
            Self::Key(data, name) => *data != Data::Pillar && (name == "id" || name == "minion_id"),
            Self::Whole(data) => *data != Data::Pillar,
            _ => false,
        }
    }
}

pub(super) enum Answer {
    Absent,
    /// A grain that has not been reported. The compile goes on as if it were absent.
    Unknown,
    File(Arc<File>),
    Names(Vec<Text>),
    Value(Value),
    /// Those grains that are known, of a minion that may have more.
    Partial(Value),
    /// A value that holds the named grain, which no template may see.
    Unprintable(Text, Value),
}

impl Answer {
    pub(super) fn into_value(self) -> Option<Value> {
        match self {
            Self::Value(value) | Self::Partial(value) | Self::Unprintable(_, value) => Some(value),
            _ => None,
        }
    }
}

impl Hash for Answer {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::mem::discriminant(self).hash(state);
        match self {
            Self::Absent | Self::Unknown => {}
            Self::File(file) => file.hash(state),
            Self::Names(names) => names.hash(state),
            Self::Value(value) | Self::Partial(value) | Self::Unprintable(_, value) => {
                Exactly(value).hash(state)
            }
        }
    }
}

/// All that a minion's pillar is a function of.
#[derive(Clone)]
pub struct World {
    pub snapshot: Arc<Snapshot>,
    pub grains: Grains,
    pub environments: Environments,
}

impl World {
    pub fn roots_of(&self, env: &str) -> &[Root] {
        if self.has_roots(env) { self.snapshot.roots_of(env) } else { &[] }
    }

    fn has_roots(&self, env: &str) -> bool {
        self.environments.has_roots(env, &self.snapshot.config.settings)
    }

    pub(super) fn answer(&self, question: &Question) -> Result<Answer, Diagnostic> {
        let found = |value: Option<Value>| value.map_or(Answer::Absent, Answer::Value);
        Ok(match question {
            Question::File { env, .. } | Question::SlsNames { env, .. } if !self.has_roots(env) => {
                Answer::Absent
            }
            Question::File { env, path } => {
                self.snapshot.file(env, path)?.cloned().map_or(Answer::Absent, Answer::File)
            }
            Question::SlsNames { env, pattern } => Answer::Names(self.snapshot.sls_names(env, pattern)?),
            Question::Key(Data::Grains | Data::FunctionGrains, name) => match self.grains.get(name) {
                Ok(Some(value)) if self.grains.is_unsafe_to_print(name) => {
                    Answer::Unprintable(name.clone(), value)
                }
                known => known.map_or(Answer::Unknown, found),
            },
            Question::Whole(Data::Grains | Data::FunctionGrains) => self.all_grains(),
            Question::Key(Data::Options, name) => {
                found(self.own_options().field(name).or(self.snapshot.config.options.field(name)).cloned())
            }
            Question::Whole(Data::Options) => {
                let mut options = (*self.snapshot.config.options).clone();
                options.update(&self.own_options());
                Answer::Value(options.into())
            }
            Question::Key(Data::Pillar, _) | Question::Whole(Data::Pillar) => Answer::Absent,
        })
    }

    fn all_grains(&self) -> Answer {
        let known = self.grains.known();
        let is_unsafe = |name: &&str| self.grains.is_unsafe_to_print(name) || name.contains(LINE_BREAKS);
        let unprintable = known.keys().filter_map(Value::as_str).find(is_unsafe).map(Text::from);
        match unprintable {
            Some(name) => Answer::Unprintable(name, known.into()),
            None if self.grains.is_complete() => Answer::Value(known.into()),
            None => Answer::Partial(known.into()),
        }
    }

    /// The options that Salt sets for each compile.
    fn own_options(&self) -> Map {
        let settings = &self.snapshot.config.settings;
        let text = |text: Option<&str>| text.map_or(Value::Null, Value::from);
        let envs = settings.roots.keys().map(String::as_str).chain([self.environments.dynamic(settings)]);
        let roots = envs.filter(|env| self.has_roots(env)).map(|env| {
            let paths = self.roots_of(env).iter().map(|root| Value::from(&*root.path.to_string_lossy()));
            (env, paths.collect::<Vec<_>>().into())
        });
        Map::from_iter([
            ("id", Value::Str(self.grains.id.clone())),
            ("minion_id", Value::Str(self.grains.id.clone())),
            ("saltenv", text(self.environments.saltenv(settings))),
            ("pillarenv", text(self.environments.pillarenv(settings))),
            ("pillar_roots", Map::from_iter(roots).into()),
            ("state_top", format!("salt://{}", settings.top_file).as_str().into()),
            ("file_client", "local".into()),
        ])
    }
}

/// What one compile read.
pub struct Record {
    pub(super) settings: Fingerprint,
    pub(super) reads: Box<[(Question, Fingerprint)]>,
    /// Grains that were taken as absent because the minion has not reported them.
    pub unknown_grains: Vec<Text>,
    /// Whether it also read something that cannot be watched.
    pub is_volatile: bool,
}

impl Record {
    /// Whether a compile in `world` would read just the same, volatile inputs aside.
    pub fn holds_in(&self, world: &World) -> bool {
        self.settings == world.snapshot.config.settings.fingerprint
            && self.reads.iter().all(|(question, answer)| Fingerprint::of(world.answer(question)) == *answer)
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
