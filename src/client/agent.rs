//! `pillard agent`: keeps a file equal to a minion's pillar, and runs a command when it has changed.
//!
//! Two loops run side by side, connected by a channel that holds only the latest pillar. One long-polls the server.
//! The other delivers: it writes the file and runs the command. So a slow command does not delay reading, changes
//! that arrive meanwhile are delivered as one, and a failed command is retried even while the servers are down.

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
use super::{Cache, Client, Identity, ServedPillar, unverified_warning};
use crate::private_files::replace_file;
use crate::process::Child;

/// The longest pause before a failed read is tried again.
const LONGEST_READ_PAUSE: Duration = Duration::from_secs(10);
/// The longest pause before a failed delivery is tried again.
const LONGEST_DELIVERY_PAUSE: Duration = Duration::from_secs(50);

/// A pillar that holds the time differs at each read, so the server never waits. Reads are therefore limited to one a
/// second, after a burst of as many reads as this has seconds.
const BURST: Duration = Duration::from_secs(20);

/// How often the log repeats that the pillar is unverified.
const REMINDER_INTERVAL: Duration = Duration::from_secs(5 * 60);

pub struct Agent {
    /// The absolute path of the file to write.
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

    /// Delivers each answer. After a failure it tries again with the latest one, without waiting for a new answer.
    async fn deliver_each(&self, mut copies: watch::Receiver<Option<ServedPillar>>) -> Infallible {
        let mut backoff = Backoff::up_to(LONGEST_DELIVERY_PAUSE);
        let mut pause = Duration::MAX;
        let mut is_command_pending = self.cache.is_command_pending(&self.file);
        loop {
            _ = timeout(pause, copies.changed()).await;
            let Some(copy) = copies.borrow_and_update().clone() else { continue };
            pause = match self.deliver(&copy, &mut is_command_pending).await {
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

    async fn deliver(&self, copy: &ServedPillar, is_command_pending: &mut bool) -> Result<(), String> {
        let is_changed = !fs::read(&self.file).is_ok_and(|bytes| bytes == copy.body.as_bytes());
        // This is saved before the file is written, so an agent that is killed in between still runs the command.
        if is_changed && self.command.is_some() {
            *is_command_pending = true;
            if let Err(cause) = self.cache.mark_command_pending(&self.file) {
                tracing::warn!(cause, "a restart may skip the command");
            }
        }
        if is_changed
            || !fs::metadata(&self.file).is_ok_and(|found| found.permissions().mode() & 0o777 == 0o600)
        {
            replace_file(&self.file, copy.body.as_bytes()).map_err(|error| {
                format!("{}: cannot be written: {error}; check --out", self.file.display())
            })?;
            tracing::info!(file = ?self.file, "wrote the pillar");
        }
        if let Some(command) = self.command.as_ref().filter(|_| *is_command_pending) {
            self.execute(command).await?;
            self.cache.clear_pending_command(&self.file);
            *is_command_pending = false;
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

/// Long-polls the server. It passes on each answer, even an unchanged one, so that a file which somebody else has
/// changed is put right.
async fn follow(
    mut client: Client,
    wait: Duration,
    latest: &watch::Sender<Option<ServedPillar>>,
) -> Infallible {
    let mut backoff = Backoff::up_to(LONGEST_READ_PAUSE);
    let mut last_failure = None;
    // Each answer moves this on by a second, and the loop sleeps while it is more than `BURST` ahead.
    let mut rate_limit_clock = Instant::now();
    let mut unverified = UnverifiedLog::default();
    loop {
        let cached = latest.borrow().clone();
        // After a failure the read does not wait, so that the agent learns at once that the server is back.
        let wait = if last_failure.is_some() { Duration::ZERO } else { wait };
        match client.read(cached.as_ref(), wait).await {
            Ok(answer) => {
                if last_failure.take().is_some() {
                    tracing::info!("the pillar can be read again");
                }
                unverified.note(answer.unverified_for.as_deref());
                backoff.reset();
                latest.send_replace(Some(answer.copy));
                rate_limit_clock = rate_limit_clock.max(Instant::now()) + Duration::from_secs(1);
                sleep_until(rate_limit_clock.checked_sub(BURST).unwrap_or_else(Instant::now)).await;
            }
            Err(cause) => {
                if last_failure.as_ref() != Some(&cause) {
                    tracing::warn!(cause, "the pillar cannot be read, so the file stays as it is");
                }
                last_failure = Some(cause);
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
