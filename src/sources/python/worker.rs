//! Starts one Python process, and exchanges lines of JSON with it over a socket. Each worker has a scratch folder
//! for the files that Salt has to find on the disk.

use std::fs;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use tempfile::TempDir;

use super::synced_modules;
use crate::compiler::inputs::python::wire;
use crate::config::{Python, hide_own_variables, with_guards, with_module};
use crate::private_files;
use crate::process::Child;
use crate::sources::Snapshot;
use crate::tree::Root;
use crate::value::json::Style;
use crate::value::{Fingerprint, Map, Value, json};

const SCRIPT: &str = include_str!("worker.py");
const FAILURES_MODULE: &str = include_str!("pillard_failures.py");

/// Importing Salt takes about a second, and much longer on a busy host with a cold disk.
const START_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REPLY_BYTES: u64 = 256 << 20;

/// A worker is replaced after this many compiles or checkouts, because modules leak memory, and old commits pile up
/// in its scratch folder.
const MAX_COMPILES: usize = 1000;
const MAX_CHECKOUTS: usize = 16;

pub struct Worker {
    /// The major release of its Salt.
    pub salt_major: String,
    /// This field comes before `scratch`, so that the process is killed before its folder is deleted.
    child: Child,
    channel: BufReader<UnixStream>,
    timeout: Duration,
    /// The fingerprint of the site's modules that it was started with.
    modules: Option<Fingerprint>,
    scratch: TempDir,
    /// `extension_modules` and this worker's copy of it, if it may not read the folder itself.
    pub copied_modules: Option<(PathBuf, PathBuf)>,
    compiles: usize,
    checkouts: usize,
    /// Set from a request until its reply, and after a failed checkout. Such a worker is not used again.
    is_broken: bool,
}

impl Worker {
    pub fn start(python: &Python, snapshot: &Snapshot) -> Result<Self, String> {
        let hint = "point `python` at a Python that has Salt";
        let not_started =
            |cause: String| format!("{} could not be started: {cause}; {hint}", python.program.display());
        let mut worker = Self::spawn(python, snapshot).map_err(|error| not_started(error.to_string()))?;
        worker.copied_modules =
            synced_modules::copy_if_closed(snapshot, worker.scratch.path()).map_err(|error| {
                format!(
                    "{} cannot be written: {error}; free some space there",
                    worker.scratch.path().display()
                )
            })?;
        let sources = snapshot
            .modules
            .sources()
            .map(|file| (Value::from(&*file.name.to_string()), Value::Bytes(file.shared_bytes())));
        let unsynced = snapshot.modules.folders().filter(|(_, is_on_master)| !is_on_master);
        let greeting = Map::from_iter([
            ("scratch", worker.scratch.path().into()),
            ("sources", Map::from_iter(sources).into()),
            ("unsynced", Vec::from_iter(unsynced.map(|(path, _)| Value::from(path.as_path()))).into()),
        ]);
        let script = with_guards(&with_module("pillard_failures", FAILURES_MODULE, SCRIPT));
        let lines = [script.as_str().into(), wire::encode(&greeting.into())];
        let reply = worker.exchange(&lines, START_TIMEOUT).map_err(not_started)?;
        if let Some(cause) = reply.field("error") {
            return Err(not_started(cause.to_string()));
        }
        worker.salt_major = reply.field("release").map(Value::to_string).unwrap_or_default();
        Ok(worker)
    }

    fn spawn(python: &Python, snapshot: &Snapshot) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        let scratch = private_files::temporary_folder()?;
        let mut command = Command::new(&python.program);
        command.args([
            "-c",
            "import json, sys; exec(compile(json.loads(sys.stdin.buffer.readline()), '<pillard>', 'exec'))",
        ]);
        // What modules print could hold secrets, and would end up in pillard's log.
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
        hide_own_variables(&mut command);
        Ok(Self {
            salt_major: String::new(),
            child: Child::spawn(command.current_dir(scratch.path()))?,
            channel: BufReader::new(ours),
            timeout: python.timeout,
            modules: snapshot.modules.content,
            scratch,
            copied_modules: None,
            compiles: 0,
            checkouts: 0,
            is_broken: false,
        })
    }

    pub fn can_serve(&mut self, snapshot: &Snapshot) -> bool {
        self.modules == snapshot.modules.content
            && matches!(self.child.try_wait(), Ok(None))
            && self.scratch.path().exists()
    }

    /// Returns the worker if it can be used for another compile.
    pub fn after_compile(mut self) -> Option<Self> {
        self.compiles += 1;
        (!self.is_broken && self.compiles < MAX_COMPILES && self.checkouts < MAX_CHECKOUTS).then_some(self)
    }

    pub fn ask(&mut self, request: Map) -> Result<Arc<Map>, String> {
        self.exchange(&[request.into()], self.timeout)
            .map_err(|cause| format!("{cause}; try the same with `salt-call`"))
    }

    /// Writes a git remote's files out, since Salt's renderers read from the disk.
    pub fn check_out(&mut self, root: &Root) -> Result<PathBuf, String> {
        let folder = self.scratch.path().join(root.tree.fingerprint().to_string());
        if !folder.exists() {
            self.checkouts += 1;
            let write = |file: Arc<crate::tree::File>| {
                let path = folder.join(crate::pattern::path::below_root(&file.name.path).unwrap_or_default());
                fs::create_dir_all(path.parent().unwrap_or(&folder))
                    .and_then(|()| fs::write(&path, &file.bytes))
            };
            let written = fs::create_dir(&folder).and_then(|()| root.tree.files().try_for_each(write));
            self.is_broken |= written.is_err();
            written.map_err(|error| {
                format!("{} cannot be written: {error}; free some space there", folder.display())
            })?;
        }
        Ok(folder)
    }

    fn exchange(&mut self, messages: &[Value], limit: Duration) -> Result<Arc<Map>, String> {
        let lines = messages.iter().map(|message| json::dump(message, Style::PYTHON).map(|line| line + "\n"));
        let lines = lines.collect::<Result<String, _>>().map_err(|error| error.cause)?;
        self.is_broken = true;
        let mut reply = String::new();
        let mut socket = self.channel.get_ref();
        let sent = socket.set_read_timeout(Some(limit)).and(socket.set_write_timeout(Some(limit)));
        let sent = sent.and_then(|()| socket.write_all(lines.as_bytes()));
        match sent.and_then(|()| self.channel.by_ref().take(MAX_REPLY_BYTES + 1).read_line(&mut reply)) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                Err(format!("Python was stopped after {} s", limit.as_secs_f32()))
            }
            Ok(len) if len as u64 > MAX_REPLY_BYTES => {
                Err(format!("Python gave more than {} MiB", MAX_REPLY_BYTES >> 20))
            }
            Ok(_) if reply.ends_with('\n') => {
                let reply = json::load(&reply, &|_| None)
                    .map_err(|error| format!("Python's answer is unusable: {}", error.cause))?;
                self.is_broken = false;
                reply.as_map().cloned().ok_or_else(|| "Python's answer is not a mapping".into())
            }
            _ => Err(format!(
                "Python ended ({})",
                self.child.kill().map_or_else(|error| error.to_string(), |status| status.to_string())
            )),
        }
    }
}
