//! `sdb://PROFILE/KEY` addresses in the configuration, which Salt replaces with their values as it loads it.
//!
//! The drivers `env` and `yaml` are built in, and their addresses are replaced at each load. Files are read through
//! the [`Disk`], so an edit of one loads the configuration again.
//!
//! Any other address stays in the options and is listed in [`UnresolvedAddresses`]. A compile that reads it asks Vault
//! or Python, or is refused, so an address that no pillar reads does no harm. The exceptions are the options that pillard
//! needs before any compile, for which see [`Resolver::require`].

pub mod drivers;
mod python;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;

use super::files::Disk;
use super::keys::Keys;
use super::service::Python;
use super::{SaltRelease, derived, files, salt_defaults};
use crate::value::{Diagnostic, Entry, ExactHash, Fingerprint, List, Map, Origin, Value};

const SCHEME: &str = "sdb://";

/// A profile may hold addresses of other profiles, which can lead in a circle.
const MAX_NESTED_PROFILES: usize = 4;

/// The addresses that are still in the options, and why.
pub type UnresolvedAddresses = BTreeMap<String, UnresolvedAddress>;

/// What Python gave for each address and profile. As in Salt, these are kept until the process ends.
pub(super) type PythonSdbValues = HashMap<Fingerprint, Value>;

/// Where an address was first found, and why it has no value yet.
#[derive(Clone, Debug, Hash)]
pub struct UnresolvedAddress {
    pub origin: Option<Origin>,
    pub failure: SdbFailure,
}

#[derive(Clone, Debug, Hash)]
pub enum SdbFailure {
    /// What the profile needs Python for, such as ``the sdb driver `consul` ``.
    NeedsPython(String),
    /// The address has no usable value. The text gives the cause and a hint.
    Refused(String),
}

pub(super) struct Resolver<'a, D> {
    /// The options as they were written, among which are the profiles.
    pub options: &'a Map,
    /// The folder of the configuration file, where relative paths start.
    pub folder: &'a Path,
    pub disk: &'a mut D,
    pub variable: &'a dyn Fn(&str) -> Option<String>,
    pub unresolved: UnresolvedAddresses,
    pub python_sdb_values: PythonSdbValues,
}

impl<D: Disk> Resolver<'_, D> {
    /// Replaces the addresses of the built-in drivers, and notes the others.
    pub fn resolve(&mut self, entry: &Entry) -> Result<Entry, Diagnostic> {
        let value = replace_addresses(&entry.value, entry.origin.as_ref(), &mut |address, origin| {
            let failure = match self.look_up(address, 0) {
                Ok(value) => return Ok::<_, Diagnostic>(value),
                Err(failure) => failure,
            };
            self.unresolved
                .entry(address.into())
                .or_insert(UnresolvedAddress { origin: origin.cloned(), failure });
            Ok(address.into())
        })?;
        Ok(Entry { value, origin: entry.origin.clone() })
    }

    /// Replaces the addresses that [`Resolver::resolve`] has left, or fails.
    ///
    /// What Python gives here is not asked for again. So `python` is passed only for options whose old value can make
    /// pillard fail, but cannot make it serve an old pillar. Otherwise it is an `Err` with a hint for the message.
    pub fn require(
        &mut self,
        value: &Value,
        origin: Option<&Origin>,
        python: Result<&Python, &str>,
    ) -> Result<Value, Diagnostic> {
        replace_addresses(value, origin, &mut |address, origin| {
            let found = match (self.look_up(address, 0), python) {
                (Ok(found), _) => Ok(found),
                (Err(SdbFailure::Refused(cause)), _) => Err(cause),
                (Err(SdbFailure::NeedsPython(what)), Err(hint)) => Err(format!("{what} {hint}")),
                (Err(SdbFailure::NeedsPython(_)), Ok(python)) => self.ask_python(python, address),
            };
            found.map_err(|cause| Diagnostic::at(origin, cause))
        })
    }

    fn ask_python(&mut self, python: &Python, address: &str) -> Result<Value, String> {
        let (name, _) = split(address)?;
        let profile = self.profile(name, 0)?;
        let key = Fingerprint::of((address, ExactHash(&profile.clone().into())));
        if let Some(known) = self.python_sdb_values.get(&key) {
            return Ok(known.clone());
        }
        let mut options = self.options.clone();
        options.insert(name, profile.into());
        let synced = self.extension_modules()?;
        let found = python::look_up(python, options, self.folder, &synced, address)
            .map_err(|cause| format!("the sdb profile `{name}` failed in Python: {cause}"))?;
        let value = require_usable(Some(found), name)?;
        self.python_sdb_values.insert(key, value.clone());
        Ok(value)
    }

    /// The folder of the synced modules, which is needed here before the settings have been read.
    fn extension_modules(&mut self) -> Result<PathBuf, String> {
        let raw = self.options;
        let mut written = Map::default();
        for name in ["extension_modules", "root_dir"] {
            if let Some(entry) = raw.entry(name) {
                written.insert(name, self.resolve(entry).map_err(|error| error.cause)?.value);
            }
        }
        // Each release has the same default.
        let mut options = Map::clone(&salt_defaults(SaltRelease::default()));
        options.update(&written);
        derived::derive(&mut options, &written);
        let path = Keys::new(&options).text("extension_modules").map_err(|error| error.cause)?;
        Ok(path.map(|path| files::resolve(self.folder, &path)).unwrap_or_default())
    }

    /// Looks an address up with a built-in driver. `depth` counts the profiles whose own addresses led here.
    fn look_up(&mut self, address: &str, depth: usize) -> Result<Value, SdbFailure> {
        let (name, key) = split(address)?;
        let profile = self.profile(name, depth)?;
        let found = match profile.field("driver").map(Value::to_string).unwrap_or_default().as_str() {
            "env" => drivers::env(key, self.variable),
            "yaml" if holds_address(&profile.clone().into()) => {
                return Err(SdbFailure::NeedsPython(format!("an address in the sdb profile `{name}`")));
            }
            "yaml" => drivers::yaml(key, &profile, self.folder, |path| self.disk.read(path))?,
            driver => return Err(SdbFailure::of_driver(driver)),
        };
        Ok(require_usable(found, name)?)
    }

    /// A profile, with those of its own addresses replaced that need no Python.
    fn profile(&mut self, name: &str, depth: usize) -> Result<Map, String> {
        let profile = Value::Map(find_profile(self.options, name)?.clone());
        if depth == MAX_NESTED_PROFILES {
            return Err(format!(
                "the sdb profile `{name}` leads back to itself, or is in a chain of more than {MAX_NESTED_PROFILES} \
                 profiles; write its settings out"
            ));
        }
        let resolved =
            replace_addresses(&profile, None, &mut |address, _| match self.look_up(address, depth + 1) {
                Ok(value) => Ok(value),
                Err(SdbFailure::NeedsPython(_)) => Ok(address.into()),
                Err(SdbFailure::Refused(cause)) => Err(cause),
            })?;
        Ok(resolved.as_map().map(|keys| Map::clone(keys)).unwrap_or_default())
    }
}

