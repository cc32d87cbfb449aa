//! What monitoring sees: `/metrics`, the JSON log, and the word to systemd.

use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use serde_json::Value;

use crate::support::{Run, SECRET, Server, Site, bearer, eventually};

#[test]
fn the_metrics_count_what_happened_and_name_no_minion() {
    let site = Site::new(&[
        ("pillar/top.sls", "base: {'*': [main], 'marker-broken': [broken], 'marker-new': [os]}"),
        ("pillar/main.sls", "a: marker-value"),
        ("pillar/broken.sls", "{{ broken"),
        ("pillar/os.sls", "os: {{ grains.os }}"),
    ])
    .configure(&format!("pillard: {{token_secret: {SECRET}}}"));
    let (server, token) = (site.serve(), site.token("--operator", "ops"));
    let get = |id: &str| server.get_as(&token, &format!("/minions/{id}/pillar"));
    let headers = [("authorization", &*bearer(&token)), ("if-none-match", "*")];
    for id in ["marker-1", "marker-2", "marker-broken", "marker-new"] {
        get(id);
    }
    server.request("GET", "/minions/marker-1/pillar", &headers, b"");
    server.request("PUT", "/minions/marker-1/grains", &headers, b"{}");
    server.request("POST", "/hooks/github", &[], b"{}");
    server.pillar("marker-1");
    for (series, expected) in [
        (r#"pillard_reads_total{outcome="ok"}"#, 2),
        (r#"pillard_reads_total{outcome="not-modified"}"#, 1),
        (r#"pillard_reads_total{outcome="compile-failed"}"#, 1),
        (r#"pillard_reads_total{outcome="grains-required"}"#, 1),
        (r#"pillard_reads_total{outcome="unauthenticated"}"#, 1),
        (r#"pillard_reads_total{outcome="source-unavailable"}"#, 0),
        (r#"pillard_reports_total{outcome="ok"}"#, 1),
        (r#"pillard_hooks_total{outcome="forbidden"}"#, 1),
        (r#"pillard_source_up{kind="folder",source="base"}"#, 1),
        ("pillard_read_duration_seconds_count", 6),
        ("pillard_compiles_total", 4),
        ("pillard_known_minions", 1),
        ("pillard_failing_minions", 1),
        ("pillard_minions_awaiting_grains", 1),
        ("pillard_ready", 1),
    ] {
        assert_eq!(server.metric(series), f64::from(expected), "{series}");
    }
    assert!(server.metric("pillard_memo_hits_total") >= 3.0);
    assert!(!server.get("/metrics").text().contains("marker"));

    let waiting = server.wait(&token, "/minions/marker-1/pillar?key=a");
    eventually(|| server.metric("pillard_waiters") == 1.0);
    site.remove("pillar");
    assert_ne!(waiting.answer().status, 200);
    site.write("master.yaml", "pillar_roots: [");
    assert_eq!(server.metric(r#"pillard_source_up{kind="folder",source="base"}"#), 0.0);
    assert_eq!((server.metric("pillard_ready"), server.metric("pillard_rejected_edits")), (0.0, 1.0));
    // The read before the wait is timed, and the wait is only counted.
    assert_eq!(server.metric("pillard_read_duration_seconds_count"), 7.0);
}

#[test]
fn each_line_of_the_json_log_is_an_object_whatever_a_client_sends() {
    let site = Site::with_sls("\"a\\\"\\n\": 1");
    let server = site.serve_with(&[("PILLARD_LOG_FORMAT", "json")]);
    assert_eq!(server.get("/minions/web%221/pillar?key=a%22%0A").json(), 1);
    let lines: Vec<Value> = server.stop().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let audit = lines.iter().find(|line| line["message"] == "audit: gave a pillar").unwrap();
    assert_eq!([&audit["level"], &audit["minion"], &audit["key"]], ["INFO", "web\"1", "a\"\n"]);

    site.write("master.yaml", "pillar_roots: [");
    let refusal: Value =
        serde_json::from_str(&Run::of(site.serving().args(["--log-format", "json"])).stderr).unwrap();
    assert!(refusal["level"] == "ERROR" && refusal["message"].as_str().unwrap().contains("master.yaml"));
}

#[test]
fn systemd_is_told_when_reads_are_taken_and_when_they_end() {
    let site = Site::with_sls("a: 1");
    let socket = UnixDatagram::bind(site.path("notify")).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let next = || {
        let mut message = [0; 64];
        let len = socket.recv(&mut message).unwrap();
        str::from_utf8(&message[..len]).unwrap().trim().to_owned()
    };
    let server = Server::start(site.serving().env("NOTIFY_SOCKET", site.path("notify")));
    assert_eq!((next().as_str(), server.pillar("web1").status), ("READY=1", 200));
    server.stop();
    assert_eq!(next(), "STOPPING=1");
}
