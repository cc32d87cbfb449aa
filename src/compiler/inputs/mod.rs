//! The compile's only way to its [`CompileContext`], which records all that the compile reads.
//!
//! Each read is an [`InputKey`], and is recorded with a fingerprint of its answer. A result is valid for as long as
//! its keys get the same answers. That holds for one file's render, which the memo keeps, and for a minion's whole
//! pillar, which the service keeps. A file that was looked for and not found is recorded too.
//!
//! [`Inputs`] has a method for each kind of read. This file has those for the roots, the grains and the options, and
//! the other files group the rest:
//! - `recording` passes each key on to the context, and records the answer.
//! - `paths`, `git`, `gpg`, `python` and `sdb` read those sources.
//! - `lookups` asks the sources that each read asks again.
//! - `without_secrets` has the pillar from which Vault's policies are made.
//! - `inner` makes the inputs of the compiles inside this one: git remotes and nested pillars.
//! - `volatility` has the reads that cannot be recorded, such as the time or a command.
//! - `overlays` holds what templates have changed in `grains`, `opts` and `pillar`, as Salt lets them.
//! - `injection` and `review` refuse what a minion, or a branch under review, must not be able to do.
//! - `trace` and `grain_audit` keep notes for `explain`, `check` and `/status`.

mod context;
mod dependencies;
mod environments;
mod git;
mod gpg;
mod grain_audit;
mod grains;
mod injection;
mod inner;
mod key;
mod lookups;
mod overlays;
mod paths;
pub mod python;
mod recording;
mod review;
mod sdb;
mod trace;
mod volatility;
mod without_secrets;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::hash::Hash;
use std::rc::Rc;
use std::sync::Arc;

pub use self::context::CompileContext;
pub use self::dependencies::{Dependencies, Dependency};
pub use self::environments::{Environments, InvalidEnvironment};
pub use self::git::BranchSelection;
pub use self::gpg::gpg_keys_fingerprint;
use self::grain_audit::GrainAudit;
pub use self::grain_audit::{GrainDependentInclude, TargetGrains};
pub use self::grains::Grains;
pub use self::injection::Sink;
use self::key::InputValue;
pub use self::key::{Data, InputKey};
use self::overlays::Overlays;
use self::python::Session;
use self::recording::RecordedInputs;
pub use self::recording::Recording;
pub use self::review::denied_in_review;
pub use self::trace::{AppliedSls, LookupUse, Outcome, Overridden, TargetUse, Trace, TraceMark};
pub use self::volatility::Volatility;
use self::without_secrets::PillarWithoutSecrets;
use super::View;
use super::keys::PathQuery;
use super::modules::CustomModules;
use crate::config::{SaltRelease, Settings};
use crate::tree::File;
use crate::value::{Diagnostic, ErrorKind, Map, Text, Value};

/// Stands in the list of unknown grains when a template reads them all.
pub const ALL_GRAINS: &str = "*";

/// The context of one compile, and the notes on what the compile has read from it.
pub struct Inputs {
    context: CompileContext,
    state: RefCell<State>,
    /// Shared with the compiles inside this one, so that none waits for a worker that another holds.
    python: Rc<RefCell<Session>>,
    /// How many commands, requests and Python calls this compile, and those inside it, have made.
    effects: Rc<Cell<u32>>,
    /// The pillar from which Vault's policies are named. It is shared with the compiles inside this one.
    pillar_without_secrets: Rc<PillarWithoutSecrets>,
    /// Whether this compile makes that pillar, and so gets placeholders from Vault.
    is_without_secrets: bool,
    /// Only `explain` and `check` compile with a trace.
    trace: Option<Rc<RefCell<Trace>>>,
}

#[derive(Default)]
struct State {
    /// What the whole compile has read from the context. An answer that came from the overlays alone is not in here.
    compile_reads: RecordedInputs,
    /// The recording of the file or external pillar that is being worked on.
    recording: Recording,
    /// For each `git` entry of `ext_pillar`, the inputs of its remotes.
    git: Vec<(usize, Vec<Rc<Inputs>>)>,
    /// The inputs of the pillars that `pillar.items()` compiled.
    nested: Vec<Rc<Inputs>>,
    /// The paths that existed when they were read after a command, which may have made them.
    read_after_effects: Vec<(Text, PathQuery)>,
    overlays: Overlays,
    writes: usize,
    unknown_grains: BTreeSet<Text>,
    volatility: Volatility,
    grain_audit: GrainAudit,
    /// Whether a source is looking up an sdb address of the options.
    is_resolving_address: bool,
}

impl Inputs {
    pub fn new(context: CompileContext) -> Self {
        Self {
            context,
            state: RefCell::default(),
            python: Rc::default(),
            effects: Rc::default(),
            pillar_without_secrets: Rc::default(),
            is_without_secrets: false,
            trace: None,
        }
    }

    /// The minion's id, without recording a read. A render must use [`Data::Options`] instead, or the memo would give
    /// its result to other minions.
    pub fn id(&self) -> &str {
        self.context.id()
    }

    /// What every render depends on without reading it. This is part of the first key of a render in the memo.
    pub fn config_fingerprint(&self) -> impl Hash {
        // The same template reads other keys when the variable `pillar` and `pillar.get` share one dict.
        (self.context.config_fingerprint(), self.functions_share_pillar(), self.is_without_secrets)
    }

    /// The site's custom modules. The config fingerprint covers the function names that they define, but not their
    /// code.
    pub fn modules(&self) -> &CustomModules {
        self.context.files().modules
    }

    /// The config fingerprint covers the settings, so reading them is not recorded.
    pub fn settings(&self) -> &Settings {
        self.context.settings()
    }

