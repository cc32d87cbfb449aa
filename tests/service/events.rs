//! `/events`

use std::io::{BufRead, BufReader};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Run, SECRET, Server, Site, bearer, client};

/// Each event's name and data.
pub fn follow(server: &Server, token: &str) -> impl Iterator<Item = (String, Value)> + use<> {
    let request = client().get(format!("{}/events", server.address)).header("authorization", bearer(token));
    let response = request.config().timeout_global(Some(Duration::from_secs(60))).build().call().unwrap();
    assert_eq!(response.headers()["content-type"], "text/event-stream");
    let mut lines = BufReader::new(response.into_body().into_reader()).lines().map(Result::unwrap);
    std::iter::from_fn(move || {
        let name = lines.find_map(|line| line.strip_prefix("event: ").map(String::from))?;
        Some((name, serde_json::from_str(lines.next()?.strip_prefix("data: ")?).unwrap()))
    })
}

#[test]
fn each_change_names_its_minion_and_no_other() {
    let site = Site::new(&[
        ("pillar/top.sls", "base: {'*': [{{ grains.id }}, ignore_missing: true]}"),
        ("pillar/web1.sls", "a: marker-0"),
        ("pillar/web2.sls", "a: {{ grains.get('os') }}"),
        ("inventory.yaml", "{web1: {}, web2: {}}"),
    ])
    .configure("pillard: {inventory: inventory.yaml}");
    let server = site.serve();
    server.report("web2", "{}");
    site.write("pillar/web1.sls", "a: marker-before");
    let mut events = follow(&server, "");
    server.pillar("unlisted").json();
    let changes: [(&dyn Fn(), &str); 8] = [
        (&|| _ = server.report("web2", r#"{"os": "Debian"}"#), "web2"),
        (&|| site.write("pillar/web1.sls", "a: marker-1"), "web1"),
        (&|| site.write("pillar/unlisted.sls", "a: 1"), "unlisted"),
        (&|| site.write("pillar/web1.sls", "a: {{ broken"), "web1"),
        (&|| site.write("inventory.yaml", "{web1: {}, web2: {}, 'new \"one\"': {}}"), "new \"one\""),
        (&|| site.write("pillar/web1.sls", "a: marker-1"), "web1"),
        (&|| _ = server.report("reporter", "{}"), "reporter"),
        (&|| _ = server.request("DELETE", "/minions/reporter", &[], b""), "reporter"),
    ];
    for (n, (change, id)) in changes.iter().enumerate() {
        site.write("pillar/web2.sls", format!("a: {{{{ grains.get('os') }}}}  # {n}"));
        change();
        assert_eq!(events.next(), Some(("changed".into(), json!({"id": id}))));
    }
    server.stop();
    assert_eq!(events.next(), None);
}

#[test]
fn a_root_that_goes_and_comes_back_is_a_change_each_time() {
    let site = Site::with_sls("a: 1");
    let server = site.serve();
    server.pillar("web1").json();
    let mut events = follow(&server, "");
    for (from, to) in [("pillar", "away"), ("away", "pillar")] {
        site.rename(from, to);
        assert_eq!(events.next().unwrap().1["id"], "web1");
    }
}

#[test]
fn reading_a_volatile_pillar_is_no_change() {
    let site = Site::with_sls("a: {{ salt.random.get_str(20) if grains.id == 'web1' else 1 }}");
    let server = site.serve();
    let mut events = follow(&server, "");
    assert_ne!(server.pillar("web1").body, server.pillar("web1").body);
    assert_eq!(server.pillar("web1").header("pillar-volatile"), "true");
    server.report("web2", "{}");
    assert!(!server.pillar("web2").headers.contains_key("pillar-volatile"));
    assert_eq!(events.next().unwrap().1["id"], "web2");
}

#[test]
fn the_stream_ends_with_its_token() {
    let site = Site::with_sls("a: 1")
        .configure(&format!("pillard: {{token_secret: {SECRET}, revoked_tokens: revoked}}"));
    site.write("revoked", "");
    let (server, token) = (site.serve(), site.token("--operator", "ops"));
    server.get_as(&token, "/minions/web1/pillar").json();
    let events = follow(&server, &token);
    Run::of(&mut site.pillard(&["token", "--config", "master.yaml", "--revoke", &token]));
    site.write("pillar/main.sls", "a: 2");
    let said: Vec<_> = events.map(|(name, data)| (name, data["code"].clone())).collect();
    assert_eq!(said, [("refused".into(), json!("unauthenticated"))]);
}
