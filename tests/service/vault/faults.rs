//! A Vault that is sealed or slow, tokens that end, and mounts that change. None may look like a missing secret.

use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use super::{site, vault};
use crate::http_sources::web_server;
use crate::support::{SECRET, Server, Site, assert_mentions, eventually, repository};

#[track_caller]
fn assert_whole(server: &Server) {
    assert_eq!(server.pillar("web1").json(), json!({"tls": "marker-tls", "password": "marker-web1"}));
}

#[track_caller]
fn assert_unavailable(server: &Server, words: &[&str]) {
    assert_mentions(
        server.pillar("web1").problem(503, "source-unavailable")["detail"].as_str().unwrap(),
        words,
    );
}

#[test]
fn a_sealed_or_slow_vault_refuses_only_its_readers_and_shows_in_the_status() {
    let vault = vault();
    let site = site(&vault.option(""), &format!("token_secret: {SECRET}"));
    site.write("master.yaml", site.read("master.yaml").replace("{minion}", "{pillar[own]}"));
    site.write("pillar/main.sls", "{% if grains.id == 'web1' %}own: web1{% endif %}");
    let [minion, operator] =
        [("--minion", "web1"), ("--operator", "ops")].map(|(role, name)| site.token(role, name));
    let server = site.serve();
    let read = |token: &str, id: &str| server.get_as(token, &format!("/minions/{id}/pillar"));
    let up = format!("pillard_source_up{{kind=\"vault\",source=\"{}\"}}", vault.url);
    assert_eq!(
        (read(&minion, "web1").json()["password"].clone(), server.metric(&up)),
        (json!("marker-web1"), 1.0)
    );

    vault.seal();
    assert_mentions(
        &read(&minion, "web1").problem(503, "source-unavailable").to_string(),
        &["Vault is unavailable"],
    );
    assert_mentions(read(&operator, "web1").text(), &[&vault.url, "is sealed"]);
    assert_eq!((read(&operator, "db1").status, server.metric(&up)), (200, 0.0));
    let status = server.get_as(&operator, "/status");
    assert_mentions(&status.json()["sources"].to_string(), &["\"vault\"", "is sealed"]);
    vault.unseal();
    assert_eq!((read(&minion, "web1").status, server.metric(&up)), (200, 1.0));

    vault.while_frozen(|| assert_mentions(read(&operator, "web1").text(), &["503", "Vault", "in time"]));
    assert_eq!(read(&minion, "web1").status, 200);
    let shown = [status.text(), server.get("/metrics").text(), &server.stop()].concat();
    assert!(!shown.contains("marker") && !shown.contains("hvs.") && !shown.contains("hvb."), "{shown}");
}

#[test]
fn a_revoked_token_is_no_denial_and_a_new_one_in_the_file_counts_at_once() {
    let vault = vault();
    let option = vault.option("").replace(&vault.master_token, "");
    let site = site(&option, "vault_token_file: token");
    site.write("token", format!("{}\n", vault.master_token));
    let server = site.serve();
    assert_whole(&server);
    vault.post("auth/token/revoke", json!({"token": vault.master_token}));
    assert_unavailable(&server, &["refuses the master's token"]);
    site.write("token", vault.new_master_token("1h"));
    assert_whole(&server);
}

#[test]
fn the_masters_token_is_renewed_while_nobody_reads() {
    let vault = vault();
    let site = site(&vault.option("").replace(&vault.master_token, ""), "vault_token_file: token");
    let server = site.serve();
    let token = vault.new_master_token("8s");
    site.write("token", &token);
    assert_whole(&server);
    eventually(|| {
        vault.post("auth/token/lookup", json!({"token": token}))["data"]["last_renewal_time"].is_number()
    });
}

#[test]
fn an_approle_logs_in_again_and_a_role_may_limit_its_tokens() {
    let vault = vault();
    vault.post("sys/auth/masters", json!({"type": "approle"}));
    vault.post("auth/masters/role/salt", json!({"token_policies": ["master"], "role_id": "the-role"}));
    vault.post("auth/masters/role/salt/custom-secret-id", json!({"secret_id": "the-secret"}));
    vault.post("auth/token/roles/salt", json!({"token_num_uses": 3, "token_type": "service"}));
    let login = "method: approle, approle_mount: masters, role_id: the-role, secret_id: the-secret, unused";
    let site = site(&vault.option("").replace("{token: '", &format!("{{{login}: '")), "");
    let server = site.serve();
    (0..4).for_each(|_| assert_whole(&server));
    vault.post("sys/leases/revoke-prefix/auth/masters/login", json!({"sync": true}));
    (0..2).for_each(|_| assert_whole(&server));
    site.write("master.yaml", site.read("master.yaml").replace("the-secret", "wrong"));
    assert_unavailable(&server, &["AppRole"]);
}

