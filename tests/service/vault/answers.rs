//! Who gets what.

use serde_json::{Value, json};

use super::{INVENTORY, site, vault};
use crate::support::{Site, assert_mentions};

#[test]
fn functions_give_what_salts_do() {
    let vault = vault();
    vault.put("common/tls", json!({"key": "marker-tls-2", "nested": {"list": [1, 2.5, null, true]}}));
    vault.post("old/plain", json!({"b": "é", "a": 1}));
    let sls = "{% set read = salt['vault.read_secret'] %}
whole: {{ read('secret/common/tls') | json }}
with_data: {{ read('secret/data/common/tls', 'key') }}
earlier: {{ read('secret/common/tls', 'key', version=1) }}
version: {{ read('secret/common/tls', metadata=true).metadata.version }}
version_1: {{ read('old/plain', metadata=true) | json }}
defaults: {{ [read('secret/common/none', default='d'), read('secret/hosts/db1', default=none),
              read('secret/common/tls', 'none', default=0)] | json }}
listed: {{ [salt.vault.list_secrets('secret/common'), salt.vault.list_secrets('old/', keys_only=true),
            salt.vault.list_secrets('secret/hosts', default=[])] | json }}
{% set sdb = salt['sdb.get'] %}
sdb: {{ [sdb('sdb://kv/secret/common/tls/key'), sdb('sdb://kv/secret/common/tls?key'),
         sdb('sdb://kv/secret/common/tls/none'), sdb('sdb://kv/secret/common/none/key'), sdb('text')] | json }}";
    let options = format!("{}\nkv: {{driver: vault}}", vault.option(""));
    let site = Site::with_sls(sls).with_master("{web1: {}}", &options, "");
    site.make_master_key();
    let pillar = &site.pillars_as_in_salt(None, &["web1"])[0];
    assert_eq!((&pillar["earlier"], &pillar["defaults"]), (&json!("marker-tls"), &json!(["d", null, 0])));
}

#[test]
fn a_minion_is_denied_what_salt_denies_it() {
    let vault = vault();
    vault.allow("role/cache", &["secret/data/cache"]);
    vault.put("cache", json!({"auth": "marker-cache"}));
    let sls = "{% do grains.update(roles=['cache']) %}
{% if grains.id == 'web1' %}cache: {{ salt.vault.read_secret('secret/cache', 'auth') }}
{% elif grains.id == 'db1' %}cache: {{ salt.vault.read_secret('secret/cache', 'auth') }}
{% else %}other: {{ salt.sdb.get('sdb://kv/secret/hosts/web1/password') }}{% endif %}";
    let option =
        vault.option("policies: {assign: ['saltstack/{minion}', 'role/{grains[roles]}', '{grains[none]}']}");
    let inventory = "{web1: {roles: [web, Cache]}, db1: {roles: [db]}, x1: {}}";
    let site = Site::with_sls(sls).with_master(inventory, &format!("{option}\nkv: {{driver: vault}}"), "");
    site.make_master_key();
    let pillars = site.pillars_as_in_salt(None, &["web1", "db1", "x1"]);
    assert_eq!(pillars, [json!({"cache": "marker-cache"}), Value::Null, Value::Null]);
    site.compile(&["db1"]).refuses_with(&["main.sls:3", "Vault denies", "secret/cache"]);
}

#[test]
fn the_external_pillar_merges_as_salts_does_under_the_legacy_configuration() {
    let vault = vault();
    vault.put("common/a", json!({"list": [1], "map": {"a": 1}}));
    vault.put("common/b", json!({"list": [2], "map": {"b": 2}}));
    let options = format!(
        "vault: {{url: '{}', verify: '{}', role_name: salt, auth: {{method: token, token: 'sdb://file/token', ttl: 600}},
  policies: [saltstack/minions, 'saltstack/{{minion}}']}}
file: {{driver: yaml, files: ['@ROOT@/token.yaml']}}
ext_pillar:
  - vault: path=secret/hosts/{{minion}}
  - vault: {{conf: 'path=secret/common/{{pillar[parts]}}', nesting_key: merged, merge_lists: true}}
  - vault: {{path: 'secret/common/{{pillar[parts]}}', nesting_key: replaced, merge_strategy: overwrite}}
  - vault: {{path: secret/hosts/web1, nesting_key: of_web1}}
  - vault: 'secret/common/{{pillar[none]}}'",
        vault.tls_url,
        vault.certificate().display()
    );
    let site = Site::with_sls("parts: [a, missing, b]").with_master(INVENTORY, &options, "");
    site.write("token.yaml", format!("token: {}", vault.master_token));
    site.make_master_key();
    let pillars = site.pillars_as_in_salt(None, &["web1", "db1"]);
    assert_eq!((&pillars[1]["of_web1"], &pillars[1]["merged"]["list"]), (&json!({}), &json!([1, 2])));
}

