//! The sdb addresses that loading the configuration has left in the options. A compile never gets their text.

use super::Inputs;
use super::python::{Request, wire};
use crate::config::{Failure, Unanswered, replace_addresses};
use crate::value::{Diagnostic, ErrorKind, Value};

impl Inputs {
    /// A part of the options, with what Python now gives for each address in it. One without a value is an error.
    pub fn with_sdb_values(&self, options: Value) -> Result<Value, Diagnostic> {
        let unresolved = &self.context.files().config.unresolved;
        if unresolved.is_empty() {
            return Ok(options);
        }
        replace_addresses(&options, None, &mut |address, _| {
            // An address that is not listed was put there by a template or an external pillar.
            let Some(Unanswered { origin, failure }) = unresolved.get(address) else {
                return Ok(address.into());
            };
            let found = match failure {
                Failure::Refused(cause) => Err(Diagnostic::new(cause.as_str()).with_kind(ErrorKind::Config)),
                Failure::NeedsPython(what) => self
                    .ask_python(Request { what, operation: "address", arguments: vec![address.into()] })
                    .and_then(|reply| wire::decode(&reply)),
            };
            found.map_err(|error| error.or_at(origin.as_ref()))
        })
    }
}
