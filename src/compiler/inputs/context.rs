//! The [`CompileContext`] holds everything that a minion's pillar depends on, and answers each [`InputKey`].
//!
//! A context records nothing. A compile reads it through `Inputs`, which does. Validating a cached pillar asks the
//! context directly, and compares the answers with the recorded fingerprints.

use std::sync::Arc;

use super::environments::Environments;
use super::git::GitRoots;
use super::gpg::read_gpg_keys;
use super::grains::Grains;
use super::key::{Data, InputKey, InputValue};
use crate::compiler::{SiteFiles, View};
use crate::config::Settings;
use crate::tree::Root;
use crate::value::{Diagnostic, Fingerprint, LINE_BREAKS, Map, Text, Value};

/// The fingerprint of the settings, and that of the function names in the site's custom modules.
pub(super) type ConfigFingerprint = (Fingerprint, Option<Fingerprint>);

/// One minion's request for its pillar, together with the sources to compile it from.
#[derive(Clone)]
pub struct CompileContext {
    pub view: Arc<dyn View>,
    pub grains: Grains,
    pub environments: Environments,
    /// Nobody is waiting for the result, so the compile stops where it would run a command, a request or Python.
    pub is_background: bool,
    /// Whether the dependencies list the places where grains decide which files are read.
    pub audits_grains: bool,
    /// The roots of the git remote that is being compiled. They replace `pillar_roots` for that compile.
    pub(super) git: Option<Arc<GitRoots>>,
    /// How many `pillar.items()` calls this compile is inside.
    pub(super) depth: usize,
}

impl CompileContext {
    pub fn new(view: Arc<dyn View>, grains: Grains, environments: Environments) -> Self {
        Self { view, grains, environments, is_background: false, audits_grains: false, git: None, depth: 0 }
    }

