//! One remote's folder in `cache_dir`, which holds its bare mirror and what must survive a restart.
//!
//! | Entry | What it is |
//! |---|---|
//! | `mirror.git` | The mirror |
//! | `mirror.git/fetched` | Written after each successful fetch. A mirror without it is not used |
//! | `awaited` | The refs with pending pushes |
//! | `heard` | The id of the last hook from Valkey that was applied |
//! | `lock` | Locked by the process that fetches |
//! | `maintenance` | Locked by the process that repacks |
//!
//! A mirror is never repaired. Whatever is wrong with it, be it a stale lock, a damaged object or a deleted folder,
//! pillard fetches into a new mirror, and swaps that in if the fetch worked.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{fs, io};

use parking_lot::Mutex;

use super::command::Failure;
use super::ssh::SshConfig;
use super::{command, version};
use crate::config::Endpoint;
use crate::private_files;
use crate::value::Fingerprint;

/// The folder's name is a hash of the URL and the refspecs. It must stay the same across releases, so that the
/// mirror is found after an upgrade.
#[derive(Clone)]
pub struct Store {
    folder: PathBuf,
    /// Only the remote's own thread fetches, so nobody waits for this lock.
    last_ssh_config: Arc<Mutex<Option<SshConfig>>>,
}

/// The folder that holds all mirrors. Its name has the version of their layout.
fn mirrors_in(cache_dir: &Path) -> PathBuf {
    cache_dir.join("git/v1")
}

fn is_partial_pack(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    name.starts_with(b"tmp_") || name.starts_with(b".tmp-")
}

impl Store {
    pub fn new(cache_dir: &Path, endpoint: &Endpoint) -> Self {
        let name =
            Fingerprint::of_bytes(format!("{}\n{}", endpoint.url, endpoint.refspecs.join("\n")).as_bytes());
        Self { folder: mirrors_in(cache_dir).join(name.to_string()), last_ssh_config: Arc::default() }
    }

    pub fn mirror(&self) -> PathBuf {
        self.folder.join("mirror.git")
    }

    /// When the last fetch that succeeded ended, if there was one.
    pub fn last_fetched(&self) -> Option<SystemTime> {
        fs::metadata(self.mirror().join("fetched")).and_then(|stamp| stamp.modified()).ok()
    }

    /// Fetches, and returns the result of `read` on the mirror. After a failure that is not the remote's fault, it
    /// tries again with a new mirror.
    pub fn update<T>(
        &self,
        endpoint: &Endpoint,
        is_damaged: bool,
        read: impl Fn(&Path) -> Result<T, String>,
    ) -> Result<T, String> {
        version::check()?;
        let _lock = self.lock().map_err(|error| self.cannot_write(&error))?;
        let fetch_into = |mirror: &Path| {
            command::fetch(mirror, endpoint, &mut self.last_ssh_config.lock())?;
            let found = read(mirror)?;
            fs::write(mirror.join("fetched"), "\n").map_err(|error| self.cannot_write(&error))?;
            Ok::<_, Failure>(found)
        };
        if !is_damaged && self.last_fetched().is_some() {
            match fetch_into(&self.mirror()) {
                Ok(found) => return Ok(found),
                Err(failure) => {
                    self.remove_partial_packs();
                    if failure.is_remote {
                        return Err(failure.cause);
                    }
                }
            }
        }
        // A fetch that outlived a killed pillard may still be writing, so each new mirror gets a folder of its own.
        self.remove_temporary_mirrors();
        let scratch = tempfile::tempdir_in(&self.folder).map_err(|error| self.cannot_write(&error))?;
        let new = scratch.path().join("new.git");
        command::local(&new, &["init", "--bare", "--quiet", "--template="])
            .map_err(|failure| self.cannot_write(&failure.cause))?;
        let found = fetch_into(&new).map_err(|failure| failure.cause)?;
        _ = fs::rename(self.mirror(), scratch.path().join("old.git"));
        fs::rename(&new, self.mirror()).map_err(|error| self.cannot_write(&error))?;
        Ok(found)
    }

    pub fn pack_count(&self) -> usize {
        self.pack_files().filter(|path| path.extension().is_some_and(|extension| extension == "pack")).count()
    }

