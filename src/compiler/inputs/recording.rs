//! Answers each [`InputKey`], and records it with the fingerprint of its answer.
//!
//! A read is recorded twice, for two caches. The compile's own list has the answer that the context gave, and becomes
//! the pillar's [`Dependencies`], which are later validated against a context alone. The [`Recording`] of the current
//! file has the answer that the template saw, with the overlays, and becomes that render's path in the memo.

use std::rc::Rc;
use std::sync::{Arc, Weak};

use indexmap::{IndexMap, IndexSet};

use super::key::{InputKey, InputValue};
use super::{ALL_GRAINS, Dependencies, Inputs};
use crate::value::{Diagnostic, ErrorKind, FileName, Fingerprint};

/// The keys that were read, in order, each with the fingerprint of its answer.
pub type RecordedInputs = IndexMap<InputKey, Fingerprint, foldhash::fast::RandomState>;

/// What was read while one file was rendered, or while one entry of `ext_pillar` or `decrypt_pillar` ran.
#[derive(Default)]
pub struct Recording {
    file: Option<Arc<FileName>>,
    line: Option<u32>,
    /// This becomes `None` once the work has done something that replaying its reads would not repeat, such as
    /// running a command or changing `grains`. The result then stays out of the memo.
    pub reads: Option<RecordedInputs>,
    /// The liveness tokens of the files that were read, by which the memo drops the result once one of them is gone.
    pub files: Vec<Weak<()>>,
    pub warnings: IndexSet<Diagnostic, foldhash::fast::RandomState>,
}

impl Recording {
    /// The reads, if another minion may get the same answers to them, and with those the same result.
    pub fn reads_to_share(&self) -> Option<&RecordedInputs> {
        self.reads.as_ref().filter(|reads| !reads.keys().any(InputKey::is_minion_specific))
    }

    /// A diagnostic at the file and line that are being worked on.
    pub(super) fn diagnostic_here(&self, cause: &str) -> Diagnostic {
        Diagnostic { file: self.file.clone(), line: self.line, ..Diagnostic::new(cause) }
    }
}

impl Inputs {
    /// Runs `work` with a new recording, and gives that along with the result. Warnings and volatile inputs are
    /// placed at `file` and `line`. The outer recording is restored afterwards, and does not get the inner one's
    /// reads.
    pub fn recording<T>(
        &self,
        file: Option<&Arc<FileName>>,
        line: Option<u32>,
        work: impl FnOnce() -> T,
    ) -> (T, Recording) {
        let recording = Recording {
            file: file.cloned(),
            line,
            reads: Some(RecordedInputs::default()),
            ..Recording::default()
        };
        let outer = std::mem::replace(&mut self.state.borrow_mut().recording, recording);
        let result = work();
        let finished = std::mem::replace(&mut self.state.borrow_mut().recording, outer);
        (result, finished)
    }

    /// Like [`Self::recording`], for work that is a part of the current file's. The outer recording gets its reads too.
    pub fn recording_inside<T>(&self, work: impl FnOnce() -> T) -> (T, Recording) {
        let Diagnostic { file, line, .. } = self.state.borrow().recording.diagnostic_here("");
        let (result, inner) = self.recording(file.as_ref(), line, work);
        let outer = &mut self.state.borrow_mut().recording;
        match (&mut outer.reads, &inner.reads) {
            (Some(reads), Some(more)) => {
                reads.extend(more.iter().map(|(key, answer)| (key.clone(), *answer)))
            }
            _ => outer.reads = None,
        }
        outer.files.extend_from_slice(&inner.files);
        (result, inner)
    }

    /// Records a read of `key`, and gives only the answer's fingerprint. The memo repeats a render's reads with this.
    pub fn replay(&self, key: &InputKey) -> Fingerprint {
        self.ask(key.clone()).1
    }

