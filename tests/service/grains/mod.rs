//! Reported and declared grains.

mod keys;
mod storing;

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::{Reply, Server, Site, assert_mentions};

fn read_with_digest_of(server: &Server, report: impl AsRef<[u8]>) -> Reply {
    server.request(
        "GET",
        "/minions/web1/pillar",
        &[("grains-digest", &hex::encode(Sha256::digest(report)))],
        b"",
    )
}

#[test]
fn a_grain_that_is_not_known_is_asked_for_and_never_guessed() {
    let site = Site::with_sls("os: {{ grains.get('os', 'guessed') }}\nrack: {{ grains.get('rack', 0) }}");
    let server = site.serve();
    let problem = server.pillar("it's%20me").problem(409, "grains-required");
    assert_eq!(problem["grains"], json!(["os", "rack"]));
    assert_mentions(
        problem["detail"].as_str().unwrap(),
        &["curl -X PUT", &format!("'{}/minions/it%27s%20me/grains'", server.address)],
    );
    assert_eq!(server.report("it's%20me", r#"{"os": "Debian"}"#).status, 204);
    assert_eq!(server.pillar("it's%20me").json(), json!({"os": "Debian", "rack": 0}));
}

#[test]
fn a_target_needs_a_grain_only_where_that_decides_it() {
    let site = Site::new(&[
        ("pillar/top.sls", "base: {'db* and G@os:Debian': [main]}"),
        ("pillar/main.sls", "a: 1"),
    ]);
    let server = site.serve();
    assert_eq!(server.pillar("web1").json(), json!({}));
    assert_eq!(server.pillar("db1").problem(409, "grains-required")["grains"], json!(["os"]));
}

#[test]
fn each_report_is_in_force_for_the_next_read() {
    let site = Site::with_sls("n: {{ grains.n }}");
    let server = site.serve();
    for n in 0..1000 {
        server.report("web1", &json!({"n": n}).to_string());
        assert_eq!(server.pillar("web1").json()["n"], n);
    }
}

#[test]
fn a_digest_picks_one_of_the_last_reports() {
    let site = Site::with_sls("n: {{ grains.n }}");
    let server = site.serve();
    let reports: Vec<_> = (0..5).map(|n| format!("{{ \"n\": {n} }}")).collect();
    reports.iter().for_each(|report| assert_eq!(server.report("web1", report).status, 204));
    for n in [1, 4, 2, 1] {
        assert_eq!(read_with_digest_of(&server, &reports[n]).json()["n"], n);
    }
    assert_eq!(server.pillar("web1").json()["n"], 4);
    read_with_digest_of(&server, &reports[0]).problem(409, "grains-required");
    server.report("web2", "{\"n\": 9}");
    read_with_digest_of(&server, "{\"n\": 9}").problem(409, "grains-required");
    server
        .request("GET", "/minions/web1/pillar", &[("grains-digest", "abc")], b"")
        .problem(400, "bad-request");
}

#[test]
fn declared_grains_win_and_trusted_ones_cannot_be_claimed() {
    let site = Site::with_sls("all: {{ grains | json }}")
        .configure("pillard: {inventory: inventory.yaml, trusted_grains: [role]}");
    site.write("inventory.yaml", "web1: {site: ams}");
    let server = site.serve();
    assert_eq!(server.pillar("web1").problem(409, "grains-required")["grains"], json!(["*"]));
    server.report("web1", r#"{"id": "db1", "site": "fra", "role": "vault", "os": "Debian"}"#);
    let in_force = json!({"id": "web1", "site": "ams", "os": "Debian"});
    assert_eq!(server.get("/minions/web1/grains").json(), in_force);
    assert_eq!(server.pillar("web1").json()["all"], in_force);
}

#[test]
fn a_reported_line_break_cannot_add_an_include() {
    let site = Site::with_sls("motd: {{ grains.motd.text }}");
    site.write("pillar/secret.sls", "password: 1");
    let report = r#"{"motd": {"text": "hi\ninclude: [secret]"}}"#;
    let server = site.serve();
    server.report("web1", report);
    assert_mentions(
        &server.pillar("web1").problem(422, "compile-failed").to_string(),
        &["motd", "multiline_grains"],
    );

    let site = site.configure("pillard: {multiline_grains: [motd]}");
    assert_eq!(site.serve().pillar("web1").json(), json!({"password": 1, "motd": "hi"}));
}

#[test]
fn a_bad_report_is_refused_and_the_last_one_stays() {
    let site = Site::with_sls("os: {{ grains.os }}").configure("pillard: {required_grains: [os]}");
    let server = site.serve();
    server.report("web1", "\u{feff}{\"os\": \"Debian\"}\r\n");
    assert_eq!(server.report("web1", "{}").problem(422, "grains-incomplete")["grains"], json!(["os"]));
    for body in ["[]", "{", " ", "Rocky", &"[".repeat(100_000)] {
        server.report("web1", body).problem(400, "bad-request");
    }
    server.report("web1", &" ".repeat((4 << 20) + 1)).problem(413, "too-large");
    assert_eq!(server.pillar("web1").json(), json!({"os": "Debian"}));
}

#[test]
fn a_report_may_be_what_salt_prints() {
    let site = Site::with_sls("os: {{ grains.get('os', 'guessed') }}");
    let in_utf16 = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (os, body) in [
        ("Debian", br#"{"local": {"id": "web1", "os": "Debian"}}"#.to_vec()),
        ("Rocky", br#"{"web1": {"id": "web1", "os": "Rocky"}}"#.to_vec()),
        ("Alpine", b"local:\n  id: web1\n  os: Alpine\n".to_vec()),
        ("Windows", in_utf16("{\"local\": {\"id\": \"web1\", \"os\": \"Windows\"}}\r\n")),
    ] {
        assert_eq!(site.serve().request("PUT", "/minions/web1/grains", &[], &body).status, 204);
        // After a restart, the digest is still that of the bytes that were sent.
        let server = site.serve();
        assert_eq!(read_with_digest_of(&server, &body).json(), json!({"os": os}));
        assert_eq!(server.pillar("web1").json(), json!({"os": os}));
    }
}

#[test]
fn a_preview_compiles_from_its_body_and_stores_nothing() {
    let site = Site::with_sls("role: {{ grains.role }}").configure("pillard: {required_grains: [role]}");
    let server = site.serve();
    let preview = |id: &str, body: &str| {
        server.request("POST", &format!("/minions/{id}/preview"), &[], body.as_bytes())
    };
    server.report("web1", r#"{"role": "web"}"#);
    for id in ["web1", "unknown"] {
        assert_eq!(preview(id, r#"{"role": "db"}"#).json(), json!({"role": "db"}));
    }
    preview("web1", "{}").problem(422, "grains-incomplete");
    assert_eq!(server.pillar("web1").json(), json!({"role": "web"}));
    read_with_digest_of(&server, r#"{"role": "db"}"#).problem(409, "grains-required");
    assert_eq!(server.get("/minions").json()["total"], 1);
}

#[test]
fn under_a_complete_inventory_no_answer_changes_when_the_reports_are_lost() {
    let site = Site::with_sls("rack: {{ grains.get('rack', 'default') }}")
        .configure("pillard: {inventory: inventory.yaml, inventory_complete: true}");
    site.write("inventory.yaml", "web1: {role: web}");
    let (server, report) = (site.serve(), r#"{"rack": "r7"}"#);
    assert_eq!(server.report("web1", report).status, 204);
    let before = server.pillar("web1").json();
    assert_eq!(read_with_digest_of(&server, report).json(), json!({"rack": "r7"}));
    let with_latest =
        |server: &Server| server.request("GET", "/minions/web1/pillar", &[("grains-digest", "latest")], b"");
    assert_eq!(with_latest(&server).json(), json!({"rack": "r7"}));
    assert_mentions(&server.status()["warnings"].to_string(), &["`rack`", "inventory_complete"]);
    drop(server);
    site.remove("cache");
    let server = site.serve();
    assert_eq!(server.pillar("web1").json(), before);
    with_latest(&server).problem(409, "grains-required");
    read_with_digest_of(&server, report).problem(409, "grains-required");
}
