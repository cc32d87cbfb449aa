//! The one door from a compile to the world.
//!
//! Each read is a [`Question`], noted with a fingerprint of its answer. A result holds for as long as
//! its questions get the same answers, whether it is one file's render or a minion's whole pillar.

mod command;
mod environment;
mod git;
mod grains;
mod question;
mod record;
mod world;
mod written;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexMap;

pub use self::environment::{Environments, InvalidEnvironment};
pub use self::git::Choice;
pub use self::grains::{Grains, LINE_BREAKS};
use self::question::Answer;
pub use self::question::{Data, Question};
pub use self::record::Record;
pub use self::world::World;
use self::written::Written;
use crate::config::Settings;
use crate::source::File;
use crate::value::{Diagnostic, Fingerprint, Map, Text, Value};

/// Stands in the list of unknown grains when a template reads them all.
pub const ALL_GRAINS: &str = "*";

pub struct Inputs {
    world: World,
    state: RefCell<State>,
}

pub type Reads = IndexMap<Question, Fingerprint, foldhash::fast::RandomState>;

#[derive(Default)]
struct State {
    of_compile: Reads,
    /// While a file renders.
    of_render: Option<Reads>,
    /// For each `git` entry of `ext_pillar`, the inputs of its remotes.
    git: Vec<(usize, Vec<Rc<Inputs>>)>,
    written: Written,
    unknown_grains: BTreeSet<Text>,
    is_volatile: bool,
}

impl Inputs {
    pub fn new(world: World) -> Self {
        Self { world, state: RefCell::default() }
    }

    pub fn id(&self) -> &str {
        &self.world.grains.id
    }

    /// Every result depends on these, so reading them is not noted.
    pub fn settings(&self) -> &Settings {
        &self.world.snapshot.config.settings
    }

    pub fn environments(&self) -> &Environments {
        &self.world.environments
    }

    /// These three follow from the settings and the environments.
    pub fn has_roots(&self, env: &str) -> bool {
        self.world.has_roots(env)
    }

    pub fn with_top_files(&self) -> Vec<&str> {
        self.world.with_top_files()
    }

    pub fn git_env(&self) -> Option<&str> {
        self.world.git_env()
    }

    /// Inputs of its own for each remote of a `git` entry. What they read counts as read here.
    pub fn of_git_remotes(&self, entry: usize) -> Result<Vec<Rc<Self>>, Diagnostic> {
        let mut state = self.state.borrow_mut();
        let worlds = self.world.git_worlds(entry).inspect_err(|_| state.is_volatile = true)?;
        let remotes: Vec<_> = worlds.into_iter().map(|world| Rc::new(Self::new(world))).collect();
        state.git.push((entry, remotes.clone()));
        Ok(remotes)
    }

    pub fn file(&self, env: &str, path: &str) -> Result<Option<Arc<File>>, Diagnostic> {
        match self.ask(Question::File { env: env.into(), path: path.into() }).0? {
            Answer::File(file) => Ok(Some(file)),
            _ => Ok(None),
        }
    }

    /// The dotted names of the SLS files that match a glob, sorted.
    pub fn sls_names(&self, env: &str, pattern: &str) -> Result<Vec<Text>, Diagnostic> {
        match self.ask(Question::SlsNames { env: env.into(), pattern: pattern.into() }).0? {
            Answer::Names(names) => Ok(names),
            _ => Ok(Vec::new()),
        }
    }

    /// One top-level key, for a template.
    pub fn key(&self, data: Data, name: &str) -> Result<Option<Value>, Diagnostic> {
        match self.ask(Question::Key(data, name.into())).0? {
            Answer::Unprintable(grain, _) => Err(unprintable(&grain)),
            answer => Ok(answer.into_value()),
        }
    }

    /// All the keys, for a template.
    pub fn whole(&self, data: Data) -> Result<Arc<Map>, Diagnostic> {
        match self.ask(Question::Whole(data)).0? {
            Answer::Unprintable(grain, _) => Err(unprintable(&grain)),
            answer => Ok(answer.into_value().and_then(|all| all.as_map().cloned()).unwrap_or_default()),
        }
    }

