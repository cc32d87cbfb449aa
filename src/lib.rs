//! pillard compiles SaltStack pillar and serves it over HTTP, never stale.
//!
//! The product is the `pillard` command. This library is its inside, open to the tests and the
//! benchmarks, and not a stable interface. `docs/architecture.md` has the map and the invariants.

pub mod cli;
pub mod config;
pub mod fleet;
pub mod http;
mod inputs;
mod pattern;
mod pillar;
mod render;
pub mod source;
mod target;
pub mod value;