    /// What the compile, and the compiles inside it, have read so far.
    pub fn dependencies(&self) -> Dependencies {
        let state = self.state.borrow();
        let remote_dependencies =
            |inputs: &Rc<Self>| (inputs.git_env().unwrap_or_default().into(), inputs.dependencies());
        let git: Vec<(usize, Vec<_>)> = state
            .git
            .iter()
            .map(|(entry, remotes)| (*entry, remotes.iter().map(remote_dependencies).collect()))
            .collect();
        let nested: Vec<_> = state
            .nested
            .iter()
            .map(|inputs| (inputs.environments().clone(), inputs.dependencies()))
            .collect();
        let mut unknown_grains = state.unknown_grains.clone();
        let mut volatility = state.volatility.clone();
        let mut grain_audit = state.grain_audit.includes.clone();
        let mut target_grains = state.grain_audit.of_targets.clone();
        let from_remotes = git.iter().flat_map(|(_, remotes)| remotes).map(|(_, dependencies)| dependencies);
        for inner in from_remotes.chain(nested.iter().map(|(_, dependencies)| dependencies)) {
            unknown_grains.extend(inner.unknown_grains.iter().cloned());
            volatility.absorb(&inner.volatility);
            grain_audit.extend(inner.grain_audit.iter().cloned());
            target_grains.extend_from_slice(&inner.target_grains);
        }
        grain_audit.sort();
        grain_audit.dedup();
        Dependencies {
            config_fingerprint: Some(self.context.config_fingerprint()),
            reads: state.compile_reads.iter().map(|(key, answer)| Arc::new((key.clone(), *answer))).collect(),
            git,
            nested,
            unknown_grains: unknown_grains.into_iter().collect(),
            volatility,
            grain_audit: grain_audit.into(),
            target_grains: target_grains.into(),
            not_reached: None,
        }
    }

    /// Answers `key` as this compile sees it, which is with the overlays, and adds it to the current recording.
    pub(super) fn ask(&self, key: InputKey) -> (Result<InputValue, Diagnostic>, Fingerprint) {
        let from_overlays = self.state.borrow_mut().overlays.answer(&key);
        let (answer, fingerprint) = match from_overlays {
            Some(answer) => with_fingerprint(Ok(answer)),
            None => self.ask_context(&key),
        };
        let mut state = self.state.borrow_mut();
        if self.context.audits_grains {
            state.grain_audit.note(&key);
        }
        if let (Some(trace), Ok(answer)) = (&self.trace, &answer) {
            trace.borrow_mut().note_answer(&key, answer, &self.context);
        }
        if let Ok(answer) = &answer {
            state.overlays.copy_function_grains_if_mutable(&key, answer);
        }
        // Only a look-up, or the reading of a file or a folder, fails without a kind.
        let kind = if matches!(key, InputKey::Lookup(_)) {
            ErrorKind::LookupFailed
        } else {
            ErrorKind::UnreadableFile
        };
        let answer = answer.map_err(|error| error.or_kind(kind));
        if let Some(reads) = &mut state.recording.reads
            && reads.insert(key, fingerprint).is_none()
            && let Ok(InputValue::File(file)) = &answer
        {
            state.recording.files.push(file.liveness_token());
        }
        (answer, fingerprint)
    }

    /// Reads `key` from the context and records it as a dependency of the compile. The answer that is returned, and
    /// its fingerprint, also have the keys that templates have written.
    pub(super) fn ask_context(&self, key: &InputKey) -> (Result<InputValue, Diagnostic>, Fingerprint) {
        let mut answer = self.read_context(key);
        if let Err(error) = &answer {
            self.note_source_error(error);
            if let (InputKey::Lookup(key), ErrorKind::SourceUnavailable) = (key, error.kind) {
                self.state.borrow_mut().volatility.unavailable_source = Some(key.source);
            }
        }
        let mut state = self.state.borrow_mut();
        let fingerprint = match state.compile_reads.get(key) {
            // A top file asks for the same grain at each target, so the answer is hashed only the first time.
            // Only a path's answer can change during a compile.
            Some(&known) if !matches!(key, InputKey::Path(..)) => known,
            _ => {
                let fingerprint = InputValue::fingerprint_of(&answer);
                let earlier = state.compile_reads.insert(key.clone(), fingerprint);
                // A result that has read two versions of a path cannot be validated, since only one is recorded.
                state.volatility.has_failed |= earlier.is_some_and(|earlier| earlier != fingerprint);
                fingerprint
            }
        };
        match (key, &answer) {
            (InputKey::Key(_, name), Ok(InputValue::Unknown)) => {
                state.unknown_grains.insert(name.clone());
            }
            (_, Ok(InputValue::Partial(_))) => {
                state.unknown_grains.insert(ALL_GRAINS.into());
            }
            _ => {}
        }
        if let Ok(value) = &mut answer
            && state.overlays.amend(key, value)
        {
            return with_fingerprint(answer);
        }
        (answer, fingerprint)
    }
}

fn with_fingerprint(answer: Result<InputValue, Diagnostic>) -> (Result<InputValue, Diagnostic>, Fingerprint) {
    let fingerprint = InputValue::fingerprint_of(&answer);
    (answer, fingerprint)
}
