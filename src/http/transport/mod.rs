//! Sockets, TLS and HTTP/1. Each connection is one task, which hands its requests to `middleware`.
//!
//! `server` accepts connections and shuts down. `connections` closes those whose client is too slow, and the quietest
//! ones when there are too many. `http1` runs hyper on one connection, and parks it while it waits.

pub mod connections;
pub mod http1;
pub mod listener;
mod peer;
mod rewind;
pub mod server;
pub mod workers;