    pub fn files(&self) -> SiteFiles<'_> {
        self.view.files()
    }

    pub fn settings(&self) -> &Settings {
        &self.files().config.settings
    }

    /// The id of the minion that the pillar is compiled for.
    pub fn id(&self) -> &str {
        &self.grains.id
    }

    /// The context of a nested pillar, which is one that `pillar.items()` compiles.
    pub(super) fn nested(&self, environments: Environments) -> Self {
        Self { environments, depth: self.depth + 1, ..self.clone() }
    }

    /// Every result depends on this fingerprint, so the settings can be read without recording a dependency.
    pub(super) fn config_fingerprint(&self) -> ConfigFingerprint {
        (self.settings().fingerprint, self.files().modules.names)
    }

    pub fn has_python(&self) -> bool {
        self.grains.policy.python.is_some()
    }

    pub fn roots_of(&self, env: &str) -> &[Root] {
        match &self.git {
            _ if !self.has_roots(env) => &[],
            Some(git) => &git.roots,
            None => self.files().roots_of(env),
        }
    }

    /// Whether the environment exists for this compile, even if its list of roots is empty.
    pub fn has_roots(&self, env: &str) -> bool {
        self.git_env().map_or_else(|| self.environments.has_roots(env, self.settings()), |only| only == env)
    }

    /// The environments whose top files are read, in order.
    pub fn top_file_envs(&self) -> Vec<&str> {
        self.git_env().map_or_else(|| self.environments.top_file_envs(self.settings()), |only| vec![only])
    }

    /// This context, followed by the contexts of the git remotes. A `git` entry that cannot be read is left out.
    pub fn with_git_contexts(&self) -> Vec<Self> {
        let entries = 0..self.settings().ext_pillars.len();
        [self.clone()]
            .into_iter()
            .chain(entries.flat_map(|at| self.git_contexts(at).unwrap_or_default()))
            .collect()
    }

    /// The environment of the git remote that is being compiled, or `None` outside git remotes.
    pub fn git_env(&self) -> Option<&str> {
        self.git.as_ref().map(|git| git.env.as_str())
    }

    /// The current answer to `key`. The pillar and the stack are absent here, since only the overlays hold them.
    pub(super) fn answer(&self, key: &InputKey) -> Result<InputValue, Diagnostic> {
        self.check_options(key)?;
        let value_or_absent = |value: Option<Value>| value.map_or(InputValue::Absent, InputValue::Value);
        Ok(match key {
            InputKey::File { env, path } => {
                Root::find_file(self.roots_of(env), path)?.map_or(InputValue::Absent, InputValue::File)
            }
            InputKey::SlsNames { env, pattern } => {
                InputValue::Names(self.files().sls_names(self.roots_of(env), pattern)?)
            }
            InputKey::Key(data, name) if data.is_grains() => match self.grains.get(name) {
                Ok(Some(value)) if self.grains.is_unsafe_to_print(name) => {
                    InputValue::MultilineGrain(name.clone(), value)
                }
                known => known.map_or(InputValue::Unknown, value_or_absent),
            },
            InputKey::Whole(data) if data.is_grains() => self.all_grains(),
            InputKey::Key(data, name) if data.is_options() => value_or_absent(
                self.per_compile_option(*data, name)
                    .or_else(|| self.files().config.options.field(name).cloned()),
            ),
            InputKey::Whole(data) if data.is_options() => {
                let mut options = (*self.files().config.options).clone();
                options.update(&self.per_compile_options(*data));
                InputValue::Value(options.into())
            }
            InputKey::Key(..) | InputKey::Whole(_) => InputValue::Absent,
            InputKey::Path(path, query) => self.answer_path(path, *query, 0).0?,
            InputKey::CustomModules => {
                self.files().modules.check_finished()?;
                InputValue::Digest(self.files().modules.content)
            }
            InputKey::GpgKeys => read_gpg_keys(&*self.view)?,
            InputKey::Lookup(key) => InputValue::LookedUp(self.view.look_up(key)?),
            InputKey::AllFiles => InputValue::Digest(Some(self.view.revision())),
        })
    }

    /// All known grains, marked if one could add lines to a file, or if the minion may have more.
    fn all_grains(&self) -> InputValue {
        let known = self.grains.known();
        let is_unsafe = |name: &&str| self.grains.is_unsafe_to_print(name) || name.contains(LINE_BREAKS);
        let multiline_grain = known.keys().filter_map(Value::as_str).find(is_unsafe).map(Text::from);
        match multiline_grain {
            Some(name) => InputValue::MultilineGrain(name, known.into()),
            None if self.grains.is_complete() => InputValue::Value(known.into()),
            None => InputValue::Partial(known.into()),
        }
    }

    /// The options that Salt sets for each compile. They override those of the configuration.
    pub(super) fn per_compile_options(&self, data: Data) -> Map {
        let names = [
            "id",
            "minion_id",
            "saltenv",
            "pillarenv",
            "pillar_roots",
            "state_top",
            "file_client",
            "__git_pillar",
        ];
        names.into_iter().filter_map(|name| Some((name, self.per_compile_option(data, name)?))).collect()
    }

    fn per_compile_option(&self, data: Data, name: &str) -> Option<Value> {
        let settings = self.settings();
        let text = |text: Option<&str>| text.map_or(Value::Null, Value::from);
        Some(match name {
            "id" if data == Data::ExternalOptions => settings.master_id.as_str().into(),
            "file_client" => "local".into(),
            "pillar_roots" => self.root_paths().into(),
            "__git_pillar" if self.git.is_some() => Value::Bool(true),
            "id" | "minion_id" => self.id().into(),
            "saltenv" => text(self.environments.saltenv(settings)),
            "pillarenv" => text(self.environments.pillarenv(settings)),
            "state_top" => format!("salt://{}", settings.top_file).as_str().into(),
            _ => return None,
        })
    }

    /// The value of `opts.pillar_roots`, in which the requested environment takes the place of `__env__`.
    fn root_paths(&self) -> Map {
        let settings = self.settings();
        let requested_env = self.git_env().unwrap_or(self.environments.dynamic_env(settings));
        let envs = settings.roots.keys().map(String::as_str).chain([requested_env]);
        let roots = envs.filter(|env| self.has_roots(env)).map(|env| {
            let paths = self.roots_of(env).iter().map(|root| Value::from(&*root.path.to_string_lossy()));
            (env, paths.collect::<Vec<_>>().into())
        });
        roots.collect()
    }
}
