//! The compile's only way to its [`CompileContext`], which records all that the compile reads.
//!
//! Each read is an [`InputKey`], and is recorded with a fingerprint of its answer. A result is valid for as long as
//! its keys get the same answers. That holds for one file's render, which the memo keeps, and for a minion's whole
//! pillar, which the service keeps. A file that was looked for and not found is recorded too.
//!
//! [`Inputs`] has a method for each kind of read, and the files of this module group them:
//!
//! - `paths`, `git`, `gpg`, `python` and `sdb` read those sources.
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
mod key;
mod overlays;
mod paths;
pub mod python;
mod review;
mod sdb;
mod trace;
mod volatility;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::hash::Hash;
use std::rc::Rc;
use std::sync::{Arc, Weak};

use indexmap::{IndexMap, IndexSet};

pub use self::context::CompileContext;
pub use self::dependencies::{Dependencies, Dependency};
pub use self::environments::{Environments, InvalidEnvironment};
pub use self::git::BranchSelection;
pub use self::gpg::gpg_keys_fingerprint;
use self::grain_audit::GrainAudit;
pub use self::grain_audit::GrainDependentInclude;
pub use self::grains::Grains;
pub use self::injection::Sink;
use self::key::InputValue;
pub use self::key::{Data, InputKey};
use self::overlays::Overlays;
use self::python::Session;
pub use self::review::denied_in_review;
pub use self::trace::{AppliedSls, Outcome, Overridden, Since, TargetUse, Trace};
pub use self::volatility::Volatility;
use super::keys::PathQuery;
use super::modules::CustomModules;
use super::{Key, LookupKey, View};
use crate::config::{SaltRelease, Settings};
use crate::tree::File;
use crate::value::{Diagnostic, ErrorKind, FileName, Fingerprint, Map, Text, Value};

/// Stands in the list of unknown grains when a template reads them all.
pub const ALL_GRAINS: &str = "*";

pub struct Inputs {
    context: CompileContext,
    state: RefCell<State>,
    /// Shared with the compiles inside this one, so that none waits for a worker that another holds.
    python: Rc<RefCell<Session>>,
    /// How many commands, requests and Python calls this compile, and those inside it, have made.
    effects: Rc<Cell<u32>>,
    trace: Option<Rc<RefCell<Trace>>>,
}

pub type RecordedInputs = IndexMap<InputKey, Fingerprint, foldhash::fast::RandomState>;

#[derive(Default)]
struct State {
    of_compile: RecordedInputs,
    render: Render,
    /// For each `git` entry of `ext_pillar`, the inputs of its remotes.
    git: Vec<(usize, Vec<Rc<Inputs>>)>,
    /// Of the pillars that `pillar.items()` compiled.
    nested: Vec<Rc<Inputs>>,
    /// The paths that existed when they were read after a command, which may have made them.
    read_after_effects: Vec<(Text, PathQuery)>,
    overlays: Overlays,
    unknown_grains: BTreeSet<Text>,
    volatility: Volatility,
    grain_audit: GrainAudit,
}

/// The work on one file, or on one entry of `ext_pillar`.
#[derive(Default)]
pub struct Render {
    file: Option<Arc<FileName>>,
    line: Option<u32>,
    /// `None` once it has done something that a replay would not repeat.
    pub reads: Option<RecordedInputs>,
    /// The lifelines of the files that it has read.
    pub files: Vec<Weak<()>>,
    pub warnings: IndexSet<Diagnostic, foldhash::fast::RandomState>,
}

impl Render {
    fn place(&self, cause: &str) -> Diagnostic {
        Diagnostic { file: self.file.clone(), line: self.line, ..Diagnostic::new(cause) }
    }
}

impl Inputs {
    pub fn new(context: CompileContext) -> Self {
        Self {
            context,
            state: RefCell::default(),
            python: Rc::default(),
            effects: Rc::default(),
            trace: None,
        }
    }

    fn inner(&self, context: CompileContext) -> Rc<Self> {
        Rc::new(Self {
            python: self.python.clone(),
            effects: self.effects.clone(),
            ..Self::traced(context, self.trace.clone())
        })
    }

    /// A render must read it through [`Data::Options`], or its result would be shared.
    pub fn id(&self) -> &str {
        self.context.id()
    }

    pub fn config_fingerprint(&self) -> impl std::hash::Hash {
        // A render asks other questions when `pillar` and `pillar.get` are one dict.
        (self.context.config_fingerprint(), self.functions_share_pillar())
    }

    /// Only the names that they define are part of the basis.
    pub fn modules(&self) -> &CustomModules {
        self.context.files().modules
    }

    /// Every result depends on these, so reading them is not noted.
    pub fn settings(&self) -> &Settings {
        self.context.settings()
    }

    /// For what every result depends on alike, such as the names of the functions that sources add.
    pub(in crate::compiler) fn view(&self) -> &dyn View {
        &*self.context.view
    }

    pub fn release(&self) -> SaltRelease {
        self.settings().release
    }

