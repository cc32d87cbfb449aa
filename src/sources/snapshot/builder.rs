//! Builds snapshots from the [`Vfs`] and the git remotes.
//!
//! The configuration decides what is watched. Each build asks the `Vfs` for the roots, the inventory, the modules and
//! the access files that the configuration names, and then lets it drop what was not asked for. So an edit of the
//! configuration starts and stops watches by itself.
//!
//! A build is cheap when little has changed. The configuration and the inventory are parsed again only if their
//! files differ, and if nothing differs, the last snapshot stays, with its generation.
//!
//! A broken configuration or inventory is an error only at the start. Later, the error goes into the snapshot, and
//! the builder goes on watching, so that it sees the repair.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use foldhash::HashMap;
use indexmap::{IndexMap, IndexSet};

use super::Snapshot;
use super::access::AccessFiles;
use crate::compiler::inputs::Environments;
use crate::compiler::modules::ModuleTree;
use crate::config::{
    ANY_ENV, Access, Config, Disk, Folders, ModuleFolder, ServiceConfig, Site, Task, expand_glob, privilege,
};
use crate::sources::folder::sandbox::SandboxRoots;
use crate::sources::folder::vfs::{Vfs, WatchMode, WatchScope, WatchTarget};
use crate::sources::folder::{PENDING_WRITE_TIMEOUT, RECHECK_INTERVAL};
use crate::sources::git::{RemoteSnapshot, Remotes};
use crate::sources::inventory::Inventory;
use crate::tree::{File, Node, Nodes, Root, Tree};
use crate::value::{Diagnostic, FileName, Fingerprint};

/// How many environments of `__env__` roots stay watched. Past this, the one that was asked for first is dropped.
const MAX_ASKED_ENVS: usize = 1024;

pub struct SnapshotBuilder {
    site: Site,
    task: Task,
    pub service: ServiceConfig,
    pub vfs: Vfs,
    pub(super) remotes: Remotes,
    /// The configuration at start, whose `pillard:` section stays in force.
    first_config: Arc<Config>,
    /// The files that the configuration was last read from.
    config_inputs: TreesRead,
    /// Why that read failed, if it did.
    config_error: Option<Diagnostic>,
    /// The last inventory that was rejected, so that it is not parsed again for each snapshot.
    inventory_error: Option<(Fingerprint, Diagnostic)>,
    /// The environments that reads have asked of `__env__` roots, oldest first.
    asked_envs: IndexSet<String>,
    snapshot: Arc<Snapshot>,
    /// The version of the `Vfs` when the last build began. `None` forces a build.
    built_at_version: Option<u64>,
}

/// The targets that were read from the `Vfs`, each with the tree that it had.
type TreesRead = HashMap<WatchTarget, Arc<Tree>>;

impl SnapshotBuilder {
    /// Fails if the configuration or the inventory is broken.
    pub fn start(
        site: Site,
        watch_mode: WatchMode,
        adjust: impl FnOnce(&mut ServiceConfig),
    ) -> Result<Self, Diagnostic> {
        let is_serving = watch_mode.follows_changes();
        let task = if is_serving { Task::Serve } else { Task::Compile };
        let mut vfs = Vfs::new(watch_mode);
        let (config, config_inputs) = read_when_saved(&mut vfs, |disk| {
            Config::load(&site, task, &mut ConfigDisk(disk), env_variable, None)
        })?;
        let config = Arc::new(config);
        let mut service = config.service(&site, env_variable)?;
        service.access.follow_the_masters_keys(&config);
        adjust(&mut service);
        let inventory = match &service.inventory {
            Some(path) => Inventory::parse(&read_when_saved(&mut vfs, |disk| disk.inventory_file(path))?.0)?,
            None => Inventory::default(),
        };
        read_when_saved(&mut vfs, |disk| Ok(disk.access_files(&service.access)))?;
        let snapshot = Snapshot {
            generation: 0,
            config: config.clone(),
            inventory: Arc::new(inventory),
            roots: IndexMap::new(),
            remotes: Vec::new(),
            modules: Arc::default(),
            access_files: Arc::default(),
            on_demand: Default::default(),
            config_error: None,
            inventory_error: None,
            rejected: Vec::new(),
            recent_changes: Vec::new(),
            revision: OnceLock::new(),
        };
        Ok(Self {
            site,
            task,
            remotes: Remotes::new(service.cache_dir.clone(), is_serving),
            service,
            vfs,
            first_config: config,
            config_inputs,
            config_error: None,
            inventory_error: None,
            asked_envs: IndexSet::new(),
            snapshot: Arc::new(snapshot),
            built_at_version: None,
        })
    }

