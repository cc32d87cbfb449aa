//! Reports on the disk of a server without Valkey.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::read_with_digest_of;
use crate::support::{Mounted, Site, assert_mentions, is_root};

const DEBIAN: &str = r#"{"os": "Debian"}"#;
const ROCKY: &str = r#"{"os": "Rocky"}"#;

fn site() -> Site {
    Site::with_sls("os: {{ grains.os }}")
}

#[test]
fn reports_outlive_a_restart_until_the_minion_is_deleted() {
    let site = site();
    site.serve().report("web1", DEBIAN);
    assert_eq!(site.path("cache").metadata().unwrap().permissions().mode() & 0o777, 0o700);
    site.write("cache/grains/damaged.json", "{");
    let server = site.serve();
    assert_eq!(read_with_digest_of(&server, DEBIAN).json(), json!({"os": "Debian"}));
    assert_eq!(server.request("DELETE", "/minions/web1", &[], b"").status, 204);
    server.pillar("web1").problem(409, "grains-required");
    site.serve().pillar("web1").problem(409, "grains-required");
}

#[test]
fn the_cache_folder_can_be_deleted_at_any_time() {
    let site = site();
    let server = site.serve();
    server.report("web1", DEBIAN);
    site.remove("cache");
    assert_eq!(server.report("web2", ROCKY).status, 204);
    assert_eq!(server.pillar("web1").json(), json!({"os": "Debian"}));
    assert_eq!(site.serve().pillar("web2").json(), json!({"os": "Rocky"}));
}

#[test]
fn a_read_only_cache_refuses_a_report_and_a_deletion() {
    if !is_root() {
        return;
    }
    let site = site();
    let server = site.serve();
    server.report("web1", DEBIAN);
    let read_only = Mounted::read_only(site.path("cache"));
    let problem = server.report("web1", ROCKY).problem(503, "source-unavailable");
    assert_mentions(&problem.to_string(), &["cache_dir", "Read-only"]);
    server.request("DELETE", "/minions/web1", &[], b"").problem(503, "source-unavailable");
    // Neither of these has anything to store.
    assert_eq!(server.report("web1", DEBIAN).status, 204);
    assert_eq!(server.request("DELETE", "/minions/web2", &[], b"").status, 204);
    for server in [&server, &site.serve()] {
        assert_eq!(server.pillar("web1").json(), json!({"os": "Debian"}));
    }
    drop(read_only);
    assert_eq!(server.report("web1", ROCKY).status, 204);
    assert_eq!(site.serve().pillar("web1").json(), json!({"os": "Rocky"}));
}

#[test]
fn a_full_cache_refuses_a_report_and_keeps_the_last_one() {
    if !is_root() {
        return;
    }
    let site = site();
    let _small_disk = Mounted::at(site.path("cache"));
    let server = site.serve();
    server.report("web1", DEBIAN);
    fs::write(site.path("cache/filler"), vec![0; 4 << 20]).unwrap_err();
    let problem = server.report("web1", ROCKY).problem(503, "source-unavailable");
    assert_mentions(&problem.to_string(), &["free some space"]);
    for server in [&server, &site.serve()] {
        assert_eq!(server.pillar("web1").json(), json!({"os": "Debian"}));
    }
}

#[test]
fn an_older_body_that_is_not_grains_does_not_cost_the_latest_report() {
    let site = site();
    site.serve().report("web1", DEBIAN);
    let file = site.path("cache/grains").read_dir().unwrap().next().unwrap().unwrap().path();
    let no_return = r#"{"web1": "Minion did not return. [No response]"}"#;
    let write =
        |reports| fs::write(&file, json!({"version": 1, "id": "web1", "reports": reports}).to_string());
    write([DEBIAN, no_return]).unwrap();
    assert_eq!(site.serve().pillar("web1").json(), json!({"os": "Debian"}));
    write([no_return, DEBIAN]).unwrap();
    site.serve().pillar("web1").problem(409, "grains-required");
}

#[test]
fn older_reports_are_read_from_the_disk_when_they_are_asked_for() {
    let site = site();
    let suse = r#"{"os": "Suse"}"#;
    // Each server has only the digests of the earlier reports in memory when it stores the next.
    for body in [DEBIAN, suse, ROCKY] {
        assert_eq!(site.serve().report("web1", body).status, 204);
    }
    let server = site.serve();
    assert_eq!(server.pillar("web1").json(), json!({"os": "Rocky"}));
    assert_eq!(read_with_digest_of(&server, DEBIAN).json(), json!({"os": "Debian"}));
    site.remove("cache");
    read_with_digest_of(&server, suse).problem(409, "grains-required");
    assert_eq!(read_with_digest_of(&server, DEBIAN).json(), json!({"os": "Debian"}));
    assert_eq!(server.report("web1", suse).status, 204);
    assert_eq!(site.serve().pillar("web1").json(), json!({"os": "Suse"}));
}

#[test]
fn an_older_report_does_not_take_the_place_of_a_damaged_one() {
    let site = site();
    let server = site.serve();
    server.report("web1", DEBIAN);
    server.report("web1", ROCKY);
    drop(server);
    let file = site.path("cache/grains").read_dir().unwrap().next().unwrap().unwrap().path();
    fs::write(&file, fs::read_to_string(&file).unwrap().replace("Rocky", "Rokcy")).unwrap();
    site.compile(&["web1"]).refuses_with(&["damaged"]);
    let server = site.serve();
    server.pillar("web1").problem(409, "grains-required");
    assert_eq!(server.report("web1", ROCKY).status, 204);
    assert_eq!(site.serve().pillar("web1").json(), json!({"os": "Rocky"}));
}
