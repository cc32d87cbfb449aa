//! Loads the master configuration, which holds both Salt's options and pillard's own keys.
//!
//! Salt's options decide how a pillar compiles, and an edit of them counts at once. They are loaded in steps:
//! - `files` reads the main file and its includes, through a [`Disk`] so that a server can watch them.
//! - `written` and `sdb` replace the `sdb://` addresses in them.
//! - `derived` adds the options that Salt works out from others, after the defaults of the [`SaltRelease`].
//! - `settings` reads the options that the compiler acts on into [`Settings`].
//!
//! pillard's own keys are those in the `pillard:` section and the `PILLARD_*` variables. `own_keys` lists them, and
//! `service` reads them into a [`ServiceConfig`]. They count only at the start, and templates never see them.

mod access;
pub mod catalog;
mod decryption;
mod derived;
mod files;
mod git;
mod guards;
mod keys;
mod modules;
mod own_keys;
pub mod privilege;
mod release;
pub mod sdb;
mod secret_file;
mod service;
mod settings;
mod valkey;
mod written;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use access::{Access, Tls};
pub use files::{Disk, Folders, expand_glob};
pub use git::{Endpoint, GitRemote};
pub use guards::{with_guards, with_module};
pub use modules::ModuleFolder;
pub use own_keys::{Task, hide_own_variables, is_own_variable};
pub use release::SaltRelease;
pub use secret_file::SecretFile;
pub use service::{Listen, Python, ServiceConfig};
pub use settings::{ExtPillar, Settings, host_name};
pub use valkey::ValkeyAccess;

use self::keys::Keys;
use self::sdb::{PythonSdbValues, UnresolvedAddresses};
use self::written::WrittenConfig;
use crate::value::{Diagnostic, ErrorKind, Fingerprint, Map, Value, json};

/// The entry of `pillar_roots` that serves any environment. In a root's path, it stands for the environment's name.
pub const ANY_ENV: &str = "__env__";

const SALT_CONFIG_FOLDER: &str = "/etc/salt";
const MASTER_CONFIG: &str = "/etc/salt/master";

/// The configuration file or the pillar folder that pillard was given, by its absolute path.
#[derive(Clone, Debug)]
pub enum Site {
    MasterConfig(PathBuf),
    /// One `base` root, and Salt's defaults for the rest.
    Root(PathBuf),
}

impl Site {
    fn default_cache_dir(&self) -> PathBuf {
        cache_home().join(self.cache_name())
    }

    /// The cache folder that the systemd unit `deploy/pillard.service` gives this site, if it exists.
    fn systemd_cache_dir(&self) -> Option<PathBuf> {
        let folder = Path::new("/var/cache/pillard").join(self.cache_name());
        // If this user may not look there, the folder is assumed to exist for the site that the unit serves. Reading
        // it then fails with an error, where otherwise the server's reports would seem to be absent.
        let is_served_by_unit = matches!(self, Self::MasterConfig(path) if path == Path::new(MASTER_CONFIG));
        folder.try_exists().unwrap_or(is_served_by_unit).then_some(folder)
    }

    /// Each site has a folder of its own, so that two share neither grains nor mirrors.
    fn cache_name(&self) -> String {
        let (Self::MasterConfig(path) | Self::Root(path)) = self;
        Fingerprint::of_bytes(path.as_os_str().as_encoded_bytes()).to_string()
    }
}

/// The folder that holds the default `cache_dir` of each site.
pub fn cache_home() -> PathBuf {
    dirs::cache_dir().unwrap_or_else(|| "/var/cache".into()).join("pillard")
}