    pub fn environments(&self) -> &Environments {
        &self.context.environments
    }

    /// These three follow from the settings and the environments.
    pub fn has_roots(&self, env: &str) -> bool {
        self.context.has_roots(env)
    }

    pub fn with_top_files(&self) -> Vec<&str> {
        self.context.with_top_files()
    }

    pub fn git_env(&self) -> Option<&str> {
        self.context.git_env()
    }

    /// Inputs of its own for each remote of a `git` entry. What they read counts as read here.
    pub fn of_git_remotes(&self, entry: usize) -> Result<Vec<Rc<Self>>, Diagnostic> {
        let contexts = self.context.git_contexts(entry).inspect_err(|_| self.note_failure())?;
        let remotes: Vec<_> = contexts.into_iter().map(|context| self.inner(context)).collect();
        self.state.borrow_mut().git.push((entry, remotes.clone()));
        Ok(remotes)
    }

    /// Inputs for the pillar that `pillar.items()` compiles. What they read counts as read here.
    pub fn for_nested_pillar(&self, environments: Environments) -> Result<Rc<Self>, Diagnostic> {
        const MAX_DEPTH: usize = 3;
        let settings = self.settings();
        self.state.borrow_mut().render.reads = None;
        if self.context.depth == MAX_DEPTH {
            let cause = "the second pillar that this call compiles reaches the call again, without end; use `pillar.get`, or import the data";
            return Err(Diagnostic::new(cause).with_kind(ErrorKind::LimitExceeded));
        }
        // The read has waited for the pushes and folders of its own environment alone.
        let is_other = environments.pillarenv(settings) != self.environments().pillarenv(settings);
        let has_git_remotes = settings.git_remotes().next().is_some();
        if is_other && (has_git_remotes || self.context.files().lacks(environments.dynamic(settings))) {
            let cause = "pillard cannot compile another environment here while the site has git remotes or `__env__` roots; import its data instead";
            return Err(Diagnostic::new(cause).with_kind(ErrorKind::Unsupported));
        }
        let nested = self.inner(self.context.nested(environments));
        self.state.borrow_mut().nested.push(nested.clone());
        Ok(nested)
    }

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

    /// Asks a source that can safely be asked again, such as a database. The answer becomes a dependency: each
    /// read of the pillar asks again, and compiles only if the answer differs. `name` is for messages.
    pub fn look_up<K: Key<Answer = Value> + Hash>(&self, name: &str, key: K) -> Result<Value, Diagnostic> {
        self.refuse_under_review(name)?;
        Ok(self.ask(InputKey::Lookup(LookupKey::new(key))).0?.into_value().unwrap_or_default())
    }

    /// One top-level key, for a template.
    pub fn key(&self, data: Data, name: &str) -> Result<Option<Value>, Diagnostic> {
        match self.ask(InputKey::Key(data, name.into())).0? {
            InputValue::Unprintable(grain, _) => Err(unprintable(&grain)),
            InputValue::Value(option) if data.is_options() => self.with_sdb_values(option).map(Some),
            answer => Ok(answer.into_value()),
        }
    }

