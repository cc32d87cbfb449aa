//! Asks real Salt, in a Python worker, for what pillard cannot do itself.
//!
//! A compile keeps one worker from its first call to its end, so that `__context__` lasts as in Salt. Each request
//! also carries the compile's options, grains and pillar, but only those that have changed since the last request.
//! The reply carries the grains and the pillar if Python has changed them, and those become overlays.
//!
//! Python can do anything, so every call is a volatile input.

pub mod wire;

use std::path::PathBuf;
use std::sync::Arc;

use super::key::InputKey;
use super::{Data, Inputs};
use crate::compiler::keys::{LeasePythonWorker, PythonWorker};
use crate::value::{Confidential, Diagnostic, ErrorKind, FileName, Map, Value};

const NEEDS_PYTHON: &str = "needs Python; set `python` under `pillard:` to a Python that has Salt, such as /opt/saltstack/salt/bin/python3";

/// The refusal of something that only Python can do.
pub fn needs_python(what: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::new(format!("{what} {NEEDS_PYTHON}")).with_kind(ErrorKind::NeedsPython)
}

/// A compile's worker, and the state that the worker is known to have, which need not be sent again.
#[derive(Default)]
pub(super) struct Session {
    worker: Option<Box<dyn PythonWorker>>,
    /// The options and the minion that the worker has set Salt up for.
    compile: Value,
    grains: Value,
    pillar: Value,
    /// This and `function_pillar` are null while functions share `grains` and `pillar` with templates.
    function_grains: Value,
    function_pillar: Value,
}

/// An operation of `worker.py`, with its arguments in [`wire`] form.
pub struct Request<'a> {
    /// The name of the call in messages, such as ``the filter `to_yaml` ``.
    pub what: &'a str,
    pub operation: &'a str,
    pub arguments: Vec<Value>,
}

impl Inputs {
    pub fn has_python(&self) -> bool {
        self.context.has_python()
    }

    /// Runs one operation, and gives its result in [`wire`] form. Later files see what it changes in the grains and
    /// the pillar.
    pub fn ask_python(&self, request: Request) -> Result<Value, Diagnostic> {
        let what = request.what;
        if !self.has_python() {
            return Err(needs_python(what));
        }
        self.with_effects(&format!("Python: {what}"), || {
            // Python may use any custom module and any option, so all of them become dependencies.
            self.replay(&InputKey::CustomModules);
            self.replay(&InputKey::Whole(Data::FunctionOptions));
            let grains = self.whole(Data::Grains)?;
            let reply = self.send_request(grains, request);
            let reply = reply.map_err(|cause| {
                Diagnostic::new(format!("{what} failed: {cause}")).with_kind(ErrorKind::PythonFailed)
            })?;
            if let Some(cause) = reply.field("error") {
                let error = exception_error(what, cause, &reply);
                if reply.field("is_vault_unavailable").is_none() {
                    return Err(error);
                }
                let error = error.with_kind(ErrorKind::SourceUnavailable);
                self.note_source_error(&error);
                self.state.borrow_mut().volatility.unavailable_source = Some("Vault");
                return Err(error);
            }
            self.apply_changes(&reply)?;
            Ok(reply.field("result").cloned().unwrap_or_default())
        })
    }

    /// Sends the request along with the state that has changed, and gives the reply. The first call leases a worker.
    fn send_request(&self, grains: Arc<Map>, request: Request) -> Result<Arc<Map>, String> {
        let session = &mut *self.python.borrow_mut();
        let worker = match &mut session.worker {
            Some(worker) => worker,
            none => none.insert(self.ask_source(&LeasePythonWorker).map_err(|error| error.cause)?),
        };
        let release = self.release();
        if worker.salt_major() != release.to_string() {
            self.warn(&format!(
                "`python` has Salt {}, and `salt_version` is {release}, so its modules may answer otherwise than the \
                 master's; point `python` at the master's Python, or correct `salt_version`",
                worker.salt_major()
            ));
        }
        let function_grains = if release.shares_pillar_and_grains() {
            Value::Null
        } else {
            Value::Map(self.whole(Data::FunctionGrains).map_err(|error| error.cause)?)
        };
        let function_pillar = if self.functions_share_pillar() {
            Value::Null
        } else {
            Value::Map(self.accumulated(Data::FunctionPillar))
        };
        let mut message = Map::from_iter([
            ("operation", request.operation.into()),
            ("arguments", request.arguments.into()),
        ]);
        let git_roots = self.context.git.iter().flat_map(|git| &git.roots).map(|root| worker.check_out(root));
        let git_roots = git_roots.collect::<Result<Vec<_>, _>>()?;
        let state = [
            ("compile", &mut session.compile, self.compile_description(&git_roots, worker.copied_modules())),
            ("grains", &mut session.grains, Value::Map(grains)),
            ("pillar", &mut session.pillar, Value::Map(self.accumulated(Data::Pillar))),
            ("function_grains", &mut session.function_grains, function_grains),
            ("function_pillar", &mut session.function_pillar, function_pillar),
        ];
        for (name, last_sent, current) in state {
            if !last_sent.is_identical(&current) {
                message.insert(name, wire::encode(&current));
                *last_sent = current;
            }
        }
        worker.call(message)
    }

