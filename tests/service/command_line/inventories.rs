//! Inventories as Salt's commands print them, and salt-ssh rosters.

use serde_json::{Value, json};

use super::{NO_RETURN_JSON, utf_16};
use crate::support::{Run, Site, assert_mentions};

const NO_RETURN_YAML: &str =
    "dead1: 'Minion did not return. [No response]\n\n  The minions may not have all'\n";

/// Each minion's pillar is its grains.
fn site(own_keys: &str) -> Site {
    Site::with_sls("{{ grains | json }}")
        .configure(&format!("pillard: {{inventory: inventory, inventory_complete: true, {own_keys}}}"))
}

fn compile_all(inventory: impl AsRef<[u8]>) -> Run {
    let site = site("");
    site.write("inventory", inventory);
    site.compile(&["--all"])
}

#[track_caller]
fn grains_in(run: &Run) -> Value {
    assert_eq!(run.code, Some(0), "{run:?}");
    pillars_in(run)
}

fn pillars_in(run: &Run) -> Value {
    let pillar_in = |line| serde_json::from_str::<Value>(line).unwrap()["pillar"].take();
    run.stdout.lines().map(pillar_in).collect()
}

#[test]
fn salt_prints_one_object_after_another() {
    let expected = json!([{"id": "web1", "role": "web"}, {"id": "db1", "role": "db"}]);
    for text in [
        "{\n    \"web1\": {\n        \"role\": \"web\"\n    }\n}\n{\n    \"db1\": {\n        \"role\": \"db\"\n    }\n}\n",
        r#"{}{"web1": {"role": "web"}}{ }{"db1": {"role": "db"}}{"db1": {"role": "db"}}"#,
        r#"{"local": {"id": "web1", "role": "web"}} {"local": {"id": "db1", "role": "db"}}"#,
        r#"{"web1": {"ret": {"role": "web"}, "retcode": 0}} {"db1": {"return": {"role": "db"}, "jid": "1"}}"#,
        "web1:\n  role: web\ndb1:\n  role: db\n",
    ] {
        assert_eq!(grains_in(&compile_all(text)), expected, "{text}");
        assert_eq!(grains_in(&compile_all(utf_16(text))), expected, "{text}");
    }
}

#[test]
fn a_minion_that_did_not_return_is_named_and_its_grains_are_not_known() {
    for text in [
        format!("{{\"web1\": {{}}}}\n{NO_RETURN_JSON}{{\"db1\": {{}}}}\n"),
        format!("web1: {{}}\n{NO_RETURN_YAML}db1: {{}}\n"),
        r#"{"web1": {}, "dead1": false, "db1": {}}"#.into(),
        r#"{"web1": {}, "dead1": {"stdout": "", "stderr": "no route", "retcode": 255}, "db1": {}}"#.into(),
    ] {
        let run = compile_all(&text);
        assert_eq!((pillars_in(&run), run.code), (json!([{"id": "web1"}, {"id": "db1"}]), Some(1)), "{text}");
        assert_mentions(&run.stderr, &["warning", "inventory:", "\"dead1\" did not return"]);
    }

    let site = site("");
    site.write("inventory", format!("web1: {{}}\n{NO_RETURN_YAML}"));
    site.compile(&["dead1"]).refuses_with(&["not known"]);
    let server = site.serve();
    assert_eq!(server.pillar("web1").json(), json!({"id": "web1"}));
    server.pillar("dead1").problem(409, "grains-required");
}

#[test]
fn a_minion_that_did_not_return_does_not_lose_its_trusted_grains() {
    let site = site("trusted_grains: [role]");
    site.write("pillar/main.sls", "role: {{ grains.get('role', 'none') }}");
    site.write("inventory", format!("web1: {{role: web}}\n{NO_RETURN_YAML}"));
    assert_eq!(site.compile(&["web1"]).json(), json!({"role": "web"}));
    site.compile(&["dead1"]).refuses_with(&["inventory:2", "did not return"]);
    let checked = Run::of(&mut site.pillard(&["check", "--config", "master.yaml"]));
    assert_eq!(checked.code, Some(1));
    assert_mentions(&checked.stdout, &["unknown-grains", "`role`", "dead1"]);
}

#[test]
fn an_id_stays_as_it_was_typed() {
    let run = compile_all("007: {n: 007}\n7: {}\n1.10:\nno: {}\n'010': {}\n");
    let expected = json!([{"id": "007", "n": 7}, {"id": "7"}, {"id": "1.10"}, {"id": "no"}, {"id": "010"}]);
    assert_eq!(grains_in(&run), expected);
}

#[test]
fn a_roster_gives_its_grains_and_nothing_else() {
    let roster = "web1:\n  host: 10.0.0.1\n  user: root\n  passwd: marker\n  grains:\n    role: web\n\
        db1:\n  host: db1\nmail1: 10.0.0.3\n";
    assert_eq!(
        grains_in(&compile_all(roster)),
        json!([{"id": "web1", "role": "web"}, {"id": "db1"}, {"id": "mail1"}])
    );
    let both = "web1: {host: a, grains: {role: web}, minion_opts: {grains: {role: db, rack: 7}}}";
    assert_eq!(grains_in(&compile_all(both)), json!([{"id": "web1", "role": "web", "rack": 7}]));
    for roster in ["web1: {host: web1, user: root, sudo: true}", "web1: {host: web1.example.com}"] {
        assert_eq!(grains_in(&compile_all(roster)), json!([{"id": "web1"}]), "{roster}");
    }
}

#[test]
fn grains_with_the_names_of_a_rosters_keys_stay_grains() {
    for grains in [
        json!({"host": "web1"}),
        json!({"port": 80, "user": "app"}),
        json!({"host": "web1", "port": 80, "role": "web"}),
        json!({"host": "web1", "saltversion": "3008.7", "grains": {"a": 1}}),
    ] {
        let mut expected = grains.clone();
        expected["id"] = "web1".into();
        assert_eq!(grains_in(&compile_all(json!({"web1": grains}).to_string())), json!([expected]));
    }
}

#[test]
fn what_is_empty_broken_or_ambiguous_is_refused_at_its_line() {
    assert_eq!(grains_in(&compile_all("{}")), json!([]));
    for (text, words) in [
        ("", ["inventory: ", "write `{}` for no minions"]),
        ("# nobody\n", ["inventory: ", "write `{}` for no minions"]),
        ("{\"a\": {}}\n{\"b\": {}}\n{\"c\": {\"role\": \"marker", ["inventory:3", "invalid JSON"]),
        ("{\"a\": {}}\n{\"b\": {}}\nERROR: marker", ["inventory:3", "invalid JSON"]),
        ("{\"a\": {\"role\": \"marker\"}}\n{\"a\": {}}", ["inventory:2", "listed twice"]),
        ("a: {}\nb: marker", ["inventory:2", "are text"]),
        ("a:\n    ----------\n    role:\n        marker\n", ["inventory:2", "--out=json"]),
        ("a: {role: web}\nb: {host: b, passwd: marker}", ["inventory:2", "salt-ssh roster"]),
        ("a: {grains: {role: marker}, os: Debian}", ["inventory:1", "no key `os`"]),
        ("a: {host: a, passwd: marker, role: web}", ["inventory:1", "no key `role`"]),
    ] {
        let run = compile_all(text);
        run.refuses_with(&words);
        assert!(!run.stderr.contains("marker"), "{run:?}");
    }
}
