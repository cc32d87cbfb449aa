//! Looks up the sdb addresses that were left in the options when the configuration was loaded. A compile gets the
//! value or an error, and never the address itself.

use super::Inputs;
use super::python::{Request, wire};
use crate::config::{SdbFailure, UnresolvedAddress, replace_addresses};
use crate::value::{Diagnostic, ErrorKind, Value};

impl Inputs {
    /// Replaces each address in `options` with the value that Python gives for it now. An address without a value is
    /// an error.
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
                SdbFailure::Refused(cause) => {
                    Err(Diagnostic::new(cause.as_str()).with_kind(ErrorKind::Config))
                }
                SdbFailure::NeedsPython(what) => self
                    .ask_python(Request { what, operation: "address", arguments: vec![address.into()] })
                    .and_then(|reply| wire::decode(&reply)),
            };
            found.map_err(|error| error.or_at(origin.as_ref()))
        })
    }
}
