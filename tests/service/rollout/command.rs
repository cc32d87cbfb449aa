use std::process::Stdio;

use insta::assert_snapshot;
use serde_json::json;

use super::{Minion, Operator, site};
use crate::support::{Run, Server, assert_mentions, eventually, free_port};

#[test]
fn output() {
    let site = site();
    site.write("inventory.yaml", "{web1: {}, web2: {}, db1: {}, db2: {}, mail1: {}, other: {}}");
    let server = site.serve();
    let token = site.token("--operator", "ops");
    let transcript = |line| site.transcript_of(line, site.ask(&server, &token, line));
    assert_snapshot!("nobody_seen", transcript("rollout --target web*"));
    for id in ["web1", "web2", "db1", "mail1"] {
        Minion::new(&site, id).catch_up(&server);
    }
    assert_snapshot!("complete", transcript("rollout"));
    site.write("pillar/web.sls", "port: 81");
    site.write("pillar/db.sls", "db: {{ nothing }}");
    assert_snapshot!("incomplete", transcript("rollout --timeout 1s"));
    assert_snapshot!("json", transcript("rollout --timeout 0 --output json"));
    assert_eq!(
        site.ask(&server, &token, "rollout --target mail* -o json").json()["current"],
        json!(["mail1"])
    );
}

#[test]
fn it_waits_for_the_last_minion_and_outlasts_a_server_that_is_down() {
    let site = site();
    let server = site.serve();
    let (operator, web1) = (Operator::new(&site, &server), Minion::new(&site, "web1"));
    web1.catch_up(&server);
    site.write("pillar/web.sls", "port: {{ nothing }}");
    let servers = format!("http://127.0.0.1:{},{}", free_port(), server.address);
    site.write("token", &operator.1);
    let mut command = site.pillard(&["rollout", "--server", &servers, "--token-file", "token", "-o", "json"]);
    let log = std::fs::File::create(site.path("log")).unwrap();
    let mut rollout = command.stdout(Stdio::piped()).stderr(log).spawn().unwrap();
    site.write("inventory.yaml", "[");
    eventually(|| site.read("log").contains("source-unavailable"));
    site.write("inventory.yaml", "{web1: {}}");
    site.write("pillar/web.sls", "port: 81");
    web1.read(&server);
    assert!(rollout.try_wait().unwrap().is_none());
    web1.read(&server);
    let output = rollout.wait_with_output().unwrap();
    assert!(output.status.success());
    assert_eq!(
        serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap()["current"],
        json!(["web1"])
    );
}

#[test]
fn a_mistake_ends_it_at_once() {
    let site = site();
    let server = site.serve();
    let token = site.token("--operator", "ops");
    site.ask(&server, &site.token("--minion", "web1"), "rollout").refuses_with(&["only an operator"]);
    site.ask(&server, &token, "rollout --target not").refuses_with(&["`target` is wrong"]);
    let run = site.ask(&server, &token, "rollout --target wbe*");
    assert_eq!(run.code, Some(1));
    assert_mentions(&run.stderr, &["matches no known minion"]);
    assert_eq!(site.ask(&server, &token, "rollout --timeout 5").code, Some(2));
    let down = format!("http://127.0.0.1:{}", free_port());
    Run::of(&mut site.pillard(&["rollout", "--server", &down, "--timeout", "0"]))
        .refuses_with(&["check --server"]);
}

#[test]
fn a_restart_of_the_server_does_not_end_the_wait() {
    let site = site();
    let listen = format!("127.0.0.1:{}", free_port());
    let serve =
        || Server::start(&mut site.pillard(&["serve", "--config", "master.yaml", "--listen", &listen]));
    let server = serve();
    let [web1, web2] = ["web1", "web2"].map(|id| Minion::new(&site, id));
    web1.catch_up(&server);
    web2.catch_up(&server);
    site.write("pillar/web.sls", "port: 81");
    let mut command = site.pillard(&["rollout", "--server", &server.address, "-o", "json"]);
    command.env("PILLARD_TOKEN", site.token("--operator", "ops")).stdout(Stdio::piped());
    let mut rollout = command.stderr(std::fs::File::create(site.path("log")).unwrap()).spawn().unwrap();
    eventually(|| site.read("log").contains("0 of 3 minions current, 2 behind"));
    drop(server);
    let server = serve();
    web1.catch_up(&server);
    eventually(|| site.read("log").contains("1 of 3 minions current, 1 behind"));
    assert!(rollout.try_wait().unwrap().is_none());
    web2.catch_up(&server);
    let output = rollout.wait_with_output().unwrap();
    assert_eq!(
        serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap()["current"],
        json!(["web1", "web2"])
    );
}
