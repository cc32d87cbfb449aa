use insta::assert_snapshot;
use serde_json::Value;

use super::WITH_INVENTORY;
use crate::support::{Run, Site, assert_mentions, repository};

const INVENTORY: (&str, &str) = (
    "inventory.yaml",
    "{web1: {role: web, os: Debian}, web2: {role: web, os: Rocky}, db1: {role: db, os: Debian}}",
);

/// Each finding's kind and place.
fn findings(site: &Site) -> Vec<String> {
    let report: Value = serde_json::from_str(&site.run("check -o json").stdout).unwrap();
    let all = ["errors", "warnings"].into_iter().flat_map(|level| report[level].as_array().unwrap());
    let describe = |it: &Value| {
        let file = it["file"].as_str().unwrap_or_default().replace(site.path("").to_str().unwrap(), "");
        format!("{} {file}:{}", it["kind"].as_str().unwrap(), it["line"].as_u64().unwrap_or(0))
    };
    all.map(describe).collect()
}

#[test]
fn output() {
    let top = "base:\n  '*': [common, hosts.{{ grains.id }}]\n  'G@role:db': [db]\n  'mail*': [common]\n  'web* and': [common]\n";
    let site = Site::new(&[
        INVENTORY,
        ("pillar/top.sls", top),
        ("pillar/common.sls", "country: NO\nmode: 0644\nzone: {{ grains.get('zone', 'a') }}\n"),
        ("pillar/hosts/db1.sls", ""),
        ("pillar/db.sls", "db:\n  password: marker\n"),
        ("pillar/old.sls", "a: 1"),
        ("pillar/hosts/top.sls", "base: {}"),
    ])
    .configure(WITH_INVENTORY);
    assert_snapshot!("check_text", site.transcript("check"));
    assert_snapshot!("check_values", site.transcript("check --show-values --allow unknown-grains,salt-trap"));
    assert_snapshot!(
        "check_json",
        site.transcript("check --output json --allow yaml-surprise,unknown-grains,salt-trap")
    );
}

#[test]
fn values_show_only_when_they_are_asked_for() {
    for sls in [
        "password: [marker",
        "password: *marker",
        "password: x{{ marker }}y",
        "{password: marker, expires: no}",
        "password: {{ 'marker' | no_such_filter }}",
    ] {
        let site = Site::with_sls(sls).configure(WITH_INVENTORY);
        site.write("inventory.yaml", "web1: {}");
        for options in ["", " --review", " -o json", " --review -o json"] {
            let hidden = site.run(&format!("check{options}"));
            assert_mentions(&hidden.stdout, &["main.sls"]);
            assert!(!format!("{hidden:?}").contains("marker"), "{hidden:?}");
            assert_mentions(&site.run(&format!("check --show-values{options}")).stdout, &[sls]);
        }
    }
}

#[test]
fn a_part_of_a_password_in_a_cause_shows_only_when_values_are_asked_for() {
    let site = Site::with_sls("password: old").configure(WITH_INVENTORY);
    site.write("inventory.yaml", "web1: {}");
    site.commit(".");
    for sls in ["password: *marker", "password: x{{ marker }}y"] {
        site.write("pillar/main.sls", sls);
        for line in [
            "explain web1 password",
            "diff --against HEAD",
            "diff --against HEAD -o json",
            "diff --against HEAD -o markdown",
        ] {
            let hidden = format!("{:?}", site.run(line));
            assert!(hidden.contains("main.sls:1") && !hidden.contains("marker"), "{hidden}");
            assert_mentions(&format!("{:?}", site.run(&format!("{line} --show-values"))), &["marker"]);
        }
        let report: Value = serde_json::from_str(&site.run("check --show-values -o json").stdout).unwrap();
        assert_mentions(report["errors"][0]["cause"].as_str().unwrap(), &["marker"]);
    }
}

#[test]
fn a_secrets_key_is_named_without_the_rest_of_its_line() {
    let site = Site::new(&[
        INVENTORY,
        ("pillar/top.sls", "base: {'G@role:admin': [main]}"),
        ("pillar/main.sls", "{% set word = 'marker' %}password: {{ word }}"),
    ]);
    let text = site.configure(WITH_INVENTORY).run("check").stdout;
    assert!(text.contains("the secret `password`") && !text.contains("marker"), "{text}");
}

