//! Replicas that share reported grains through a real Valkey. Those that share pushes are in `git/replicas.rs`.

mod faults;
mod settings;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::events::follow;
use crate::support::{Reply, Server, Site, Valkey};

/// `web1` and `web2` have only what they report, and `db1` needs no report.
fn site() -> Site {
    Site::new(&[
        ("pillar/top.sls", "base: {'*': [main]}"),
        ("pillar/main.sls", "secret: marker-value\nn: {{ grains.get('n', 'none') }}"),
        ("inventory.yaml", "{web1: {}, web2: {}, db1: {n: declared}}"),
    ])
    .configure("pillard: {inventory: inventory.yaml}")
}

fn grains(n: u64) -> String {
    json!({"n": n}).to_string()
}

#[track_caller]
fn report(server: &Server, n: u64) {
    let reply = server.report("web1", &grains(n));
    assert_eq!(reply.status, 204, "{}", reply.text());
}

#[track_caller]
fn read(server: &Server) -> serde_json::Value {
    server.pillar("web1").json()["n"].clone()
}

fn read_from(server: &Server, n: u64) -> Reply {
    let digest = hex::encode(Sha256::digest(grains(n)));
    server.request("GET", "/minions/web1/pillar?key=n", &[("grains-digest", &digest)], b"")
}

#[test]
fn a_report_to_one_replica_shows_on_the_other_at_once_with_the_same_etag() {
    let (site, valkey) = (site(), Valkey::start());
    let replicas = ["a", "b"].map(|name| site.replica(name, &valkey.url()));
    for n in 0..200 {
        let (told, other) = (&replicas[n as usize % 2], &replicas[(n as usize + 1) % 2]);
        // Going back to a report that is still kept makes it the latest again.
        report(told, n % 3);
        let reply = other.pillar("web1");
        assert_eq!(reply.json()["n"], n % 3);
        assert_eq!(reply.header("etag"), told.pillar("web1").header("etag"));
    }
}

#[test]
fn readers_beside_a_stream_of_reports_never_go_back() {
    let (site, valkey, acknowledged) = (site(), Valkey::start(), AtomicU64::new(0));
    let replicas = ["a", "b", "c"].map(|name| site.replica(name, &valkey.url()));
    report(&replicas[0], 0);
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for n in 1..=500 {
                report(&replicas[n as usize % 2], n);
                acknowledged.store(n, SeqCst);
            }
        });
        let writer = std::sync::Arc::new(writer);
        for replica in replicas.iter().chain(&replicas) {
            let (writer, acknowledged) = (writer.clone(), &acknowledged);
            scope.spawn(move || {
                while !writer.is_finished() {
                    let least = acknowledged.load(SeqCst);
                    assert!(read(replica).as_u64().unwrap() >= least);
                }
            });
        }
    });
}

#[test]
fn a_new_replica_has_the_last_four_reports_and_every_minion() {
    let (site, valkey) = (site(), Valkey::start());
    let first = site.replica("a", &valkey.url());
    (0..5).for_each(|n| report(&first, n));
    // More than one page of changes.
    (0..1100).for_each(|n| assert_eq!(first.report(&format!("other{n}"), &grains(n)).status, 204));
    drop(first);
    let second = site.replica("b", &valkey.url());
    assert_eq!(second.pillar("other1099").json()["n"], 1099);
    assert_eq!(second.get("/minions").json()["total"], 1103);
    assert_eq!(second.get("/minions/web1/grains").json(), json!({"id": "web1", "n": 4}));
    (1..5).for_each(|n| assert_eq!(read_from(&second, n).json(), n));
    read_from(&second, 0).problem(409, "grains-required");
}

#[test]
fn a_minion_deleted_on_one_replica_is_gone_from_the_other_and_from_valkey() {
    let (site, valkey) = (site(), Valkey::start());
    let [a, b] = ["a", "b"].map(|name| site.replica(name, &valkey.url()));
    assert_eq!(a.report("gone", r#"{"n": "marker-grain"}"#).status, 204);
    assert_eq!(b.get("/minions?target=G@n:marker-grain").json()["minions"][0]["id"], "gone");
    assert_eq!(b.request("DELETE", "/minions/gone", &[], b"").status, 204);
    a.pillar("gone").problem(409, "grains-required");
    assert_eq!(a.get("/minions").json()["total"], 3);
    assert!(!stored(&valkey).contains("marker-grain"));
}

#[test]
fn waiters_and_followers_hear_of_a_report_to_another_replica() {
    let (site, valkey) = (site(), Valkey::start());
    let [a, b] = ["a", "b"].map(|name| site.replica(name, &valkey.url()));
    report(&a, 0);
    let (waiting, mut events) = (b.wait("", "/minions/web1/pillar?key=n"), follow(&b, ""));
    b.await_waiters("", 1);
    report(&a, 1);
    assert_eq!(waiting.answer().json(), 1);
    assert_eq!(events.next(), Some(("changed".into(), json!({"id": "web1"}))));
}

#[test]
fn valkey_holds_versioned_keys_and_no_pillar_value() {
    let (site, valkey) = (site(), Valkey::start());
    let server = site.replica("a", &valkey.url());
    report(&server, 1);
    let etag = server.pillar("web1").header("etag").trim_matches('"').to_owned();
    let mut keys: Vec<String> = valkey.query(&["KEYS", "*"]).unwrap();
    keys.sort();
    assert_eq!(keys, ["pillard:v1:changes", "pillard:v1:state"]);
    let stored = stored(&valkey);
    assert!(stored.contains(&grains(1)) && !stored.contains("marker-value") && !stored.contains(&etag));
}

#[test]
fn the_stored_reports_of_a_server_that_ran_alone_move_into_valkey() {
    let (site, valkey) = (site(), Valkey::start());
    let alone = site.serve();
    (1..=2).for_each(|n| report(&alone, n));
    assert_eq!(alone.report("web2", &grains(1)).status, 204);
    alone.stop();
    let other = site.replica("other", &valkey.url());
    assert_eq!(other.report("web2", &grains(7)).status, 204);

    let joined = site.replica("cache", &valkey.url());
    for replica in [&joined, &other] {
        assert_eq!((read(replica), read_from(replica, 1).json()), (json!(2), json!(1)));
        assert_eq!(replica.pillar("web2").json()["n"], 7);
    }
    // They would be stale, were it to run alone again.
    assert_eq!(site.path("cache/grains").read_dir().unwrap().count(), 0);
}

fn stored(valkey: &Valkey) -> String {
    let commands = [&["HGETALL", "pillard:v1:state"][..], &["ZRANGE", "pillard:v1:changes", "0", "-1"]];
    commands.iter().flat_map(|words| valkey.query::<Vec<String>>(words).unwrap()).collect()
}
