//! The master configuration: Salt's keys, which an edit changes at once, and pillard's own.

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
mod sdb;
mod service;
mod settings;
mod valkey;
mod written;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use access::{Access, Tls};
pub use files::{Disk, Folders, expand_glob};
pub use git::{Endpoint, GitRemote};
pub use guards::with_guards;
pub use modules::ModuleFolder;
pub use own_keys::{Task, hide_own_variables, is_own_variable};
pub use release::SaltRelease;
pub use sdb::{Failure, Unanswered, replace_addresses};
pub use service::{Listen, Python, ServiceConfig};
pub use settings::{ExtPillar, Settings, host_name};
pub use valkey::ValkeyAccess;

use self::keys::Keys;
use self::sdb::{FromPython, Unresolved};
use self::written::Written;
use crate::value::{Diagnostic, ErrorKind, Fingerprint, Map, Value, json};

/// The entry of `pillar_roots` that serves any environment, and the word that its paths put it in.
pub const ANY_ENV: &str = "__env__";

const SALT_CONFIG_FOLDER: &str = "/etc/salt";
const MASTER_CONFIG: &str = "/etc/salt/master";

/// What pillard was pointed at. Paths are absolute.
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

    /// The folder that `deploy/pillard.service` gives this site, if there is one.
    fn cache_dir_of_the_unit(&self) -> Option<PathBuf> {
        let folder = Path::new("/var/cache/pillard").join(self.cache_name());
        // A user who may not look there must hear so, if this is the site that the unit serves.
        let is_the_units_site = matches!(self, Self::MasterConfig(path) if path == Path::new(MASTER_CONFIG));
        folder.try_exists().unwrap_or(is_the_units_site).then_some(folder)
    }

    /// Each site has a folder of its own, so that two share neither grains nor mirrors.
    fn cache_name(&self) -> String {
        let (Self::MasterConfig(path) | Self::Root(path)) = self;
        Fingerprint::of_bytes(path.as_os_str().as_encoded_bytes()).to_string()
    }
}

pub fn cache_home() -> PathBuf {
    dirs::cache_dir().unwrap_or_else(|| "/var/cache".into()).join("pillard")
}

#[derive(Debug)]
pub struct Config {
    pub settings: Settings,
    /// What templates see as `opts`: the configuration over Salt's defaults, without pillard's keys.
    pub options: Arc<Map>,
    /// Only the options that the files set, without pillard's keys.
    pub written: Arc<Map>,
    pub file: Option<PathBuf>,
    /// The sdb addresses that are still in the options.
    pub unresolved: Unresolved,
    from_python: FromPython,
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
    /// `earlier` is the configuration in force. What counts only at the start is taken over from it.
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
        let from_python = earlier.map(|earlier| earlier.from_python.clone()).unwrap_or_default();
        let Written { options: written, own_section, file, folder, unresolved, from_python } =
            Written::read(site, task, disk, &variable, from_python)?;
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
        // An address reads the same whether it is refused or goes to Python, so results depend on which it is.
        settings.fingerprint = Fingerprint::of((settings.fingerprint, &unresolved));
        let (options, written) = (Arc::new(options), Arc::new(written));
        Ok(Self { settings, options, written, file, unresolved, from_python, task, defaults, own_section })
    }

    /// pillard's own keys alone.
    pub fn load_service(
        site: &Site,
        task: Task,
        disk: &mut impl Disk,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<ServiceConfig, Diagnostic> {
        let written =
            Written::read(site, task, disk, &variable, FromPython::default()).map_err(as_config_error)?;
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

    /// Whether a folder of modules is known to be this site's. One of Salt's defaults may be another master's.
    pub fn owns_module_folder(&self, folder: &ModuleFolder) -> bool {
        let is_the_hosts = |file: &PathBuf| {
            file.starts_with(SALT_CONFIG_FOLDER)
                || file.canonicalize().is_ok_and(|target| target.starts_with(SALT_CONFIG_FOLDER))
        };
        let options = [folder.option, "extension_modules", "cachedir", "root_dir"];
        options.iter().any(|name| self.written.field(name).is_some())
            || self.file.as_ref().is_some_and(is_the_hosts)
    }

    /// Whether the option was set to something that could be a secret. Only Salt's own are known not to be.
    pub fn may_hold_credential(&self, name: &str) -> bool {
        const HARMLESS: &str = "id saltenv environment pillarenv pillar_roots file_roots state_top env_order nodegroups \
            pillar_source_merging_strategy renderer jinja_env jinja_sls_env git_pillar_base git_pillar_branch \
            git_pillar_root git_pillar_env gpg_keydir user interface";
        let is_a_count = matches!(self.defaults.field(name), Some(Value::Int(_) | Value::Float(_)));
        let is_harmless = is_a_count || HARMLESS.split(' ').any(|harmless| harmless == name);
        !is_harmless && !matches!(self.written.field(name), None | Some(Value::Null | Value::Bool(_)))
    }

    /// Whether the `pillard:` sections differ, which takes a restart to apply.
    pub fn differs_in_own_keys(&self, other: &Self) -> bool {
        self.own_section.as_ref().map(|own| &own.value) != other.own_section.as_ref().map(|own| &own.value)
    }
}
