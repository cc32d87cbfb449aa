//! The interface through which a template reaches the compiler. It keeps all I/O out of `jinja`, and lets the
//! compiler record what a render depends on.

use std::rc::Rc;
use std::sync::Arc;

use super::python::{Args, Error, Obj, Result};
use crate::config::SaltRelease;
use crate::tree::File;

pub trait Host {
    /// The release of Salt to imitate. Some filters differ between releases.
    fn release(&self) -> SaltRelease;

    /// Whether this is plain Jinja, without Salt's options, its relative imports and most of its filters.
    fn is_plain(&self) -> bool;

    /// Looks up a variable that is computed only when the template reads it, so that a render that does not read it
    /// does not depend on it.
    fn late_variable(&self, name: &str) -> Result<Option<Obj>>;

    /// Reads the file that an `import` or an `include` names. Returns `None` if it does not exist.
    fn read_template(&self, path: &str) -> Result<Option<Arc<File>>>;

    /// The error for a template that does not exist. It says where the template was looked for.
    fn template_not_found(&self, name: &str) -> Error;

    /// Whether the host has this filter. The answer must not vary, because parsed templates are shared.
    fn has_filter(&self, name: &str) -> bool;

    fn apply_filter(self: Rc<Self>, name: &str, value: Obj, args: Args) -> Result<Obj>;
}
