//! Looks up sdb addresses during a compile: those that a template asks for, and those that were left in the options
//! when the configuration was loaded. A compile gets the value or an error, and never the address itself.

use std::path::Path;
use std::sync::Arc;

use super::python::{Request, needs_python, wire};
use super::{Data, Inputs};
use crate::compiler::{Reader, SdbDriver};
use crate::config::sdb::{self, SdbFailure, UnresolvedAddress, replace_addresses};
use crate::value::{Diagnostic, ErrorKind, Map, Value};

impl Inputs {
    /// What `sdb.get` gives for an address, which is null if the profile has no such key.
    pub fn sdb_value(&self, address: &str) -> Result<Value, Diagnostic> {
        let (name, key) = sdb::split(address).map_err(config_error)?;
        let profile = self.sdb_profile(name)?;
        let driver = driver_of(&profile);
        let found = match driver.as_str() {
            _ if self.modules().has_module("sdb", &driver) => Err(SdbFailure::of_driver(&driver)),
            "env" => Ok(self.process_environment()?.variables.get(key).map(|text| text.as_str().into())),
            "yaml" => sdb::drivers::yaml(key, &profile, &self.settings().folder, |path| self.bytes_at(path)),
            _ => match self.driver_in_sources(&driver) {
                Some(driver) => return driver(self, key, Reader::Minion),
                None => Err(SdbFailure::of_driver(&driver)),
            },
        };
        found.map(Option::unwrap_or_default).map_err(|failure| match failure {
            SdbFailure::NeedsPython(what) => needs_python(what),
            SdbFailure::Refused(cause) => config_error(cause),
        })
    }

    /// Replaces each address in `options` with the value that it has now. An address without a value is an error.
    pub fn with_sdb_values(&self, options: Value) -> Result<Value, Diagnostic> {
        let unresolved = &self.context.files().config.unresolved;
        if unresolved.is_empty() {
            return Ok(options);
        }
        replace_addresses(&options, None, &mut |address, _| {
            // An address that is not listed was put there by a template or an external pillar.
            let Some(UnresolvedAddress { origin, failure }) = unresolved.get(address) else {
                return Ok(address.into());
            };
            let found = match failure {
                SdbFailure::Refused(cause) => Err(config_error(cause.clone())),
                SdbFailure::NeedsPython(what) => match self.resolve_in_source(address) {
                    Err(error) if error.kind == ErrorKind::NeedsPython => self
                        .ask_python(Request { what, operation: "address", arguments: vec![address.into()] })
                        .and_then(|reply| wire::decode(&reply)),
                    found => found,
                },
            };
            found.map_err(|error| error.or_at(origin.as_ref()))
        })
    }

    /// Looks an address of the options up with the driver of a source.
    fn resolve_in_source(&self, address: &str) -> Result<Value, Diagnostic> {
        let (name, key) = sdb::split(address).map_err(config_error)?;
        // The options as they were loaded name the driver, even if the rest of the profile needs Python.
        let profile = sdb::find_profile(&self.context.files().config.options, name).map_err(config_error)?;
        self.replay(&super::InputKey::Key(Data::FunctionOptions, name.into()));
        let driver = self.driver_in_sources(&driver_of(profile)).ok_or_else(|| needs_python(address))?;
        if std::mem::replace(&mut self.state.borrow_mut().is_resolving_address, true) {
            return Err(config_error(format!(
                "the sdb profile `{name}` needs this option to connect; use the driver `env` or `yaml` here"
            )));
        }
        let found = driver(self, key, Reader::Master);
        self.state.borrow_mut().is_resolving_address = false;
        sdb::require_usable(Some(found?), name).map_err(config_error)
    }

    fn sdb_profile(&self, name: &str) -> Result<Arc<Map>, Diagnostic> {
        let mut options = Map::default();
        for option in [name, "pillar"] {
            options.insert(option, self.key(Data::FunctionOptions, option)?.unwrap_or_default());
        }
        sdb::find_profile(&options, name).cloned().map_err(config_error)
    }

    /// The driver of this name that a source adds, unless a custom module replaces it.
    fn driver_in_sources(&self, name: &str) -> Option<SdbDriver> {
        let (_, driver) = self.view().sdb_drivers().iter().find(|(own, _)| *own == name)?;
        Some(*driver).filter(|_| !self.modules().has_module("sdb", name))
    }

    fn bytes_at(&self, path: &Path) -> Result<Option<Arc<[u8]>>, Diagnostic> {
        Ok(self.content(&path.to_string_lossy())?.map(|file| file.shared_bytes()))
    }
}

fn driver_of(profile: &Map) -> String {
    profile.field("driver").map(Value::to_string).unwrap_or_default()
}

fn config_error(cause: String) -> Diagnostic {
    Diagnostic::new(cause).with_kind(ErrorKind::Config)
}
