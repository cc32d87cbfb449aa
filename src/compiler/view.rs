//! The [`View`] trait, through which the compiler reads everything outside it.
//!
//! The configuration, the roots and the custom modules are plain data, in [`SiteFiles`]. For anything else the
//! compiler passes a [`Key`] to the view, which finds the source by the key's type. So a new source needs a new type
//! of key, and no new method here.

use std::any::Any;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use indexmap::IndexMap;

use super::functions::Function;
use super::inputs::Inputs;
use super::modules::CustomModules;
use crate::config::{ANY_ENV, Config, ExtPillar};
use crate::pattern::glob;
use crate::tree::{Root, may_hold_sls};
use crate::value::{Diagnostic, ErrorKind, Fingerprint, Text, Value};

/// A request to a source. Its type decides which source answers it, and the type of the answer.
pub trait Key: Any + Send + Sync {
    type Answer: Any;

    /// The kind of the source's errors, unless it has set one itself.
    const ERROR_KIND: ErrorKind = ErrorKind::LookupFailed;

    /// For a look-up: whether its source follows its own changes, and so answers from memory. Such a source is
    /// asked in the background too.
    const IS_WATCHED: bool = false;

    /// For a look-up that is made with a minion's own rights: what it asks for, apart from those rights. Waiting
    /// reads share one poll for each subject. A denial must have the kind `AccessDenied`.
    fn subject(&self) -> Option<Fingerprint> {
        None
    }
}

/// Gives the data of one entry of `ext_pillar`.
pub type ExtPillarFunction = fn(&Inputs, &ExtPillar) -> Result<Value, Diagnostic>;

/// Gives the value at the key of an sdb address, or null if there is none.
pub type SdbDriver = fn(&Inputs, &str, Reader) -> Result<Value, Diagnostic>;

/// On whose behalf an sdb address is looked up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reader {
    /// The address comes from a template.
    Minion,
    /// The address stands in the master's configuration, where Salt replaces it before any minion asks.
    Master,
}

/// The sources, as one read sees them.
pub trait View: Send + Sync {
    /// What every compile reads, and so is in memory before it starts.
    fn files(&self) -> SiteFiles<'_>;

    /// A fingerprint of the configuration and of every file in the roots and the git remotes.
    fn revision(&self) -> Fingerprint;

    /// Passes a [`Key`] to its source, and gives the key's `Answer`. Callers use [`ask`](Self::ask), which has the types.
    fn answer(&self, key: &dyn Any) -> Result<Box<dyn Any>, Diagnostic>;

    /// Like [`answer`](Self::answer), but a view always gives the same answer for a key, and reads may share it.
    fn look_up(&self, key: &LookupKey) -> Result<LookedUp, Diagnostic>;

    /// The external pillars that sources add to the compiler's own.
    fn ext_pillars(&self) -> &[(&str, ExtPillarFunction)];

    /// The functions that sources add to the compiler's own, each by its name `module.function`.
    fn functions(&self) -> Box<dyn Iterator<Item = (&str, Function)> + '_>;

    /// The sdb drivers that sources add to the compiler's own.
    fn sdb_drivers(&self) -> &[(&str, SdbDriver)];
}

impl dyn View + '_ {
    /// Asks a source, and records nothing. A compile goes through [`Inputs`] instead, which does.
    pub fn ask<K: Key>(&self, key: &K) -> Result<K::Answer, Diagnostic> {
        let answer = self.answer(key).map_err(|error| error.or_kind(K::ERROR_KIND))?;
        match answer.downcast() {
            Ok(answer) => Ok(*answer),
            Err(_) => Err(Diagnostic::new("a source gave an answer of the wrong type; please report this")
                .with_kind(ErrorKind::Internal)),
        }
    }
}

/// A key whose source can safely be asked again, kept as a dependency so that each read does that.
#[derive(Clone, Debug)]
pub struct LookupKey {
    /// A hash of the key and its type, which stands for the key in comparisons.
    pub id: Fingerprint,
    /// What messages call the source, such as `Vault`.
    pub source: &'static str,
    pub subject: Option<Fingerprint>,
    pub is_watched: bool,
    pub key: Arc<dyn Any + Send + Sync>,
}

impl LookupKey {
    pub fn new<K: Key<Answer = Value> + Hash>(source: &'static str, key: K) -> Self {
        Self {
            id: Fingerprint::of((std::any::type_name::<K>(), &key)),
            source,
            subject: key.subject(),
            is_watched: K::IS_WATCHED,
            key: Arc::new(key),
        }
    }
}

/// The answer to a look-up. Many reads compare the same answer, so it is hashed once.
#[derive(Clone)]
pub struct LookedUp {
    pub value: Value,
    pub fingerprint: Fingerprint,
}

impl PartialEq for LookupKey {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for LookupKey {}

impl Hash for LookupKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

/// The master configuration, the pillar roots and the site's custom modules, as one snapshot has them.
#[derive(Clone, Copy)]
pub struct SiteFiles<'a> {
    pub config: &'a Config,
    /// The roots of the configured environments, and of those that were asked for through `__env__`.
    pub roots: &'a IndexMap<String, Vec<Root>>,
    pub modules: &'a CustomModules,
}

impl<'a> SiteFiles<'a> {
    pub fn roots_of(self, env: &str) -> &'a [Root] {
        self.roots.get(env).or_else(|| self.roots.get(ANY_ENV)).map_or(&[], Vec::as_slice)
    }

    /// Whether `env` has roots of its own through `__env__`, which this snapshot has not read yet.
    pub fn has_unread_roots(self, env: &str) -> bool {
        !self.roots.contains_key(env)
            && !self.roots.contains_key(ANY_ENV)
            && self.config.settings.roots.contains_key(ANY_ENV)
    }

    /// The dotted names of the SLS files that match, sorted.
    pub fn sls_names(self, roots: &[Root], pattern: &str) -> Result<Vec<Text>, Diagnostic> {
        let prefix = glob::literal_prefix(pattern);
        let settings = &self.config.settings;
        let is_listed = |folder: &str| {
            folder.is_empty()
                || !settings.release.ignores_folders_in_sls_globs()
                || !folder.split('/').any(|name| settings.ignores_folder(name))
        };
        let mut names = Vec::new();
        for root in roots {
            // An unreadable folder could hold a match, so leaving it out could give a partial pillar.
            if glob::is_glob(pattern)
                && let Some((_, error)) = root
                    .tree
                    .unreadable()
                    .find(|(path, _)| *path != "lost+found" && may_hold_sls(path, pattern))
            {
                return Err(error.clone());
            }
            let matching = root
                .tree
                .sls_files(prefix)
                .filter(|file| glob::matches(pattern, &file.name) && is_listed(&file.folder));
            names.extend(matching.map(|file| file.name.clone()));
        }
        names.sort();
        names.dedup();
        Ok(names)
    }
}
