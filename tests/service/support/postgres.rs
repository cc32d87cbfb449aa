//! A real PostgreSQL, with TLS, in which the user `salt` has the password `salt-password`.

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, geteuid, kill_process};

use super::{Run, eventually, free_port, make_certificate};

pub struct Postgres {
    child: Mutex<Option<Child>>,
    pub port: u16,
    folder: tempfile::TempDir,
}

impl Postgres {
    pub fn start() -> Self {
        let postgres =
            Self { child: Mutex::default(), port: free_port(), folder: tempfile::tempdir().unwrap() };
        let options =
            "--username=salt --auth-local=trust --auth-host=scram-sha-256 --encoding=UTF8 --no-sync data";
        let run = Run::of(postgres.command("initdb").args(options.split(' ')).arg("--locale=C"));
        assert_eq!(run.code, Some(0), "{run:?}");
        make_certificate(&postgres.folder.path().join("data"), "server");
        let folder = postgres.folder.path().display();
        let settings =
            format!("port={}\nssl=on\nfsync=off\nunix_socket_directories='{folder}'", postgres.port);
        fs::write(postgres.folder.path().join("data/postgresql.conf"), settings).unwrap();
        postgres.resume();
        postgres.run("ALTER USER salt PASSWORD 'salt-password'");
        postgres
    }

    /// The option `postgres`, with more keys for its mapping.
    pub fn option(&self, more: &str) -> String {
        format!(
            "postgres: {{host: 127.0.0.1, port: {}, db: postgres, pass: salt-password, {more}}}",
            self.port
        )
    }

    pub fn certificate(&self) -> PathBuf {
        self.folder.path().join("data/server.crt")
    }

    /// The output, without headers.
    #[track_caller]
    pub fn run(&self, sql: &str) -> String {
        self.try_run(sql).unwrap()
    }

    pub fn try_run(&self, sql: &str) -> Result<String, String> {
        let mut psql = Command::new("psql");
        psql.args(["-XAtq", "-Usalt", "-dpostgres", "-p", &self.port.to_string(), "-c", sql, "-h"]);
        let run = Run::of(psql.arg(self.folder.path()));
        if run.code == Some(0) { Ok(run.stdout.trim().into()) } else { Err(run.stderr) }
    }

    pub fn stop(&self) {
        if let Some(mut child) = self.child.lock().take() {
            _ = kill_process(Pid::from_child(&child), Signal::INT);
            _ = child.wait();
        }
    }

    pub fn resume(&self) {
        *self.child.lock() =
            Some(self.command("postgres").args(["-D", "data"]).stderr(Stdio::null()).spawn().unwrap());
        eventually(|| self.try_run("SELECT 1").is_ok());
    }

    /// PostgreSQL refuses to run as root. In a user namespace, root has another id and still owns its files.
    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(if geteuid().is_root() { "unshare" } else { "env" });
        if geteuid().is_root() {
            command.args(["--map-user=65534", "--map-group=65534"]);
        }
        command.arg(program).current_dir(&self.folder);
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}
