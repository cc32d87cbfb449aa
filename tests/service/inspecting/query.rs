use insta::assert_snapshot;
use serde_json::{Value, json};

use super::WITH_INVENTORY;
use crate::support::{Run, Site, assert_mentions};

fn site() -> Site {
    let top = "base: {'*': [common], 'web*': [web], web3: [own], 'mail*': [mail], broken: [broken]}";
    Site::new(&[
        ("pillar/top.sls", top),
        ("pillar/common.sls", "users:\n  ann: {shell: bash}\n  bob: {shell: marker-zsh}"),
        ("pillar/web.sls", "nginx:\n  port: 443"),
        ("pillar/own.sls", "nginx: {port: 8443}\nusers: {bob: {shell: bash}}"),
        ("pillar/mail.sls", "mail: {{ salt['cmd.run']('echo >> @ROOT@/runs; echo 1', python_shell=True) }}"),
        ("pillar/broken.sls", "a: {{ nothing }}"),
        (
            "inventory.yaml",
            "{web2: {}, web1: {os: Debian}, web3: {}, db1: {os: Debian}, mail1: {}, broken: {}}",
        ),
    ])
    .configure(WITH_INVENTORY)
}

fn minions_of(answer: &Value) -> Value {
    answer["groups"].as_array().unwrap().iter().map(|group| group["minions"].clone()).collect()
}

#[test]
fn output() {
    let site = site();
    assert_snapshot!("query_text", site.transcript("query nginx:port"));
    assert_snapshot!("query_wildcard", site.transcript("query users:*:shell --target web* --show-values"));
    assert_snapshot!("query_json", site.transcript("query nginx:port --output json"));
}

#[test]
fn a_server_gives_the_same_answers_and_neither_runs_a_command() {
    let site = site();
    let server = site.serve();
    let lines = [
        "query nginx:port",
        "query * --show-values",
        "query users/*/shell --delimiter / --target G@os:Debian -o json",
        "query users --target I@nginx:port:443 --show-values -o json",
        "query absent --target nobody",
    ];
    for line in lines {
        let (local, remote) = (site.run(line), site.ask(&server, "", line));
        assert_eq!(
            (local.code, &local.stdout, &local.stderr),
            (Some(0), &remote.stdout, &remote.stderr),
            "{line}"
        );
    }
    // A pillar that cannot be had may or may not match.
    let answer = server.get("/query?key=users&target=I@nginx:port:443").json();
    assert_eq!(
        (minions_of(&answer), &answer["failing"]),
        (json!([["web1", "web2"]]), &json!(["broken", "mail1"]))
    );
    assert_eq!(site.read("runs"), "");

    server.pillar("mail1").json();
    let answer = server.get("/query?key=mail").json();
    assert_eq!((minions_of(&answer), &answer["as_last_read"]), (json!([["mail1"]]), &json!(["mail1"])));
    assert_eq!(site.read("runs"), "\n");
}

#[test]
fn an_edit_shows_in_the_next_answer() {
    let site = site();
    let server = site.serve();
    for port in 0..30 {
        site.write("pillar/web.sls", format!("nginx: {{port: {port}}}"));
        assert_eq!(server.get("/query?key=nginx:port&show_values=1").json()["groups"][0]["value"], port);
    }
}

