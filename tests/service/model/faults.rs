//! What is done to the servers, their disks, their Valkey and their remote sources.

use std::fs;
use std::process::Command;
use std::time::Instant;

use fastrand::Rng;
use rustix::process::Signal;

use super::actors::Stage;
use crate::support::{Mounted, Relay, Server, ValkeyPair, assert_mentions, eventually, is_root, wrapped};

/// Between two faults.
const READS_PER_ROUND: usize = 400;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Kill,
    KillAndDeleteTheCache,
    OverflowTheEventQueue,
    RestartWithTooFewWatches,
    /// Only a server that runs alone keeps its reports there.
    KillWithAReadOnlyCache,
    CutOffFromValkey,
    FlushValkey,
    FailValkeyOver,
    SealVault,
    RestartTheDatabase,
}

pub struct Victims<'a> {
    stage: &'a Stage,
    servers: Vec<Server>,
    /// With several servers. Each reaches the primary through a relay of its own.
    valkey: Option<(ValkeyPair, Vec<Relay>)>,
    earlier_logs: String,
}

impl<'a> Victims<'a> {
    pub fn start(stage: &'a Stage) -> Self {
        let valkey = (stage.addresses.len() > 1).then(|| {
            let pair = ValkeyPair::start();
            let relays = stage.addresses.iter().map(|_| Relay::to(&pair.primary)).collect();
            (pair, relays)
        });
        let mut victims = Self { stage, servers: Vec::new(), valkey, earlier_logs: String::new() };
        victims.servers = (0..stage.addresses.len()).map(|at| victims.serve(at, None)).collect();
        victims
    }

    /// Each kind of fault comes once before any comes again.
    pub fn suffer(&mut self, rounds: usize, chance: &mut Rng) {
        let mut faults = vec![
            Fault::Kill,
            Fault::KillAndDeleteTheCache,
            Fault::OverflowTheEventQueue,
            Fault::RestartWithTooFewWatches,
        ];
        if self.stage.remote.is_some() {
            faults = vec![Fault::Kill, Fault::SealVault, Fault::RestartTheDatabase];
        } else if self.valkey.is_some() {
            faults.extend([Fault::CutOffFromValkey, Fault::FlushValkey, Fault::FailValkeyOver]);
        } else if is_root() {
            faults.push(Fault::KillWithAReadOnlyCache);
        }
        for round in 0..rounds {
            if round % faults.len() == 0 {
                chance.shuffle(&mut faults);
            }
            self.inflict(faults[round % faults.len()], chance.usize(..self.servers.len()), chance);
            self.await_reads(READS_PER_ROUND);
        }
    }

    fn inflict(&mut self, fault: Fault, at: usize, chance: &mut Rng) {
        let (site, started) = (&self.stage.site, Instant::now());
        let cache = site.path(&cache_of(at));
        match (fault, &mut self.valkey) {
            (Fault::Kill, _) => self.restart(at, None, || ()),
            // A fetch that outlives the server may be writing there.
            (Fault::KillAndDeleteTheCache, _) => self.restart(at, None, || _ = fs::remove_dir_all(&cache)),
            (Fault::OverflowTheEventQueue, _) => {
                let size: usize = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events")
                    .unwrap()
                    .trim()
                    .parse()
                    .unwrap();
                self.servers[at].signal(Signal::STOP);
                (0..size).for_each(|n| fs::write(site.path(["pillar/x", "pillar/y"][n % 2]), "").unwrap());
                self.servers[at].signal(Signal::CONT);
            }
            (Fault::RestartWithTooFewWatches, _) => {
                self.restart(at, Some(chance.u8(..9)), || ());
                eventually(|| self.servers[at].log().contains("is checked on every read"));
                assert_mentions(&self.servers[at].log(), &["max_user_watches"]);
            }
            (Fault::KillWithAReadOnlyCache, _) => {
                fs::create_dir_all(cache.join("grains")).unwrap();
                let read_only = Mounted::read_only(cache.join("grains"));
                self.await_reads(READS_PER_ROUND / 4);
                self.restart(at, None, || ());
                self.await_reads(READS_PER_ROUND / 4);
                drop(read_only);
            }
            (Fault::CutOffFromValkey, Some((_, relays))) => {
                relays[at].block();
                eventually(|| self.servers[at].metric("pillard_valkey_up") == 0.0);
                relays[at].open();
            }
            (Fault::FlushValkey, Some((pair, _))) => pair.primary.run(&["FLUSHALL"]),
            (Fault::FailValkeyOver, Some((pair, relays))) => {
                pair.fail_over(relays);
                pair.break_the_link();
            }
            (Fault::SealVault, _) => {
                let vault = &self.stage.remote.as_ref().unwrap().vault;
                vault.seal();
                self.await_reads(READS_PER_ROUND / 8);
                vault.unseal();
            }
            (Fault::RestartTheDatabase, _) => {
                let postgres = &self.stage.remote.as_ref().unwrap().postgres;
                postgres.stop();
                self.await_reads(READS_PER_ROUND / 8);
                postgres.resume();
            }
            (_, None) => panic!("{fault:?} needs Valkey"),
        }
        self.record(fault, started);
    }

    /// Notes the refusals that the fault excuses.
    fn record(&self, fault: Fault, started: Instant) {
        let mut history = self.stage.history.lock();
        if matches!(
            fault,
            Fault::CutOffFromValkey | Fault::FailValkeyOver | Fault::SealVault | Fault::RestartTheDatabase
        ) {
            history.outages.push(started..Instant::now());
        }
        let held_reports = self.valkey.is_none() && fault == Fault::KillAndDeleteTheCache;
        if held_reports || matches!(fault, Fault::FlushValkey | Fault::FailValkeyOver) {
            history.losses.push(started..Instant::now());
        }
    }

    fn await_reads(&self, count: usize) {
        let reads = || self.stage.history.lock().reads.len();
        let enough = reads() + count;
        eventually(|| reads() >= enough);
    }

    fn restart(&mut self, at: usize, max_watches: Option<u8>, while_down: impl FnOnce()) {
        let _files_are_good = self.stage.start_lock.write();
        self.earlier_logs += &self.servers[at].kill();
        while_down();
        self.servers[at] = self.serve(at, max_watches);
    }

    fn serve(&self, at: usize, max_watches: Option<u8>) -> Server {
        // `tools/without-barrier` gives another program, with which the test must fail.
        let program = std::env::var("MODEL_PROGRAM").unwrap_or(env!("CARGO_BIN_EXE_pillard").into());
        let mut serving = self.stage.site.serving_with(&program);
        serving.env("PILLARD_CACHE_DIR", self.stage.site.path(&cache_of(at)));
        serving.envs(self.valkey.iter().map(|(_, relays)| ("PILLARD_VALKEY", relays[at].url())));
        if let Some(max) = max_watches {
            // A user namespace has a limit of its own, so other tests keep their watches.
            let script = format!("echo {max} > /proc/sys/user/max_inotify_watches; exec \"$@\"");
            serving = wrapped(
                &serving,
                Command::new("unshare").args(["--map-root-user", "sh", "-ec", &script, "sh"]),
            );
        }
        let server = Server::start(&mut serving);
        self.stage.addresses[at].write().clone_from(&server.address);
        server
    }

    pub fn stop(self) -> String {
        self.servers.into_iter().map(Server::stop).chain([self.earlier_logs]).collect()
    }
}

fn cache_of(server: usize) -> String {
    format!("cache-{server}")
}
