//! Reads those of Salt's options that decide how a pillar compiles into [`Settings`].
//!
//! The compiler reads the settings without recording each as a dependency. Instead, every result depends on
//! [`Settings::fingerprint`], so an edit of one of these options recompiles all pillars. When you add a setting,
//! check that [`affects_compiles`] covers its option and that [`is_read_at_load`] lists it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;

use super::decryption::Decryption;
use super::files::resolve;
use super::git::{GitRemote, read_remotes};
use super::keys::{Keys, names};
use super::modules::{ModuleFolder, module_folders};
use super::release::SaltRelease;
use crate::pattern::glob;
use crate::pattern::regex::{Flags, Regex};
use crate::value::merge::Strategy;
use crate::value::{Diagnostic, ErrorKind, ExactHash, Fingerprint, Map, Origin, Value};

#[derive(Debug)]
pub struct Settings {
    pub release: SaltRelease,
    /// Each environment's roots as written, so with globs and `__env__` still in them.
    pub roots: IndexMap<String, Vec<PathBuf>>,
    /// Whether the files leave `pillar_roots` at Salt's default.
    pub has_default_roots: bool,
    /// What `salt://` names are looked up in, written like `roots`.
    pub file_roots: IndexMap<String, Vec<PathBuf>>,
    /// Whether `file_roots` is all that the file server has.
    pub serves_only_file_roots: bool,
    /// The folder of the configuration file, where relative paths start.
    pub folder: PathBuf,
    pub module_folders: Vec<ModuleFolder>,
    /// Where `saltutil.sync_all` puts modules on the master.
    pub extension_modules: Option<PathBuf>,
    disabled_modules: Vec<String>,
    /// The option `whitelist_modules`. An empty list allows all modules.
    allowed_modules: Vec<String>,
    pub master_id: String,
    is_master_id_set: bool,
    pub decryption: Decryption,
    /// The option `pillar`, which every pillar starts from.
    pub base_pillar: Arc<Map>,
    /// What pillar targets look at, unless the release lets them see the pillar so far.
    pub matched_pillar: Arc<Map>,
    /// The option `ssh_merge_pillar`.
    pub merges_base_pillar: bool,
    /// The option `pillar_opts`.
    pub adds_options_to_pillar: bool,
    pub top_file: String,
    pub renderer: String,
    pub renderer_whitelist: Vec<String>,
    pub renderer_blacklist: Vec<String>,
    pub strategy: Strategy,
    /// Whether the merging strategy is `none`, under which only one environment's top file is read.
    pub reads_one_top_file: bool,
    pub merge_lists: bool,
    pub includes_override_sls: bool,
    pub pillarenv: Option<String>,
    pub saltenv: Option<String>,
    pub pillarenv_from_saltenv: bool,
    pub env_order: Vec<String>,
    pub nodegroups: Arc<Map>,
    pub ext_pillars: Vec<ExtPillar>,
    pub ext_pillar_first: bool,
    pub git_base: String,
    pub git_includes: bool,
    pub raise_on_missing: bool,
    pub allow_undefined: bool,
    pub top_jinja_options: Arc<Map>,
    pub sls_jinja_options: Arc<Map>,
    ignored_globs: Vec<String>,
    ignored_patterns: Vec<String>,
    /// Options that would change the pillar in a way that pillard does not support.
    pub unsupported: Vec<Diagnostic>,
    /// A fingerprint of the options that [`affects_compiles`] names.
    pub fingerprint: Fingerprint,
}

/// One entry of `ext_pillar`.
#[derive(Debug)]
pub struct ExtPillar {
    pub name: String,
    pub argument: Value,
    /// The remotes that the argument lists, if the name is `git`.
    pub git_remotes: Vec<GitRemote>,
    pub origin: Option<Origin>,
}