#[test]
fn values_are_equal_if_their_types_are_and_whatever_the_order_of_their_keys() {
    let values = [
        "{a: 1, b: [2]}",
        "{b: [2], a: 1}",
        "1",
        "1.0",
        "'1'",
        "true",
        "null",
        "[1, 2]",
        "[2, 1]",
        "{}",
        "[]",
    ];
    let site = Site::with_sls("include: [{{ grains.id }}]").configure(WITH_INVENTORY);
    let ids = ('a'..='k').map(|letter| format!("m{letter}"));
    site.write("inventory.yaml", ids.clone().map(|id| format!("{id}: {{}}\n")).collect::<String>());
    for (id, value) in ids.zip(values) {
        site.write(
            &format!("pillar/{id}.sls"),
            format!("ports: {{443: {value}}}\nbig: 1180591620717411303424"),
        );
    }
    let server = site.serve();
    let answer = site.ask(&server, "", "query ports:443 --show-values -o json").json();
    assert_eq!(answer["groups"].as_array().unwrap().len(), values.len() - 1);
    assert_eq!(answer["groups"][0]["minions"], json!(["ma", "mb"]));
    assert_eq!(answer["groups"][0]["set_by"].as_array().unwrap().len(), 2);
    assert_eq!(answer["groups"][5].get("value"), Some(&Value::Null));
    assert_mentions(
        &site.ask(&server, "", "query big --show-values").stdout,
        &["11 minions: 1180591620717411303424"],
    );
    assert_eq!(
        site.run("query ports:*:* -o json").json()["groups"][0]["keys"],
        json!(["ports:443:a", "ports:443:0", "ports:443:1"])
    );
}

#[test]
fn values_are_hidden_unless_asked_for_and_each_that_is_shown_is_in_the_audit_log() {
    let site = site();
    let server = site.serve();
    let hidden =
        [server.get("/query?key=users:*:shell").text().to_owned(), site.run("query users:*:shell").stdout];
    assert!(!hidden.concat().contains("marker"));
    let shown = server.get("/query?key=users:*:shell&show_values=true");
    assert_eq!(
        (&shown.json()["groups"][1]["value"], shown.header("cache-control")),
        (&json!("marker-zsh"), "no-store")
    );
    let log = server.stop();
    let lines: Vec<_> = log.lines().filter(|line| line.contains("audit:")).collect();
    assert_eq!(lines.len(), 2);
    assert_mentions(
        lines[1],
        &[r#"showed a value who="anyone""#, r#"minion="db1" minions=3 key="users:bob:shell""#],
    );
    assert!(!log.contains("marker"));
}

#[test]
fn mistakes_and_searches_without_end_are_refused() {
    let site = site();
    let server = site.serve();
    for query in ["", "key=", "key=a&target=not", "key=a&delimiter=", "key=a&pillarenv=..", "key=a&show=1"] {
        server.get(&format!("/query?{query}")).problem(400, "bad-request");
    }
    server.get("/query?key=a&pillarenv=nowhere").problem(404, "no-such-environment");
    site.run("query a --target not").refuses_with(&["--target is wrong"]);
    site.run("query a --pillarenv nowhere").refuses_with(&["no root or remote serves"]);

    let wide = "{% set row = range(200) | list %}a: &a {{ row }}\nb: &b [{{ '*a, ' * 200 }}]\nc: [{{ '*b, ' * 40 }}]";
    site.write("pillar/common.sls", wide);
    let problem = server.get("/query?key=c:*:*:*:none").problem(400, "bad-request");
    assert_mentions(problem["detail"].as_str().unwrap(), &["more than 5,000,000 values"]);
}

#[test]
fn the_variable_names_the_server_unless_an_option_names_a_site() {
    let (served, other) = (site(), Site::with_sls("nginx: 1").configure(WITH_INVENTORY));
    other.write("inventory.yaml", "local: {}");
    let server = served.serve();
    let query = |more: &[&str]| {
        let mut command = other.pillard(&["query", "nginx", "-o", "json"]);
        Run::of(command.args(more).env("PILLARD_SERVER", &server.address))
    };
    assert_eq!(minions_of(&query(&[]).json()), json!([["web1", "web2"], ["web3"]]));
    assert_eq!(minions_of(&query(&["--config", "master.yaml"]).json()), json!([["local"]]));
    assert_eq!(query(&["--config", "master.yaml", "--server", &server.address]).code, Some(2));
}

#[test]
fn a_wildcard_finds_each_key_that_naming_the_step_would() {
    let site = site();
    site.write("pillar/common.sls", "users: [{ann: {shell: bash}}, {name: bob, shell: bash}]");
    let keys = &site.run("query users:*:shell --target db1 -o json").json()["groups"][0]["keys"];
    assert_eq!(*keys, json!(["users:1:shell", "users:ann:shell"]));
}
