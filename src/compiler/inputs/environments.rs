//! A request may name a `pillarenv` and a `saltenv`. This module validates those names, and combines them with the
//! configuration to decide which environments are read.

use serde::{Deserialize, Serialize};

use crate::config::{ANY_ENV, Settings};
use crate::pattern::glob;
use crate::value::{LINE_BREAKS, Text};

/// The environments that a request names.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "[Option<String>; 2]", try_from = "[Option<String>; 2]")]
pub struct Environments {
    pillarenv: Option<Text>,
    saltenv: Option<Text>,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "an environment has at most 255 bytes, and no glob or control character, `..`, leading dot or leading slash"
)]
pub struct InvalidEnvironment;

impl From<Environments> for [Option<String>; 2] {
    fn from(environments: Environments) -> Self {
        environments.requested().map(|name| name.map(Into::into))
    }
}

impl TryFrom<[Option<String>; 2]> for Environments {
    type Error = InvalidEnvironment;

    fn try_from([pillarenv, saltenv]: [Option<String>; 2]) -> Result<Self, InvalidEnvironment> {
        Self::new(pillarenv.as_deref(), saltenv.as_deref())
    }
}

impl Environments {
    /// Validates the names. One may become part of a root's path through `__env__`, so it must not lead out of that
    /// path. An empty name counts as not given.
    pub fn new(pillarenv: Option<&str>, saltenv: Option<&str>) -> Result<Self, InvalidEnvironment> {
        let checked = |name: Option<&str>| match name {
            None | Some("") => Ok(None),
            Some(name) if name.len() > 255 || glob::is_glob(name) || name.contains("..") => {
                Err(InvalidEnvironment)
            }
            Some(name) if name.contains(|c: char| c.is_control() || LINE_BREAKS.contains(&c)) => {
                Err(InvalidEnvironment)
            }
            Some(name) if name.split('/').any(|part| part.is_empty() || part.starts_with('.')) => {
                Err(InvalidEnvironment)
            }
            Some(name) => Ok(Some(name.into())),
        };
        Ok(Self { pillarenv: checked(pillarenv)?, saltenv: checked(saltenv)? })
    }

    /// The pillarenv and the saltenv, without the configuration's defaults.
    pub fn requested(&self) -> [Option<&str>; 2] {
        [self.pillarenv.as_deref(), self.saltenv.as_deref()]
    }

    /// The pillarenv in force. If there is one, no other environment is read.
    pub fn pillarenv<'a>(&'a self, settings: &'a Settings) -> Option<&'a str> {
        let fallback = if settings.pillarenv_from_saltenv {
            self.saltenv.as_deref()
        } else {
            settings.pillarenv.as_deref()
        };
        self.pillarenv.as_deref().or(fallback)
    }

    pub fn saltenv<'a>(&'a self, settings: &'a Settings) -> Option<&'a str> {
        self.saltenv.as_deref().or(settings.saltenv.as_deref())
    }

    /// The environments that a git remote is compiled with: the remote's environment becomes the saltenv.
    pub(super) fn with_saltenv(&self, saltenv: &str, settings: &Settings) -> Self {
        Self { pillarenv: self.pillarenv(settings).map(Into::into), saltenv: Some(saltenv.into()) }
    }

    /// The environment that `__env__` stands for in this request.
    pub fn dynamic_env<'a>(&'a self, settings: &'a Settings) -> &'a str {
        self.pillarenv(settings).or(self.saltenv(settings)).unwrap_or("base")
    }

    /// Whether `pillar_roots` names the environment, or serves it through `__env__`.
    pub fn has_roots(&self, env: &str, settings: &Settings) -> bool {
        env != ANY_ENV
            && (settings.roots.contains_key(env)
                || settings.roots.contains_key(ANY_ENV) && env == self.dynamic_env(settings))
    }

    /// The environments whose top files are read, in order.
    pub(super) fn top_file_envs<'a>(&'a self, settings: &'a Settings) -> Vec<&'a str> {
        let mut envs = match self.pillarenv(settings) {
            Some(only) => vec![only],
            None if settings.reads_one_top_file => vec![self.saltenv.as_deref().unwrap_or("base")],
            None => {
                let named = settings.roots.keys().map(String::as_str).chain([self.dynamic_env(settings)]);
                let unique: indexmap::IndexSet<_> = ["base"].into_iter().chain(named).collect();
                unique.into_iter().collect()
            }
        };
        envs.retain(|env| self.has_roots(env, settings));
        envs
    }
}
