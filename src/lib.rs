//! pillard compiles SaltStack pillar and serves it over HTTP, never stale.
//!
//! The product is the `pillard` command. This library is its inside, open to the tests and the
//! fuzz targets, and not a stable interface. `docs/design/architecture.md` has the map and the invariants.

pub mod auth;
pub mod cache;
pub mod cli;
pub mod client;
pub mod cluster;
pub mod compiler;
pub mod config;
#[cfg(test)]
mod generated_docs;
pub mod http;
pub mod inspect;
pub mod jinja;
pub mod limits;
pub mod log_throttle;
pub mod pattern;
pub mod private_files;
pub mod process;
pub mod scheduler;
pub mod service;
pub mod sources;
pub mod tree;
pub mod value;
