//! A minion's reports belong to its Salt key, so a new machine with the same id inherits nothing.

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::{Reply, SECRET, Server, Site, Valkey, assert_mentions, bearer, eventually};
use crate::unprivileged::{serve_as_nobody, set_mode};

const OLD: &str = r#"{"role": "marker-db"}"#;
const NEW: &str = r#"{"role": "web"}"#;

fn site(lines: &str) -> Site {
    let site = Site::with_sls("role: {{ grains.role }}").configure(lines);
    site.write("pki/minions/web1", "old key");
    site
}

fn has_stored_files(site: &Site) -> bool {
    site.path("cache/grains").read_dir().unwrap().next().is_some()
}

#[test]
fn reports_and_the_row_go_with_the_key() {
    for lines in [
        format!("pillard: {{minion_keys: pki/minions, token_secret: {SECRET}}}"),
        "pki_dir: '@ROOT@/pki'".into(),
    ] {
        let site = site(&lines);
        let token = if lines.contains(SECRET) { site.token("--operator", "ops") } else { String::new() };
        let server = site.serve();
        let report = |body: &str| {
            server.request(
                "PUT",
                "/minions/web1/grains",
                &[("authorization", &bearer(&token))],
                body.as_bytes(),
            )
        };
        let read = || server.get_as(&token, "/minions/web1/pillar");
        for _ in 0..20 {
            site.write("pki/minions/web1", "old key");
            assert_eq!(report(OLD).status, 204);
            assert_eq!([read().json(), read().json()], [(); 2].map(|()| json!({"role": "marker-db"})));
            site.remove("pki/minions/web1");
            assert_eq!(server.get_as(&token, "/minions").json()["total"], 0);
            site.write("pki/minions/web1", "new key");
            read().problem(409, "grains-required");
            assert_eq!(server.get_as(&token, "/minions/web1/grains").json(), json!({"id": "web1"}));
        }
        eventually(|| !has_stored_files(&site));
        assert_eq!(report(NEW).status, 204);
        site.write("pki/next", "new key\r\n");
        site.rename("pki/next", "pki/minions/web1");
        assert_eq!(read().json(), json!({"role": "web"}));
    }
}

#[test]
fn a_key_that_was_replaced_while_the_server_was_down_counts_too() {
    let site = site("pki_dir: '@ROOT@/pki'");
    site.serve().report("web1", OLD);
    assert_eq!(site.compile(&["web1"]).json(), json!({"role": "marker-db"}));
    site.write("pki/minions/web1", "new key");
    site.compile(&["web1"]).refuses_with(&["role"]);
    site.serve().pillar("web1").problem(409, "grains-required");
}

#[test]
fn a_minion_without_a_key_keeps_its_reports_until_a_key_takes_its_id() {
    let site = site("pki_dir: '@ROOT@/pki'");
    site.serve().report("over-ssh", OLD);
    let server = site.serve();
    site.remove("pki/minions/web1");
    assert_eq!(server.pillar("over-ssh").json(), json!({"role": "marker-db"}));
    site.write("pki/minions/over-ssh", "a key");
    server.pillar("over-ssh").problem(409, "grains-required");
}

#[test]
fn replicas_drop_the_reports_of_a_deleted_key_from_valkey() {
    let (site, valkey) = (site("pki_dir: '@ROOT@/pki'"), Valkey::start());
    let [a, b] = ["a", "b"].map(|name| site.replica(name, &valkey.url()));
    assert_eq!(a.report("web1", OLD).status, 204);
    assert_eq!(b.pillar("web1").json(), json!({"role": "marker-db"}));
    site.write("pki/minions/web1", "new key");
    for replica in [&a, &b, &site.replica("c", &valkey.url())] {
        replica.pillar("web1").problem(409, "grains-required");
        assert_eq!(replica.get("/minions").json()["total"], 0);
    }
    eventually(|| {
        !valkey.query::<Vec<String>>(&["HVALS", "pillard:v1:state"]).unwrap().concat().contains("marker")
    });
}

