//! What an earlier release stored opens whole.
//!
//! `version-1.tar.gz` was written by the build of commit fea8804, and must not be made again by a later one. It
//! has a site whose only remote does not exist, so each pillar has to come from the stored mirror:
//!
//! - `cache/` is the `cache_dir` of a server that ran alone, and `client/` that of `pillard get web1`;
//! - `replica/` is the `cache_dir` of a replica, and `valkey.json` the commands that restore its Valkey;
//! - `tokens.json` has a token of each role, and `revoked` names the one of `web2`.
//!
//! `web1` reported the systems Alpine, Debian and Rocky in that order, and `web2` Suse. `gone` was deleted.

use std::process::Command;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{Run, Server, Site, Valkey, bearer, eventually, repository};

const ETAG: &str = r#""7697e22c59ee788bdcff6001903b7bc3""#;

fn unpacked() -> Site {
    let site = Site::new(&[]);
    // With `--touch`, the mirror counts as fetched just now.
    let mut tar = Command::new("tar");
    tar.args(["--extract", "--touch", "--no-same-owner", "--file"]);
    tar.arg(repository("tests/service/upgrade/version-1.tar.gz"));
    assert_eq!(Run::of(tar.current_dir(site.path(""))).code, Some(0));
    site.write("master.d/keys.conf", "pillard: {minion_keys: keys}");
    site.write("keys/web1", "the key of web1");
    site
}

fn token(site: &Site, name: &str) -> String {
    serde_json::from_str::<Value>(&site.read("tokens.json")).unwrap()[name].as_str().unwrap().into()
}

fn assert_whole(site: &Site, server: &Server) {
    let own = token(site, "minion:web1");
    let latest = server.get_as(&own, "/minions/web1/pillar");
    assert_eq!((latest.json(), latest.header("etag")), (json!({"os": "Rocky"}), ETAG));
    for os in ["Alpine", "Debian"] {
        let digest = hex::encode(Sha256::digest(format!(r#"{{"os": "{os}"}}"#)));
        let headers = [("authorization", &*bearer(&own)), ("grains-digest", &digest)];
        assert_eq!(server.request("GET", "/minions/web1/pillar", &headers, b"").json(), json!({"os": os}));
    }
    assert_eq!(
        server.get_as(&token(site, "master:salt"), "/minions/web2/pillar").json(),
        json!({"os": "Suse"})
    );
    server.get_as(&token(site, "minion:web2"), "/minions/web2/pillar").problem(401, "unauthenticated");
    assert_eq!(server.get_as(&token(site, "operator:ops"), "/minions").json()["total"], 2);
}

fn assert_the_grains_go_with_the_key(site: &Site, start: impl Fn() -> Server) {
    site.write("keys/web1", "a new machine's key");
    start().get_as(&token(site, "master:salt"), "/minions/web1/pillar").problem(409, "grains-required");
}

#[test]
fn a_cache_folder_and_tokens_of_version_1_open_whole() {
    let site = unpacked();
    let server = site.serve();
    assert_whole(&site, &server);
    let mut get = site.pillard(&["get", "--server", &server.address, "--cache-dir", "client", "web1"]);
    assert_eq!(Run::of(get.env("PILLARD_TOKEN", token(&site, "minion:web1"))).json(), json!({"os": "Rocky"}));
    assert_eq!(server.metric(r#"pillard_reads_total{outcome="not-modified"}"#), 1.0);

    let files = ["55e158eb6958fbba278dbb7311a8ea37", "42bdecabe18b5599f61befb729c751b2"];
    eventually(|| {
        files.iter().all(|name| site.read(&format!("cache/grains/{name}.json")).contains(r#""version":2"#))
    });
    drop(server);
    assert_whole(&site, &site.serve());
    assert_the_grains_go_with_the_key(&site, || site.serve());
}

#[test]
fn a_valkey_of_version_1_opens_whole() {
    // It was filled by another server process, as after a restart from an append-only file.
    let (site, valkey) = (unpacked(), Valkey::start_with(&["--appendonly", "yes"]));
    for command in serde_json::from_str::<Vec<Vec<String>>>(&site.read("valkey.json")).unwrap() {
        valkey.run(&Vec::from_iter(command.iter().map(String::as_str)));
    }
    let start = || site.replica("replica", &valkey.url());
    let server = start();
    assert_whole(&site, &server);
    eventually(|| valkey.query::<bool>(&["HEXISTS", "pillard:v1:state", "owner:web1"]).unwrap());
    drop(server);
    assert_whole(&site, &start());
    assert_the_grains_go_with_the_key(&site, start);
}