    /// All the keys, for a template.
    pub fn whole(&self, data: Data) -> Result<Arc<Map>, Diagnostic> {
        match self.ask(InputKey::Whole(data)).0? {
            InputValue::Unprintable(grain, _) => Err(unprintable(&grain)),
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
        self.ask(key).0.ok()?.into_value()
    }

    /// The pillar or the stack so far. It comes from what was already read, so it is no input.
    pub fn accumulated(&self, data: Data) -> Arc<Map> {
        self.state.borrow_mut().overlays.keys(data)
    }

    /// Makes later reads see `keys`, alone or over the rest. The render that writes is not shared.
    pub fn write(&self, data: Data, keys: Arc<Map>, hides_the_rest: bool) {
        let mut state = self.state.borrow_mut();
        state.render.reads = None;
        state.overlays.write(data, keys, hides_the_rest);
    }

    /// A git remote sees the changes that templates before it made to the grains.
    pub fn take_over_grains(&self, earlier: &Self) {
        self.state.borrow_mut().overlays.take_over_grains(&earlier.state.borrow().overlays);
    }

    /// Says that the file being rendered gets Salt's answer, and that this is likely a surprise.
    pub fn warn(&self, cause: &str) {
        let warning = self.state.borrow().render.place(cause);
        self.add_warning(warning);
    }

    pub fn add_warning(&self, warning: Diagnostic) {
        self.state.borrow_mut().render.warnings.insert(warning);
    }

    /// Asks again what an earlier render asked, as if this compile had.
    pub fn replay(&self, key: &InputKey) -> Fingerprint {
        self.ask(key.clone()).1
    }

    /// Does the work of one place, and tells what it read.
    pub fn recording<T>(
        &self,
        file: Option<&Arc<FileName>>,
        line: Option<u32>,
        work: impl FnOnce() -> T,
    ) -> (T, Render) {
        let render =
            Render { file: file.cloned(), line, reads: Some(RecordedInputs::default()), ..Render::default() };
        let outer = std::mem::replace(&mut self.state.borrow_mut().render, render);
        let result = work();
        (result, std::mem::replace(&mut self.state.borrow_mut().render, outer))
    }

    /// What the compile has read so far.
    pub fn dependencies(&self) -> Dependencies {
        let state = self.state.borrow();
        let of_remote =
            |inputs: &Rc<Self>| (inputs.git_env().unwrap_or_default().into(), inputs.dependencies());
        let git: Vec<(usize, Vec<_>)> = state
            .git
            .iter()
            .map(|(entry, remotes)| (*entry, remotes.iter().map(of_remote).collect()))
            .collect();
        let nested: Vec<_> = state
            .nested
            .iter()
            .map(|inputs| (inputs.environments().clone(), inputs.dependencies()))
            .collect();
        let (mut unknown_grains, mut volatility) = (state.unknown_grains.clone(), state.volatility.clone());
        let mut grain_audit = state.grain_audit.made.clone();
        let of_remotes = git.iter().flat_map(|(_, remotes)| remotes).map(|(_, dependencies)| dependencies);
        for inner in of_remotes.chain(nested.iter().map(|(_, dependencies)| dependencies)) {
            unknown_grains.extend(inner.unknown_grains.iter().cloned());
            volatility.absorb(&inner.volatility);
            grain_audit.extend(inner.grain_audit.iter().cloned());
        }
        grain_audit.sort();
        grain_audit.dedup();
        Dependencies {
            config_fingerprint: Some(self.context.config_fingerprint()),
            reads: state.of_compile.iter().map(|(key, answer)| Arc::new((key.clone(), *answer))).collect(),
            git,
            nested,
            unknown_grains: unknown_grains.into_iter().collect(),
            volatility,
            grain_audit: grain_audit.into(),
            not_reached: None,
        }
    }

    fn ask(&self, key: InputKey) -> (Result<InputValue, Diagnostic>, Fingerprint) {
        let overlays = self.state.borrow_mut().overlays.answer(&key);
        let (answer, fingerprint) = match overlays {
            Some(answer) => with_fingerprint(Ok(answer)),
            None => {
                let mut answer = self.read_context(&key);
                if let Err(error) = &answer {
                    self.note_source_error(error);
                }
                let mut state = self.state.borrow_mut();
                // A top file asks for the same grain at each target. Only a path's answer can change meanwhile.
                let known =
                    state.of_compile.get(&key).copied().filter(|_| !matches!(key, InputKey::Path(..)));
                let fingerprint = known.unwrap_or_else(|| {
                    let fingerprint = Fingerprint::of(&answer);
                    let earlier = state.of_compile.insert(key.clone(), fingerprint);
                    // The result has two versions of a path in it, and the record has room for only one.
                    state.volatility.has_failed |= earlier.is_some_and(|earlier| earlier != fingerprint);
                    fingerprint
                });
                state.unknown_grains.extend(match (&key, &answer) {
                    (InputKey::Key(_, name), Ok(InputValue::Unknown)) => Some(name.clone()),
                    (_, Ok(InputValue::Partial(_))) => Some(ALL_GRAINS.into()),
                    _ => None,
                });
                let is_amended = answer.as_mut().is_ok_and(|answer| state.overlays.amend(&key, answer));
                if is_amended { with_fingerprint(answer) } else { (answer, fingerprint) }
            }
        };
        let mut state = self.state.borrow_mut();
        if self.context.audits_grains {
            state.grain_audit.note(&key);
        }
        if let (Some(trace), Ok(answer)) = (&self.trace, &answer) {
            trace.borrow_mut().note_answer(&key, answer, &self.context);
        }
        answer.iter().for_each(|answer| state.overlays.note_applied(&key, answer));
        // Only a look-up, or the reading of a file or a folder, fails without a kind.
        let kind = if matches!(key, InputKey::Lookup(_)) {
            ErrorKind::LookupFailed
        } else {
            ErrorKind::UnreadableFile
        };
        let answer = answer.map_err(|error| error.or_kind(kind));
        if let Some(reads) = &mut state.render.reads
            && reads.insert(key, fingerprint).is_none()
            && let Ok(InputValue::File(file)) = &answer
        {
            state.render.files.push(file.liveness_token());
        }
        (answer, fingerprint)
    }
}

fn with_fingerprint(answer: Result<InputValue, Diagnostic>) -> (Result<InputValue, Diagnostic>, Fingerprint) {
    let fingerprint = Fingerprint::of(&answer);
    (answer, fingerprint)
}

fn unprintable(grain: &str) -> Diagnostic {
    Diagnostic::new(format!(
        "the reported grain {grain:?} holds a line break, which could add lines to this file; if that is \
         intended, name it in `multiline_grains`"
    ))
    .with_kind(ErrorKind::InjectionRefused)
}
