//! How the world answers a compile's questions.

use std::sync::Arc;

use super::environment::Environments;
use super::git::GitRoots;
use super::grains::{Grains, LINE_BREAKS};
use super::question::{Answer, Data, Question};
use crate::source::{Root, Snapshot};
use crate::value::{Diagnostic, Map, Text, Value};

/// All that a minion's pillar is a function of.
#[derive(Clone)]
pub struct World {
    pub snapshot: Arc<Snapshot>,
    pub grains: Grains,
    pub environments: Environments,
    /// Set while a git remote is compiled, which sees no other roots.
    pub(super) git: Option<Arc<GitRoots>>,
}

impl World {
    pub fn new(snapshot: Arc<Snapshot>, grains: Grains, environments: Environments) -> Self {
        Self { snapshot, grains, environments, git: None }
    }

    pub fn roots_of(&self, env: &str) -> &[Root] {
        match &self.git {
            _ if !self.has_roots(env) => &[],
            Some(git) => &git.roots,
            None => self.snapshot.roots_of(env),
        }
    }

    /// Whether `env` is an environment here, even one with an empty list of roots.
    pub fn has_roots(&self, env: &str) -> bool {
        self.git_env().map_or_else(
            || self.environments.has_roots(env, &self.snapshot.config.settings),
            |only| only == env,
        )
    }

    /// The environments whose top files are read, in order.
    pub fn with_top_files(&self) -> Vec<&str> {
        self.git_env().map_or_else(
            || self.environments.with_top_files(&self.snapshot.config.settings),
            |only| vec![only],
        )
    }

    pub fn git_env(&self) -> Option<&str> {
        self.git.as_ref().map(|git| git.env.as_str())
    }

    pub(super) fn answer(&self, question: &Question) -> Result<Answer, Diagnostic> {
        let found = |value: Option<Value>| value.map_or(Answer::Absent, Answer::Value);
        Ok(match question {
            Question::File { env, path } => {
                Snapshot::file(self.roots_of(env), path)?.cloned().map_or(Answer::Absent, Answer::File)
            }
            Question::SlsNames { env, pattern } => {
                Answer::Names(self.snapshot.sls_names(self.roots_of(env), pattern)?)
            }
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
        let envs = settings
            .roots
            .keys()
            .map(String::as_str)
            .chain([self.git_env().unwrap_or(self.environments.dynamic(settings))]);
        let roots = envs.filter(|env| self.has_roots(env)).map(|env| {
            let paths = self.roots_of(env).iter().map(|root| Value::from(&*root.path.to_string_lossy()));
            (env, paths.collect::<Vec<_>>().into())
        });
        let own = [
            ("id", Value::Str(self.grains.id.clone())),
            ("minion_id", Value::Str(self.grains.id.clone())),
            ("saltenv", text(self.environments.saltenv(settings))),
            ("pillarenv", text(self.environments.pillarenv(settings))),
            ("pillar_roots", Map::from_iter(roots).into()),
            ("state_top", format!("salt://{}", settings.top_file).as_str().into()),
            ("file_client", "local".into()),
        ];
        own.into_iter().chain(self.git.as_ref().map(|_| ("__git_pillar", Value::Bool(true)))).collect()
    }
}
