//! Salt's algorithm for pillar, as a pure function of a [`CompileContext`].
//!
//! A context holds a minion's grains, the environments that it asks for, and a [`View`] of the sources. [`compile`]
//! reads the top files, matches their targets, renders and merges the SLS files, and then the external pillars.
//! Besides the pillar it returns its [`Dependencies`]: all that it read, with a fingerprint of each answer. The
//! pillar is valid for as long as each of them gets the same answer.
//!
//! The compiler does no I/O. It opens no file or socket, starts no process and reads no clock. Whatever it needs
//! from outside it describes with a [`Key`], and the view answers. `tests/architecture.rs` and clippy enforce this.
//!
//! | Module | Its job |
//! |---|---|
//! | `pillar` | Top files, includes, merging and external pillars |
//! | `matchers` | Whether a target matches a minion |
//! | `render` | One file's text to data, and the memo that shares the result between minions |
//! | `schemas` | Whether the finished pillar satisfies the site's JSON Schemas |
//! | `functions`, `filters` | `salt[...]`, and the filters that need a source |
//! | `inputs` | Passes each read on to the context, and records it as a dependency |
//! | `view`, `keys` | The trait through which the compiler reads, and what it asks pillard's own sources |
#![forbid(clippy::disallowed_methods)]

mod filters;
pub mod functions;
pub mod inputs;
pub mod keys;
pub mod matchers;
pub mod modules;
pub mod pillar;
pub mod render;
mod schemas;
mod view;

pub use self::inputs::{CompileContext, Dependencies};
pub use self::pillar::{Compiled, Refusal, compile, compile_traced, new_renderer};
pub use self::schemas::FILE_NAME as SCHEMAS_FILE;
pub use self::view::{ExtPillarFunction, Key, LookedUp, LookupKey, Reader, SdbDriver, SiteFiles, View};
