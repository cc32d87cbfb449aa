//! The master's cache is watched like a root.

use serde_json::json;

use super::{READS_ADDRESSES, site};
use crate::support::Cache;

#[test]
fn each_write_shows_on_the_next_read_in_either_layout() {
    for cache in [Cache::Of3008, Cache::Of3006] {
        let site = site(cache, READS_ADDRESSES, "", "");
        let server = site.serve();
        let mine = || server.pillar("web1").json()["mine"].clone();
        assert_eq!(mine(), json!({}));
        site.accept_key("db1");
        assert_eq!(mine(), json!({}));
        for address in 0..20 {
            site.store_mine(cache, "db1", json!({"ip": address}));
            assert_eq!(mine(), json!({"db1": address}));
        }
        site.remove("master/pki/minions/db1");
        assert_eq!(mine(), json!({}));
        site.accept_key("db1");
        site.rename("master", "elsewhere");
        server.pillar("web1").problem(503, "source-unavailable");
        site.accept_key("db1");
        site.store_mine(cache, "db1", json!({"ip": "new"}));
        assert_eq!(mine(), json!({"db1": "new"}));
        site.remove(if cache == Cache::Of3008 { "master/cache/mine" } else { "master/cache/minions/db1" });
        assert_eq!(mine(), json!({}));
    }
}

#[test]
fn only_a_change_wakes_and_recompiles_and_only_those_who_read_it() {
    let site = site(Cache::Of3008, READS_ADDRESSES, "", "poll_interval: 1h");
    for id in ["web1", "db1"] {
        site.accept_key(id);
        site.store_mine(Cache::Of3008, id, json!({"ip": 1}));
    }
    let server = site.serve();
    let waiting = server.wait("", "/minions/web1/pillar?");
    let _other = server.wait("", "/minions/db1/pillar?");
    server.await_waiters("", 2);
    let compiles = server.compiles();
    site.store_mine(Cache::Of3008, "db1", json!({"ip": 1}));
    site.store_mine(Cache::Of3008, "web1", json!({"ip": 1, "unread": 2}));
    assert_eq!((server.count("compiles"), server.count("waiting")), (compiles, 2));

    site.store_mine(Cache::Of3008, "db1", json!({"ip": 2}));
    assert_eq!(waiting.answer().json()["mine"], json!({"db1": 2}));
    assert_eq!((server.count("compiles"), server.count("waiting")), (compiles + 1, 1));
    let explained = server.get("/minions/web1/explain?key=mine").json();
    assert_eq!(explained["set_by"]["looked_up"], json!(["mine.get: ip of db*"]));
}
