//! `diff` and `check --review` on a site with Vault, the mine, PostgreSQL and HTTP, none of which they ask.

use serde_json::{Value, json};

use crate::http_sources::web_server;
use crate::support::{Run, Site, assert_mentions};

const SLS: &str = "{% set db = salt['vault.read_secret']('secret/db') %}
{% set merged = {'plain': 1} %}{% do merged.update(db) %}
port: 80
password: {{ db.password | default('none') | yaml_encode }}
quoted: \"{{ db['user'] | upper }}\"
url: postgres://{{ db.user }}:{{ db.get('password') | urlencode }}@host/{{ '%s' % db.name ~ 'x' + db.a[:2] }}
whole: {{ db | json }}
merged: {{ merged | yaml }}
hash: {{ salt.hashutil.sha256_digest(salt.sdb.get('sdb://kv/secret/a/b')) }}
cert: |
  {{ salt.vault.read_secret('secret/tls', 'cert') | indent(2) }}
peers: {{ ','.join(salt.saltutil.runner('mine.get', tgt='db*', fun='ip').values() | sort) }}
zone: {{ salt.http.query('URL/zone', decode=true).dict.name }}
";

fn site(url: &str, more: &str) -> Site {
    let options = format!(
        "vault: {{server: {{url: '{url}'}}, auth: {{token: marker}}}}\nkv: {{driver: vault}}\n{more}
postgres: {{host: 127.0.0.1, port: {}}}
ext_pillar:
  - vault: {{path: 'secret/roles/{{pillar[role]}}', nesting_key: app}}
  - postgres: {{hosts: 'SELECT a, b FROM hosts WHERE id = %s'}}
  - http_json: {url}/%s?token=marker
pillard: {{inventory: inventory.yaml}}",
        url.rsplit(':').next().unwrap()
    );
    let site = Site::new(&[
        ("pillar/top.sls", "base: {'*': [main, file, role]}"),
        ("pillar/main.sls", &SLS.replace("URL", url)),
        ("pillar/file.sls", "{{ salt.vault.read_secret('secret/file') | json }}"),
        ("pillar/role.sls", "role: web\napp: {size: 1}"),
        ("inventory.yaml", "{web1: {}, db1: {}}"),
    ]);
    let site = site.configure(&options);
    site.commit(".");
    site
}

fn report(site: &Site) -> Value {
    let Run { stdout, stderr, .. } = site.run("diff --against HEAD --show-values -o json");
    assert!(!stdout.contains("marker"), "{stdout}");
    serde_json::from_str(&stdout).expect(&stderr)
}

#[test]
fn a_changed_path_or_query_is_a_change_and_nothing_is_asked() {
    let (url, requests) = web_server(|_| (500, vec![], String::new()));
    let site = site(&url, "");
    assert_eq!(
        site.run("diff --against HEAD -o json").json(),
        json!({"changed": {}, "broken": {}, "skipped": {}})
    );
    let check = site.run("check --review");
    assert!(check.code == Some(0) && !check.stdout.contains("skipped"), "{check:?}");

    for (file, old, new, keys) in [
        ("pillar/main.sls", "80", "81", &["port"][..]),
        ("pillar/main.sls", "secret/tls", "secret/ssl", &["cert"]),
        ("pillar/main.sls", "secret/db", "secret/pg", &["password", "quoted", "url", "whole", "merged:"]),
        ("pillar/main.sls", "db*", "pg*", &["peers"]),
        ("pillar/main.sls", "/zone", "/zone?v=2", &["zone"]),
        ("pillar/main.sls", "a/b", "a/c", &["hash"]),
        ("pillar/file.sls", "secret/file", "secret/other", &["⟦looked up⟧:file"]),
        ("pillar/role.sls", "web", "db", &["role", "app:⟦looked up⟧:vault"]),
        ("pillar/role.sls", "1", "2", &["app:size"]),
        ("master.yaml", "a, b", "a, c", &["hosts:⟦looked up⟧:postgres", "hosts:⟦looked up⟧:postgres"]),
    ] {
        let before = site.read(file);
        site.write(file, before.replace(old, new));
        let report = report(&site);
        let changes = report["changed"]["web1"].as_array().unwrap_or_else(|| panic!("{new}: {report}"));
        let has = |(change, key): (&Value, &&str)| change["key"].as_str().unwrap().starts_with(key);
        assert!(changes.len() == keys.len() && changes.iter().zip(keys).all(has), "{new}: {report}");
        site.write(file, before);
    }
    assert!(requests.lock().is_empty());
}