    /// The view, without recording. Use it only for what is the same for every compile, such as the functions that
    /// sources add.
    pub(in crate::compiler) fn view(&self) -> &dyn View {
        &*self.context.view
    }

    pub fn release(&self) -> SaltRelease {
        self.settings().release
    }

    pub fn environments(&self) -> &Environments {
        &self.context.environments
    }

    /// This and the next two methods follow from the settings and the environments, so they record nothing.
    pub fn has_roots(&self, env: &str) -> bool {
        self.context.has_roots(env)
    }

    pub fn top_file_envs(&self) -> Vec<&str> {
        self.context.top_file_envs()
    }

    pub fn git_env(&self) -> Option<&str> {
        self.context.git_env()
    }

    /// The file at `path` in the first root of `env` that has it.
    pub fn file(&self, env: &str, path: &str) -> Result<Option<Arc<File>>, Diagnostic> {
        match self.ask(InputKey::File { env: env.into(), path: path.into() }).0? {
            InputValue::File(file) => Ok(Some(file)),
            _ => Ok(None),
        }
    }

    /// The dotted names of the SLS files that match a glob, sorted.
    pub fn sls_names(&self, env: &str, pattern: &str) -> Result<Vec<Text>, Diagnostic> {
        match self.ask(InputKey::SlsNames { env: env.into(), pattern: pattern.into() }).0? {
            InputValue::Names(names) => Ok(names),
            _ => Ok(Vec::new()),
        }
    }

    /// The minion's id, for a render whose result depends on it.
    pub fn recorded_id(&self) -> &str {
        self.replay(&InputKey::Key(Data::FunctionOptions, "minion_id".into()));
        self.id()
    }

    /// A grain as the inventory or the report has it, whatever templates have written to `grains`.
    pub fn original_grain(&self, name: &str) -> Result<Option<Value>, Diagnostic> {
        // The memo would repeat this read with the templates' changes.
        self.state.borrow_mut().recording.reads = None;
        Ok(self.ask_context(&InputKey::Key(Data::Grains, name.into())).0?.into_value())
    }

    /// One top-level key of a dict, for a template. A reported grain with a line break is refused, and the sdb
    /// addresses in an option are replaced with their values.
    pub fn key(&self, data: Data, name: &str) -> Result<Option<Value>, Diagnostic> {
        match self.ask(InputKey::Key(data, name.into())).0? {
            InputValue::MultilineGrain(grain, _) => Err(multiline_grain_error(&grain)),
            InputValue::Value(option) if data.is_options() => self.with_sdb_values(option).map(Some),
            answer => Ok(answer.into_value()),
        }
    }

    /// Like [`Inputs::key`], for all the keys of a dict.
    pub fn whole(&self, data: Data) -> Result<Arc<Map>, Diagnostic> {
        match self.ask(InputKey::Whole(data)).0? {
            InputValue::MultilineGrain(grain, _) => Err(multiline_grain_error(&grain)),
            InputValue::Value(options) if data.is_options() => {
                Ok(self.with_sdb_values(options)?.as_map().cloned().unwrap_or_default())
            }
            answer => Ok(answer.into_value().and_then(|all| all.as_map().cloned()).unwrap_or_default()),
        }
    }

    /// One top-level key, or all of them, for a matcher. It prints nothing, so line breaks are harmless.
    pub fn for_matching(&self, data: Data, name: Option<&str>) -> Option<Value> {
        let data = if data == Data::Grains { self.matched_grains() } else { data };
        let key = name.map_or(InputKey::Whole(data), |name| InputKey::Key(data, name.into()));
        let found = self.ask(key).0.ok()?.into_value();
        if data == Data::Pillar {
            self.note_match_of_unknown_pillar(found.as_ref());
        }
        found
    }

    /// What has been written to a dict so far, such as the pillar or the stack. It comes from earlier reads, so this
    /// records nothing.
    pub fn accumulated(&self, data: Data) -> Arc<Map> {
        self.state.borrow_mut().overlays.keys(data)
    }

    /// Makes later reads of a dict see `keys`: alone if `replaces_all` is set, and otherwise over its other keys. A
    /// render that writes stays out of the memo, since a memo hit would not repeat the write.
    pub fn write(&self, data: Data, keys: Arc<Map>, replaces_all: bool) {
        let mut state = self.state.borrow_mut();
        state.recording.reads = None;
        state.overlays.write(data, keys, replaces_all);
        state.writes += 1;
    }

    /// How often [`Self::write`] was called. While one file renders, a key's value can change in no other way.
    pub fn writes(&self) -> usize {
        self.state.borrow().writes
    }

    /// Starts from the grains as the `earlier` compile left them, since a git remote sees what templates before it
    /// changed.
    pub fn inherit_grains(&self, earlier: &Self) {
        self.state.borrow_mut().overlays.inherit_grains(&earlier.state.borrow().overlays);
    }

    /// Adds a warning at the current file, for where pillard does as Salt does and the author probably meant
    /// otherwise.
    pub fn warn(&self, cause: &str) {
        let warning = self.state.borrow().recording.diagnostic_here(cause);
        self.add_warning(warning);
    }

    pub fn add_warning(&self, warning: Diagnostic) {
        self.state.borrow_mut().recording.warnings.insert(warning);
    }
}

fn multiline_grain_error(grain: &str) -> Diagnostic {
    Diagnostic::new(format!(
        "the reported grain {grain:?} holds a line break, which could add lines to this file; if that is \
         intended, name it in `multiline_grains`"
    ))
    .with_kind(ErrorKind::InjectionRefused)
}
