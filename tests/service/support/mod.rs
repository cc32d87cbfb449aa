mod in_process;
mod postgres;
mod salt_master;
pub mod salt_release;
mod server;
mod valkey;
mod vault;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

pub use self::in_process::InProcess;
pub use self::postgres::Postgres;
pub use self::salt_master::Cache;
pub use self::server::{Reply, Server, bearer, client, exchange};
pub use self::valkey::{Relay, Valkey, ValkeyPair};
pub use self::vault::Vault;

pub const TOP: &str = "base:\n  '*': [main]\n";
pub const SECRET: &str = "0123456789abcdef0123456789abcdef";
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
        self.command(env!("CARGO_BIN_EXE_pillard"), args)
    }

    fn command(&self, program: &str, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).env("PILLARD_CACHE_DIR", self.path("cache")).args(args);
        command.env("PILLARD_SHUTDOWN_DELAY", "0s");
        command
    }

    pub fn token(&self, role: &str, name: &str) -> String {
        let run = Run::of(&mut self.pillard(&["token", "--config", "master.yaml", role, name]));
        assert_eq!(run.code, Some(0), "{run:?}");
        run.stdout.trim().into()
    }

    pub fn serving(&self) -> Command {
        self.serving_with(env!("CARGO_BIN_EXE_pillard"))
    }

    pub fn serving_with(&self, program: &str) -> Command {
        self.command(program, &["serve", "--config", "master.yaml", "--listen", "127.0.0.1:0"])
    }

    pub fn compile(&self, args: &[&str]) -> Run {
        Run::of(self.pillard(&["compile", "--config", "master.yaml"]).args(args))
    }

    pub fn serve(&self) -> Server {
        self.serve_with(&[])
    }

    /// A server with a cache folder of its own, which `name` keeps across restarts.
    pub fn replica(&self, name: &str, valkey_url: &str) -> Server {
        Server::start(
            self.serving().env("PILLARD_CACHE_DIR", self.path(name)).env("PILLARD_VALKEY", valkey_url),
        )
    }

    pub fn serve_with(&self, variables: &[(&str, &str)]) -> Server {
        Server::start(self.serving().envs(variables.iter().copied()))
    }
}

/// `inner`, run by a program such as `prlimit`.
pub fn wrapped(inner: &Command, outer: &mut Command) -> Command {
    let mut command = Command::new(outer.get_program());
    command.args(outer.get_args()).arg(inner.get_program()).args(inner.get_args());
    command
        .envs(inner.get_envs().map(|(name, value)| (name, value.unwrap())))
        .current_dir(inner.get_current_dir().unwrap());
    command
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
        // A truncation is visible before its event is queued. This seek waits for the lock that `tee` holds until then.
        _ = rustix::fs::seek(fs::File::open(&writer.path).unwrap(), rustix::fs::SeekFrom::Data(0));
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

/// A mount, until it is dropped.
pub struct Mounted(PathBuf);

impl Mounted {
    /// A small file system in memory.
    pub fn at(path: PathBuf) -> Self {
        fs::create_dir_all(&path).unwrap();
        Self::with(&["-t", "tmpfs", "-o", "size=2m"], Path::new("tmpfs"), path)
    }

    /// Makes a folder read-only, for root too.
    pub fn read_only(path: PathBuf) -> Self {
        // A bind mount starts writable, and cannot become read-only while a file is open for writing through
        // it. So it is made where no server writes, and put in place afterwards.
        let aside = tempfile::tempdir().unwrap();
        let read_only = Self::with(&["--bind", "-o", "ro"], &path, aside.path().into());
        Self::with(&["--bind"], &read_only.0, path)
    }

    fn with(options: &[&str], source: &Path, path: PathBuf) -> Self {
        assert!(Command::new("mount").args(options).arg(source).arg(&path).status().unwrap().success());
        Self(path)
    }
}

impl Drop for Mounted {
    fn drop(&mut self) {
        _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}

/// A port below those that the kernel hands out, so that no other test takes it while its server is down.
pub fn free_port() -> u16 {
    let is_free = |port: &u16| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok();
    std::iter::repeat_with(|| fastrand::u16(10_000..32_000)).find(is_free).unwrap()
}

/// Makes `NAME.crt` and `NAME.key` for 127.0.0.1, as an operator would: signed by itself, and marked as a CA.
pub fn make_certificate(folder: &Path, name: &str) {
    let line = format!(
        "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN={name} \
         -addext subjectAltName=IP:127.0.0.1 -out {name}.crt -keyout {name}.key"
    );
    let run = Run::of(Command::new("openssl").current_dir(folder).args(line.split_whitespace()));
    assert_eq!(run.code, Some(0), "{run:?}");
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