/// One version of the master configuration.
#[derive(Debug)]
pub struct Config {
    pub settings: Settings,
    /// What templates see as `opts`: the configuration over Salt's defaults, without pillard's keys.
    pub options: Arc<Map>,
    /// Only the options that the files set, without pillard's keys.
    pub written: Arc<Map>,
    /// The main configuration file. There is none with `--root`.
    pub file: Option<PathBuf>,
    /// The sdb addresses that are still in the options.
    pub unresolved: UnresolvedAddresses,
    python_sdb_values: PythonSdbValues,
    task: Task,
    defaults: Arc<Map>,
    /// The `pillard:` section, which counts only at start.
    own_section: Option<crate::value::Entry>,
}

fn salt_defaults(release: SaltRelease) -> Arc<Map> {
    let defaults = json::load(release.default_options(), &|_| None);
    defaults.ok().and_then(|value| value.as_map().cloned()).expect("the file is a JSON object")
}

/// The defaults that describe the process. pillard's own account stands in for the master's.
fn host_options(file: &Path) -> Map {
    let uid = nix::unistd::getuid();
    let user =
        nix::unistd::User::from_uid(uid).ok().flatten().map_or_else(|| uid.to_string(), |user| user.name);
    let ssh_config = dirs::home_dir().unwrap_or_default().join(".ssh/config");
    Map::from_iter([
        ("user", user.as_str().into()),
        ("conf_file", file.into()),
        ("config_dir", file.parent().unwrap_or(file).into()),
        ("ssh_config_file", ssh_config.as_path().into()),
        ("__cli", "salt-master".into()),
    ])
}

fn as_config_error(error: Diagnostic) -> Diagnostic {
    error.or_kind(ErrorKind::Config)
}

impl Config {
    /// Loads the configuration. `variable` reads an environment variable. On a reload, `earlier` is the configuration
    /// in force, whose release of Salt and sdb values from Python are kept.
    pub fn load(
        site: &Site,
        task: Task,
        disk: &mut impl Disk,
        variable: impl Fn(&str) -> Option<String>,
        earlier: Option<&Self>,
    ) -> Result<Self, Diagnostic> {
        Self::read(site, task, disk, variable, earlier).map_err(as_config_error)
    }

    fn read(
        site: &Site,
        task: Task,
        disk: &mut impl Disk,
        variable: impl Fn(&str) -> Option<String>,
        earlier: Option<&Self>,
    ) -> Result<Self, Diagnostic> {
        let python_sdb_values = earlier.map(|earlier| earlier.python_sdb_values.clone()).unwrap_or_default();
        let WrittenConfig { options: written, own_section, file, folder, unresolved, python_sdb_values } =
            WrittenConfig::read(site, task, disk, &variable, python_sdb_values)?;
        let release = match earlier {
            Some(earlier) => earlier.settings.release,
            None => SaltRelease::read(Keys::new(&own_keys::gather(own_section.as_ref(), task, variable)?))?,
        };
        let defaults = salt_defaults(release);
        let mut options = (*defaults).clone();
        options.update(&host_options(file.as_deref().unwrap_or(Path::new(MASTER_CONFIG))));
        options.update(&written);
        derived::derive(&mut options, &written);
        let mut settings = Settings::read(&options, &written, &folder, release)?;
        // An unresolved address has the same text in the options whether it is refused or goes to Python. The results
        // differ, so the reason is part of the fingerprint.
        settings.fingerprint = Fingerprint::of((settings.fingerprint, &unresolved));
        let options = Arc::new(options);
        let written = Arc::new(written);
        Ok(Self {
            settings,
            options,
            written,
            file,
            unresolved,
            python_sdb_values,
            task,
            defaults,
            own_section,
        })
    }