#[test]
fn only_errors_fail_it_unless_it_is_strict() {
    let site = Site::with_sls("a: yes");
    site.run("check").refuses_with(&["no minion is known", "--inventory"]);
    site.write("minions.json", r#"{"web1": {}}"#);
    for (options, code) in
        [("", 0), (" --strict", 1), (" --strict --allow yaml-surprise", 0), (" --allow compile-failed", 2)]
    {
        assert_eq!(
            site.run(&format!("check --inventory minions.json{options}")).code,
            Some(code),
            "{options}"
        );
    }
    site.remove("pillar/top.sls");
    assert_eq!(site.run("check --inventory minions.json").code, Some(1));
}

#[test]
fn the_example_is_clean() {
    let run = Run::of(
        Site::new(&[]).pillard(&["check", "--strict", "--config"]).arg(repository("examples/master.yaml")),
    );
    assert_eq!(run.code, Some(0), "{}", run.stdout);
}

#[test]
fn top_files_and_files_that_have_no_effect_are_named() {
    let site = Site::new(&[
        INVENTORY,
        ("a/top.sls", "include: [more]\nbase:\n  '*': [main]\nstage:\n  '*': [main]\n"),
        ("a/more.sls", "include: [most]\nbase:\n  '*': [other]\n"),
        ("a/other.sls", "{% import_yaml 'data.yaml' as data %}{% include 'part.sls' %}"),
        ("a/part.sls", ""),
        ("a/data.yaml", "\nversion: 1.10"),
        ("b/top.sls", "base: {'*': [main]}"),
        ("b/other.sls", "a: 1"),
        ("dev/top.sls", "dev: {'*': [broken]}"),
        ("dev/broken.sls", "a: ["),
    ]);
    site.write(
        "master.yaml",
        format!("pillar_roots: {{base: [a, b], dev: [dev]}}\npillarenv: base\n{WITH_INVENTORY}"),
    );
    let expected = [
        "compile-failed dev/broken.sls:1",
        "salt-trap a/more.sls:1",
        "salt-trap a/more.sls:3",
        "ignored-top a/top.sls:5",
        "ignored-top b/top.sls:0",
        "unused-file b/other.sls:0",
        "yaml-surprise a/data.yaml:2",
    ];
    assert_eq!(findings(&site), expected);
    assert_mentions(&site.run("check").stdout, &["with --pillarenv dev"]);
}

#[test]
fn a_branch_in_an_unexpected_environment_is_named() {
    let site = Site::new(&[INVENTORY, ("repo/top.sls", "base: {'*': [main]}"), ("repo/main.sls", "a: 1")]);
    site.commit("repo");
    site.git("repo", &["branch", "main"]);
    site.write_rooted("master.yaml", &format!("ext_pillar: [git: [main @ROOT@/repo]]\n{WITH_INVENTORY}"));
    assert_mentions(&site.run("check").stdout, &["git_pillar_base: main", "--> master.yaml:1"]);
}

#[test]
fn a_secret_is_named_where_a_grain_that_can_be_claimed_decides_who_gets_it() {
    const SECRET: &str = "password: marker";
    const FOR_DB: &str = "{% if grains.role == 'db' %}\npassword: marker\n{% endif %}";
    for (top, main, place) in [
        ("'G@role:db': [main]", SECRET, Some("top.sls:2")),
        ("'G@role:db': [main]", "tls: '-----BEGIN PRIVATE KEY-----'", Some("top.sls:2")),
        ("{% if grains.role == 'db' %}'*': [main]{% else %}'*': []{% endif %}", SECRET, Some("top.sls:2")),
        ("'*': [main]", FOR_DB, Some("main.sls:2")),
        ("'*': [main]", "api_key: {{ {'db': 'one', 'web': 'two'}[grains.role] }}", Some("main.sls:1")),
        ("'*': [main]", "{% if grains.role == 'db' %}include: [other]{% endif %}", Some("other.sls:1")),
        ("'*': [main]", "host: {{ grains.id }}\npassword: for-{{ grains.role }}", Some("main.sls:2")),
        ("'G@role:admin': [main]", SECRET, Some("top.sls:2")),
        ("'*': [main]", "{% set name = grains.id %}\ntoken: {{ name }}\nos: {{ grains.role }}", None),
        ("'G@role:db': [main]", "max_tokens: 5\npassword_min_length: 8\ntoken: ''", None),
        ("'db*': [main]", "os: {{ grains.role }}\npassword: marker", None),
        ("'*': [main]  # {{ grains.role }}", SECRET, None),
        ("'*': [main]", "token: {{ grains.id }}\nos: {{ grains.role }}", None),
    ] {
        let top = format!("base:\n  {top}");
        let site = Site::new(&[
            INVENTORY,
            ("pillar/top.sls", &top),
            ("pillar/main.sls", main),
            ("pillar/other.sls", SECRET),
        ]);
        let claimed =
            |site: &Site| Vec::from_iter(findings(site).into_iter().filter(|it| it.starts_with("claimed")));
        let site = site.configure(WITH_INVENTORY);
        assert_eq!(
            claimed(&site),
            Vec::from_iter(place.map(|it| format!("claimed-secret pillar/{it}"))),
            "{top} {main}"
        );
        let site = site.configure("pillard: {inventory: inventory.yaml, trusted_grains: [role]}");
        assert_eq!(claimed(&site), [""; 0]);
    }
}

#[test]
fn only_a_file_that_has_the_minions_name_as_a_word_counts_as_its_own() {
    for (name, is_claimed) in [("mongodb", true), ("db_secrets", false)] {
        let top =
            format!("base:\n  {{% if grains.role == 'db' %}}'*': [{name}]{{% else %}}'*': []{{% endif %}}");
        let site = Site::new(&[
            ("inventory.yaml", "{db.example.com: {role: db}, web.example.com: {role: web}}"),
            ("pillar/top.sls", &top),
            (&format!("pillar/{name}.sls"), "password: marker"),
        ]);
        let found = findings(&site.configure(WITH_INVENTORY));
        assert_eq!(found.iter().any(|it| it.starts_with("claimed")), is_claimed, "{found:?}");
    }
}