    /// All that the worker needs to set Salt up for this compile.
    fn compile_description(
        &self,
        git_roots: &[PathBuf],
        copied_modules: Option<&(PathBuf, PathBuf)>,
    ) -> Value {
        let config = &self.context.files().config;
        let settings = self.settings();
        let paths = |paths: &[PathBuf]| {
            Value::from(Vec::from_iter(paths.iter().map(|path| Value::from(path.as_path()))))
        };
        let mut options = (*config.written).clone();
        // Salt adds the minion's id and environments itself.
        let per_compile = self.context.per_compile_options(Data::ExternalOptions);
        for name in ["file_client", "pillar_roots", "__git_pillar"] {
            if let Some(value) = per_compile.field(name) {
                options.insert(name, value.clone());
            }
        }
        if let Some(external) = self.accumulated(Data::Options).field("pillar") {
            options.insert("pillar", external.clone());
        }
        options.insert("id", settings.master_id.as_str().into());
        options.insert(
            "file_roots",
            Map::from_iter(settings.file_roots.iter().map(|(env, roots)| (env.as_str(), paths(roots))))
                .into(),
        );
        for name in ["extension_modules", "gpg_keydir"] {
            if let Some(path) =
                config.written.field(name).and(config.options.field(name)).and_then(Value::as_str)
            {
                options.insert(name, settings.resolve(path).as_path().into());
            }
        }
        if let Some((_, copy)) = copied_modules {
            options.insert("extension_modules", copy.as_path().into());
        }
        if let Some(git) = &self.context.git {
            options.insert("pillar_roots", Map::from_iter([(git.env.as_str(), paths(git_roots))]).into());
            options.insert("ext_pillar", Vec::new().into());
        }
        let roots = self.context.git.iter().flat_map(|git| &git.roots).map(|root| &root.path);
        let checkouts = roots.zip(git_roots).chain(copied_modules.map(|(folder, copy)| (folder, copy)));
        let text = |text: Option<&str>| text.map_or(Value::Null, Value::from);
        let compile_description = [
            ("options", options.into()),
            (
                "config_file",
                config.file.clone().unwrap_or_else(|| settings.folder.join("master")).as_path().into(),
            ),
            ("id", self.id().into()),
            ("saltenv", text(self.environments().saltenv(settings))),
            ("pillarenv", text(self.environments().pillarenv(settings))),
            (
                "checkouts",
                Map::from_iter(checkouts.map(|(root, at)| (root.as_path(), at.as_path().into()))).into(),
            ),
        ];
        Map::from_iter(compile_description).into()
    }

    /// Writes the grains and the pillar that Python has changed to the overlays.
    fn apply_changes(&self, reply: &Map) -> Result<(), Diagnostic> {
        let session = &mut *self.python.borrow_mut();
        for (name, data, last_sent) in [
            ("grains", Data::Grains, &mut session.grains),
            ("pillar", Data::Pillar, &mut session.pillar),
            ("function_grains", Data::FunctionGrains, &mut session.function_grains),
            ("function_pillar", Data::FunctionPillar, &mut session.function_pillar),
        ] {
            if let Some(Value::Map(changed)) = reply.field(name).map(wire::decode).transpose()? {
                *last_sent = Value::Map(changed.clone());
                self.write(data, changed, true);
            }
        }
        Ok(())
    }
}

/// The error for an exception in Python. It is placed in the site's custom module, if the exception came through one.
/// The exception's message is confidential unless the worker says that it holds no values.
fn exception_error(what: &str, cause: &Value, reply: &Map) -> Diagnostic {
    let file = reply.field("file").and_then(Value::as_str).map(|path| FileName::standalone(path.as_ref()));
    let line = reply.field("line").and_then(|line| line.to_string().parse().ok());
    let cause = cause.to_string();
    let cause = match cause.split_once(": ").filter(|(kind, _)| !kind.contains(' ')) {
        _ if reply.field("is_harmless").is_some() => cause,
        Some((kind, message)) => format!("{kind}: {}", Confidential(message)),
        None => Confidential(&cause).to_string(),
    };
    Diagnostic {
        file,
        line,
        kind: ErrorKind::PythonFailed,
        ..Diagnostic::new(format!("{what} failed in Python: {cause}"))
    }
}
