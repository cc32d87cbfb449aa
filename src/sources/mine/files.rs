//! Reads the cache and the accepted keys of a master on this host.
//!
//! A file or a listing is read when a query first needs it, after its folders have got a watch. Each query first takes
//! the queued events and reads again what they name, so it sees every write that Salt has acknowledged. Where inotify
//! cannot be relied on, as on NFS, everything is read again instead.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use super::watch::Watch;
use super::{Bank, Ids, MasterCache};
use crate::compiler::inputs::python::needs_python;
use crate::config::{Config, privilege};
use crate::sources::outcomes::unavailable;
use crate::value::{Diagnostic, Text, Value, msgpack};

const MAX_FILE_BYTES: u64 = 64 << 20;

/// Where a master keeps its cache and its keys.
#[derive(Clone, PartialEq)]
pub(super) struct Location {
    pub cache: PathBuf,
    keys: PathBuf,
    has_a_bank_for_each_kind: bool,
}

impl Location {
    pub fn of(config: &Config) -> Result<Self, Diagnostic> {
        let option =
            |name| config.options.field(name).filter(|value| value.is_truthy()).map(Value::to_string);
        // The extension's driver, `pillard`, writes the same files as Salt's default.
        let drivers = [
            ("cache", &["localfs", "pillard"][..]),
            ("pillar.cache_driver", &["localfs", "pillard"]),
            ("keys.cache_driver", &["localfs_key"]),
            ("enable_ssh_minions", &[]),
        ];
        for (name, supported) in drivers {
            if let Some(other) = option(name).filter(|value| !supported.contains(&value.as_str())) {
                return Err(needs_python(format!("the mine under `{name}: {other}`")));
            }
        }
        if option("minion_data_cache").is_none() {
            return Err(needs_python("the mine without `minion_data_cache`"));
        }
        let path = |name| config.settings.resolve(&option(name).unwrap_or_default());
        Ok(Self {
            cache: path("cachedir"),
            keys: path(if option("cluster_id").is_some() { "cluster_pki_dir" } else { "pki_dir" })
                .join("minions"),
            has_a_bank_for_each_kind: config.settings.release.has_a_bank_for_each_kind(),
        })
    }

    /// The device and the inode of both folders. No event tells if a folder above one of them is replaced.
    fn identity(&self) -> Result<[(u64, u64); 2], Diagnostic> {
        let of = |folder: &Path| match privilege::read_at(folder, Path::metadata) {
            Ok(found) => Ok((found.dev(), found.ino())),
            Err(error) => Err(unavailable(format!(
                "the mine needs the master's {}: {error}; run pillard on the master's host, or set `mine_masters`",
                folder.display()
            ))),
        };
        Ok([of(&self.cache)?, of(&self.keys)?])
    }
}

pub(super) struct CacheFiles {
    /// A command of the CLI reads each file once.
    follows_changes: bool,
    copy: Option<CacheCopy>,
}

pub(super) struct CacheCopy {
    location: Location,
    identity: [(u64, u64); 2],
    watch: Watch,
    version: u64,
    loaded: BTreeMap<Item, Result<Loaded, Diagnostic>>,
    /// What could not be read is tried again for each query, since no event may tell that it now can.
    failed: BTreeSet<Item>,
}

/// A path, and the bank to take from the file there. Without a bank, it is the listing of a folder.
type Item = (PathBuf, Option<Bank>);

#[derive(Clone)]
enum Loaded {
    Listing(Ids),
    Data(Value),
}

impl CacheFiles {
    pub fn new(follows_changes: bool) -> Self {
        Self { follows_changes, copy: None }
    }

    /// The copy of the cache at `location`, with every change that was made before this call.
    pub fn open(&mut self, location: Location) -> Result<&mut CacheCopy, Diagnostic> {
        let identity = location.identity()?;
        let version = self.copy.as_ref().map_or(0, |copy| copy.version) + 1;
        let kept = self.copy.take().filter(|copy| copy.location == location && copy.identity == identity);
        let copy = self.copy.insert(kept.unwrap_or_else(|| CacheCopy {
            location,
            identity,
            watch: Watch::new(),
            version,
            loaded: BTreeMap::new(),
            failed: BTreeSet::new(),
        }));
        if self.follows_changes {
            copy.catch_up();
        }
        copy.check_layout()?;
        Ok(copy)
    }

    /// The version, for the background. A cache that cannot be watched is left to reads and their polls.
    pub fn version_now(&mut self) -> u64 {
        let watched = self.copy.as_ref().filter(|copy| copy.watch.is_reliable());
        if let Some(location) = watched.map(|copy| copy.location.clone()) {
            _ = self.open(location);
        }
        self.copy.as_ref().map_or(0, |copy| copy.version)
    }
}

impl CacheCopy {
    fn catch_up(&mut self) {
        let mut outdated = std::mem::take(&mut self.failed);
        match self.watch.take_changes() {
            None => outdated.extend(self.loaded.keys().cloned()),
            Some(changes) => {
                for change in changes {
                    let from_path = self.loaded.range((change.path.clone(), None)..).map(|(item, _)| item);
                    outdated
                        .extend(from_path.take_while(|(path, _)| path.starts_with(&change.path)).cloned());
                    let listing =
                        change.path.parent().filter(|_| change.is_structural).map(|it| (it.into(), None));
                    outdated.extend(listing.filter(|listing| self.loaded.contains_key(listing)));
                }
            }
        }
        for item in outdated {
            let before = self.loaded.remove(&item);
            let is_same = match (&before, self.load(item.clone())) {
                (Some(Ok(Loaded::Listing(old))), Ok(Loaded::Listing(new))) => *old == new,
                (Some(Ok(Loaded::Data(old))), Ok(Loaded::Data(new))) => old.is_identical(&new),
                (Some(Err(old)), Err(new)) => *old == new,
                _ => false,
            };
            match before {
                // The answers share the old value, so keeping it frees the new one.
                Some(old) if is_same => _ = self.loaded.insert(item, old),
                _ => self.version += 1,
            }
        }
    }

