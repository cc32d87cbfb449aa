//! What a template needs from the program that renders it.

use std::rc::Rc;
use std::sync::Arc;

use super::python::{Args, Error, Obj, Result};
use crate::config::SaltRelease;
use crate::tree::File;

pub trait Host {
    /// Some filters differ between Salt's releases.
    fn release(&self) -> SaltRelease;

    /// Whether this is plain Jinja, without Salt's options, its relative imports and most of its filters.
    fn is_plain(&self) -> bool;

    /// A variable that is worked out only when the template reads it.
    fn late_variable(&self, name: &str) -> Result<Option<Obj>>;

    /// The file that an `import` or an `include` names.
    fn read_template(&self, path: &str) -> Result<Option<Arc<File>>>;

    /// The error for a template that does not exist. It says where the template was looked for.
    fn template_not_found(&self, name: &str) -> Error;

    /// Whether the host has this filter. The answer must not vary, because parsed templates are shared.
    fn has_filter(&self, name: &str) -> bool;

    fn apply_filter(self: Rc<Self>, name: &str, value: Obj, args: Args) -> Result<Obj>;
}
