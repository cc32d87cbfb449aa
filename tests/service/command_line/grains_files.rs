//! `--grains`, with files as Salt's commands print them and as people save them.

use std::process::Command;

use serde_json::json;

use super::{NO_RETURN_JSON, utf_16};
use crate::support::{Run, Site, repository};

fn site() -> Site {
    Site::with_sls("role: {{ grains.get('role', 'none') }}\nsize: {{ grains.get('size') | json }}")
}

fn compile(site: &Site, id: &str, name: &str, bytes: impl AsRef<[u8]>) -> Run {
    site.write(name, bytes);
    site.compile(&["--grains", name, id])
}

#[test]
fn the_wrapper_of_salts_commands_is_not_a_grain() {
    let site = site();
    for (id, text) in [
        ("web1", "{\n    \"local\": {\n        \"role\": \"db\",\n        \"size\": 2\n    }\n}\n"),
        ("web1", r#"{"web1": {"role": "db", "size": 2}}"#),
        ("web1", r#"{"web1": {"ret": {"role": "db", "size": 2}, "retcode": 0, "jid": "1"}}"#),
        ("web1", "local:\n  role: db\n  size: 2\n"),
        ("web1", "web1:\n  role: db\n  size: 2\n"),
        ("007", "'007':\n  role: db\n  size: 2\n"),
        ("007", "007:\n  role: db\n  size: 2\n"),
    ] {
        for name in ["grains.json", "grains.yaml", "grains"] {
            for bytes in [text.into(), utf_16(text)] {
                let pillar = compile(&site, id, name, bytes).json();
                assert_eq!(pillar, json!({"role": "db", "size": 2}), "{name}: {text}");
            }
        }
    }
}

#[test]
fn what_real_salt_call_prints_is_read_or_named() {
    let site = site();
    site.write_rooted("etc/minion", "root_dir: @ROOT@/salt\nid: web1\ngrains: {role: db, size: '0644'}");
    let printed = |options: &[&str]| {
        let mut salt = Command::new(repository("target/venv/bin/salt-call"));
        salt.args(options).args(["--local", "grains.items", "-c"]).arg(site.path("etc"));
        Run::of(&mut salt).stdout
    };
    for options in [&["--out=json"][..], &["--out=yaml"], &["--out=json", "--metadata"]] {
        let pillar = compile(&site, "web1", "grains", printed(options)).json();
        assert_eq!(pillar["role"], "db");
        assert_eq!(pillar["size"], "0644");
    }
    compile(&site, "web1", "grains", printed(&["--out=nested"])).refuses_with(&[
        "grains:2",
        "`nested`",
        "--out=json",
    ]);
}

#[test]
fn explain_and_get_read_the_same_files() {
    let site = Site::with_sls("{{ grains.get('role', 'none') }}: 1");
    site.write("grains.json", utf_16(r#"{"local": {"role": "db"}}"#));
    let args = ["--grains", "grains.json", "web1", "db"];
    let explained = Run::of(site.pillard(&["explain", "-c", "master.yaml", "-o", "json"]).args(args));
    assert_eq!(explained.json()["set_by"]["file"], "main.sls");
    let server = site.serve();
    assert_eq!(Run::of(site.pillard(&["get", "--server", &server.address]).args(args)).json(), 1);
}

#[test]
fn json_keeps_its_meaning_under_any_name_and_flow_yaml_is_still_read() {
    let site = site();
    for name in ["grains.json", "grains.yaml", "grains"] {
        assert_eq!(compile(&site, "web1", name, r#"{"size": 1e3}"#).json()["size"], 1000.0, "{name}");
    }
    for name in ["grains.yaml", "grains"] {
        assert_eq!(compile(&site, "web1", name, "{role: db}").json()["role"], "db", "{name}");
    }
    assert_eq!(compile(&site, "web1", "grains.yaml", r#"{"role": db}"#).json()["role"], "db");
    for name in ["grains.json", "grains"] {
        compile(&site, "web1", name, "{\"size\": 1,\n\"role\": None}")
            .refuses_with(&[&format!("{name}:2"), "invalid JSON"]);
    }
}

#[test]
fn a_grain_that_is_a_mapping_stays_a_grain() {
    let site = Site::with_sls("names: {{ grains | sort | json }}");
    for (text, names) in [
        ("{}", json!(["id"])),
        ("ec2: {id: i-1, zone: a}", json!(["ec2", "id"])),
        ("web: {port: 80}", json!(["id", "web"])),
        ("{local: {a: 1}, app: {b: 2}}", json!(["app", "id", "local"])),
        ("{local: {os: Debian}, id: web1}", json!(["id", "local"])),
        ("managed: false", json!(["id", "managed"])),
    ] {
        assert_eq!(compile(&site, "web1", "grains.yaml", text).json()["names"], names, "{text}");
    }
}

#[test]
fn what_is_empty_or_ambiguous_is_refused_without_quoting_a_value() {
    let site = site();
    for (text, words) in [
        ("", "is empty"),
        ("# none yet\n", "write `{}`"),
        ("null", "is empty"),
        (r#"{"db1": {"id": "db1", "role": "marker"}}"#, "another minion"),
        ("db1:\n  os: marker\n", "another minion"),
        ("web2:\n  role: marker\n", "another minion"),
        ("web1: {role: marker}\ndb1: {role: marker}\n", "several minions"),
        ("{\"web1\": {\"role\": \"marker\"}}\n{\"db1\": {}}\n", "several minions"),
        ("{\"local\": {\"role\": \"marker\"}}\n{\"local\": {}}\n", "several minions"),
        (&NO_RETURN_JSON.replace("dead1", "web1"), "did not return"),
        (NO_RETURN_JSON, "did not return"),
        ("web1: false", "did not return"),
        ("web1: Minion did not return. [Not connected]\nERROR: marker", "did not return"),
        ("local:\n  os: marker\nrole: marker\n", "other keys beside it"),
        ("[WARNING ] marker\n{\n  \"local\": {}\n}", "before the JSON that begins on line 2"),
        (r#"{"web1": {"stdout": "", "stderr": "marker", "retcode": 255}}"#, "did not return"),
        (r#"{"return": [{"web1": {"role": "marker"}}]}"#, "salt-api"),
        ("grains:\n  role: marker\n", "a minion's configuration"),
        (r#"{"local": "marker"}"#, "`local` holds text"),
        ("local:\n    ----------\n    role:\n        marker\n", "`nested`"),
    ] {
        for name in ["grains.json", "grains.yaml"] {
            let run = compile(&site, "web1", name, text);
            run.refuses_with(&[name, words]);
            assert!(!run.stderr.contains("marker"), "{run:?}");
        }
    }
    compile(&site, "web1", "grains", b"a: 1\nb: caf\xe9\n").refuses_with(&["grains:2", "UTF-8"]);
}

#[test]
fn no_text_in_a_grain_changes_its_type() {
    let site = Site::with_sls("role: {{ grains.role | yaml }}");
    let pillar = compile(&site, "web1", "grains.json", r#"{"role": "\ufdd3true"}"#).json();
    assert_eq!(pillar, json!({"role": "\u{fdd3}true"}));
}