    /// One top-level key, or all of them, for a matcher. It prints nothing, so line breaks are harmless.
    pub fn for_matching(&self, data: Data, name: Option<&str>) -> Option<Value> {
        let question = name.map_or(Question::Whole(data), |name| Question::Key(data, name.into()));
        self.ask(question).0.ok()?.into_value()
    }

    /// The pillar so far. It comes from what was already read, so it is no input.
    pub fn pillar(&self) -> Arc<Map> {
        self.state.borrow().written.pillar()
    }

    /// Makes later reads see `keys`, alone or over the rest. The render that writes is not shared.
    pub fn write(&self, data: Data, keys: Arc<Map>, hides_the_rest: bool) {
        let mut state = self.state.borrow_mut();
        state.of_render = None;
        state.written.write(data, keys, hides_the_rest);
    }

    /// A git remote sees the changes that templates before it made to the grains.
    pub fn take_over_grains(&self, earlier: &Self) {
        self.state.borrow_mut().written.take_over_grains(&earlier.state.borrow().written);
    }

    /// Runs a command. Nothing can watch what it reads, so the result is volatile.
    pub fn run_shell(&self, script: &str) -> Result<Vec<u8>, String> {
        let mut state = self.state.borrow_mut();
        (state.is_volatile, state.of_render) = (true, None);
        command::run_shell(script)
    }

    /// Asks again what an earlier render asked, as if this compile had.
    pub fn replay(&self, question: &Question) -> Fingerprint {
        self.ask(question.clone()).1
    }

    /// Runs `render`, and gives what it read, unless it did something that a replay would not repeat.
    pub fn recording<T>(&self, render: impl FnOnce() -> T) -> (T, Option<Reads>) {
        self.state.borrow_mut().of_render = Some(Reads::default());
        let result = render();
        (result, self.state.borrow_mut().of_render.take())
    }

    /// What the compile has read so far.
    pub fn record(&self) -> Record {
        let state = self.state.borrow();
        let of_remote = |inputs: &Rc<Self>| (inputs.git_env().unwrap_or_default().into(), inputs.record());
        let git: Vec<(usize, Vec<_>)> = state
            .git
            .iter()
            .map(|(entry, remotes)| (*entry, remotes.iter().map(of_remote).collect()))
            .collect();
        let inner = || git.iter().flat_map(|(_, remotes)| remotes).map(|(_, record)| record);
        let unknown_grains: BTreeSet<_> =
            inner().flat_map(|record| &record.unknown_grains).chain(&state.unknown_grains).collect();
        Record {
            settings: self.settings().fingerprint,
            reads: state.of_compile.iter().map(|(question, answer)| (question.clone(), *answer)).collect(),
            unknown_grains: unknown_grains.into_iter().cloned().collect(),
            is_volatile: state.is_volatile || inner().any(|record| record.is_volatile),
            git,
        }
    }

    fn ask(&self, question: Question) -> (Result<Answer, Diagnostic>, Fingerprint) {
        let mut state = self.state.borrow_mut();
        let (answer, fingerprint) = match state.written.answer(&question) {
            Some(answer) => with_fingerprint(Ok(answer)),
            None => {
                let (mut answer, fingerprint) = with_fingerprint(self.world.answer(&question));
                state.of_compile.insert(question.clone(), fingerprint);
                state.unknown_grains.extend(match (&question, &answer) {
                    (Question::Key(_, name), Ok(Answer::Unknown)) => Some(name.clone()),
                    (_, Ok(Answer::Partial(_))) => Some(ALL_GRAINS.into()),
                    _ => None,
                });
                let is_amended = answer.as_mut().is_ok_and(|answer| state.written.amend(&question, answer));
                if is_amended { with_fingerprint(answer) } else { (answer, fingerprint) }
            }
        };
        answer.iter().for_each(|answer| state.written.note_given(&question, answer));
        if let Some(reads) = &mut state.of_render {
            reads.insert(question, fingerprint);
        }
        (answer, fingerprint)
    }
}

fn with_fingerprint(answer: Result<Answer, Diagnostic>) -> (Result<Answer, Diagnostic>, Fingerprint) {
    let fingerprint = Fingerprint::of(&answer);
    (answer, fingerprint)
}

fn unprintable(grain: &str) -> Diagnostic {
    Diagnostic::new(format!(
        "the reported grain {grain:?} holds a line break, which could add lines to this file; if that is \
         intended, name it in `multiline_grains`"
    ))
}