    /// With the wrong `salt_version`, the mine would seem to be empty.
    fn check_layout(&mut self) -> Result<(), Diagnostic> {
        let folders = self.listing(self.location.cache.clone())?;
        let has_banks = folders.contains("mine") || folders.contains("grains");
        let mut is_of_other_release = has_banks && !self.location.has_a_bank_for_each_kind;
        if self.location.has_a_bank_for_each_kind && !has_banks {
            // Every release has a folder there for each minion that uses Vault, so the files in it decide.
            let minions = self.location.cache.join("minions");
            for id in self.listing(minions.clone())?.iter() {
                let files = self.listing(minions.join(id.as_str()))?;
                is_of_other_release = files.contains("mine") || files.contains("data");
                if is_of_other_release {
                    break;
                }
            }
        }
        if !is_of_other_release {
            return Ok(());
        }
        Err(unavailable(format!(
            "{} has the mine of another release of Salt; set `salt_version` under `pillard:` to the master's, or \
             after a downgrade delete the folders `mine` and `grains` there",
            self.location.cache.display()
        )))
    }

    fn listing(&mut self, folder: PathBuf) -> Result<Ids, Diagnostic> {
        Ok(if let Loaded::Listing(ids) = self.load((folder, None))? { ids } else { Arc::default() })
    }

    fn load(&mut self, item: Item) -> Result<Loaded, Diagnostic> {
        if let Some(known) = self.loaded.get(&item) {
            return known.clone();
        }
        let (path, bank) = &item;
        let top =
            if path.starts_with(&self.location.keys) { &self.location.keys } else { &self.location.cache };
        let folders = path.ancestors().skip(usize::from(bank.is_some())).take_while(|it| it.starts_with(top));
        // From the top down, so that a folder which is made meanwhile is an event in one that is already watched.
        for folder in Vec::from_iter(folders).into_iter().rev() {
            self.watch.add(folder);
        }
        let loaded = match bank {
            None => read_listing(path, *path != self.location.keys).map(Loaded::Listing),
            Some(bank) => read_data(path, self.field_of(*bank)).map(Loaded::Data),
        };
        let loaded =
            loaded.map_err(|cause| unavailable(format!("the mine cannot read {}: {cause}", path.display())));
        if loaded.is_err() {
            self.failed.insert(item.clone());
        }
        self.loaded.insert(item, loaded.clone());
        loaded
    }

    /// The key under which a bank's data stands in a file that has two.
    fn field_of(&self, bank: Bank) -> Option<&'static str> {
        Some(name_of(bank)).filter(|_| bank != Bank::Mine && !self.location.has_a_bank_for_each_kind)
    }
}

impl MasterCache for CacheCopy {
    fn version(&self) -> u64 {
        self.version
    }

    fn accepted(&mut self) -> Result<Ids, Diagnostic> {
        self.listing(self.location.keys.clone())
    }

    fn cached(&mut self) -> Result<Ids, Diagnostic> {
        self.listing(self.location.cache.join(if self.location.has_a_bank_for_each_kind {
            "grains"
        } else {
            "minions"
        }))
    }

    fn entry(&mut self, bank: Bank, id: &str) -> Result<Value, Diagnostic> {
        let below = match bank {
            _ if self.location.has_a_bank_for_each_kind => format!("{}/{id}.p", name_of(bank)),
            Bank::Mine => format!("minions/{id}/mine.p"),
            Bank::Grains | Bank::Pillar => format!("minions/{id}/data.p"),
        };
        let loaded = self.load((self.location.cache.join(below), Some(bank)))?;
        Ok(if let Loaded::Data(data) = loaded { data } else { Value::Null })
    }
}

fn name_of(bank: Bank) -> &'static str {
    match bank {
        Bank::Mine => "mine",
        Bank::Grains => "grains",
        Bank::Pillar => "pillar",
    }
}

/// The names in a folder. In the cache, a file counts by its name without `.p`, and any other is a temporary one.
fn read_listing(folder: &Path, is_in_cache: bool) -> Result<Ids, String> {
    let entries = privilege::read_at(folder, |folder| fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>());
    let id_of = |entry: &fs::DirEntry| {
        let name = entry.file_name().into_string().ok().filter(|name| !name.starts_with('.'))?;
        let is_file = entry.file_type().is_ok_and(|kind| kind.is_file());
        if is_in_cache && is_file { name.strip_suffix(".p").map(Text::from) } else { Some(name.into()) }
    };
    Ok(Arc::new(unless_absent(entries)?.iter().flatten().filter_map(id_of).collect()))
}

fn read_data(file: &Path, field: Option<&str>) -> Result<Value, String> {
    let bytes = privilege::read_at(file, |file| match file.metadata()? {
        found if found.len() > MAX_FILE_BYTES => {
            Err(io::Error::other(format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20)))
        }
        found if !found.is_file() => Err(io::ErrorKind::NotFound.into()),
        _ => fs::read(file),
    });
    let Some(bytes) = unless_absent(bytes)? else { return Ok(Value::Null) };
    msgpack::load(&bytes, field)
        .map_err(|cause| format!("{cause}; delete it, and the minion will send it again"))
}

fn unless_absent<T>(result: io::Result<T>) -> Result<Option<T>, String> {
    match result {
        Ok(found) => Ok(Some(found)),
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Ok(None)
        }
        Err(error) => Err(format!("{error}; run pillard as the master's user")),
    }
}
