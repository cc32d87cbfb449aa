//! The writers and the readers.

use std::collections::HashMap;
use std::fs;
use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use fastrand::Rng;
use parking_lot::{Mutex, RwLock};
use serde_json::json;

use super::history::{History, Read, Register, Write};
use super::remote::Remote;
use super::site::{self, HOOK_SECRET, MINIONS};
use crate::support::{Reply, Site, bearer, client, exchange};

pub struct Stage {
    pub site: Site,
    pub remote: Option<Remote>,
    /// Of each server, as it was last started. Each request goes to one of them by chance.
    pub addresses: Vec<RwLock<String>>,
    /// Writers hold this while the configuration or the inventory is broken, since a server does not start then.
    pub start_lock: RwLock<()>,
    pub history: Mutex<History>,
    pub is_over: AtomicBool,
    tokens: [String; 3],
    agent: reqwest::blocking::Client,
}

/// A reader's last ETag and body for each path.
type Copies = HashMap<String, (String, String)>;

impl Stage {
    pub fn new(servers: usize, has_remote: bool) -> Self {
        let site = site::new();
        let (remote, now) = (has_remote.then(|| Remote::start(&site)), Instant::now());
        let first =
            || vec![Write { version: 0, started: now, ended: now, is_made: true, leaves_a_gap: false }];
        let history = History {
            writes: Register::all(has_remote).map(|register| (register, first())).collect(),
            ..History::default()
        };
        let tokens = MINIONS.map(|id| bearer(&site.token("--minion", id)));
        Self {
            site,
            remote,
            addresses: (0..servers).map(|_| RwLock::default()).collect(),
            start_lock: RwLock::default(),
            history: history.into(),
            is_over: false.into(),
            tokens,
            agent: client(),
        }
    }

    /// Reads straight after each write, when a stale answer is likeliest.
    pub fn keep_writing(&self, register: Register, mut chance: Rng) {
        let mut copies = Copies::new();
        let mut holding_starts = None;
        for version in (1..).take_while(|_| !self.is_over.load(SeqCst)) {
            let stops_a_start =
                matches!(register, Register::Inventory | Register::Config) && register.is_broken(version);
            if stops_a_start {
                holding_starts = Some(self.start_lock.read());
            }
            self.write(register, version, &mut chance);
            holding_starts.take_if(|_| !stops_a_start);
            let minion =
                if let Register::Grains(own) = register { own } else { chance.usize(..MINIONS.len()) };
            self.read(minion, minion, None, &mut copies, &mut chance);
            std::thread::sleep(Duration::from_millis(chance.u64(
                ..if matches!(register, Register::Git | Register::Inventory | Register::Config)
                    || self.remote.is_some()
                {
                    400
                } else {
                    80
                },
            )));
        }
    }

    pub fn keep_reading(&self, mut chance: Rng) {
        let mut copies = Copies::new();
        while !self.is_over.load(SeqCst) {
            let minion = chance.usize(..MINIONS.len());
            let asker = if chance.u8(..10) == 0 { chance.usize(..MINIONS.len()) } else { minion };
            let key = chance.choice(Register::of(minion, self.remote.is_some())).filter(|_| chance.bool());
            self.read(minion, asker, key, &mut copies, &mut chance);
            std::thread::sleep(Duration::from_millis(chance.u64(..4)));
        }
    }

    pub fn write(&self, register: Register, version: u64, chance: &mut Rng) {
        let (started, way) = (Instant::now(), chance.u8(..3));
        let mut is_made = true;
        match register {
            Register::File => is_made = self.save_file(version, way),
            Register::Release => site::release(&self.site, version),
            Register::Git => is_made = self.push(version, chance),
            Register::Inventory => site::declare(&self.site, version),
            Register::Config => site::configure(&self.site, version),
            Register::Grains(minion) if register.is_broken(version) => {
                site::replace_key(&self.site, minion, version)
            }
            Register::Grains(minion) => {
                let path = format!("/minions/{}/grains", MINIONS[minion]);
                let token = [("authorization", &*self.tokens[minion])];
                let reply = self.ask("PUT", &path, &token, &site::halves(version).to_string(), chance);
                is_made = reply.is_some_and(|reply| reply.status == 204);
            }
            _ => is_made = self.remote.as_ref().unwrap().write(&self.site, register, version),
        }
        let write = Write {
            version,
            started,
            ended: Instant::now(),
            is_made,
            leaves_a_gap: register == Register::File && way == 2,
        };
        self.history.lock().writes.get_mut(&register).unwrap().push(write);
    }

    /// By renaming, in place, or by deleting and creating.
    fn save_file(&self, version: u64, way: u8) -> bool {
        let (path, pieces) = (self.site.path("pillar/file.sls"), site::file_text(version));
        if way == 0 {
            self.site.write("pillar/.next", pieces.concat());
            self.site.rename("pillar/.next", "pillar/file.sls");
            return true;
        }
        if way == 2 {
            fs::remove_file(&path).unwrap();
        }
        // A process of its own, since one that this test starts meanwhile would hold the file open.
        let script = r#"{ printf %s "$1"; printf %s "$2"; } > "$0""#;
        Command::new("sh").args(["-c", script]).arg(path).args(pieces).status().unwrap().success()
    }

    fn push(&self, version: u64, chance: &mut Rng) -> bool {
        let url = format!("file://{}", self.site.path("repo").display());
        let hook = json!({"ref": "refs/heads/master", "after": site::commit(&self.site, version), "project": {"git_http_url": url}});
        self.ask("POST", "/hooks/gitlab", &[("x-gitlab-token", HOOK_SECRET)], &hook.to_string(), chance)
            .is_some_and(|reply| reply.status == 202)
    }

    fn read(
        &self,
        minion: usize,
        asker: usize,
        key: Option<Register>,
        copies: &mut Copies,
        chance: &mut Rng,
    ) {
        let query = key.map_or(String::new(), |register| format!("?key={}", register.key()));
        let path = format!("/minions/{}/pillar{query}", MINIONS[minion]);
        let (held_etag, held_body) = copies.get(&path).cloned().unwrap_or(("\"none\"".into(), String::new()));
        let started = Instant::now();
        let Some(reply) = self.ask(
            "GET",
            &path,
            &[("authorization", &self.tokens[asker]), ("if-none-match", &held_etag)],
            "",
            chance,
        ) else {
            return;
        };
        let etag = reply.headers.get("etag").map(|etag| etag.to_str().unwrap().to_owned());
        let body = if reply.status == 304 { held_body } else { reply.text().to_owned() };
        copies.extend(etag.clone().map(|etag| (path, (etag, body.clone()))));
        let read =
            Read { minion, asker, key, started, ended: Instant::now(), status: reply.status, etag, body };
        self.history.lock().reads.push(read);
    }

    /// `None` if the server is down.
    fn ask(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &str,
        chance: &mut Rng,
    ) -> Option<Reply> {
        let url = format!("{}{path}", self.addresses[chance.usize(..self.addresses.len())].read());
        exchange(&self.agent, method, &url, headers, body.as_bytes()).ok()
    }
}
