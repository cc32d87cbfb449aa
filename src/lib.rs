//! pillard compiles SaltStack pillar and serves it over HTTP, never stale.
//!
//! The product is the `pillard` command. This library is its inside, open to the tests and the
//! fuzz targets, and not a stable interface. `docs/architecture.md` has the map and the invariants.

pub mod auth;
pub mod cli;
pub mod client;
pub mod cluster;
pub mod config;
pub mod fleet;
#[cfg(test)]
mod generated_docs;
pub mod http;
pub mod inputs;
pub mod inspect;
pub mod meter;
pub mod pattern;
pub mod pillar;
pub mod render;
pub mod source;
pub mod target;
pub mod value;
