//! The master configuration, and edits of it while the server runs.

use serde_json::json;

use crate::support::{CONFIG, Run, Server, Site, TOP, assert_mentions};

#[test]
fn drop_ins_includes_and_root_globs_are_followed_as_they_appear() {
    let site = Site::with_sls("colour: {{ opts.get('colour') }}").configure("include: extra/*.yaml");
    let server = site.serve();
    let colour = || server.pillar("web1").json()["colour"].clone();
    site.write("master.d/10.conf", "colour: red");
    assert_eq!(colour(), "red");
    site.write("extra/a.yaml", "colour: blue");
    assert_eq!(colour(), "blue");
    site.remove("extra/a.yaml");
    assert_eq!(colour(), "red");
    site.write("master.d/20.conf", "pillar_roots: {base: ['teams/*/pillar', pillar]}");
    assert_eq!(colour(), "red");
    site.write("teams/ops/pillar/main.sls", "colour: green");
    assert_eq!(colour(), "green");
}

#[test]
fn a_broken_edit_is_reported_and_the_last_good_version_stays() {
    let own_keys = "pillard: {inventory: inventory.yaml}";
    let site = Site::with_sls("os: {{ grains.os }}").configure(own_keys);
    site.write("inventory.yaml", "web1: {os: Debian}");
    let server = site.serve();
    site.write("master.yaml", "# roots\npillar_roots: 7\n");
    site.write("inventory.yaml", "web1: {os: Rocky}\nweb1: {}\n");
    assert_eq!(server.pillar("web1").json(), json!({"os": "Debian"}));
    let warnings = server.status()["warnings"].clone();
    let places: Vec<_> = warnings
        .as_array()
        .unwrap()
        .iter()
        .map(|warning| json!([warning["file"], warning["line"]]))
        .collect();
    assert_eq!(places, [json!([site.path("inventory.yaml"), 2]), json!([site.path("master.yaml"), 2])]);

    site.write("inventory.yaml", "web1: {os: Rocky}");
    site.write("master.yaml", format!("{CONFIG}{own_keys}"));
    assert_eq!(server.pillar("web1").json(), json!({"os": "Rocky"}));
    assert_eq!(server.status()["warnings"], json!([]));
}

#[test]
fn pillards_own_keys_are_read_at_the_start_only_and_hidden_from_templates() {
    let site = Site::with_sls("role: {{ grains.get('role') }}\nsees: {{ 'pillard' in opts }}")
        .configure("pillard: {trusted_grains: [role]}");
    let server = site.serve();
    site.write("master.yaml", CONFIG);
    server.report("web1", r#"{"role": "vault"}"#);
    assert_eq!(server.pillar("web1").json(), json!({"role": "None", "sees": false}));
    assert_mentions(&server.status()["warnings"].to_string(), &["restart"]);
}

#[test]
fn variables_set_own_keys_and_those_of_kubernetes_are_ignored() {
    let site = Site::new(&[
        ("pillar/top.sls", TOP),
        ("pillar/main.sls", "os: {{ grains.os }}"),
        ("hosts.json", r#"{"web1": {"os": "Debian"}}"#),
    ]);
    let variables = [
        ("PILLARD_INVENTORY", "hosts.json"),
        ("PILLARD_LISTEN", "127.0.0.1:0"),
        ("PILLARD_PORT", "tcp://10.0.0.1:8476"),
    ];
    let server = Server::start(site.pillard(&["serve", "--root", "pillar"]).envs(variables));
    assert_eq!(server.pillar("web1").json(), json!({"os": "Debian"}));
}

#[test]
fn mistakes_in_the_configuration_name_their_line() {
    for (lines, words) in [
        ("pillard:\n  inventry: x", &["master.yaml:3", "`inventry`", "inventory"][..]),
        ("pillard:\n  valkey: ''", &["master.yaml:3", "`valkey`", "is empty"]),
        ("pillard:\n  volatile_ttl: soon", &["master.yaml:3", "`30s`"]),
        ("pillard: {inventory: nowhere.yaml}", &["nowhere.yaml", "no such file"]),
        ("ext_pillar: {cmd_yaml: x}", &["master.yaml:2", "not a list"]),
        ("include: master.yaml", &["circle"]),
    ] {
        let site = Site::with_sls("a: 1").configure(lines);
        site.compile(&["web1"]).refuses_with(words);
        Run::of(&mut site.pillard(&["serve", "--config", "master.yaml", "--listen", "127.0.0.1:0"]))
            .refuses_with(words);
    }
}
