//! The writers and the readers.

use std::collections::HashMap;
use std::fs;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use fastrand::Rng;
use parking_lot::{Mutex, RwLock};
use serde_json::json;

use super::history::{History, Read, Register, Write};
use super::site::{self, HOOK_SECRET, MINIONS};
use crate::support::{Reply, Site, bearer, client, exchange};

pub struct Stage {
    pub site: Site,
    /// Of the server that was last started.
    pub address: RwLock<String>,
    pub history: Mutex<History>,
    pub is_over: AtomicBool,
    tokens: [String; 3],
    agent: ureq::Agent,
}

/// A reader's last ETag and body for each path.
type Copies = HashMap<String, (String, String)>;

impl Stage {
    pub fn new() -> Self {
        let (site, now) = (site::new(), Instant::now());
        let first =
            || vec![Write { version: 0, started: now, ended: now, is_made: true, leaves_a_gap: false }];
        let history = History {
            writes: Register::all().map(|register| (register, first())).collect(),
            reads: Vec::new(),
        };
        let tokens = MINIONS.map(|id| bearer(&site.token("--minion", id)));
        Self {
            site,
            address: Default::default(),
            history: history.into(),
            is_over: false.into(),
            tokens,
            agent: client(),
        }
    }

    /// Reads straight after each write, when a stale answer is likeliest.
    pub fn keep_writing(&self, register: Register, mut chance: Rng) {
        let mut copies = Copies::new();
        for version in (1..).take_while(|_| !self.is_over.load(SeqCst)) {
            self.write(register, version, &mut chance);
            let minion =
                if let Register::Grains(own) = register { own } else { chance.usize(..MINIONS.len()) };
            self.read(minion, minion, None, &mut copies);
            std::thread::sleep(Duration::from_millis(
                chance.u64(..if register == Register::Git { 400 } else { 80 }),
            ));
        }
    }

    pub fn keep_reading(&self, mut chance: Rng) {
        let mut copies = Copies::new();
        while !self.is_over.load(SeqCst) {
            let minion = chance.usize(..MINIONS.len());
            let asker = if chance.u8(..10) == 0 { chance.usize(..MINIONS.len()) } else { minion };
            self.read(
                minion,
                asker,
                chance.bool().then(|| Register::of(minion)[chance.usize(..4)]),
                &mut copies,
            );
            std::thread::sleep(Duration::from_millis(chance.u64(..4)));
        }
    }

    pub fn write(&self, register: Register, version: u64, chance: &mut Rng) {
        let (started, way) = (Instant::now(), chance.u8(..3));
        let is_made = match register {
            Register::File => self.save_file(version, way),
            Register::Release => (site::release(&self.site, version), true).1,
            Register::Git => self.push(version),
            Register::Grains(minion) => {
                let (path, token) = (
                    format!("/minions/{}/grains", MINIONS[minion]),
                    [("authorization", &*self.tokens[minion])],
                );
                self.ask("PUT", &path, &token, &site::halves(version).to_string())
                    .is_some_and(|reply| reply.status == 204)
            }
        };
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

    fn push(&self, version: u64) -> bool {
        let url = format!("file://{}", self.site.path("repo").display());
        let hook = json!({"ref": "refs/heads/master", "after": site::commit(&self.site, version), "project": {"git_http_url": url}});
        self.ask("POST", "/hooks/gitlab", &[("x-gitlab-token", HOOK_SECRET)], &hook.to_string())
            .is_some_and(|reply| reply.status == 202)
    }

    fn read(&self, minion: usize, asker: usize, key: Option<Register>, copies: &mut Copies) {
        let query = key.map_or(String::new(), |register| format!("?key={}", register.key()));
        let path = format!("/minions/{}/pillar{query}", MINIONS[minion]);
        let (held_etag, held_body) = copies.get(&path).cloned().unwrap_or(("\"none\"".into(), String::new()));
        let started = Instant::now();
        let Some(reply) = self.ask(
            "GET",
            &path,
            &[("authorization", &self.tokens[asker]), ("if-none-match", &held_etag)],
            "",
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
    fn ask(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Option<Reply> {
        let url = format!("{}{path}", self.address.read());
        exchange(&self.agent, method, &url, headers, body.as_bytes()).ok()
    }
}