    /// Deletes the temporary files of a fetch or a repack that was killed. Those of a running one are younger.
    pub fn remove_abandoned_packs(&self) {
        const ABANDONED_AFTER: Duration = Duration::from_secs(3600);
        let is_abandoned = |path: &PathBuf| {
            let age =
                fs::metadata(path).and_then(|file| file.modified()).ok().and_then(|it| it.elapsed().ok());
            is_partial_pack(path) && age.is_some_and(|age| age > ABANDONED_AFTER)
        };
        for path in self.pack_files().filter(is_abandoned) {
            _ = fs::remove_file(path);
        }
    }

    /// Gives `None` while this or another process is repacking the mirror.
    pub fn try_lock_for_maintenance(&self) -> Option<fs::File> {
        fs::File::create(self.folder.join("maintenance")).ok().filter(|file| file.try_lock().is_ok())
    }

    pub fn is_ancestor(&self, earlier: &str, later: &str) -> bool {
        command::local(&self.mirror(), &["merge-base", "--is-ancestor", "--", earlier, later]).is_ok()
    }

    /// Saves the names of the refs that reads wait for, so that a restart does not forget a push.
    pub fn save_awaited_refs<'a>(&self, full_names: impl Iterator<Item = &'a str>) -> Result<(), String> {
        let path = self.folder.join("awaited");
        let lines: BTreeSet<_> = full_names.map(|name| format!("{name}\n")).collect();
        if lines.is_empty() {
            // If the file cannot be removed, the next start merely has to fetch before it answers.
            _ = fs::remove_file(path);
            return Ok(());
        }
        // If the disk is full, `fetched` can still be deleted. The next start then does not use the mirror at all.
        fs::write(path, String::from_iter(lines))
            .or_else(|_| private_files::remove_file(&self.mirror().join("fetched")))
            .map_err(|error| self.cannot_write(&error))
    }

    pub fn load_awaited_refs(&self) -> Vec<String> {
        fs::read_to_string(self.folder.join("awaited")).unwrap_or_default().lines().map(Into::into).collect()
    }

    /// Saves the id of the last shared hook, so that a restart can tell whether it has missed one.
    pub fn save_last_hook_id(&self, id: &str) {
        // If this fails, the next start merely takes the remote for being behind.
        _ = private_files::make_folder(&self.folder, 3)
            .and_then(|()| fs::write(self.folder.join("heard"), id));
    }

    pub fn load_last_hook_id(&self) -> String {
        fs::read_to_string(self.folder.join("heard")).unwrap_or_default()
    }

    /// Deletes the mirrors that are not `configured`, and that no process has tried to fetch for a day.
    /// If they were deleted at once, a mistake in the configuration could lose a mirror while its remote is down.
    pub fn remove_unused(cache_dir: &Path, configured: &[Self]) {
        const KEPT_FOR: Duration = Duration::from_secs(24 * 3600);
        let is_unused = |folder: &PathBuf| {
            let last_used = fs::metadata(folder.join("lock")).and_then(|lock| lock.modified());
            configured.iter().all(|store| store.folder != *folder)
                && last_used.is_ok_and(|time| time.elapsed().unwrap_or_default() > KEPT_FOR)
        };
        let all =
            fs::read_dir(mirrors_in(cache_dir)).into_iter().flatten().flatten().map(|entry| entry.path());
        for folder in all.filter(is_unused) {
            _ = fs::remove_dir_all(folder);
        }
    }

    /// Keeps out other processes, such as a `pillard compile` that runs beside the server.
    fn lock(&self) -> io::Result<fs::File> {
        private_files::make_folder(&self.folder, 3)?;
        let path = self.folder.join("lock");
        private_files::make_way_for_file(&path)?;
        let file = fs::File::create(path)?;
        file.lock()?;
        Ok(file)
    }

    fn pack_files(&self) -> impl Iterator<Item = PathBuf> {
        fs::read_dir(self.mirror().join("objects/pack"))
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
    }

    fn remove_temporary_mirrors(&self) {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let leftovers = entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b".tmp"));
        for entry in leftovers {
            _ = fs::remove_dir_all(entry.path());
        }
    }

    fn remove_partial_packs(&self) {
        // A repack that is under way has such a file too.
        let Some(_lock) = self.try_lock_for_maintenance() else { return };
        for path in self.pack_files().filter(|path| is_partial_pack(path)) {
            _ = fs::remove_file(path);
        }
    }

    fn cannot_write(&self, error: &impl std::fmt::Display) -> String {
        format!(
            "{} cannot be written: {error}; free some space there, or set `cache_dir`",
            self.folder.display()
        )
    }
}