#[test]
fn an_edit_of_what_is_done_with_a_value_is_a_change() {
    let site = site("http://127.0.0.1:9", "ext_pillar_first: true");
    for sls in [
        "a: {{ salt['pillar.get']('q:port', 11) }}",
        "a: {{ pillar.get('q', 11) }}",
        "a: {{ pillar | traverse('q', 11) }}",
        "a: {{ ('u:' ~ salt.vault.read_secret('secret/11', 'v'))[:8] }}",
        "a: {{ ('u:' ~ secret.v) | truncate(110) }}",
        "a: {{ ('u:' ~ secret.v).replace('11', '') }}",
        "a: {{ [secret.v, '11'] | select | list | json }}",
        "a: {{ secret.v or 11 }}",
        "{% set user, password = secret.v.split('11') %}a: {{ password }}",
        "a:\n  b: 1\n  {{ secret.k11 | yaml(false) | indent(2) }}\n  c: 1",
    ] {
        let sls = format!("{{% set secret = salt.vault.read_secret('secret/a') %}}role: db\n{sls}");
        site.write("pillar/role.sls", &sls);
        site.commit(".");
        assert_eq!(report(&site), json!({"changed": {}, "broken": {}, "skipped": {}}), "{sls}");
        site.write("pillar/role.sls", sls.replace("11", "12"));
        let report = report(&site);
        assert!(report["changed"]["web1"].as_array().is_some_and(|it| it.len() == 1), "{sls}: {report}");
    }
}

#[test]
fn only_a_minion_whose_control_flow_depends_on_a_value_is_skipped() {
    let site = site("http://127.0.0.1:9", "ext_pillar_first: true");
    for flow in [
        "{% if secret.on %}a: 1{% endif %}",
        "{% for key in secret %}{{ key }}: 1{% endfor %}",
        "a: {{ 1 if 'x' ~ secret.v == 'xy' else 2 }}",
        "a: {{ 1 if 'x' in secret else 2 }}",
        "a: {{ 1 if ('x' ~ secret.v).endswith('y') else 2 }}",
        "{% if secret.v is defined %}a: 1{% endif %}",
        "{% if pillar.get('from_http') %}a: 1{% endif %}",
        "{% if 'a' in pillar.hosts %}a: 1{% endif %}",
        "{% if ('x' ~ secret.v) | length > 20 %}a: 1{% endif %}",
        "{% if ('x' ~ secret.v) is match('x.$') %}a: 1{% endif %}",
        "{% for letter in 'x' ~ secret.v %}a: 1{% endfor %}",
        "include: ['{{ secret.name }}']",
    ] {
        let sls = "{% set secret = salt.vault.read_secret('secret/a') %}role: db\n";
        site.write("pillar/role.sls", format!("{sls}{{% if grains.id == 'db1' %}}{flow}{{% endif %}}"));
        let report = report(&site);
        assert_mentions(
            &report["skipped"]["db1"].to_string(),
            &["role.sls", "depends on a value that is looked up"],
        );
        assert!(report["changed"]["web1"].is_array() && report["broken"] == json!({}), "{flow}: {report}");
    }
    site.write("pillar/role.sls", "a: {{ pillar.from_http }}{{ undefined }}");
    assert_mentions(&report(&site)["broken"]["web1"].to_string(), &["undefined"]);
    site.write("pillar/top.sls", "base: {'I@from_http:x': [main]}");
    assert_mentions(&report(&site)["skipped"]["web1"].to_string(), &["looked up"]);
}
