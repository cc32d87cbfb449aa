//! Each change shows at once, for as few requests as that takes.

use std::time::Instant;

use serde_json::{Value, json};

use super::{site, vault};
use crate::support::eventually;

#[test]
fn a_revalidation_is_one_request_for_each_secret_and_sees_every_change() {
    let vault = vault();
    let site = site(&vault.option(""), "");
    let sls = "{% set read = salt['vault.read_secret'] %}
a: {{ read('secret/common/tls', 'key') }}
b: {{ read('secret/common/tls').bits }}
missing: {{ read('secret/common/later', 'v', default='none') }}
denied: {{ read('secret/hosts/db1', 'password', default='none') }}";
    site.write("pillar/main.sls", sls);
    let server = site.serve();
    let etag = server.pillar("web1").header("etag").to_owned();
    let compiles = server.compiles();
    let requests = vault.requests_during(|| {
        assert_eq!(
            server.request("GET", "/minions/web1/pillar", &[("if-none-match", &etag)], b"").status,
            304
        );
    });
    assert_eq!(
        requests,
        ["common/later", "common/tls", "hosts/db1", "hosts/web1"].map(|it| format!("secret/data/{it}"))
    );
    assert_eq!(server.compiles(), compiles);

    let value = |key: &str| server.pillar("web1").json()[key].clone();
    vault.put("hosts/web1", json!({"password": "rotated"}));
    assert_eq!(value("password"), "rotated");
    vault.put("common/later", json!({"v": "there"}));
    assert_eq!(value("missing"), "there");
    vault.request("DELETE", "secret/data/common/later", Value::Null);
    assert_eq!(value("missing"), "none");
    vault.allow("saltstack/web1", &["secret/data/hosts/db1"]);
    assert_eq!((value("password"), value("denied")), (Value::Null, json!("marker-db1")));
}

#[test]
fn waiting_minions_share_one_poll_for_each_path_and_hear_of_changes() {
    let vault = vault();
    let site = site(&vault.option(""), "poll_interval: 500ms");
    site.write(
        "pillar/main.sls",
        "tls: {{ salt.vault.read_secret('secret/common/tls', 'key', default='none') }}",
    );
    let ids = Vec::from_iter((0..12).map(|n| format!("m{n}")));
    site.write("inventory.yaml", ids.iter().map(|id| format!("{id}: {{}}\n")).collect::<String>());
    // Half of them are denied the shared secret, and all are denied their own.
    vault.allow("saltstack/minions", &["secret/data/other"]);
    ids[..6].iter().for_each(|id| vault.allow(&format!("saltstack/{id}"), &["secret/data/common/tls"]));
    let server = site.serve();
    let mut waiting = Vec::from_iter(ids.iter().map(|id| server.wait("", &format!("/minions/{id}/pillar?"))));
    server.await_waiters("", ids.len());

    let (started, mut requests) = (Instant::now(), Vec::new());
    let count = |requests: &[String], path: &str| requests.iter().filter(|it| it.ends_with(path)).count();
    eventually(|| {
        requests.extend(vault.requests_during(|| std::thread::sleep(std::time::Duration::from_millis(300))));
        count(&requests, "hosts/m0") >= 4
    });
    let periods = started.elapsed().as_millis() as usize / 500 + 2;
    assert!((1..=periods).contains(&count(&requests, "common/tls")), "{periods}: {requests:?}");
    assert!(requests.iter().all(|path| path.starts_with("secret/data/")), "{requests:?}");

    vault.allow("saltstack/m5", &[]);
    assert_eq!(waiting.remove(5).answer().json()["tls"], "none");
    vault.put("common/tls", json!({"key": "rotated"}));
    waiting.drain(..5).for_each(|waiter| assert_eq!(waiter.answer().json()["tls"], "rotated"));
    server.await_waiters("", 6);
}

#[test]
fn a_waiting_minion_that_is_woken_by_a_file_gets_no_secret_that_it_has_lost() {
    let vault = vault();
    let site = site(&vault.option(""), "poll_interval: 1h");
    let server = site.serve();
    let waiting = server.wait("", "/minions/web1/pillar?");
    server.await_waiters("", 1);
    vault.allow("saltstack/web1", &[]);
    site.write("pillar/main.sls", "a: 1");
    assert_eq!(waiting.answer().json(), json!({"a": 1}));
}

#[test]
fn minions_with_equal_policies_share_a_token() {
    let vault = vault();
    let server_site = site(&vault.option("policies: {assign: [saltstack/minions]}"), "");
    let server = server_site.serve();
    let requests =
        vault.requests_during(|| ["web1", "db1"].iter().for_each(|id| _ = server.pillar(id).json()));
    assert_eq!(
        requests.iter().filter(|path| path.starts_with("auth/token/create")).count(),
        1,
        "{requests:?}"
    );
}
