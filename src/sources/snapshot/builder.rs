//! Makes snapshots from the mirror, and decides from the configuration what is mirrored.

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

/// How many environments of `__env__` roots stay mirrored. The one first asked for goes first.
const MAX_ASKED_ENVS: usize = 1024;

pub struct SnapshotBuilder {
    site: Site,
    task: Task,
    pub service: ServiceConfig,
    pub vfs: Vfs,
    pub(super) remotes: Remotes,
    /// The configuration at start, whose `pillard:` section stays in force.
    first_config: Arc<Config>,
    /// What the configuration was last read from, and why that failed if it did.
    config_inputs: Inputs,
    config_error: Option<Diagnostic>,
    /// The last inventory that was rejected, so that it is parsed once.
    inventory_error: Option<(Fingerprint, Diagnostic)>,
    asked_envs: IndexSet<String>,
    snapshot: Arc<Snapshot>,
    /// The mirror's version when the snapshot was made.
    assembled_at: Option<u64>,
}

type Inputs = HashMap<WatchTarget, Arc<Tree>>;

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
        let (config, config_inputs) =
            once_settled(&mut vfs, |disk| Config::load(&site, task, &mut ConfigDisk(disk), variable, None))?;
        let config = Arc::new(config);
        let mut service = config.service(&site, variable)?;
        service.access.follow_the_masters_keys(&config);
        adjust(&mut service);
        let inventory = match &service.inventory {
            Some(path) => Inventory::parse(&once_settled(&mut vfs, |disk| disk.inventory_file(path))?.0)?,
            None => Inventory::default(),
        };
        once_settled(&mut vfs, |disk| Ok(disk.access_files(&service.access)))?;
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
            assembled_at: None,
        })
    }

    /// The disk as it is now, with the roots of the wanted environment if `__env__` gives it some.
    pub fn catch_up(&mut self, wanted: Option<&Environments>) -> Arc<Snapshot> {
        self.vfs.catch_up();
        // Reading a newly named file catches up again, which may outdate what was assembled so far.
        for _ in 0..8 {
            if let Some(wanted) = wanted.filter(|wanted| self.snapshot.lacks_roots_for(wanted)) {
                self.ask_for(wanted.dynamic(&self.snapshot.config.settings).to_owned());
            }
            if self.assembled_at == Some(self.vfs.version())
                && self.snapshot.remotes.iter().all(RemoteSnapshot::is_latest)
            {
                break;
            }
            self.assembled_at = Some(self.vfs.version());
            self.assemble();
        }
        self.snapshot.clone()
    }

    fn ask_for(&mut self, env: String) {
        if self.asked_envs.insert(env) && self.asked_envs.len() > MAX_ASKED_ENVS {
            self.asked_envs.shift_remove_index(0);
        }
        self.assembled_at = None;
    }

    fn assemble(&mut self) {
        let config = self.current_config();
        let mut disk = RecordingDisk { vfs: &mut self.vfs, inputs: Inputs::default() };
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

        let (old, remotes) =
            (&self.snapshot, self.remotes.pin(&config.settings, self.service.git_max_staleness));
        let is_same = Arc::ptr_eq(&config, &old.config)
            && Arc::ptr_eq(&inventory, &old.inventory)
            && Arc::ptr_eq(&modules, &old.modules)
            && Arc::ptr_eq(&access_files, &old.access_files)
            && self.vfs.on_demand().version == old.on_demand.read().version;
        if !(is_same && roots == old.roots && remotes == old.remotes && rejected == old.rejected) {
            let generation = old.generation + 1;
            let mut snapshot = Snapshot {
                generation,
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
    }

    /// The configuration on disk, or else the last good one.
    fn current_config(&mut self) -> Arc<Config> {
        if self.config_inputs.iter().all(|(target, tree)| Arc::ptr_eq(tree, &self.vfs.tree(target))) {
            return self.snapshot.config.clone();
        }
        let mut disk = RecordingDisk { vfs: &mut self.vfs, inputs: Inputs::default() };
        let loaded = Config::load(
            &self.site,
            self.task,
            &mut ConfigDisk(&mut disk),
            variable,
            Some(&self.snapshot.config),
        )
        .and_then(|config| {
            if config.differs_in_own_keys(&self.first_config) {
                config.service(&self.site, variable)?;
            }
            Ok(config)
        });
        self.config_inputs = disk.inputs;
        self.config_error = loaded.as_ref().err().cloned();
        loaded.map_or_else(|_| self.snapshot.config.clone(), Arc::new)
    }

    fn current_inventory(&mut self, file: &File) -> Result<Arc<Inventory>, Diagnostic> {
        match &self.inventory_error {
            _ if self.snapshot.inventory.fingerprint == Some(file.fingerprint) => {
                Ok(self.snapshot.inventory.clone())
            }
            Some((rejected, error)) if *rejected == file.fingerprint => Err(error.clone()),
            _ => Inventory::parse(file)
                .map(Arc::new)
                .inspect_err(|error| self.inventory_error = Some((file.fingerprint, error.clone()))),
        }
    }
}

/// pillard's own keys, without reading a root or a remote.
pub fn read_service_config(site: &Site, task: Task) -> Result<ServiceConfig, Diagnostic> {
    let read = |disk: &mut RecordingDisk| Config::load_service(site, task, &mut ConfigDisk(disk), variable);
    once_settled(&mut Vfs::new(WatchMode::ReadOnce), read).map(|(service, _)| service)
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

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
    // An open folder gets no privilege, since whoever writes to it could link a module to any file.
    let closed_folder =
        config.settings.extension_modules.as_ref().filter(|folder| privilege::is_closed(folder));
    // A site that is not this host's master does not miss the modules in that master's cache.
    // A bare `--root` stands for no master at all.
    let may_skip = |folder: &ModuleFolder| {
        config.file.is_none() || !privilege::is_granted() && !config.owns_module_folder(folder)
    };
    let mut found = Vec::new();
    for folder in &config.settings.module_folders {
        if may_skip(folder) && privilege::is_closed(&folder.path)
            || !folder.is_on_master && service.python.is_none()
        {
            continue;
        }
        let paths = expand_glob(&folder.path, disk).unwrap_or_else(|error| {
            let tree = Tree::new(Nodes::unit(String::new(), Node::Unreadable(Arc::new(error))));
            found.push(ModuleTree {
                tree: Arc::new(tree),
                folder: folder.clone(),
                path: folder.path.clone(),
            });
            Vec::new()
        });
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
fn once_settled<T>(
    vfs: &mut Vfs,
    read: impl Fn(&mut RecordingDisk) -> Result<T, Diagnostic>,
) -> Result<(T, Inputs), Diagnostic> {
    let started = Instant::now();
    loop {
        let mut disk = RecordingDisk { vfs, inputs: Inputs::default() };
        let result = read(&mut disk);
        let inputs = disk.inputs;
        match vfs.pending_writes().iter().find(|place| inputs.contains_key(&place.target)) {
            None => return result.map(|value| (value, inputs)),
            Some(place) if started.elapsed() > PENDING_WRITE_TIMEOUT => {
                return Err(place.still_being_saved());
            }
            Some(_) => std::thread::sleep(RECHECK_INTERVAL),
        }
        vfs.catch_up();
    }
}

/// The mirror as a disk that remembers what was read from it.
struct RecordingDisk<'a> {
    vfs: &'a mut Vfs,
    inputs: Inputs,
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
        access.accepted_keys.iter().for_each(|folder| _ = self.privileged_tree(folder, WatchScope::Activity));
        AccessFiles::read(access, |path| self.privileged_tree(path, WatchScope::ConfigFile))
    }

    fn inventory_file(&mut self, path: &Path) -> Result<Arc<File>, Diagnostic> {
        let missing = || {
            Diagnostic::in_file(
                &FileName::standalone(path),
                "there is no such file; create it, or correct `inventory`",
            )
        };
        self.tree(path, WatchScope::ConfigFile).file("")?.cloned().ok_or_else(missing)
    }

    /// A glob that finds nothing stays as a root that does not exist, which `/status` can name.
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

/// The disk for the configuration, which the master reads while it is still root.
struct ConfigDisk<'a, 'b>(&'a mut RecordingDisk<'b>);

impl Disk for ConfigDisk<'_, '_> {
    fn read(&mut self, path: &Path) -> Result<Option<Arc<[u8]>>, Diagnostic> {
        Ok(self.0.privileged_tree(path, WatchScope::ConfigFile).file("")?.map(|file| file.bytes.clone()))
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
