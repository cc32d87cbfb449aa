//! A pillard away from its masters, which send their writes.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{READS_ADDRESSES, site};
use crate::support::{Cache, Relay, Server, Site, Valkey, assert_mentions};

fn send(server: &Server, master: &str, changes: Value) -> Value {
    server.request("PATCH", &format!("/masters/{master}/cache"), &[], changes.to_string().as_bytes()).json()
}

fn entry(written: u64, data: Value) -> Value {
    json!({"written": written, "data": BASE64_STANDARD.encode(Site::msgpack(&data))})
}

/// Sends all that a master has: the key of `db1`, and its address.
fn send_all(server: &Server, master: &str, written: u64, address: &str) {
    let epoch = server.get(&format!("/masters/{master}/cache")).json()["epoch"].clone();
    let entries =
        json!({"keys": entry(0, json!(["db1"])), "mine/db1": entry(written, json!({"ip": address}))});
    assert_eq!(send(server, master, json!({"entries": entries, "complete_in": epoch}))["complete"], true);
}

#[track_caller]
fn assert_refused(server: &Server, words: &str) {
    assert_mentions(&server.pillar("web1").problem(503, "source-unavailable").to_string(), &[words]);
}

#[test]
fn the_mine_is_refused_until_each_master_has_sent_all_and_the_last_write_wins() {
    let site = site(Cache::Of3008, READS_ADDRESSES, "", "mine_masters: [a, b], poll_interval: 1h");
    let server = site.serve();
    send_all(&server, "a", 2, "of a");
    assert_refused(&server, "master b has not sent");
    assert_eq!(send(&server, "b", json!({"complete_in": "another epoch"}))["complete"], false);
    send_all(&server, "b", 1, "of b");
    assert_eq!(server.pillar("web1").json()["mine"], json!({"db1": "of a"}));

    let waiting = server.wait("", "/minions/web1/pillar?");
    server.await_waiters("", 1);
    send(&server, "a", json!({"deleted": ["mine/db1"]}));
    assert_eq!(waiting.answer().json()["mine"], json!({"db1": "of b"}));

    server.request("PATCH", "/masters/c/cache", &[], b"{}").problem(400, "bad-request");
    server
        .request("PATCH", "/masters/a/cache", &[], br#"{"deleted": ["complete"]}"#)
        .problem(400, "bad-request");
    site.compile(&["web1"]).refuses_with(&["only the server has the mine"]);
}

#[test]
fn replicas_share_the_mine_and_refuse_it_when_valkey_is_lost() {
    let site = site(Cache::Of3008, READS_ADDRESSES, "", "mine_masters: [a]");
    let valkey = Valkey::start();
    let relay = Relay::to(&valkey);
    let (first, second) = (site.replica("first", &valkey.url()), site.replica("second", &relay.url()));
    for address in ["1", "2", "3"] {
        send_all(&first, "a", 1, address);
        assert_eq!(second.pillar("web1").json()["mine"], json!({"db1": address}));
    }
    relay.block();
    send_all(&first, "a", 1, "4");
    assert_refused(&second, "cut off");
    relay.open();
    assert_eq!(second.pillar("web1").json()["mine"], json!({"db1": "4"}));
    valkey.run(&["FLUSHALL"]);
    assert_refused(&second, "has not sent");
    assert_eq!(send(&first, "a", json!({}))["complete"], false);
}
