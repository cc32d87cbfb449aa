//! Sockets, TLS and HTTP/1. Each connection is one task, which hands its requests to `middleware`.
//!
//! `server` accepts connections and shuts down. `connections` closes those whose client is too slow, or whose place
//! is needed. `http1` runs hyper on one of them, and parks it while its answer is far away.

pub mod connections;
pub mod http1;
pub mod listener;
mod peer;
mod rewind;
pub mod server;
