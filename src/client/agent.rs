//! Keeps a file equal to a minion's pillar, and runs a command when that has changed.

use std::convert::Infallible;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::backoff::Backoff;
use super::{Cache, Client, Copy, Identity, unverified_warning};
use crate::private_files::replace_file;
use crate::process::Child;

/// The longest pauses before a read and before a delivery are tried again.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_DELIVERY_PAUSE: Duration = Duration::from_secs(50);

/// A pillar with the time in it is new at each read. After this many quick answers, there is one a second.
const BURST: Duration = Duration::from_secs(20);

/// How often the log repeats that the pillar is unverified.
const REMINDER_INTERVAL: Duration = Duration::from_secs(5 * 60);

pub struct Agent {
    /// Absolute.
    pub file: PathBuf,
    pub command: Option<String>,
    pub command_timeout: Duration,
    /// How long the server may hold a read back while nothing changes.
    pub wait: Duration,
    pub cache: Cache,
}

impl Agent {
    pub async fn run(&self, client: Client) -> Infallible {
        let (latest, copies) = watch::channel(None);
        tokio::select! {
            never = follow(client, self.wait, &latest) => never,
            never = self.deliver_each(copies) => never,
        }
    }

    /// Goes on with the last copy while the servers are down.
    async fn deliver_each(&self, mut copies: watch::Receiver<Option<Copy>>) -> Infallible {
        let (mut backoff, mut pause) = (Backoff::up_to(LONGEST_DELIVERY_PAUSE), Duration::MAX);
        let mut is_owed = self.cache.is_owed(&self.file);
        loop {
            _ = timeout(pause, copies.changed()).await;
            let Some(copy) = copies.borrow_and_update().clone() else { continue };
            pause = match self.deliver(&copy, &mut is_owed).await {
                Ok(()) => {
                    backoff.reset();
                    Duration::MAX
                }
                Err(cause) => {
                    tracing::error!(cause, "a change is not delivered, and will be tried again");
                    backoff.next_pause()
                }
            };
        }
    }

    async fn deliver(&self, copy: &Copy, is_owed: &mut bool) -> Result<(), String> {
        let is_changed = !fs::read(&self.file).is_ok_and(|bytes| bytes == copy.body.as_bytes());
        // Noted first, so that an agent which is killed in between still runs the command.
        if is_changed && self.command.is_some() {
            *is_owed = true;
            _ = self
                .cache
                .owe(&self.file)
                .inspect_err(|cause| tracing::warn!(cause, "a restart may skip the command"));
        }
        if is_changed
            || !fs::metadata(&self.file).is_ok_and(|found| found.permissions().mode() & 0o777 == 0o600)
        {
            replace_file(&self.file, copy.body.as_bytes()).map_err(|error| {
                format!("{}: cannot be written: {error}; check --out", self.file.display())
            })?;
            tracing::info!(file = ?self.file, "wrote the pillar");
        }
        if let Some(command) = self.command.as_ref().filter(|_| *is_owed) {
            self.execute(command).await?;
            self.cache.settle(&self.file);
            *is_owed = false;
            tracing::info!("ran the command");
        }
        Ok(())
    }

    async fn execute(&self, command: &str) -> Result<(), String> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", command]).env("PILLARD_FILE", &self.file).env_remove(Identity::VARIABLE);
        // Dropping the child kills a command that has not ended, with all that it started.
        let mut child = Child::spawn(shell.stdin(Stdio::null()))
            .map_err(|error| format!("/bin/sh cannot be started: {error}"))?;
        match timeout(self.command_timeout, exit_of(&mut child)).await {
            Ok(Ok(status)) if status.success() => Ok(()),
            Ok(Ok(status)) => Err(format!("the command of --exec ended with {status}")),
            Ok(Err(error)) => Err(error.to_string()),
            Err(_) => Err("the command of --exec took too long, and was killed; raise --exec-timeout".into()),
        }
    }
}

async fn exit_of(child: &mut Child) -> std::io::Result<ExitStatus> {
    let mut any_child_ended = signal(SignalKind::child())?;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        any_child_ended.recv().await;
    }
}

/// Passes on each answer, even an unchanged one, so that a file which was tampered with is put right.
async fn follow(mut client: Client, wait: Duration, latest: &watch::Sender<Option<Copy>>) -> Infallible {
    let (mut backoff, mut last_failure) = (Backoff::up_to(LONGEST_PAUSE), None);
    let mut paid_until = Instant::now();
    let mut unverified = UnverifiedLog::default();
    loop {
        // A waiting request would not tell that the server is back.
        let (in_hand, wait) =
            (latest.borrow().clone(), if last_failure.is_some() { Duration::ZERO } else { wait });
        match client.read(in_hand.as_ref(), wait).await {
            Ok(answer) => {
                last_failure.take().inspect(|_| tracing::info!("the pillar can be read again"));
                unverified.note(answer.unverified_for.as_deref());
                backoff.reset();
                latest.send_replace(Some(answer.copy));
                paid_until = paid_until.max(Instant::now()) + Duration::from_secs(1);
                sleep_until(paid_until.checked_sub(BURST).unwrap_or_else(Instant::now)).await;
            }
            Err(cause) => {
                if last_failure.replace(cause.clone()).as_ref() != Some(&cause) {
                    tracing::warn!(cause, "the pillar cannot be read, so the file stays as it is");
                }
                sleep(backoff.next_pause()).await;
            }
        }
    }
}

/// Logs when answers begin and cease to have `Pillar-Unverified`, and now and then in between.
#[derive(Default)]
struct UnverifiedLog {
    /// `None` while the answers are verified.
    last_warning: Option<Instant>,
}

impl UnverifiedLog {
    fn note(&mut self, unverified_for: Option<&str>) {
        let Some(seconds) = unverified_for else {
            if self.last_warning.take().is_some() {
                tracing::info!("the pillar is verified again");
            }
            return;
        };
        if self.last_warning.is_none_or(|last| last.elapsed() >= REMINDER_INTERVAL) {
            tracing::warn!("{}", unverified_warning(seconds));
            self.last_warning = Some(Instant::now());
        }
    }
}
