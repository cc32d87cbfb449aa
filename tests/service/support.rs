use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use serde_json::Value;
use ureq::http::HeaderMap;

pub const TOP: &str = "base:\n  '*': [main]\n";
pub const CONFIG: &str = "pillar_roots: {base: [pillar]}\n";

/// A folder with `master.yaml`, whose root is `pillar/` unless the test says otherwise.
pub struct Site(tempfile::TempDir);

impl Site {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let site = Self(tempfile::tempdir().unwrap());
        site.write("master.yaml", CONFIG);
        files.iter().for_each(|(name, text)| site.write_rooted(name, text));
        site
    }

    /// One file, `main.sls`, for every minion.
    pub fn with_sls(text: &str) -> Self {
        Self::new(&[("pillar/top.sls", TOP), ("pillar/main.sls", text)])
    }

    /// No roots: all of the pillar comes from the external pillars in `lines`.
    pub fn with_only_external(files: &[(&str, &str)], lines: &str) -> Self {
        let site = Self::new(files);
        site.write_rooted("master.yaml", &format!("pillar_roots: {{}}\n{lines}\n"));
        site
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Writes a file in which `@ROOT@` is the site's folder.
    pub fn write_rooted(&self, name: &str, text: &str) {
        self.write(name, text.replace("@ROOT@", self.0.path().to_str().unwrap()));
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    /// Adds lines to the default configuration.
    pub fn configure(self, lines: &str) -> Self {
        self.write_rooted("master.yaml", &format!("{CONFIG}{lines}\n"));
        self
    }

    pub fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).or_else(|_| fs::remove_dir_all(self.path(name))).unwrap();
    }

    /// Makes or swaps a symlink in one step.
    pub fn link(&self, name: &str, target: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(target, self.path("next-link")).unwrap();
        self.rename("next-link", name);
    }

    pub fn git(&self, folder: &str, args: &[&str]) -> String {
        let mut git = Command::new("git");
        git.envs([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_SYSTEM", "/dev/null")])
            .current_dir(self.path(folder));
        let output = git
            .args(["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "gc.auto=0"])
            .args(args)
            .output()
            .unwrap();
        assert!(output.status.success(), "git {args:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    pub fn pillard(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_pillard"));
        command.current_dir(self.0.path()).env("PILLARD_CACHE_DIR", self.path("cache")).args(args);
        command
    }

    pub fn compile(&self, args: &[&str]) -> Run {
        Run::of(self.pillard(&["compile", "--config", "master.yaml"]).args(args))
    }

    pub fn serve(&self) -> Server {
        self.serve_with(&[])
    }

    pub fn serve_with(&self, variables: &[(&str, &str)]) -> Server {
        Server::start(
            self.pillard(&["serve", "--config", "master.yaml", "--listen", "127.0.0.1:0"])
                .envs(variables.iter().copied()),
        )
    }
}

/// Whether a test that needs root can run. In CI it must.
pub fn is_root() -> bool {
    let is_root = rustix::process::geteuid().is_root();
    if !is_root {
        assert!(std::env::var_os("CI").is_none(), "CI must run the tests as root");
        // Not `eprintln!`, whose output the harness hides.
        let notice = format!("SKIPPED: {} needs root\n", std::thread::current().name().unwrap());
        std::io::stderr().write_all(notice.as_bytes()).unwrap();
    }
    is_root
}

/// Waits for something that happens in the background. Never use it for what a read must see at once.
#[track_caller]
pub fn eventually(mut has_happened: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !has_happened() {
        assert!(Instant::now() < deadline, "it did not happen in a minute");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Keeps a file open for writing. It is a process of its own, because a command that another test is
/// starting would hold a copy of this one's descriptor, and so delay the close.
pub struct SlowWriter {
    child: Child,
    path: PathBuf,
    written: String,
}

impl SlowWriter {
    pub fn open(path: PathBuf) -> Self {
        let child =
            Command::new("tee").arg(&path).stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
        let mut writer = Self { child, path, written: String::new() };
        writer.write("");
        writer
    }

    pub fn write(&mut self, text: &str) {
        self.child.stdin.as_ref().unwrap().write_all(text.as_bytes()).unwrap();
        self.written += text;
        eventually(|| fs::read_to_string(&self.path).is_ok_and(|found| found == self.written));
    }

    pub fn close_with(mut self, text: &str) {
        self.child.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
        assert!(self.child.wait().unwrap().success());
    }
}

/// A small file system in memory, until it is dropped.
pub struct Mounted(PathBuf);

impl Mounted {
    pub fn at(path: PathBuf) -> Self {
        fs::create_dir_all(&path).unwrap();
        assert!(
            Command::new("mount")
                .args(["-t", "tmpfs", "-o", "size=2m", "tmpfs"])
                .arg(&path)
                .status()
                .unwrap()
                .success()
        );
        Self(path)
    }
}

impl Drop for Mounted {
    fn drop(&mut self) {
        _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

#[derive(Debug)]
pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code(), stdout, stderr }
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.code, Some(0), "{self:?}");
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// Asserts a refusal whose message has each of `words`.
    #[track_caller]
    pub fn refuses_with(&self, words: &[&str]) {
        assert_eq!((self.code, self.stdout.as_str()), (Some(1), ""), "{self:?}");
        assert_mentions(&self.stderr, words);
    }
}

#[track_caller]
pub fn assert_mentions(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "{word:?} is not in: {text}");
    }
}

pub struct Server {
    child: Child,
    pub address: String,
    agent: ureq::Agent,
    log: Arc<Mutex<String>>,
    logger: Option<JoinHandle<()>>,
}

impl Server {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let (mut stderr, mut log) = (BufReader::new(child.stderr.take().unwrap()), String::new());
        while !log.contains("listening on ") {
            assert_ne!(stderr.read_line(&mut log).unwrap(), 0, "pillard did not start: {log}");
        }
        let address = log.rsplit("listening on ").next().unwrap().trim().to_owned();
        let log = Arc::new(Mutex::new(log));
        let growing = log.clone();
        let logger = std::thread::spawn(move || {
            stderr.lines().for_each(|line| *growing.lock().unwrap() += &(line.unwrap() + "\n"))
        });
        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
        Self { child, address, agent, log, logger: Some(logger) }
    }

    pub fn request(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> Reply {
        let request = ureq::http::Request::builder().method(method).uri(format!("{}{path}", self.address));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let response = if body.is_empty() {
            self.agent.run(request.body(()).unwrap())
        } else {
            self.agent.run(request.body(body).unwrap())
        };
        let (head, mut body) = response.unwrap().into_parts();
        Reply { status: head.status.as_u16(), headers: head.headers, body: body.read_to_vec().unwrap() }
    }

    pub fn get(&self, path: &str) -> Reply {
        self.request("GET", path, &[], b"")
    }

    pub fn pillar(&self, id: &str) -> Reply {
        self.get(&format!("/minions/{id}/pillar"))
    }

    pub fn report(&self, id: &str, grains: &str) -> Reply {
        self.request("PUT", &format!("/minions/{id}/grains"), &[], grains.as_bytes())
    }

    pub fn status(&self) -> Value {
        self.get("/status").json()
    }

    pub fn count(&self, name: &str) -> u64 {
        self.status()["counts"][name].as_u64().unwrap()
    }

    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), signal).unwrap();
    }

    /// Ends it as a service manager would, and gives its log.
    pub fn stop(mut self) -> String {
        self.signal(rustix::process::Signal::TERM);
        assert!(self.child.wait().unwrap().success());
        self.logger.take().unwrap().join().unwrap();
        self.log()
    }

    /// What it has logged so far.
    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text());
        serde_json::from_slice(&self.body).unwrap()
    }

    /// Asserts a well-formed problem of this kind, and gives it.
    #[track_caller]
    pub fn problem(&self, status: u16, code: &str) -> Value {
        assert_eq!(
            (self.status, self.header("content-type")),
            (status, "application/problem+json"),
            "{}",
            self.text()
        );
        let problem: Value = serde_json::from_slice(&self.body).unwrap();
        assert_eq!((&problem["status"], &problem["code"]), (&status.into(), &code.into()), "{problem}");
        assert!(problem["detail"].is_string() && !self.headers.contains_key("etag"));
        problem
    }
}