    /// Returns a snapshot of the disk as it is now, with the roots that `__env__` gives the `wanted` environments.
    pub fn catch_up(&mut self, wanted: Option<&Environments>) -> Arc<Snapshot> {
        self.vfs.catch_up();
        // Reading a newly named file makes the `Vfs` catch up again, which may outdate what was built so far.
        for _ in 0..8 {
            if let Some(wanted) = wanted.filter(|wanted| self.snapshot.lacks_roots_for(wanted)) {
                self.ask_for(wanted.dynamic_env(&self.snapshot.config.settings).to_owned());
            }
            if self.built_at_version == Some(self.vfs.version())
                && self.snapshot.remotes.iter().all(RemoteSnapshot::is_latest)
            {
                break;
            }
            self.built_at_version = Some(self.vfs.version());
            self.build();
        }
        self.snapshot.clone()
    }

    fn ask_for(&mut self, env: String) {
        if self.asked_envs.insert(env) && self.asked_envs.len() > MAX_ASKED_ENVS {
            self.asked_envs.shift_remove_index(0);
        }
        self.built_at_version = None;
    }

    /// Replaces the snapshot, if anything in it has changed.
    fn build(&mut self) {
        let config = self.current_config();
        let mut disk = RecordingDisk { vfs: &mut self.vfs, inputs: TreesRead::default() };
        let paths = root_paths(&config, &self.asked_envs, &mut disk);
        if self.service.is_reviewing {
            let modules = config.settings.module_folders.iter().map(|folder| &folder.path);
            disk.vfs.sandbox = Some(SandboxRoots::around(paths.values().flatten().chain(modules)));
        }
        let roots: IndexMap<_, Vec<_>> = paths
            .into_iter()
            .map(|(env, paths)| (env, paths.into_iter().map(|path| disk.root(path)).collect()))
            .collect();
        let inventory_file = self.service.inventory.as_ref().map(|path| disk.inventory_file(path));
        let modules = self.snapshot.modules.updated(module_folders(&config, &self.service, &mut disk));
        let access_files = match disk.access_files(&self.service.access) {
            same if same == *self.snapshot.access_files => self.snapshot.access_files.clone(),
            edited => Arc::new(edited),
        };
        let inputs = disk.inputs;
        self.vfs.retain(|target| {
            target.scope.is_on_demand()
                || inputs.contains_key(target)
                || self.config_inputs.contains_key(target)
        });

        let mut rejected = Vec::from_iter(self.config_error.clone());
        if config.differs_in_own_keys(&self.first_config) {
            rejected.push(Diagnostic::new(
                "the `pillard:` section, or the value of an sdb address in it, has changed, and is read only at start; restart pillard to apply it",
            ));
        }
        let (inventory, inventory_error) = match inventory_file.map(|file| self.current_inventory(&*file?)) {
            Some(Ok(inventory)) => (inventory, None),
            Some(Err(error)) if self.snapshot.inventory_error.is_none() => (Arc::default(), Some(error)),
            unchanged => (self.snapshot.inventory.clone(), unchanged.and_then(Result::err)),
        };
        rejected.extend(inventory_error.clone());

        if let Some(path) = self.service.inventory.clone() {
            self.vfs
                .drop_bytes_of(&WatchTarget { path, scope: WatchScope::ConfigFile }, inventory.fingerprint);
        }

        let remotes = self.remotes.update(&config.settings, self.service.git_max_staleness);
        let old = &self.snapshot;
        let is_same = Arc::ptr_eq(&config, &old.config)
            && Arc::ptr_eq(&inventory, &old.inventory)
            && Arc::ptr_eq(&modules, &old.modules)
            && Arc::ptr_eq(&access_files, &old.access_files)
            && self.vfs.on_demand().version == old.on_demand.read().version
            && roots == old.roots
            && remotes == old.remotes
            && rejected == old.rejected;
        if is_same {
            return;
        }
        let mut snapshot = Snapshot {
            generation: old.generation + 1,
            config,
            inventory,
            roots,
            remotes,
            modules,
            access_files,
            on_demand: self.vfs.on_demand().clone().into(),
            config_error: self.config_error.clone(),
            inventory_error,
            rejected,
            recent_changes: Vec::new(),
            revision: OnceLock::new(),
        };
        snapshot.remember_changes_since(old);
        self.snapshot = Arc::new(snapshot);
    }

