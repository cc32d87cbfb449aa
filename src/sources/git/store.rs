//! One remote's bare mirror on disk.
//!
//! There is one cure for whatever may be wrong with it, be it a stale lock, a damaged object or a
//! deleted folder: fetch into a new mirror, and swap that in if it worked.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use super::command::Failure;
use super::{command, version};
use crate::config::Endpoint;
use crate::private_files;
use crate::value::Fingerprint;

/// Each fetch that brings something adds one.
const MAX_PACKS: usize = 20;

/// Holds the mirror and its lock. The name is stable, since a mirror must be found after an upgrade.
#[derive(Clone)]
pub struct Store {
    folder: PathBuf,
}

/// Where all mirrors are, with the version of their layout.
fn mirrors_in(cache_dir: &Path) -> PathBuf {
    cache_dir.join("git/v1")
}

impl Store {
    pub fn new(cache_dir: &Path, endpoint: &Endpoint) -> Self {
        let name =
            Fingerprint::of_bytes(format!("{}\n{}", endpoint.url, endpoint.refspecs.join("\n")).as_bytes());
        Self { folder: mirrors_in(cache_dir).join(name.to_string()) }
    }

    pub fn mirror(&self) -> PathBuf {
        self.folder.join("mirror.git")
    }

    /// When the last fetch that succeeded ended, if there was one.
    pub fn last_fetched(&self) -> Option<SystemTime> {
        fs::metadata(self.mirror().join("fetched")).and_then(|stamp| stamp.modified()).ok()
    }

    /// Fetches, and gives what `read` makes of the result. A mirror that is at fault is replaced.
    pub fn update<T>(
        &self,
        endpoint: &Endpoint,
        is_damaged: bool,
        read: impl Fn(&Path) -> Result<T, String>,
    ) -> Result<T, String> {
        version::check()?;
        let _lock = self.lock().map_err(|error| self.cannot_write(&error))?;
        let fetch_into = |mirror: &Path| {
            command::fetch(mirror, endpoint)?;
            let found = read(mirror)?;
            fs::write(mirror.join("fetched"), "\n").map_err(|error| self.cannot_write(&error))?;
            Ok::<_, Failure>(found)
        };
        if !is_damaged && self.last_fetched().is_some() {
            match fetch_into(&self.mirror()).inspect_err(|_| self.remove_partial_packs()) {
                Err(failure) if !failure.is_remote => {}
                outcome => return outcome.map_err(|failure| failure.cause),
            }
        }
        // A fetch that outlived a killed pillard may still be writing, so names are never used twice.
        self.remove_leftovers();
        let scratch = tempfile::tempdir_in(&self.folder).map_err(|error| self.cannot_write(&error))?;
        let new = scratch.path().join("new.git");
        command::local(&new, &["init", "--bare", "--quiet", "--template="])
            .map_err(|failure| self.cannot_write(&failure.cause))?;
        let found = fetch_into(&new).map_err(|failure| failure.cause)?;
        _ = fs::rename(self.mirror(), scratch.path().join("old.git"));
        fs::rename(&new, self.mirror()).map(|()| found).map_err(|error| self.cannot_write(&error))
    }

    /// Packs the mirror anew once it has many packs, which drops what force pushes left behind.
    pub fn tidy(&self) {
        if self
            .pack_files()
            .filter(|path| path.extension().is_some_and(|extension| extension == "pack"))
            .count()
            > MAX_PACKS
            && let Ok(_lock) = self.lock()
            && let Err(failure) = command::local(&self.mirror(), &["gc", "--quiet", "--prune=now"])
        {
            tracing::warn!(cause = failure.cause, "a git mirror could not be tidied");
        }
    }

    pub fn is_ancestor(&self, earlier: &str, later: &str) -> bool {
        command::local(&self.mirror(), &["merge-base", "--is-ancestor", "--", earlier, later]).is_ok()
    }

    /// Keeps the names of the refs that reads wait for, so that a restart does not forget a push.
    pub fn note_awaited<'a>(&self, full_names: impl Iterator<Item = &'a str>) -> Result<(), String> {
        let path = self.folder.join("awaited");
        let lines: BTreeSet<_> = full_names.map(|name| format!("{name}\n")).collect();
        if lines.is_empty() {
            // A file that stays only makes the next start fetch before it answers.
            _ = fs::remove_file(path);
            return Ok(());
        }
        // A full disk still lets the stamp be deleted, and a start does not use a mirror that has none.
        fs::write(path, String::from_iter(lines))
            .or_else(|_| private_files::remove_file(&self.mirror().join("fetched")))
            .map_err(|error| self.cannot_write(&error))
    }

    pub fn awaited(&self) -> Vec<String> {
        fs::read_to_string(self.folder.join("awaited")).unwrap_or_default().lines().map(Into::into).collect()
    }

    /// Keeps the mark of the last shared hook, so that a restart can tell whether it has missed one.
    pub fn note_heard(&self, mark: &str) {
        // Without it, the next start takes the remote as behind.
        _ = private_files::make_folder(&self.folder, 3)
            .and_then(|()| fs::write(self.folder.join("heard"), mark));
    }

    pub fn heard(&self) -> String {
        fs::read_to_string(self.folder.join("heard")).unwrap_or_default()
    }

    /// Deletes the mirrors that are not `configured`, and that no process has tried to fetch for a day.
    /// Deleting at once would make a slip in the configuration fatal while git is down.
    pub fn remove_unused(cache_dir: &Path, configured: &[Self]) {
        const KEPT_FOR: Duration = Duration::from_secs(24 * 3600);
        let is_unused = |folder: &PathBuf| {
            let last_used = fs::metadata(folder.join("lock")).and_then(|lock| lock.modified());
            configured.iter().all(|store| store.folder != *folder)
                && last_used.is_ok_and(|time| time.elapsed().unwrap_or_default() > KEPT_FOR)
        };
        let all =
            fs::read_dir(mirrors_in(cache_dir)).into_iter().flatten().flatten().map(|entry| entry.path());
        all.filter(is_unused).for_each(|folder| _ = fs::remove_dir_all(folder));
    }

    /// Keeps out other processes, such as a `compile` beside the server.
    fn lock(&self) -> io::Result<fs::File> {
        private_files::make_folder(&self.folder, 3)?;
        let path = self.folder.join("lock");
        private_files::make_way_for_file(&path)?;
        let file = fs::File::create(path)?;
        file.lock().map(|()| file)
    }

    fn pack_files(&self) -> impl Iterator<Item = PathBuf> {
        fs::read_dir(self.mirror().join("objects/pack"))
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
    }

    fn remove_leftovers(&self) {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let leftovers = entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b".tmp"));
        leftovers.for_each(|entry| _ = fs::remove_dir_all(entry.path()));
    }

    fn remove_partial_packs(&self) {
        let is_partial = |path: &PathBuf| {
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"tmp_"))
        };
        self.pack_files().filter(is_partial).for_each(|path| _ = fs::remove_file(path));
    }

    fn cannot_write(&self, error: &impl std::fmt::Display) -> String {
        format!(
            "{} cannot be written: {error}; free some space there, or set `cache_dir`",
            self.folder.display()
        )
    }
}
