//! The commands answer as the server does, or refuse and name the grains that they lack.

use serde_json::{Value, json};

use crate::support::{Run, Site, Valkey, assert_mentions};

const MAIN: &str = "role: {{ grains.role }}\n{% if grains.get('os') == 'Debian' %}apt: 1{% endif %}";

/// A work tree in which the inventory declares `role` and not `os`, and `apt` has changed since the commit.
fn site(own_keys: &str) -> Site {
    let site = Site::with_sls(MAIN).configure(&format!("pillard: {{inventory: inventory.yaml, {own_keys}}}"));
    site.write("inventory.yaml", "web1: {role: web}");
    site.git("pillar", &["init"]);
    site.git("pillar", &["add", "--all"]);
    site.git("pillar", &["commit", "--message", "first"]);
    site.write("pillar/main.sls", MAIN.replace("apt: 1", "apt: 2"));
    site
}

fn run(site: &Site, line: &str) -> Run {
    Run::of(site.pillard(&line.split(' ').collect::<Vec<_>>()).args(["--config", "master.yaml"]))
}

#[track_caller]
fn assert_each_command_refuses(site: &Site, options: &str, words: &[&str]) {
    for line in ["compile web1", "compile --all", "explain web1 role"] {
        run(site, line).refuses_with(&[&["`os`", "inventory_complete"], words].concat());
    }
    for line in ["check", "diff --against HEAD"] {
        let run = run(site, &format!("{line}{options}"));
        assert_eq!(run.code, Some(1), "{run:?}");
        assert_mentions(&run.stdout, &["`os`", "web1"]);
        assert_mentions(&run.stderr, &[&["inventory_complete"], words].concat());
        assert!(!run.stdout.contains("no change"), "{run:?}");
    }
}

#[test]
fn a_grain_that_is_not_known_is_not_taken_as_absent() {
    let site = site("");
    assert_each_command_refuses(&site, "", &[]);
    assert_mentions(&site.compile(&["web1"]).stderr, &["--grains"]);
    let report: Value = serde_json::from_str(&run(&site, "check -o json").stdout).unwrap();
    assert_eq!(report["errors"][0]["kind"], "unknown-grains");
    assert_eq!(run(&site, "check --allow unknown-grains").code, Some(0));

    site.write("grains.yaml", "role: db");
    let with_file = site.compile(&["--grains", "grains.yaml", "web1"]);
    assert_eq!(with_file.json(), json!({"role": "db"}));
    assert_eq!(with_file.stderr, "");
}

#[test]
fn diff_skips_a_minion_if_only_the_old_side_reads_an_unknown_grain() {
    let site = site("");
    site.write("pillar/main.sls", "role: {{ grains.role }}");
    let run = run(&site, "diff --against HEAD -o json");
    assert_eq!(run.code, Some(1));
    let diff: Value = serde_json::from_str(&run.stdout).unwrap();
    assert_mentions(diff["skipped"]["web1"].as_str().unwrap(), &["`os`"]);
}

#[test]
fn stored_reports_are_used_under_the_declared_grains() {
    let valkey = Valkey::start();
    for own_keys in [String::new(), format!("valkey: '{}'", valkey.url())] {
        let site = site(&own_keys);
        let server = site.serve();
        assert_eq!(server.report("web1", r#"{"os": "Debian", "role": "db"}"#).status, 204);
        let served = server.pillar("web1").json();
        assert_eq!(served, json!({"role": "web", "apt": 2}));
        assert_eq!(site.compile(&["web1"]).json(), served);
        assert_eq!(site.compile(&["--all"]).json()["pillar"], served);
        let changed = run(&site, "diff --against HEAD -o json").json()["changed"].take();
        assert_eq!(changed, json!({"web1": [{"key": "apt", "change": "changed"}]}));
    }
}

#[test]
fn under_inventory_complete_only_unlisted_minions_go_by_their_reports() {
    let site = site("inventory_complete: true");
    let server = site.serve();
    for id in ["web1", "other"] {
        assert_eq!(server.report(id, r#"{"os": "Debian", "role": "db"}"#).status, 204);
    }
    assert_eq!(site.compile(&["web1"]).json(), json!({"role": "web"}));
    assert_eq!(site.compile(&["other"]).json(), json!({"role": "db", "apt": 2}));
    assert_eq!(run(&site, "explain web1 apt").code, Some(1));
    let changed = run(&site, "diff --against HEAD -o json").json()["changed"].take();
    assert_eq!(changed, json!({"other": [{"key": "apt", "change": "changed"}]}));
}

#[test]
fn reports_that_cannot_be_read_are_unknown_grains() {
    let mut valkey = Valkey::start();
    let site = site(&format!("valkey: '{}'", valkey.url()));
    assert_eq!(site.serve().report("web1", r#"{"os": "Debian"}"#).status, 204);
    valkey.kill();
    assert_each_command_refuses(&site, " --inventory inventory.yaml", &["reports cannot be read"]);
    run(&site, "diff --against HEAD").refuses_with(&["reports cannot be read", "--inventory"]);

    site.write("inventory.yaml", "web1: {role: web, os: Rocky}");
    assert_eq!(site.compile(&["web1"]).json(), json!({"role": "web"}));
}

#[test]
fn a_minion_whose_stored_report_is_damaged_is_not_left_out_in_silence() {
    let site = site("");
    site.write("inventory.yaml", "web1: {role: web, os: Rocky}");
    assert_eq!(site.serve().report("db1", r#"{"os": "Debian", "role": "db"}"#).status, 204);
    let file = site.path("cache/grains").read_dir().unwrap().next().unwrap().unwrap().path();
    std::fs::write(&file, "{").unwrap();
    run(&site, "diff --against HEAD").refuses_with(&[file.to_str().unwrap(), "damaged"]);
    assert_eq!(site.compile(&["web1"]).json(), json!({"role": "web"}));

    site.remove("cache/grains");
    site.write("cache/grains", "not a folder");
    run(&site, "check").refuses_with(&["cache/grains", "cannot be read"]);
}

#[test]
fn diff_skips_a_minion_that_did_not_return() {
    let site = site("inventory_complete: true");
    site.write("inventory.yaml", "web1: {role: web}\ndb9: Minion did not return. [No response]");
    let run = run(&site, "diff --against HEAD -o markdown");
    assert_eq!(run.code, Some(1));
    assert_mentions(&run.stdout, &["1 skipped", "db9"]);
}