impl Settings {
    /// `options` is `written` over Salt's defaults.
    pub(super) fn read(
        options: &Map,
        written: &Map,
        folder: &Path,
        release: SaltRelease,
    ) -> Result<Self, Diagnostic> {
        let keys = Keys::new(options);
        let renderer = keys.text("renderer")?.unwrap_or_else(|| "jinja|yaml".into());
        let strategy_name = keys.text("pillar_source_merging_strategy")?.unwrap_or_else(|| "smart".into());
        let merge_lists = keys.is_on("pillar_merge_lists");
        let top_file = keys.text("state_top")?.unwrap_or_else(|| "top.sls".into());
        let relevant = options.iter().filter(|(key, _)| key.as_str().is_some_and(affects_compiles));
        let relevant: Vec<_> = relevant.map(|(key, value)| (ExactHash(key), ExactHash(value))).collect();
        let ext_pillars = ext_pillars(options, folder, release)?;
        let unsupported = unsupported(keys);
        // Errors name these lines, so a cached result must be dropped when one of them moves.
        let origins: Vec<_> = ext_pillars.iter().map(|entry| &entry.origin).collect();
        let fingerprint = Fingerprint::of((relevant, origins, &unsupported, keys.origin("decrypt_pillar")));
        // Most pillars never read `file_roots`, so a mistake in it is no reason to refuse the configuration.
        let file_roots = roots(keys, "file_roots", folder).unwrap_or_default();
        let base_states = file_roots.get("base").map_or(&[][..], Vec::as_slice);
        Ok(Self {
            release,
            roots: roots(keys, "pillar_roots", folder)?,
            module_folders: module_folders(keys, folder, base_states)?,
            extension_modules: keys.names("extension_modules")?.first().map(|path| resolve(folder, path)),
            file_roots,
            serves_only_file_roots: keys.names("fileserver_backend").is_ok_and(|names| names == ["roots"]),
            folder: folder.to_owned(),
            disabled_modules: keys.names("disable_modules")?,
            allowed_modules: keys.names("whitelist_modules")?,
            master_id: keys.text("id")?.unwrap_or_else(|| format!("{}_master", host_name())),
            is_master_id_set: keys.is_on("id"),
            decryption: Decryption::read(keys, written, folder)?,
            base_pillar: keys.get("pillar").as_map().cloned().unwrap_or_default(),
            matched_pillar: matched_pillar(keys, release),
            merges_base_pillar: keys.is_on("ssh_merge_pillar"),
            adds_options_to_pillar: keys.is_on("pillar_opts"),
            has_default_roots: written.field("pillar_roots").is_none(),
            top_file: top_file.trim_start_matches("salt://").trim_start_matches('/').into(),
            strategy: Strategy::named(&strategy_name, &renderer, merge_lists),
            reads_one_top_file: strategy_name == "none",
            renderer,
            renderer_whitelist: keys.names("renderer_whitelist")?,
            renderer_blacklist: keys.names("renderer_blacklist")?,
            merge_lists,
            includes_override_sls: keys.is_on("pillar_includes_override_sls"),
            pillarenv: keys.text("pillarenv")?,
            // `derived.rs` has already copied its old name, `environment`, to this option.
            saltenv: keys.text("saltenv")?,
            pillarenv_from_saltenv: keys.is_on("pillarenv_from_saltenv"),
            env_order: keys.names("env_order")?,
            nodegroups: nodegroups(keys)?,
            ext_pillars,
            ext_pillar_first: keys.is_on("ext_pillar_first"),
            git_base: keys.text("git_pillar_base")?.unwrap_or_else(|| "master".into()),
            git_includes: keys.is_on("git_pillar_includes"),
            raise_on_missing: keys.is_on("pillar_raise_on_missing"),
            allow_undefined: keys.is_on("allow_undefined"),
            top_jinja_options: jinja_options(keys, "jinja_env"),
            sls_jinja_options: jinja_options(keys, "jinja_sls_env"),
            ignored_globs: keys.names("file_ignore_glob")?,
            ignored_patterns: keys.names("file_ignore_regex")?,
            unsupported,
            fingerprint,
        })
    }