    /// This configuration, with `ext_pillar` as the `earlier` files have it. Returns `None` if that option has not
    /// changed or cannot be read, or if its git remotes differ, since those have not been fetched.
    pub fn with_earlier_ext_pillar(&self, current: &mut impl Disk, earlier: &mut impl Disk) -> Option<Self> {
        let file = self.file.as_ref()?;
        let entries =
            |options: Map| options.field("ext_pillar").and_then(Value::as_list).unwrap_or_default().to_vec();
        let current = entries(files::read_with_includes(file, current).ok()?);
        let earlier = entries(files::read_with_includes(file, earlier).ok()?);
        let is_git = |entry: &&Value| entry.as_map().is_some_and(|entry| entry.field("git").is_some());
        if current == earlier || !current.iter().filter(is_git).eq(earlier.iter().filter(is_git)) {
            return None;
        }
        // An entry that is unchanged is taken as it was loaded, with the values of its sdb addresses.
        let loaded = entries(Map::clone(&self.options));
        let as_loaded = |entry: &Value| loaded.get(current.iter().position(|same| same == entry)?);
        let mut options = Map::clone(&self.options);
        options.insert(
            "ext_pillar",
            Vec::from_iter(earlier.iter().map(|it| as_loaded(it).unwrap_or(it).clone())).into(),
        );
        let settings =
            Settings::read(&options, &self.written, &self.settings.folder, self.settings.release).ok()?;
        Some(Self {
            settings,
            options: Arc::new(options),
            written: self.written.clone(),
            file: self.file.clone(),
            unresolved: self.unresolved.clone(),
            python_sdb_values: self.python_sdb_values.clone(),
            task: self.task,
            defaults: self.defaults.clone(),
            own_section: self.own_section.clone(),
        })
    }

    /// Loads only pillard's own keys, for a command that compiles nothing.
    pub fn load_service(
        site: &Site,
        task: Task,
        disk: &mut impl Disk,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<ServiceConfig, Diagnostic> {
        let written = WrittenConfig::read(site, task, disk, &variable, PythonSdbValues::default())
            .map_err(as_config_error)?;
        ServiceConfig::read(written.own_section.as_ref(), &written.folder, site, task, variable)
            .map_err(as_config_error)
    }

    /// pillard's own keys, with `PILLARD_*` variables over those in the file.
    pub fn service(
        &self,
        site: &Site,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<ServiceConfig, Diagnostic> {
        ServiceConfig::read(self.own_section.as_ref(), &self.settings.folder, site, self.task, variable)
            .map_err(as_config_error)
    }

    /// Whether a folder of modules is known to belong to this site. A folder that comes from Salt's defaults may
    /// belong to another master on this host, unless the configuration is the one in `/etc/salt`.
    pub fn owns_module_folder(&self, folder: &ModuleFolder) -> bool {
        let is_in_etc_salt = |file: &PathBuf| {
            file.starts_with(SALT_CONFIG_FOLDER)
                || file.canonicalize().is_ok_and(|target| target.starts_with(SALT_CONFIG_FOLDER))
        };
        let options = [folder.option, "extension_modules", "cachedir", "root_dir"];
        options.iter().any(|name| self.written.field(name).is_some())
            || self.file.as_ref().is_some_and(is_in_etc_salt)
    }

    /// Whether the files set the option to something that could be a secret. Only flags, Salt's numeric options and
    /// the few options listed here are known not to be.
    pub fn may_hold_credential(&self, name: &str) -> bool {
        const HARMLESS: &str = "id saltenv environment pillarenv pillar_roots file_roots state_top env_order nodegroups \
            pillar_source_merging_strategy renderer jinja_env jinja_sls_env git_pillar_base git_pillar_branch \
            git_pillar_root git_pillar_env gpg_keydir user interface";
        let is_numeric = matches!(self.defaults.field(name), Some(Value::Int(_) | Value::Float(_)));
        let is_harmless = is_numeric || HARMLESS.split(' ').any(|harmless| harmless == name);
        !is_harmless && !matches!(self.written.field(name), None | Some(Value::Null | Value::Bool(_)))
    }

    /// Whether the `pillard:` sections differ, which takes a restart to apply.
    pub fn differs_in_own_keys(&self, other: &Self) -> bool {
        self.own_section.as_ref().map(|own| &own.value) != other.own_section.as_ref().map(|own| &own.value)
    }
}
