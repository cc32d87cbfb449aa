use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::{Site, Valkey};

fn site() -> Site {
    let site = Site::new(&[
        ("first/top.sls", "base:\n  '*': [common]\n  'G@role:web': [web]\n  'db*': [db]\n"),
        ("first/common.sls", "nginx:\n  port: marker-80\n  user: www\n"),
        (
            "first/web.sls",
            "include: [tuning]\n{% import_yaml 'ports.yaml' as ports %}\n{% for n in range(3) %}\n# {{ n }}\n{% endfor %}\nnginx:\n  port: {{ ports[grains.os] }}\n",
        ),
        ("first/tuning.sls", "nginx:\n  port: marker-81\n"),
        ("first/ports.yaml", "Debian: marker-8080"),
        ("first/db.sls", "postgres:\n  port: 5432\n"),
        ("second/common.sls", "forgotten: true"),
        ("second/web/init.sls", "forgotten: true"),
        ("dev/top.sls", "dev: {'*': [db]}"),
        ("inventory.yaml", "web1: {role: web, os: Debian}"),
    ]);
    let roots = "pillar_roots: {base: [first, second], dev: [dev, first]}\npillarenv: base";
    site.write("master.yaml", format!("{roots}\n{}", super::WITH_INVENTORY));
    site
}

/// The winner last.
fn history(explanation: &Value) -> Vec<String> {
    let places = explanation["overrode"].as_array().unwrap().iter().chain([&explanation["set_by"]]);
    places.map(|place| format!("{}:{}", place["file"].as_str().unwrap(), place["line"])).collect()
}

#[test]
fn output() {
    let site = site();
    assert_snapshot!("explain_key", site.transcript("explain web1 nginx:port"));
    assert_snapshot!("explain_json", site.transcript("explain web1 nginx:port --output json"));
    assert_snapshot!("explain_values", site.transcript("explain web1 nginx --show-values"));
    assert_snapshot!("explain_missing", site.transcript("explain web1 postgres:port"));
    site.write("first/tuning.sls", "a: {{ nothing }}");
    assert_snapshot!("explain_broken", site.transcript("explain web1"));
}

#[test]
fn the_route_says_what_the_command_does_and_is_fresh() {
    let site = site();
    let server = site.serve();
    let without_times = |mut explanation: Value| {
        explanation["files_read"]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .for_each(|file| file["milliseconds"] = json!(0));
        explanation
    };
    for text in ["nginx: {port: 1}", "\n\nnginx: {port: 2}"] {
        site.write("first/tuning.sls", text);
        let reply = server.get("/minions/web1/explain?key=nginx/port&delimiter=/");
        assert_eq!(history(&reply.json())[1], format!("tuning.sls:{}", text.lines().count()));
        assert_eq!(
            without_times(reply.json()),
            without_times(site.run("explain web1 nginx/port --delimiter / -o json").json())
        );
        assert!(!reply.text().contains("marker"));
    }
    let problem = server.get("/minions/web1/explain?key=postgres:port").problem(404, "no-such-key");
    assert_eq!([&problem["nearest"], &problem["environments"]], [&json!("nginx:port"), &json!(["dev"])]);
    assert_eq!(problem["files"][0]["file"], "db.sls");
    server.get("/minions/unknown/explain").problem(409, "grains-required");

    let keys = server.get("/minions/web1/keys?key=nginx").json();
    assert_eq!(
        (&keys[1]["name"], &keys[1]["kind"], &keys[1]["set_by"]["line"]),
        (&json!("user"), &json!("text"), &json!(3))
    );
}