    /// Fails unless the configuration sets `id`. Salt would work the id out from the names that the master's host has
    /// in DNS, which pillard cannot know.
    pub fn require_master_id(&self) -> Result<(), Diagnostic> {
        if self.is_master_id_set {
            return Ok(());
        }
        let cause = "this reads the master's `id`, which the configuration does not set; set it there, or read `minion_id` for the minion's";
        Err(Diagnostic::new(cause).with_kind(ErrorKind::Config))
    }

    pub fn git_remotes(&self) -> impl Iterator<Item = &GitRemote> {
        self.ext_pillars.iter().flat_map(|entry| &entry.git_remotes)
    }

    /// A path from the configuration, as an absolute one.
    pub fn resolve(&self, path: &str) -> PathBuf {
        resolve(&self.folder, path)
    }

    /// Whether `disable_modules` or `whitelist_modules` hides an execution module or a `module.function`.
    pub fn hides(&self, name: &str) -> bool {
        let module = name.split('.').next().unwrap_or(name);
        // `disable_modules` names files, and some are named otherwise than their modules, as `cmdmod` is for `cmd`.
        let is_its_file = |name: &String| {
            [Some(&**name), name.strip_suffix("mod"), name.strip_prefix("mod_")].contains(&Some(module))
        };
        if self.disabled_modules.iter().any(is_its_file) {
            return true;
        }
        // Once the whitelist names one function of a module, it allows only those that it names.
        let allowed = &self.allowed_modules;
        let names_functions =
            allowed.iter().any(|entry| entry.split_once('.').is_some_and(|(of, _)| of == module));
        let needed = if names_functions { name } else { module };
        !allowed.is_empty() && allowed.iter().all(|entry| entry != needed)
    }

    /// Whether there is an external pillar other than `git`. Only running it can tell which environments it serves.
    pub fn has_opaque_ext_pillar(&self) -> bool {
        self.ext_pillars.iter().any(|entry| entry.name != "git")
    }

    /// Whether `file_ignore_glob` or `file_ignore_regex` hides a folder of this name from SLS globs.
    pub fn ignores_folder(&self, name: &str) -> bool {
        let is_found = |pattern: &String| {
            Regex::new(pattern, Flags::default())
                .and_then(|regex| regex.search(name, 0))
                .is_ok_and(|found| found.is_some())
        };
        self.ignored_globs.iter().any(|pattern| glob::matches(pattern, name))
            || self.ignored_patterns.iter().any(is_found)
    }
}

/// Whether an option is part of the fingerprint. This errs on the wide side, since an option that is named without
/// need only costs a recompile when it is edited.
fn affects_compiles(key: &str) -> bool {
    ["pillar", "jinja", "renderer", "file_ignore", "gpg", "_modules"].iter().any(|word| key.contains(word))
        || [
            "id",
            "file_roots",
            "fileserver_backend",
            "state_top",
            "saltenv",
            "environment",
            "env_order",
            "nodegroups",
            "allow_undefined",
            "use_yamlloader_old",
            "vault",
        ]
        .contains(&key)
}

/// Whether pillard acts on the option as it loads the configuration, so that an sdb address in it cannot wait.
pub(super) fn is_read_at_load(option: &str) -> bool {
    const OPTIONS: &str = "allow_undefined decrypt_pillar decrypt_pillar_default decrypt_pillar_delimiter \
        decrypt_pillar_renderers disable_modules env_order environment exclude_ext_pillar ext_pillar ext_pillar_first \
        extension_modules file_ignore_glob file_ignore_regex file_roots fileserver_backend gpg_decrypt_must_succeed \
        gpg_keydir id jinja_env jinja_lstrip_blocks jinja_sls_env jinja_trim_blocks module_dirs nodegroups pillar \
        pillar_dirs pillar_includes_override_sls pillar_merge_lists pillar_opts pillar_raise_on_missing pillar_roots \
        pillar_source_merging_strategy pillarenv pillarenv_from_saltenv pki_dir render_dirs renderer renderer_blacklist \
        renderer_whitelist root_dir runner_dirs saltenv sdb_dirs ssh_merge_pillar state_top use_yamlloader_old \
        utils_dirs whitelist_modules";
    OPTIONS.split(' ').any(|name| name == option)
}

pub fn host_name() -> String {
    nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned()
}