    /// The configuration on disk, or else the last good one.
    fn current_config(&mut self) -> Arc<Config> {
        if self.config_inputs.iter().all(|(target, tree)| Arc::ptr_eq(tree, &self.vfs.tree(target))) {
            return self.snapshot.config.clone();
        }
        let mut disk = RecordingDisk { vfs: &mut self.vfs, inputs: TreesRead::default() };
        let loaded = Config::load(
            &self.site,
            self.task,
            &mut ConfigDisk(&mut disk),
            env_variable,
            Some(&self.snapshot.config),
        )
        .and_then(|config| {
            // An edit of the `pillard:` section is not applied, but a mistake in it is reported now, and not at
            // the next start.
            if config.differs_in_own_keys(&self.first_config) {
                config.service(&self.site, env_variable)?;
            }
            Ok(config)
        });
        self.config_inputs = disk.inputs;
        self.config_error = loaded.as_ref().err().cloned();
        loaded.map_or_else(|_| self.snapshot.config.clone(), Arc::new)
    }

    fn current_inventory(&mut self, file: &File) -> Result<Arc<Inventory>, Diagnostic> {
        if self.snapshot.inventory.fingerprint == Some(file.fingerprint) {
            return Ok(self.snapshot.inventory.clone());
        }
        if let Some((rejected, error)) = &self.inventory_error
            && *rejected == file.fingerprint
        {
            return Err(error.clone());
        }
        let parsed = Inventory::parse(file);
        if let Err(error) = &parsed {
            self.inventory_error = Some((file.fingerprint, error.clone()));
        }
        parsed.map(Arc::new)
    }
}

/// Reads pillard's own settings, without reading a root or starting a remote.
pub fn read_service_config(site: &Site, task: Task) -> Result<ServiceConfig, Diagnostic> {
    let read =
        |disk: &mut RecordingDisk| Config::load_service(site, task, &mut ConfigDisk(disk), env_variable);
    read_when_saved(&mut Vfs::new(WatchMode::ReadOnce), read).map(|(service, _)| service)
}

fn env_variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

/// The folders of each environment, with globs and `__env__` expanded.
fn root_paths(
    config: &Config,
    asked_envs: &IndexSet<String>,
    disk: &mut RecordingDisk,
) -> IndexMap<String, Vec<PathBuf>> {
    let configured = &config.settings.roots;
    let mut roots = IndexMap::new();
    for (env, patterns) in configured {
        let names_env =
            env == ANY_ENV && patterns.iter().any(|path| path.to_string_lossy().contains(ANY_ENV));
        if !names_env {
            roots.insert(env.clone(), disk.expanded(patterns.iter().cloned()));
            continue;
        }
        for env in asked_envs.iter().filter(|env| !configured.contains_key(*env)) {
            let patterns = patterns.iter().map(|path| path.to_string_lossy().replace(ANY_ENV, env).into());
            roots.insert(env.clone(), disk.expanded(patterns));
        }
    }
    roots
}

fn module_folders(config: &Config, service: &ServiceConfig, disk: &mut RecordingDisk) -> Vec<ModuleTree> {
    // Only a folder that is closed to pillard's user is read with privilege. Whoever can write to an open one could
    // link a module to any file.
    let closed_folder =
        config.settings.extension_modules.as_ref().filter(|folder| privilege::is_closed(folder));
    // A closed folder is skipped if it may belong to another master on this host, or if there is no master at all,
    // as with a bare `--root`.
    let may_skip = |folder: &ModuleFolder| {
        config.file.is_none() || !privilege::is_granted() && !config.owns_module_folder(folder)
    };
    let mut found = Vec::new();
    for folder in &config.settings.module_folders {
        if !folder.is_on_master && service.python.is_none()
            || privilege::is_closed(&folder.path) && may_skip(folder)
        {
            continue;
        }
        let paths = match expand_glob(&folder.path, disk) {
            Ok(paths) => paths,
            Err(error) => {
                let tree = Arc::new(Tree::new(Nodes::unit(String::new(), Node::Unreadable(Arc::new(error)))));
                found.push(ModuleTree { tree, folder: folder.clone(), path: folder.path.clone() });
                continue;
            }
        };
        for path in paths {
            let scope = if folder.path.extension().is_some_and(|it| it == "py") {
                WatchScope::ConfigFile
            } else {
                WatchScope::Tree
            };
            let is_closed = closed_folder.is_some_and(|top| path.starts_with(top));
            let tree = if is_closed { disk.privileged_tree(&path, scope) } else { disk.tree(&path, scope) };
            found.push(ModuleTree { tree, folder: folder.clone(), path });
        }
    }
    found
}