#[test]
fn a_policy_follows_the_pillar_at_once() {
    let vault = vault();
    vault.allow("role/db", &["secret/data/db"]);
    vault.put("db", json!({"password": "marker-db"}));
    let option = vault.option("policies: {assign: [saltstack/minions, 'role/{pillar[app][role]}']}");
    let sls = |role: &str| {
        format!(
            "app: {{role: {role}, tls: {{{{ salt.vault.read_secret('secret/common/tls').key }}}}}}\ninclude: [loop]"
        )
    };
    let site = Site::with_sls(&sls("db")).with_master(
        INVENTORY,
        &format!("{option}\next_pillar: [vault: secret/db]"),
        "",
    );
    site.write(
        "pillar/loop.sls",
        "{% for key in salt.vault.read_secret('secret/common/tls') %}{{ key }}: 1\n{% endfor %}",
    );
    let server = site.serve();
    assert_eq!(server.pillar("db1").json()["password"], "marker-db");
    site.write("pillar/main.sls", sls("web"));
    assert_eq!(
        server.pillar("db1").json(),
        json!({"bits": 1, "key": 1, "app": {"role": "web", "tls": "marker-tls"}})
    );

    site.write(
        "pillar/main.sls",
        "app: {role: db}\n{% if salt.vault.read_secret('secret/common/tls') %}x: 1{% endif %}",
    );
    let problem = server.pillar("db1").problem(422, "compile-failed");
    assert_mentions(problem["detail"].as_str().unwrap(), &["`app:role`", "depends on Vault"]);
}

#[test]
fn no_policy_never_means_the_masters() {
    let vault = vault();
    vault.allow("master", &["secret/*"]);
    let site = site(&vault.option("policies: {assign: ['{grains[blank]}', '{grains[none]}']}"), "");
    site.write("inventory.yaml", "web1: {blank: ' '}");
    site.write("pillar/main.sls", "a: 1");
    let requests = vault.requests_during(|| assert_eq!(site.compile(&["web1"]).json(), json!({"a": 1})));
    assert_eq!(requests, [""; 0]);

    site.write("pillar/main.sls", "a: {{ salt.vault.read_secret('secret/common/../hosts/db1') }}");
    site.compile(&["web1"]).refuses_with(&["main.sls:1", "`..`"]);
}

#[test]
fn an_address_in_the_options_is_read_with_the_masters_token_and_stays_fresh() {
    let vault = vault();
    vault.allow("master", &["secret/data/hosts/db1"]);
    let options =
        format!("{}\nkv: {{driver: vault}}\nsmtp: sdb://kv/secret/hosts/db1/password", vault.option(""));
    let site = Site::with_sls("a: {{ salt.config.get('smtp') }}").with_master(INVENTORY, &options, "");
    let server = site.serve();
    assert_eq!(server.pillar("web1").json()["a"], "marker-db1");
    vault.put("hosts/db1", json!({"password": "new"}));
    assert_eq!(server.pillar("web1").json()["a"], "new");
}

#[test]
fn what_is_not_built_is_refused_by_name() {
    let vault = vault();
    vault.post("sys/mounts/transit", json!({"type": "transit"}));
    vault.allow("saltstack/web1", &["transit/*"]);
    let site = site(&vault.option(""), "");
    site.write("pillar/main.sls", "a: {{ salt.vault.read_secret('transit/keys/a', default=1) }}");
    site.compile(&["web1"]).refuses_with(&["engine `transit`", "`python`"]);
    let config = site.read("master.yaml");
    site.write("master.yaml", config.replace("issue: {", "issue: {type: approle, "));
    site.compile(&["web1"]).refuses_with(&["approle", "`python`"]);
    site.write("master.yaml", config.replace("auth: {", "auth: {method: wrapped_token, "));
    site.compile(&["web1"]).refuses_with(&["master.yaml:", "wrapped_token"]);
}

#[test]
fn explain_names_the_path_and_no_value() {
    let vault = vault();
    let site = site(&vault.option(""), "");
    site.write(
        "pillar/main.sls",
        "plain: 1\nurl: https://{{ salt.vault.read_secret('secret/common/tls').key }}@host",
    );
    let server = site.serve();
    let set_by = |key: &str| server.get(&format!("/minions/web1/explain?key={key}")).json()["set_by"].clone();
    assert_eq!(set_by("url")["looked_up"], json!(["Vault: secret/common/tls"]));
    assert_eq!(set_by("password")["looked_up"], json!(["Vault: secret/hosts/web1"]));
    assert_eq!(set_by("plain")["looked_up"], Value::Null);
    let run =
        crate::support::Run::of(&mut site.pillard(&["explain", "--config", "master.yaml", "web1", "url"]));
    assert_mentions(&run.stdout, &["main.sls:2, from Vault: secret/common/tls"]);
    assert!(!run.stdout.contains("marker"), "{run:?}");
}
