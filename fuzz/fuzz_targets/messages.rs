//! What other programs send: webhooks, tokens, ids, environments, Python's replies and command lines.
#![no_main]

use std::path::{Component, Path};

use axum::http::HeaderMap;
use pillard::auth::revocation;
use pillard::compiler::inputs::Environments;
use pillard::compiler::inputs::python::wire;
use pillard::compiler::keys::Program;
use pillard::http::bitbucket;
use pillard::http::payload::{Payload, json_in};
use pillard::sources::git::is_same_repository;
use pillard::value::{MinionId, json};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let urls = Payload::parse(&json_in(text.as_bytes()), &HeaderMap::new()).map(|payload| payload.urls);
    urls.iter().flatten().for_each(|url| _ = is_same_repository("git@example.com:ops/pillar.git", url));
    _ = bitbucket::parse(text.as_bytes(), &["git@example.com:ops/pillar.git".into()]);
    let (configured, announced) = pillard_fuzz::two_parts(text);
    _ = (is_same_repository(configured, announced), revocation::id_of(text), Program::from_line(text));
    _ = json::load(text, &|_| None).map(|reply| wire::decode(&reply));
    if text.parse::<MinionId>().is_ok() || Environments::new(Some(text), None).is_ok() {
        assert!(Path::new(text).components().all(|step| matches!(step, Component::Normal(_))));
    }
});
