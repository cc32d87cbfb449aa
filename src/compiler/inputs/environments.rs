//! The environments that a minion asks for, and the ones that this leaves in force.

use crate::config::{ANY_ENV, Settings};
use crate::pattern::glob;
use crate::value::{LINE_BREAKS, Text};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Environments {
    pillarenv: Option<Text>,
    saltenv: Option<Text>,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "an environment has at most 255 bytes, and no glob or control character, `..`, leading dot or leading slash"
)]
pub struct InvalidEnvironment;

impl Environments {
    /// A name may become part of a root's path, so it must not lead out of it. An empty one is none.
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
    pub fn as_asked(&self) -> [Option<&str>; 2] {
        [self.pillarenv.as_deref(), self.saltenv.as_deref()]
    }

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

    /// What a git remote is compiled with.
    pub(super) fn with_saltenv(&self, saltenv: &str, settings: &Settings) -> Self {
        Self { pillarenv: self.pillarenv(settings).map(Into::into), saltenv: Some(saltenv.into()) }
    }

    /// The one environment that `__env__` roots serve, if it has none of its own.
    pub fn dynamic<'a>(&'a self, settings: &'a Settings) -> &'a str {
        self.pillarenv(settings).or(self.saltenv(settings)).unwrap_or("base")
    }

    pub fn has_roots(&self, env: &str, settings: &Settings) -> bool {
        env != ANY_ENV
            && (settings.roots.contains_key(env)
                || settings.roots.contains_key(ANY_ENV) && env == self.dynamic(settings))
    }

    pub(super) fn with_top_files<'a>(&'a self, settings: &'a Settings) -> Vec<&'a str> {
        let mut envs = match self.pillarenv(settings) {
            Some(only) => vec![only],
            None if settings.reads_one_top_file => vec![self.saltenv.as_deref().unwrap_or("base")],
            None => {
                let named = settings.roots.keys().map(String::as_str).chain([self.dynamic(settings)]);
                let unique: indexmap::IndexSet<_> = ["base"].into_iter().chain(named).collect();
                unique.into_iter().collect()
            }
        };
        envs.retain(|env| self.has_roots(env, settings));
        envs
    }
}