fn unsupported(keys: Keys) -> Vec<Diagnostic> {
    let problem = "is set, and pillard does not support it; remove it, or leave this site to Salt";
    if !keys.is_on("use_yamlloader_old") {
        return Vec::new();
    }
    vec![keys.error("use_yamlloader_old", problem).with_kind(ErrorKind::Unsupported)]
}

fn roots(keys: Keys, key: &str, folder: &Path) -> Result<IndexMap<String, Vec<PathBuf>>, Diagnostic> {
    let mut roots = IndexMap::new();
    for (env, entry) in keys.mapping(key)?.entries() {
        let Some(paths) = names(&entry.value).filter(|_| entry.value.as_str().is_none()) else {
            let cause =
                format!("the roots of `{env}` are not a list of folders; write `{env}: [/srv/pillar]`");
            return Err(Diagnostic::at(entry.origin.as_ref(), cause));
        };
        roots.insert(env.to_string(), paths.iter().map(|path| resolve(folder, path)).collect());
    }
    Ok(roots)
}

/// What pillar targets look at: the option `pillar` or, in some releases if that is not set, the entries of
/// `ext_pillar`.
fn matched_pillar(keys: Keys, release: SaltRelease) -> Arc<Map> {
    if keys.has("pillar") || !release.matches_ext_pillar_entries() {
        return keys.get("pillar").as_map().cloned().unwrap_or_default();
    }
    // Of two entries with one name, Salt's look-up finds the first, so they are added in reverse.
    let mut entries = Map::default();
    for entry in keys.get("ext_pillar").one_or_many().iter().rev().filter_map(Value::as_map) {
        entries.update(entry);
    }
    Arc::new(entries)
}

/// The option `nodegroups`, which is a mapping or a list of mappings.
fn nodegroups(keys: Keys) -> Result<Arc<Map>, Diagnostic> {
    let Some(items) = keys.get("nodegroups").as_list() else { return keys.mapping("nodegroups") };
    let mut groups = Map::default();
    for item in items {
        groups.update(item.as_map().ok_or_else(|| keys.wrong_type("nodegroups", "a mapping"))?);
    }
    Ok(Arc::new(groups))
}

fn ext_pillars(options: &Map, folder: &Path, release: SaltRelease) -> Result<Vec<ExtPillar>, Diagnostic> {
    let keys = Keys::new(options);
    let malformed = || keys.error("ext_pillar", "is not a list of mappings; write `- cmd_yaml: COMMAND`");
    let entries =
        if keys.is_on("ext_pillar") { keys.get("ext_pillar").as_list().ok_or_else(malformed)? } else { &[] };
    let excluded = keys.names("exclude_ext_pillar")?;
    let mut ext_pillars = Vec::new();
    for entry in entries {
        let entry = entry.as_map().ok_or_else(malformed)?;
        let (name, argument) = entry.entries().next().ok_or_else(malformed)?;
        if entry.len() > 1 {
            let cause =
                "this `ext_pillar` entry names several, and Salt keeps only the last; give each its own `-`";
            return Err(Diagnostic::at(argument.origin.as_ref(), cause));
        }
        let name = name.to_string();
        // The entry `pillard` is how a master that shares this file asks pillard.
        if name != "pillard" && !excluded.contains(&name) {
            let git_remotes =
                if name == "git" { read_remotes(argument, options, folder, release)? } else { Vec::new() };
            ext_pillars.push(ExtPillar {
                name,
                git_remotes,
                argument: argument.value.clone(),
                origin: argument.origin.clone(),
            });
        }
    }
    Ok(ext_pillars)
}

fn jinja_options(keys: Keys, key: &str) -> Arc<Map> {
    let mut options = keys.get(key).as_map().cloned().unwrap_or_default();
    for (old_key, option) in [("jinja_trim_blocks", "trim_blocks"), ("jinja_lstrip_blocks", "lstrip_blocks")]
    {
        if keys.is_on(old_key) {
            Arc::make_mut(&mut options).insert(option, Value::Bool(true));
        }
    }
    options
}
