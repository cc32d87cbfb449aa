//! What is done to the server.

use std::fs;
use std::process::Command;

use fastrand::Rng;
use rustix::process::Signal;

use super::actors::Stage;
use crate::support::{Server, assert_mentions, eventually, wrapped};

/// Between two faults.
const READS_PER_ROUND: usize = 400;

#[derive(Clone, Copy)]
enum Fault {
    Kill,
    KillAndDeleteMirrors,
    OverflowTheEventQueue,
    RestartWithTooFewWatches,
}

pub struct Victim<'a> {
    stage: &'a Stage,
    server: Server,
    earlier_logs: String,
}

impl<'a> Victim<'a> {
    pub fn start(stage: &'a Stage) -> Self {
        Self { stage, server: serve(stage, None), earlier_logs: String::new() }
    }

    /// Each kind of fault comes once in four rounds.
    pub fn suffer(&mut self, rounds: usize, chance: &mut Rng) {
        let mut faults = [
            Fault::Kill,
            Fault::KillAndDeleteMirrors,
            Fault::OverflowTheEventQueue,
            Fault::RestartWithTooFewWatches,
        ];
        for round in 0..rounds {
            if round % faults.len() == 0 {
                chance.shuffle(&mut faults);
            }
            self.inflict(faults[round % faults.len()], chance);
            let reads = || self.stage.history.lock().reads.len();
            let enough = reads() + READS_PER_ROUND;
            eventually(|| reads() >= enough);
        }
    }

    fn inflict(&mut self, fault: Fault, chance: &mut Rng) {
        let site = &self.stage.site;
        if let Fault::OverflowTheEventQueue = fault {
            let size: usize =
                fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap().trim().parse().unwrap();
            self.server.signal(Signal::STOP);
            (0..size).for_each(|n| fs::write(site.path(["pillar/x", "pillar/y"][n % 2]), "").unwrap());
            return self.server.signal(Signal::CONT);
        }
        self.earlier_logs += &self.server.kill();
        if let Fault::KillAndDeleteMirrors = fault {
            // A fetch that outlives the server may be writing there.
            _ = fs::remove_dir_all(site.path("cache/git"));
        }
        let max_watches = matches!(fault, Fault::RestartWithTooFewWatches).then(|| chance.u8(..9));
        self.server = serve(self.stage, max_watches);
        if max_watches.is_some() {
            eventually(|| self.server.log().contains("is checked on every read"));
            assert_mentions(&self.server.log(), &["max_user_watches"]);
        }
    }

    pub fn stop(self) -> String {
        self.earlier_logs + &self.server.stop()
    }
}

fn serve(stage: &Stage, max_watches: Option<u8>) -> Server {
    // `tools/without-barrier` gives another program, with which the test must fail.
    let program = std::env::var("MODEL_PROGRAM").unwrap_or(env!("CARGO_BIN_EXE_pillard").into());
    let mut command = match max_watches {
        None => Command::new("env"),
        // A user namespace has a limit of its own, so other tests keep their watches.
        Some(max) => {
            let mut unshare = Command::new("unshare");
            unshare.args([
                "--map-root-user",
                "sh",
                "-ec",
                &format!("echo {max} > /proc/sys/user/max_inotify_watches; exec \"$@\""),
                "sh",
            ]);
            unshare
        }
    };
    let server = Server::start(&mut wrapped(&stage.site.serving_with(&program), &mut command));
    stage.address.write().clone_from(&server.address);
    server
}
