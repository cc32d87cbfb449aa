//! A real Valkey, and a way to it that can be blocked.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU16, AtomicUsize};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

use rustix::process::{Pid, Signal, kill_process};

use super::{eventually, free_port};

pub struct Valkey {
    child: Child,
    pub port: u16,
    options: Vec<String>,
    folder: tempfile::TempDir,
}

impl Valkey {
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// `@PORT@` in an option is its port.
    pub fn start_with(options: &[&str]) -> Self {
        let port = free_port();
        let defaults = ["--bind", "127.0.0.1", "--port", "@PORT@", "--save", "", "--unixsocket", "socket"];
        let options: Vec<_> = defaults
            .iter()
            .chain(options)
            .map(|option| option.replace("@PORT@", &port.to_string()))
            .collect();
        let folder = tempfile::tempdir().unwrap();
        let valkey = Self { child: spawn(&options, &folder), port, options, folder };
        valkey.await_start();
        valkey
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn query<T: redis::FromRedisValue>(&self, words: &[&str]) -> redis::RedisResult<T> {
        let client = redis::Client::open(format!("unix://{}", self.folder.path().join("socket").display()))?;
        redis::cmd(words[0]).arg(&words[1..]).query(&mut client.get_connection()?)
    }

    pub fn run(&self, words: &[&str]) {
        self.query::<()>(words).unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn kill(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }

    pub fn restart(&mut self) {
        self.kill();
        self.child = spawn(&self.options, &self.folder);
        self.await_start();
    }

    fn await_start(&self) {
        eventually(|| self.query::<()>(&["DBSIZE"]).err().is_none_or(|error| error.code() == Some("NOAUTH")));
    }
}

impl Drop for Valkey {
    fn drop(&mut self) {
        self.kill();
    }
}

fn spawn(options: &[String], folder: &tempfile::TempDir) -> Child {
    let start =
        |name| Command::new(name).args(options).current_dir(folder).stdout(Stdio::null()).spawn().ok();
    ["valkey-server", "redis-server"]
        .into_iter()
        .find_map(start)
        .expect("tools/test installs Valkey or Redis")
}

/// A primary and its replica.
pub struct ValkeyPair {
    pub primary: Valkey,
    standby: Valkey,
}

impl ValkeyPair {
    pub fn start() -> Self {
        let options = ["--repl-diskless-sync-delay", "0"];
        let pair = Self { primary: Valkey::start_with(&options), standby: Valkey::start_with(&options) };
        pair.standby.run(&["REPLICAOF", "127.0.0.1", &pair.primary.port.to_string()]);
        pair
    }

    /// Swaps the roles, and moves the relays' address to the new primary. Open connections stay as they are.
    pub fn fail_over(&mut self, relays: &[Relay]) {
        let says =
            |valkey: &Valkey, text| valkey.query::<String>(&["INFO", "replication"]).unwrap().contains(text);
        self.standby.run(&["CONFIG", "SET", "masteruser", "", "masterauth", ""]);
        eventually(|| says(&self.standby, "master_link_status:up") && says(&self.primary, "state=online"));
        self.primary.run(&["FAILOVER"]);
        std::mem::swap(&mut self.primary, &mut self.standby);
        eventually(|| says(&self.primary, "role:master") && says(&self.standby, "master_link_status:up"));
        relays.iter().for_each(|relay| relay.target.store(self.primary.port, SeqCst));
    }

    /// From now on the standby misses every write, until the next failover.
    pub fn break_the_link(&self) {
        self.standby.run(&["CONFIG", "SET", "masteruser", "nobody", "masterauth", "wrong"]);
        self.standby.run(&["CLIENT", "KILL", "TYPE", "master"]);
    }
}

/// Passes connections on. While it is blocked it holds their bytes back, as a network does.
pub struct Relay {
    port: u16,
    /// The port that new connections go to.
    target: Arc<AtomicU16>,
    gate: Arc<Gate>,
}

#[derive(Default)]
struct Gate {
    /// Bytes that hold this text wait. The empty text stops all.
    stops: Mutex<Option<&'static str>>,
    opened: Condvar,
    /// Connections that have been held back, and that Valkey has not closed yet.
    delayed: AtomicUsize,
}

impl Relay {
    pub fn to(valkey: &Valkey) -> Self {
        let (listener, target) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicU16::new(valkey.port)));
        let relay = Self {
            port: listener.local_addr().unwrap().port(),
            target: target.clone(),
            gate: Arc::default(),
        };
        let gate = relay.gate.clone();
        thread::spawn(move || {
            for mut near in listener.incoming().flatten() {
                let Ok(mut far) = TcpStream::connect(("127.0.0.1", target.load(SeqCst))) else { continue };
                let (gate, from, to) = (gate.clone(), near.try_clone().unwrap(), far.try_clone().unwrap());
                thread::spawn(move || {
                    let forward = {
                        let gate = gate.clone();
                        thread::spawn(move || gate.pass(from, to))
                    };
                    let mut chunk = [0; 16 << 10];
                    while let Ok(len @ 1..) = far.read(&mut chunk) {
                        _ = near.write_all(&chunk[..len]);
                    }
                    _ = near.shutdown(Shutdown::Both);
                    gate.delayed.fetch_sub(forward.join().unwrap(), SeqCst);
                });
            }
        });
        relay
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn block(&self) {
        self.hold_back("");
    }

    pub fn hold_back(&self, text: &'static str) {
        *self.gate.stops.lock().unwrap() = Some(text);
    }

    pub fn open(&self) {
        *self.gate.stops.lock().unwrap() = None;
        self.gate.opened.notify_all();
    }

    /// Ends once Valkey has had the bytes of connections that their replica gave up on.
    pub fn await_delivery(&self) {
        eventually(|| self.gate.delayed.load(SeqCst) == 0);
    }
}

impl Gate {
    /// Gives how often it had to wait.
    fn pass(&self, mut from: TcpStream, mut to: TcpStream) -> usize {
        let (mut chunk, mut waits) = ([0; 16 << 10], 0);
        while let Ok(len @ 1..) = from.read(&mut chunk) {
            let is_stopped = |stops: &mut Option<&str>| {
                stops.is_some_and(|text| String::from_utf8_lossy(&chunk[..len]).contains(text))
            };
            let mut stops = self.stops.lock().unwrap();
            if is_stopped(&mut stops) {
                waits += 1;
                self.delayed.fetch_add(1, SeqCst);
            }
            drop(self.opened.wait_while(stops, is_stopped));
            _ = to.write_all(&chunk[..len]);
        }
        _ = to.shutdown(Shutdown::Write);
        waits
    }
}