#[test]
fn a_key_is_followed_through_keyed_includes_lists_and_loops() {
    let site = Site::new(&[
        ("pillar/top.sls", "base: {'*': [a, b]}"),
        (
            "pillar/a.sls",
            "{% for name in ['x', 'y'] %}\n{{ name }}:\n  shell: sh\n{% endfor %}\nlist:\n  - one\n  - 443: tls\n",
        ),
        ("pillar/b.sls", "include:\n  - c: {key: x}\nshell: unrelated\n"),
        ("pillar/c.sls", "include: [d]\nshell: zsh\n"),
        ("pillar/d.sls", "shell: ksh\n"),
    ]);
    for (key, expected) in [
        ("x:shell", &["a.sls:3", "d.sls:1", "c.sls:2"][..]),
        ("y:shell", &["a.sls:3"]),
        ("shell", &["b.sls:3"]),
        ("list:0", &["a.sls:5"]),
        ("list:443", &["a.sls:7"]),
    ] {
        assert_eq!(history(&site.run(&format!("explain web1 {key} -o json")).json()), expected, "{key}");
    }
}

#[test]
fn git_and_other_external_pillars_name_their_source_and_commit() {
    let site = Site::new(&[
        ("pillar/top.sls", "base: {'*': [main]}"),
        ("pillar/main.sls", "a: 1"),
        ("repo/top.sls", "{{ saltenv }}: {'*': [main]}"),
        ("repo/main.sls", "\na: 2\nb: 2"),
        ("stack/stack.cfg", "one.yml\ntwo.yml"),
        ("stack/one.yml", "a: 3"),
        ("stack/two.yml", "a: 4"),
    ])
    .configure("ext_pillar: [git: [__env__ @ROOT@/repo], stack: stack/stack.cfg]");
    let commit = site.commit("repo");
    let explanation = site.run("explain web1 a -o json").json();
    assert_eq!(history(&explanation), ["main.sls:1", "main.sls:2", "one.yml:1", "two.yml:1"]);
    let source = format!("{}@master", site.path("repo").display());
    assert_eq!(
        [&explanation["overrode"][1]["source"], &explanation["overrode"][1]["commit"]],
        [&source, &commit]
    );

    site.git("repo", &["checkout", "-b", "feature"]);
    site.write("repo/main.sls", "c: 1");
    site.write_rooted("repo/other.sls", "c: {{ salt['cmd.run']('touch @ROOT@/ran') }}");
    site.commit("repo");
    let missing: Value = serde_json::from_str(&site.run("explain web1 c -o json").stdout).unwrap();
    assert_eq!((&missing["environments"], site.path("ran").exists()), (&json!(["feature"]), false));
}

#[test]
fn the_commands_use_what_minions_have_reported_to_a_server() {
    let valkey = Valkey::start();
    for keys in ["{}".into(), format!("{{valkey: '{}'}}", valkey.url())] {
        let site = Site::with_sls("{{ grains.os }}: 1").configure(&format!("pillard: {keys}"));
        assert_eq!(site.serve().report("web1", r#"{"os": "Debian"}"#).status, 204);
        assert_eq!(history(&site.run("explain web1 Debian -o json").json()), ["main.sls:1"]);
        assert_eq!(site.run("check -o json").json(), json!({"minions": 1, "errors": [], "warnings": []}));
    }
}

#[test]
fn joined_lists_and_a_stacks_markers_are_followed() {
    let site = Site::new(&[
        ("pillar/top.sls", "base: {'*': [a, b, c]}"),
        ("pillar/a.sls", "list: [1]"),
        ("pillar/b.sls", "list: [2]"),
        ("pillar/c.sls", "list: [3]"),
        ("stack/stack.cfg", "one.yml\ntwo.yml"),
        ("stack/one.yml", "items: [1]\nusers: {old: 1}"),
        ("stack/two.yml", "items: [__: overwrite, 2]\nusers: {__: remove, old: }"),
    ])
    .configure("pillar_merge_lists: true\next_pillar: [stack: stack/stack.cfg]");
    let explain = |key| {
        serde_json::from_str::<Value>(&site.run(&format!("explain web1 {key} -o json")).stdout).unwrap()
    };
    assert_eq!(
        ["list:0", "list:1", "list:2"].map(|key| history(&explain(key))),
        [["a.sls:1"], ["b.sls:1"], ["c.sls:1"]]
    );
    assert_eq!(
        [&explain("list")["overrode"][0]["merged"], &explain("items")["overrode"][0]["merged"]],
        [true, false]
    );
    assert_eq!(explain("users:old")["files"][0]["file"], "one.yml");
}