#[test]
fn a_mount_that_changes_its_version_is_noticed() {
    let vault = vault();
    vault.post("old/app", json!({"a": 1}));
    let site = site(&vault.option(""), "");
    site.write("master.yaml", site.read("master.yaml").replace("secret/hosts/{minion}", "old/app"));
    let server = site.serve();
    assert_eq!(server.pillar("web1").json()["a"], 1);
    vault.post("sys/mounts/old/tune", json!({"options": {"version": "2"}}));
    vault.await_version_2("old");
    assert_eq!(server.pillar("web1").json()["a"], 1);
    vault.request("DELETE", "sys/mounts/old", Value::Null);
    vault.post("sys/mounts/old", json!({"type": "kv"}));
    vault.post("old/app", json!({"a": 2}));
    assert_eq!(server.pillar("web1").json()["a"], 2);
}

#[test]
fn a_certificate_is_checked_and_the_namespace_is_sent() {
    let vault = vault();
    let site = site(&vault.option("").replace(&vault.url, &vault.tls_url), "");
    let server = site.serve();
    assert_unavailable(&server, &["certificate"]);
    let config = site.read("master.yaml");
    let pem = json!(std::fs::read_to_string(vault.certificate()).unwrap());
    site.write("master.yaml", config.replace("server: {", &format!("server: {{verify: {pem}, ")));
    assert_whole(&server);

    // Only Vault Enterprise and OpenBao have namespaces.
    let (url, requests) = crate::http_sources::web_server(|_| (503, vec![], String::new()));
    site.write(
        "master.yaml",
        config.replace(&format!("{}'", vault.tls_url), &format!("{url}', namespace: ops/salt")),
    );
    assert_unavailable(&server, &["check any proxy"]);
    assert_mentions(&requests.lock()[0], &["x-vault-namespace: ops/salt"]);
}

#[test]
fn on_the_python_path_too_an_outage_is_refused() {
    let vault = vault();
    let python = format!("python: {}", repository("target/venv/bin/python").display());
    let site = site(&vault.option(""), &python);
    site.write("pillar/main.sls", "a: 1");
    // Only Python formats a field with a conversion.
    site.write("master.yaml", site.read("master.yaml").replace("{minion}", "{minion!s}"));
    site.write("master/cache/proc/.keep", "");
    site.write("master/sock/.keep", "");
    site.make_master_key();
    let server = site.serve_with(&[("PYTHONPATH", &Site::salt_extensions())]);
    assert_eq!(server.pillar("web1").json()["password"], "marker-web1");
    vault.seal();
    assert_unavailable(&server, &["Vault at", "503"]);
    vault.unseal();
    vault.post("auth/token/revoke", json!({"token": vault.master_token}));
    assert_unavailable(&server, &["Vault at", "no token"]);
}

#[test]
fn an_ended_token_is_noticed_on_a_server_that_words_it_as_a_denial() {
    let is_revoked = Arc::new(AtomicBool::new(false));
    let revoked = is_revoked.clone();
    let (url, _) = web_server(move |request| {
        let current = if revoked.load(SeqCst) { "second" } else { "first" };
        let has_token = |token: &str| request.contains(&format!("x-vault-token: {token}\r"));
        let reply = match request.split(' ').nth(1).unwrap() {
            "/v1/auth/token/create" => json!({"auth": {"client_token": current}}),
            "/v1/auth/token/lookup-self" if has_token("master") || has_token(current) => json!({}),
            path if has_token("second") && path.contains("mounts") => {
                json!({"data": {"path": "secret/", "type": "kv"}})
            }
            _ if has_token("second") => json!({"data": {"granted": true}}),
            _ => return (403, vec![], json!({"errors": ["permission denied"]}).to_string()),
        };
        let reply = json!({"request_id": "1", "auth": reply["auth"], "data": reply["data"]});
        (200, vec!["connection: close".into()], reply.to_string())
    });
    let options = format!("vault: {{url: '{url}', auth: {{token: master}}}}\next_pillar: [vault: secret/a]");
    let site = Site::with_sls("a: 1").configure(&options);
    let server = site.serve();
    for _ in 0..2 {
        assert_eq!(server.pillar("web1").json(), json!({"a": 1}));
    }
    is_revoked.store(true, SeqCst);
    assert_eq!(server.pillar("web1").json(), json!({"a": 1, "granted": true}));
}
