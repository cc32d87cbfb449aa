//! Reads the options that the configuration's files set, and replaces the sdb addresses in them.
//!
//! The order matters. The built-in drivers go first for pillard's own keys, since those say which Python to use.
//! Python then looks up the rest of those keys, and last come Salt's options. An address in an option that is not
//! needed before a compile may stay unresolved.

use std::path::{Path, PathBuf};

use super::files::Disk;
use super::keys::Keys;
use super::sdb::{PythonSdbValues, Resolver, UnresolvedAddresses};
use super::service::Python;
use super::{Site, Task, files, own_keys, settings};
use crate::value::{Diagnostic, Entry, Map, Value};

const SET_PYTHON: &str = "needs Python; set `python` under `pillard:` to a Python that has Salt, such as /opt/saltstack/salt/bin/python3";
const USE_WATCHED_DRIVER: &str = "cannot be watched, and this option decides how pillars compile; write the value out, or use the driver `yaml`";

pub(super) struct WrittenConfig {
    /// Salt's options, without the `pillard:` section.
    pub options: Map,
    /// The `pillard:` section. A key that the task does not use, or that a variable overrides, still has its
    /// addresses.
    pub own_section: Option<Entry>,
    pub file: Option<PathBuf>,
    pub folder: PathBuf,
    pub unresolved: UnresolvedAddresses,
    pub python_sdb_values: PythonSdbValues,
}

impl WrittenConfig {
    pub fn read(
        site: &Site,
        task: Task,
        disk: &mut impl Disk,
        variable: &dyn Fn(&str) -> Option<String>,
        python_sdb_values: PythonSdbValues,
    ) -> Result<Self, Diagnostic> {
        let (mut raw, file) = match site {
            Site::MasterConfig(path) => (files::read_with_includes(path, disk)?, Some(path.clone())),
            Site::Root(root) => {
                let roots = Map::from_iter([("base", vec![Value::from(&*root.to_string_lossy())].into())]);
                (Map::from_iter([("pillar_roots", roots.into())]), None)
            }
        };
        let folder = file.as_deref().and_then(Path::parent).unwrap_or(Path::new("/")).to_owned();
        let own_section = raw.remove("pillard");
        // The Salt extension's settings hold a master's token, which `pillar_opts` would give to every minion.
        raw.remove("pillard_client");

        let unresolved = UnresolvedAddresses::new();
        let mut sdb =
            Resolver { options: &raw, folder: &folder, disk, variable, unresolved, python_sdb_values };
        let is_needed = |key: &str| task.uses(key) && !own_keys::is_overridden(key, variable);
        let own_section = replace_keys(own_section, is_needed, |entry| Ok(sdb.resolve(entry)?.value))?;
        let own = own_keys::gather(own_section.as_ref(), task, variable)?;
        let python = Python::read(Keys::new(&own), &folder)?;
        let python = python.as_ref().ok_or(SET_PYTHON);
        let own_section = replace_keys(own_section, is_needed, |entry| {
            sdb.require(&entry.value, entry.origin.as_ref(), python)
        })?;
        let options = match task {
            Task::Serve | Task::Compile => resolve_options(&mut sdb, python)?,
            // A command that only needs pillard's keys works without git's password.
            Task::SignToken | Task::RevokeToken => Map::default(),
        };
        let Resolver { unresolved, python_sdb_values, .. } = sdb;
        Ok(Self { options, own_section, file, folder, unresolved, python_sdb_values })
    }
}

/// The section, with the values that `replace` gives for the needed keys.
fn replace_keys(
    section: Option<Entry>,
    is_needed: impl Fn(&str) -> bool,
    mut replace: impl FnMut(&Entry) -> Result<Value, Diagnostic>,
) -> Result<Option<Entry>, Diagnostic> {
    let Some(Entry { value: Value::Map(keys), origin }) = section else { return Ok(section) };
    let mut replaced = Map::clone(&keys);
    for (key, entry) in keys.entries().filter(|(key, _)| is_needed(&key.to_string())) {
        replaced.insert_entry(key.clone(), Entry { value: replace(entry)?, origin: entry.origin.clone() });
    }
    Ok(Some(Entry { value: replaced.into(), origin }))
}

/// Replaces the addresses in Salt's options. Only those for git may be looked up in Python here, because a stale
/// password makes a fetch fail, while a stale value of another option would give a stale pillar.
fn resolve_options(sdb: &mut Resolver<impl Disk>, python: Result<&Python, &str>) -> Result<Map, Diagnostic> {
    let raw = sdb.options;
    let is_git = |item: &Value| item.as_map().is_some_and(|entry| entry.field("git").is_some());
    let has_git = Keys::new(raw).get("ext_pillar").one_or_many().iter().any(is_git);
    let mut options = Map::default();
    for (name, entry) in raw.entries() {
        let Entry { value, origin } = sdb.resolve(entry)?;
        let place = origin.as_ref();
        let value = match (name.as_str().unwrap_or_default(), value.as_list()) {
            // The arguments of other external pillars are resolved when a compile reaches them.
            ("ext_pillar", Some(items)) => {
                let for_git = |item: &Value| {
                    if is_git(item) { sdb.require(item, place, python) } else { Ok(item.clone()) }
                };
                items.iter().map(for_git).collect::<Result<Vec<_>, _>>()?.into()
            }
            (name, _) if has_git && name.starts_with("git_pillar_") => sdb.require(&value, place, python)?,
            (name, _) if settings::is_read_at_load(name) => {
                sdb.require(&value, place, Err(USE_WATCHED_DRIVER))?
            }
            _ => value,
        };
        options.insert_entry(name.clone(), Entry { value, origin });
    }
    Ok(options)
}
