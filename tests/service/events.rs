//! `/events`

use std::io::{BufRead, BufReader};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Run, SECRET, Server, Site, assert_mentions, bearer, client};

/// Each event's name and data.
pub fn follow(server: &Server, token: &str) -> impl Iterator<Item = (String, Value)> + use<> {
    let request = client().get(format!("{}/events", server.address)).header("authorization", bearer(token));
    let response = request.timeout(Duration::from_secs(60)).send().unwrap();
    assert_eq!(response.headers()["content-type"], "text/event-stream");
    let mut lines = BufReader::new(response).lines().map(Result::unwrap);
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

/// `web1` runs a command before it reads its own file.
fn site_with_a_command() -> Site {
    let site = Site::new(&[
        ("pillar/top.sls", "base: {'web*': [command], '*': [{{ grains.id }}]}"),
        ("pillar/web1.sls", "b: 0"),
        ("pillar/db1.sls", "b: 0"),
        ("inventory.yaml", "{web1: {}, db1: {}}"),
    ]);
    site.write_rooted("pillar/command.sls", "a: {{ salt.cmd.shell('echo >> @ROOT@/runs; echo 1') }}");
    site.configure("pillard: {inventory: inventory.yaml}")
}

#[test]
fn each_edit_of_a_file_after_a_command_is_a_change_and_runs_nothing() {
    let site = site_with_a_command();
    let server = site.serve();
    server.pillar("web1").json();
    let mut events = follow(&server, "");
    for (n, id) in ["web1", "db1", "web1", "web1", "db1"].into_iter().enumerate() {
        site.write(&format!("pillar/{id}.sls"), format!("b: {}", n + 1));
        assert_eq!(events.next().unwrap().1["id"], id, "edit {n}");
    }
    assert_eq!(site.read("runs").len(), 1);
}

#[test]
fn a_minion_with_a_command_that_has_never_been_read_may_depend_on_any_file() {
    let site = site_with_a_command();
    let server = site.serve();
    let mut events = follow(&server, "");
    for n in 1..=2 {
        site.write("pillar/web1.sls", format!("b: {n}"));
        assert_eq!(events.next().unwrap().1["id"], "web1");
    }
    assert!(!site.path("runs").exists());
}

#[test]
fn a_mistake_after_a_command_is_not_checked_until_the_pillar_is_read() {
    let site = site_with_a_command();
    let server = site.serve();
    let lists = || {
        let status = server.status();
        ["failing", "not_checked"].map(|list| status[list].as_array().unwrap().len())
    };
    assert_eq!(lists(), [0, 1]);
    server.pillar("web1").json();
    assert_eq!(lists(), [0, 0]);

    site.write("pillar/web1.sls", "b: {{ missing }}");
    let status = server.status();
    let stopped = &status["not_checked"][0];
    assert_eq!((&stopped["id"], &status["counts"]["minions_not_checked"]), (&json!("web1"), &json!(1)));
    assert_mentions(&stopped.to_string(), &["not checked", "command.sls", "cmd.shell"]);
    assert_eq!(server.metric("pillard_minions_not_checked"), 1.0);
    server.pillar("web1").problem(422, "compile-failed");
    assert_eq!(lists(), [1, 0]);
}
