//! What breaks refuses just its readers, and heals on the first read after the fix.

use serde_json::json;

use crate::support::{Site, TOP, assert_mentions};

#[test]
fn a_broken_file_refuses_only_the_minions_that_read_it() {
    let site = Site::new(&[
        ("pillar/top.sls", "base: {'web*': [web], 'db*': [db]}"),
        ("pillar/web.sls", "a: 1"),
        ("pillar/db.sls", "b: 1"),
    ]);
    let server = site.serve();
    site.write("pillar/web.sls", "a: 1\nb: {{ missing }}\n");
    let problem = server.pillar("web1").problem(422, "compile-failed");
    assert_eq!((&problem["file"], &problem["line"]), (&json!(site.path("pillar/web.sls")), &json!(2)));
    assert_mentions(problem["detail"].as_str().unwrap(), &["web.sls:2", "`missing` is undefined"]);
    assert_eq!(server.pillar("db1").json(), json!({"b": 1}));
    assert_eq!(server.get("/readyz").status, 200);
    let failing = &server.status()["failing"];
    assert_eq!(
        (failing.as_array().unwrap().len(), &failing[0]["id"], &failing[0]["line"]),
        (1, &json!("web1"), &json!(2))
    );

    site.write("pillar/web.sls", "a: 2");
    assert_eq!(server.status()["failing"], json!([]));
    assert_eq!(server.pillar("web1").json(), json!({"a": 2}));
}

#[test]
fn a_lost_root_is_unavailable_and_never_empty() {
    let site = Site::with_sls("a: 1");
    let server = site.serve();
    assert_eq!(server.pillar("web1").json(), json!({"a": 1}));
    site.rename("pillar", "away");
    let reply = server.pillar("web1");
    assert_eq!(reply.problem(503, "source-unavailable")["file"], json!(site.path("pillar")));
    assert_eq!(reply.header("retry-after"), "1");
    server.get("/readyz").problem(503, "source-unavailable");
    assert_eq!(server.get("/healthz").status, 200);
    assert!(server.status()["sources"][0]["last_error"].is_string());
    site.compile(&["web1"]).refuses_with(&["is not a folder"]);

    site.rename("away", "pillar");
    assert_eq!(server.pillar("web1").json(), json!({"a": 1}));
    assert_eq!(server.get("/readyz").status, 200);
}

#[test]
fn a_root_that_is_absent_or_empty_at_the_start_is_served_once_it_is_filled() {
    let site = Site::new(&[("master.yaml", "pillar_roots: {base: [not/yet/here]}")]);
    let server = site.serve();
    server.pillar("web1").problem(503, "source-unavailable");
    site.write("not/yet/here/main.sls", "a: 1");
    assert_mentions(&server.pillar("web1").problem(503, "source-unavailable").to_string(), &["top.sls"]);
    site.write("not/yet/here/top.sls", TOP);
    assert_eq!(server.pillar("web1").json(), json!({"a": 1}));
}

#[test]
fn one_lost_root_of_two_gives_salts_answer_and_a_warning() {
    let site = Site::with_sls("a: 1");
    site.write("master.yaml", "pillar_roots: {base: [absent, pillar]}");
    let server = site.serve();
    assert_eq!(server.pillar("web1").json(), json!({"a": 1}));
    assert_eq!(server.status()["warnings"][0]["file"], json!(site.path("absent")));
}

#[test]
fn losing_the_root_that_has_the_top_file_is_unavailable_whatever_else_is_left() {
    let site = Site::with_sls("a: 1");
    site.write("master.yaml", "pillar_roots: {base: [pillar, shared], dev: [dev]}");
    ["shared/lib.sls", "dev/top.sls"].iter().for_each(|name| site.write(name, ""));
    let server = site.serve();
    site.rename("pillar", "away");
    server.pillar("web1").problem(503, "source-unavailable");
}

#[test]
fn links_in_circles_and_pipes_in_a_root_do_no_harm() {
    let site = Site::with_sls("a: 1");
    site.link("pillar/itself", ".");
    site.link("pillar/up", "..");
    site.link("pillar/knot.sls", "knot.sls");
    rustix::fs::mkfifoat(rustix::fs::CWD, site.path("pillar/pipe.sls"), rustix::fs::Mode::RWXU).unwrap();
    assert_eq!(site.serve().pillar("web1").json(), json!({"a": 1}));
}

#[test]
fn no_value_reaches_the_log() {
    let site = Site::with_sls("password: marker-1\nother: {{ raise('marker-2') }}");
    let server = site.serve();
    assert_mentions(server.pillar("web1").text(), &["marker-2"]);
    server.report("web1", r#"{"key": "marker-3""#).problem(400, "bad-request");
    let log = server.stop();
    assert_mentions(&log, &["main.sls:2", "web1"]);
    assert!(!log.contains("marker"), "{log}");
}
