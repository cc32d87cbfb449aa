//! Tests of the built `pillard`, used as an operator would: real files, real inotify, real HTTP.

mod access;
mod command_line;
mod configuration;
mod crowding;
mod example;
mod external;
mod failures;
mod freshness;
mod git;
mod gpg;
mod grains;
mod limits;
mod messages;
mod model;
mod paths;
mod python;
mod random_edits;
mod recompiling;
mod routes;
mod schema;
mod stopping;
mod support;
mod unprivileged;
mod volatile;