#[test]
fn a_replica_whose_copy_of_the_keys_lags_deletes_nothing_and_believes_the_master() {
    let (site, valkey) = (site("pki_dir: '@ROOT@/pki'"), Valkey::start());
    let (lagging_site, current) = (self::site("pki_dir: '@ROOT@/pki'"), site.replica("a", &valkey.url()));
    lagging_site.remove("pki/minions/web1");
    for site in [&site, &lagging_site] {
        site.write("pki/minions/web2", "another key");
    }
    assert_eq!(as_master(&current, "old key", Some(OLD)).status, 204);
    assert_eq!(current.report("web2", NEW).status, 204);
    let lagging = lagging_site.replica("b", &valkey.url());
    assert_eq!(as_master(&lagging, "old key", None).json(), json!({"role": "marker-db"}));

    // This deletion shows that the lagging replica has gone through the reports.
    lagging_site.remove("pki/minions/web2");
    eventually(|| current.pillar("web2").status == 409);
    assert_eq!(current.pillar("web1").json(), json!({"role": "marker-db"}));
}

#[test]
fn a_folder_of_keys_that_appears_after_the_start_is_followed() {
    let site = Site::with_sls("role: {{ grains.role }}").configure("root_dir: '@ROOT@'");
    let server = site.serve();
    assert_eq!(server.report("web1", NEW).status, 204);
    site.write("etc/salt/pki/master/minions/web1", "old key");
    assert_eq!(server.report("web1", OLD).status, 204);
    site.write("etc/salt/pki/master/minions/web1", "new key");
    server.pillar("web1").problem(409, "grains-required");
}

#[test]
fn keys_that_may_not_be_read_are_still_told_apart_and_a_closed_folder_is_named() {
    let site = site("pki_dir: '@ROOT@/pki'");
    site.write("cache/keep", "");
    set_mode(&site, "cache", 0o777);
    set_mode(&site, "pki/minions/web1", 0o600);
    let Some(server) = serve_as_nobody(&site) else { return };
    assert_eq!(server.report("web1", OLD).status, 204);
    assert_eq!(server.pillar("web1").json(), json!({"role": "marker-db"}));
    site.write("pki/minions/web1", "new key");
    server.pillar("web1").problem(409, "grains-required");
    drop(server);

    set_mode(&site, "pki", 0o700);
    let warnings = serve_as_nobody(&site).unwrap().status()["warnings"].to_string();
    assert_mentions(&warnings, &["pki/minions", "outlive its key"]);
}

fn as_master(server: &Server, key: &str, report: Option<&str>) -> Reply {
    let headers = [("minion-key", &*hex::encode(Sha256::digest(key)))];
    match report {
        Some(body) => server.request("PUT", "/minions/web1/grains", &headers, body.as_bytes()),
        None => server.request("GET", "/minions/web1/pillar", &headers, b""),
    }
}

#[test]
fn a_server_without_the_keys_takes_the_masters_word() {
    let (site, valkey) = (site("pillard: {required_grains: [role]}"), Valkey::start());
    for server in [site.serve(), site.replica("a", &valkey.url())] {
        assert_eq!(as_master(&server, "old", Some(OLD)).status, 204);
        assert_eq!(as_master(&server, "old", None).json(), json!({"role": "marker-db"}));
        as_master(&server, "new", None).problem(409, "grains-required");
        as_master(&server, "new", Some("{}")).problem(422, "grains-incomplete");
        server.pillar("web1").problem(409, "grains-required");

        assert_eq!(as_master(&server, "old", Some(OLD)).status, 204);
        assert_eq!(as_master(&server, "new", Some(NEW)).status, 204);
        super::read_with_digest_of(&server, OLD).problem(409, "grains-required");
        assert_eq!(server.pillar("web1").json(), json!({"role": "web"}));
    }
}