/// Repeats `read` until none of the files that it reads is in the middle of being saved.
fn read_when_saved<T>(
    vfs: &mut Vfs,
    read: impl Fn(&mut RecordingDisk) -> Result<T, Diagnostic>,
) -> Result<(T, TreesRead), Diagnostic> {
    let started = Instant::now();
    loop {
        let mut disk = RecordingDisk { vfs, inputs: TreesRead::default() };
        let result = read(&mut disk);
        let inputs = disk.inputs;
        match vfs.pending_writes().iter().find(|pending| inputs.contains_key(&pending.target)) {
            None => return result.map(|value| (value, inputs)),
            Some(pending) if started.elapsed() > PENDING_WRITE_TIMEOUT => {
                return Err(pending.still_being_saved());
            }
            Some(_) => std::thread::sleep(RECHECK_INTERVAL),
        }
        vfs.catch_up();
    }
}

/// Reads from the `Vfs`, and records each target that was read.
struct RecordingDisk<'a> {
    vfs: &'a mut Vfs,
    inputs: TreesRead,
}

impl RecordingDisk<'_> {
    fn tree(&mut self, path: &Path, scope: WatchScope) -> Arc<Tree> {
        let target = WatchTarget { path: path.to_owned(), scope };
        let tree = self.vfs.tree(&target);
        self.inputs.insert(target, tree.clone());
        tree
    }

    fn privileged_tree(&mut self, path: &Path, scope: WatchScope) -> Arc<Tree> {
        self.vfs.privileged_tree(&WatchTarget { path: path.to_owned(), scope });
        self.tree(path, scope)
    }

    fn access_files(&mut self, access: &Access) -> AccessFiles {
        if let Some(folder) = &access.accepted_keys {
            // Nothing is read. This makes the `Vfs` count the events in the folder.
            self.privileged_tree(folder, WatchScope::Activity);
        }
        AccessFiles::read(access, |path| self.privileged_tree(path, WatchScope::ConfigFile))
    }

    fn inventory_file(&mut self, path: &Path) -> Result<Arc<File>, Diagnostic> {
        let missing = || {
            Diagnostic::in_file(
                &FileName::standalone(path),
                "there is no such file; create it, or correct `inventory`",
            )
        };
        self.tree(path, WatchScope::ConfigFile).file("")?.ok_or_else(missing)
    }

    /// Expands the globs among the roots. One that matches nothing stays as a root that does not exist, so that
    /// `/status` can name it.
    fn expanded(&mut self, patterns: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
        let expand = |pattern: PathBuf| {
            expand_glob(&pattern, self)
                .ok()
                .filter(|paths| !paths.is_empty())
                .unwrap_or_else(|| vec![pattern])
        };
        patterns.flat_map(expand).collect()
    }

    fn root(&mut self, path: PathBuf) -> Root {
        let tree = self.tree(&path, WatchScope::Tree);
        let polled_because =
            self.vfs.why_polled(&WatchTarget { path: path.clone(), scope: WatchScope::Tree });
        Root { path, tree, commit: None, polled_because: polled_because.map(str::to_owned) }
    }
}

impl Folders for RecordingDisk<'_> {
    fn list(&mut self, folder: &Path) -> Result<Vec<String>, Diagnostic> {
        names_in(&self.tree(folder, WatchScope::ConfigDir))
    }
}

/// Reads the configuration with privilege. Salt's master reads it as root, so it may be closed to pillard's user.
struct ConfigDisk<'a, 'b>(&'a mut RecordingDisk<'b>);

impl Disk for ConfigDisk<'_, '_> {
    fn read(&mut self, path: &Path) -> Result<Option<Arc<[u8]>>, Diagnostic> {
        Ok(self.0.privileged_tree(path, WatchScope::ConfigFile).file("")?.map(|file| file.shared_bytes()))
    }
}

impl Folders for ConfigDisk<'_, '_> {
    fn list(&mut self, folder: &Path) -> Result<Vec<String>, Diagnostic> {
        names_in(&self.0.privileged_tree(folder, WatchScope::ConfigDir))
    }
}

fn names_in(listing: &Tree) -> Result<Vec<String>, Diagnostic> {
    match listing.top() {
        Some(Node::Unreadable(error)) => Err((**error).clone()),
        _ => Ok(listing.nodes.keys().filter(|name| !name.is_empty()).cloned().collect()),
    }
}
