//! External pillars that run commands, and those that need Python.

use serde_json::json;

use crate::support::{CONFIG, Server, Site, assert_mentions};

/// The command prints the file `ID.yaml`, which pillard cannot know to watch.
fn site_with_command(more: &str) -> Site {
    let site = Site::with_sls("tree: 1\nboth: {from_tree: 1}");
    let command = format!("cat {}/%s.yaml", site.path("data").display());
    site.configure(&format!("ext_pillar:\n  - cmd_yaml: {command}\n{more}"))
}

#[test]
fn a_command_runs_on_every_read_while_the_files_render_once() {
    let site = site_with_command("");
    let server = site.serve();
    for n in 0..20 {
        site.write("data/web1.yaml", format!("both: {{n: {n}}}"));
        assert_eq!(server.pillar("web1").json(), json!({"tree": 1, "both": {"from_tree": 1, "n": n}}));
    }
    assert_eq!(server.status()["counts"]["renders"], 2);
}

#[test]
fn volatile_ttl_reuses_a_commands_result_but_hides_no_edit_and_no_repair() {
    let site = site_with_command("pillard: {volatile_ttl: 1h}");
    let server = site.serve();
    assert_mentions(
        &server.pillar("web1").problem(422, "compile-failed").to_string(),
        &["master.yaml:3", "cmd_yaml", "exit status: 1"],
    );
    site.write("data/web1.yaml", "n: 1");
    assert_eq!(server.pillar("web1").json()["n"], 1);
    site.write("data/web1.yaml", "n: 2");
    assert_eq!(server.pillar("web1").json()["n"], 1);
    site.write("pillar/main.sls", "tree: 2");
    assert_eq!(server.pillar("web1").json()["tree"], 2);
}

#[test]
fn output_that_is_not_a_mapping_is_refused() {
    let site = site_with_command("");
    for (output, words) in [("a: [", &["invalid YAML"]), ("- a", &["a list"])] {
        site.write("data/web1.yaml", output);
        site.compile(&["web1"]).refuses_with(words);
    }
}

#[test]
fn cmd_json_runs_on_every_read_and_is_refused_when_it_fails() {
    let site = Site::with_sls("a: 1").configure("ext_pillar: [cmd_json: 'cat @ROOT@/%s.json']");
    let server = site.serve();
    assert_mentions(server.pillar("web1").text(), &["master.yaml:2", "cmd_json", "exit status: 1"]);
    for n in 0..5 {
        site.write("web1.json", json!({"n": n}).to_string());
        assert_eq!(server.pillar("web1").json()["n"], n);
    }
    site.write("web1.json", "{n: 1}");
    assert_mentions(server.pillar("web1").text(), &["compile-failed", "invalid JSON"]);
}

#[test]
fn nodegroups_go_by_the_minions_grains() {
    let site = Site::with_only_external(
        &[
            ("tree/nodegroups/debian/who", "debian"),
            ("tree/nodegroups/debian/shell", "dash"),
            ("tree/nodegroups/undefined/who", "nobody"),
            ("tree/hosts/web1/who", "web1"),
        ],
        "nodegroups: {debian: 'G@os:Debian', web: 'web*'}\next_pillar: [file_tree: '@ROOT@/tree', nodegroups: groups]",
    );
    let server = site.serve();
    server.report("web1", r#"{"os": "Debian"}"#);
    assert_eq!(
        server.pillar("web1").json(),
        json!({"shell": "dash", "who": "web1", "groups": ["debian", "web"]})
    );
    server.report("web1", r#"{"os": "Rocky"}"#);
    assert_eq!(server.pillar("web1").json(), json!({"who": "web1", "groups": ["web"]}));
}

#[test]
fn an_id_never_becomes_part_of_the_command() {
    let site = Site::with_sls("a: 1").configure("ext_pillar: [cmd_yaml: 'echo id: %s']");
    assert_eq!(site.compile(&["web-1.example.com"]).json()["id"], "web-1.example.com");
    for id in ["$(echo x)", "a;true", "a b", "a'b", "`id`"] {
        site.compile(&[id]).refuses_with(&["a shell would read"]);
    }
}

#[test]
fn a_command_does_not_see_pillards_variables() {
    let site = Site::with_sls("a: 1")
        .configure("ext_pillar: [cmd_yaml: 'echo \"seen: [x$PILLARD_CACHE_DIR, x$OTHER]\"']");
    let server = Server::start(
        site.pillard(&["serve", "--config", "master.yaml", "--listen", "127.0.0.1:0"]).env("OTHER", "1"),
    );
    assert_eq!(server.pillar("web1").json()["seen"], json!(["x", "x1"]));
}

#[test]
fn an_ext_pillar_that_needs_python_is_never_ignored() {
    let site = Site::with_sls("a: 1");
    let server = site.serve();
    let with_netbox = format!("{CONFIG}ext_pillar:\n  - pillard: {{}}\n  - netbox: {{}}\n");
    site.write("master.yaml", &with_netbox);
    assert_mentions(
        &server.pillar("web1").problem(422, "compile-failed").to_string(),
        &["master.yaml:4", "`netbox`"],
    );
    assert_mentions(&server.status()["warnings"].to_string(), &["`netbox`"]);
    site.compile(&["web1"]).refuses_with(&["`netbox`"]);
    site.write("master.yaml", with_netbox + "exclude_ext_pillar: [netbox]");
    assert_eq!(server.pillar("web1").json(), json!({"a": 1}));
}
