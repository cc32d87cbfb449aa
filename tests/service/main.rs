//! Tests of the built `pillard`, used as an operator would: real files, real inotify, real HTTP.

mod command_line;
mod configuration;
mod example;
mod external;
mod failures;
mod freshness;
mod git;
mod gpg;
mod grains;
mod limits;
mod messages;
mod paths;
mod python;
mod random_edits;
mod recompiling;
mod routes;
mod support;
mod unprivileged;
mod volatile;