impl SdbFailure {
    pub fn of_driver(name: &str) -> Self {
        Self::NeedsPython(format!("the sdb driver `{name}`"))
    }
}

impl From<String> for SdbFailure {
    fn from(cause: String) -> Self {
        Self::Refused(cause)
    }
}

/// The profile of this name, which is an option or a key of the option `pillar`.
pub fn find_profile<'a>(options: &'a Map, name: &str) -> Result<&'a Arc<Map>, String> {
    let in_pillar_option = || options.field("pillar")?.as_map()?.field(name);
    let profile = options.field(name).filter(|it| it.is_truthy()).or_else(in_pillar_option);
    profile.and_then(Value::as_map).filter(|keys| keys.field("driver").is_some()).ok_or_else(|| {
        format!(
            "an sdb address names the profile `{name}`, which the configuration lacks; add `{name}:` with its `driver`"
        )
    })
}

/// The profile's name and the key.
pub fn split(address: &str) -> Result<(&str, &str), String> {
    let parts = address.strip_prefix(SCHEME).and_then(|rest| rest.split_once('/'));
    let parts = parts.filter(|(_, key)| !key.is_empty());
    parts.ok_or_else(|| "an sdb address has no key; write it as `sdb://PROFILE/KEY`".into())
}

/// Refuses a value that is missing or holds another address. Salt would go on with None, or with that address, in
/// place of the value.
pub fn require_usable(found: Option<Value>, profile: &str) -> Result<Value, String> {
    match found {
        None | Some(Value::Null) => Err(format!(
            "the sdb profile `{profile}` has no value for this address; set one where pillard can read it, or correct the key"
        )),
        Some(value) if holds_address(&value) => Err(format!(
            "the sdb profile `{profile}` gives another address, which Salt does not follow; store the value"
        )),
        Some(value) => Ok(value),
    }
}

pub(super) fn holds_address(value: &Value) -> bool {
    match value {
        Value::List(list) => list.items.iter().any(holds_address),
        Value::Map(map) => map.iter().any(|(_, value)| holds_address(value)),
        scalar => scalar.as_str().is_some_and(|text| text.starts_with(SCHEME)),
    }
}

/// Puts what `replace` gives in place of each address. It is told the address and the place of the nearest key.
pub fn replace_addresses<E>(
    value: &Value,
    origin: Option<&Origin>,
    replace: &mut impl FnMut(&str, Option<&Origin>) -> Result<Value, E>,
) -> Result<Value, E> {
    match value {
        _ if !holds_address(value) => Ok(value.clone()),
        Value::List(list) => {
            let items = list.items.iter().map(|item| replace_addresses(item, origin, replace));
            let items = items.collect::<Result<_, _>>()?;
            Ok(Value::List(Arc::new(List { items, aggregate: list.aggregate, is_tuple: list.is_tuple })))
        }
        Value::Map(map) => {
            let mut replaced = Map::clone(map);
            for (key, entry) in map.entries() {
                let value = replace_addresses(&entry.value, entry.origin.as_ref().or(origin), replace)?;
                replaced.insert_entry(key.clone(), Entry { value, origin: entry.origin.clone() });
            }
            Ok(replaced.into())
        }
        address => replace(&address.to_string(), origin),
    }
}
