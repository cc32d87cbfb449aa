use insta::assert_snapshot;
use serde_json::json;

use super::WITH_INVENTORY;
use crate::support::{Run, Site, assert_mentions};

const COMMON: &str = "ntp: {server: marker-a, port: 123}\nhost: {{ grains.id }}\n";

/// A work tree with one commit.
fn site() -> Site {
    let inventory: String = (1..=12).map(|n| format!("web{n}: {{}}\n")).collect();
    let site = Site::new(&[
        ("pillar/top.sls", "base: {'*': [common], 'web*': [web], 'db*': [db], 'mail*': [mail]}"),
        ("pillar/common.sls", COMMON),
        ("pillar/web.sls", "nginx: {port: 80, sites: [a], old: 1}"),
        ("pillar/db.sls", "db: 1"),
        ("pillar/mail.sls", "mail: 1"),
        ("inventory.yaml", &format!("{inventory}db1: {{}}\nmail1: {{}}\nother: {{}}\n")),
    ])
    .configure(WITH_INVENTORY);
    site.commit(".");
    site
}

#[test]
fn output() {
    let site = site();
    assert_snapshot!("diff_nothing", site.transcript("diff --against HEAD"));
    site.write("pillar/common.sls", COMMON.replace("marker-a", "marker-b"));
    site.write("pillar/web.sls", "nginx: {port: '80', sites: [a, b], tls: {on_port: 443}}");
    site.write("pillar/db.sls", "db: {{ nothing }}");
    site.write("pillar/mail.sls", "\nmail: {{ salt['cmd.run']('date') }}");
    assert_snapshot!("diff_text", site.transcript("diff --against HEAD"));
    assert_snapshot!("diff_values", site.transcript("diff --against HEAD --show-values"));
    assert_snapshot!("diff_markdown", site.transcript("diff --against HEAD --output markdown"));
    site.write("inventory.yaml", "{web1: {}, db1: {}, mail1: {}}");
    assert_snapshot!("diff_json", site.transcript("diff --against HEAD --output json"));
}

#[test]
fn moving_keys_about_changes_nothing_and_a_mended_minion_gets_its_keys() {
    let site = site();
    site.write("pillar/db.sls", "db: [");
    site.commit(".");
    site.write("pillar/web.sls", "# A comment\ninclude: [new]\nnginx: {old: 1, port: 80}");
    site.write("pillar/new.sls", "nginx: {sites: [a]}");
    let run = site.run("diff --against HEAD");
    assert_mentions(&run.stdout, &["it was broken before", "\n1 skipped, of 15 minions"]);
    assert_eq!(run.code, Some(1));
    site.write("pillar/db.sls", "db: 1");
    let added = ["ntp", "host", "db"].map(|key| json!({"key": key, "change": "added"}));
    assert_eq!(
        site.run("diff --against HEAD -o json").json(),
        json!({"changed": {"db1": added}, "broken": {}, "skipped": {}})
    );
    assert_mentions(&site.run("diff --against HEAD").stderr, &["did not compile before", "db.sls:1"]);
    assert_eq!(site.run("diff --against HEAD~1 -o json").json()["changed"], json!({}));
}

#[test]
fn values_that_differ_by_minion_are_grouped_unless_they_are_shown() {
    let site = site();
    site.write("pillar/common.sls", COMMON.replace("}}", "}}.example.com"));
    assert_eq!(site.run("diff --against HEAD").stdout.matches("Changed for").count(), 1);
    let change = json!([{"key": "host", "change": "changed", "before": "db1", "after": "db1.example.com"}]);
    assert_eq!(site.run("diff --against HEAD --show-values -o json").json()["changed"]["db1"], change);

    site.write("inventory.yaml", (0..300).map(|n| format!("m{n}: {{}}\n")).collect::<String>());
    let text = site.run("diff --against HEAD --show-values").stdout;
    assert!(text.lines().count() < 70 && text.contains("And 280 more minions in 280 groups"), "{text}");
}

#[test]
fn files_read_by_path_are_compared_and_roots_outside_the_work_tree_stay() {
    let site = Site::new(&[
        ("repo/pillar/top.sls", "base: {'*': [main, other]}"),
        ("repo/pillar/main.sls", "a: {{ salt['file.read'](opts.pillar_roots.base[0] ~ '/word') }}"),
        ("repo/pillar/word", "old"),
        ("loose/other.sls", "b: 1"),
        ("inventory.yaml", "web1: {}"),
    ]);
    site.write("master.yaml", format!("pillar_roots: {{base: [current, loose]}}\n{WITH_INVENTORY}"));
    site.link("current", "repo/pillar");
    site.run("diff --against HEAD").refuses_with(&["no root lies in a git work tree"]);
    site.commit("repo");
    site.write("repo/pillar/word", "new");
    assert_eq!(
        site.run("diff --against HEAD -o json").json()["changed"],
        json!({"web1": [{"key": "a", "change": "changed"}]})
    );
    for revision in ["nowhere", "--all"] {
        site.run(&format!("diff --against={revision}")).refuses_with(&["no revision", revision]);
    }
    assert_eq!([site.run("diff").code, site.run("diff --against HEAD --ref b").code], [Some(2); 2]);
}

#[test]
fn a_branch_stands_in_for_each_remotes_own_and_is_fetched_first() {
    let site = site();
    site.write_rooted(
        "master.yaml",
        &format!(
            "pillar_roots: {{}}\next_pillar: [git: ['master @ROOT@': [root: pillar]]]\n{WITH_INVENTORY}"
        ),
    );
    site.write(".gitignore", "cache");
    site.run("diff --ref feature/x").refuses_with(&["no git remote has", "feature/x"]);
    site.git(".", &["checkout", "-b", "feature/x"]);
    site.write("pillar/db.sls", "db: 2");
    site.commit(".");
    let expected =
        json!({"changed": {"db1": [{"key": "db", "change": "changed"}]}, "broken": {}, "skipped": {}});
    assert_eq!(site.run("diff --ref feature/x -o json").json(), expected);
    site.write("pillar/mail.sls", "mail: [");
    site.commit(".");
    assert_mentions(
        &site.run("diff --ref feature/x").stdout,
        &["Broken for 1 minion: mail1", "@feature/x/pillar/mail.sls:1"],
    );
}

#[test]
fn a_key_cannot_leave_the_markdowns_code_block_or_steer_a_terminal() {
    let site = site();
    site.write("pillar/db.sls", r#""````\n/merge @all <img src=x> \e[2J": 1"#);
    let markdown = site.run("diff --against HEAD -o markdown").stdout;
    let lines: Vec<_> = markdown.lines().collect();
    assert_eq!(
        (lines[2], lines[5], lines[6]),
        ("`````diff", r"+ ````\n/merge @all <img src=x> \u{1b}[2J", "`````")
    );
}

#[test]
fn the_gitlab_job_in_the_manual_runs() {
    let site = site();
    site.write("minions.json", r#"{"db1": {}}"#);
    site.write("pillar/pillard-schemas.yaml", "db*: {properties: {db: {type: integer}}}");
    let base = site.commit(".");
    for (text, code, words) in
        [("db: 2", 0, "~ db"), ("db: [", 1, "1 broken"), ("db: text", 1, "rule `type`")]
    {
        site.write("pillar/db.sls", text);
        let run = Run::of(site.gitlab_job("pillar").env("CI_MERGE_REQUEST_DIFF_BASE_SHA", &base));
        assert_eq!(run.code, Some(code), "{run:?}");
        assert_mentions(&site.read("pillar.md"), &[words]);
    }
}

#[test]
fn ignored_files_and_submodules_are_on_both_sides() {
    let site = site();
    site.write("pillar/lib/init.sls", "shared: 1");
    site.commit("pillar/lib");
    site.write(".gitignore", "private.sls");
    site.write("pillar/private.sls", "password: 1");
    site.write("pillar/db.sls", "include: [lib, private]\ndb: 1");
    site.commit(".");
    site.write("pillar/db.sls", "include: [lib, private]");
    site.write("pillar/lib/init.sls", "shared: 2");
    let changes = json!([{"key": "shared", "change": "changed"}, {"key": "db", "change": "removed"}]);
    assert_eq!(site.run("diff --against HEAD -o json").json()["changed"], json!({"db1": changes}));
}

#[test]
fn a_root_that_a_glob_found_then_is_compared() {
    let site = Site::new(&[
        ("teams/a/top.sls", "base: {'*': ['m*']}"),
        ("teams/a/m1.sls", "a: 1"),
        ("teams/b/m2.sls", "b: 1"),
    ]);
    site.write("master.yaml", format!("pillar_roots: {{base: ['teams/*']}}\n{WITH_INVENTORY}"));
    site.write("inventory.yaml", "web1: {}");
    site.commit(".");
    site.rename("teams/b", "gone");
    site.write("teams/c/m3.sls", "c: 1");
    let changes = json!([{"key": "b", "change": "removed"}, {"key": "c", "change": "added"}]);
    assert_eq!(site.run("diff --against HEAD -o json").json()["changed"]["web1"], changes);
}

#[test]
fn an_environment_that_minions_have_to_ask_for_is_not_passed_over() {
    let site = site();
    site.write(
        "master.yaml",
        format!("pillar_roots: {{base: [pillar], dev: [dev]}}\npillarenv: base\n{WITH_INVENTORY}"),
    );
    site.write("dev/top.sls", "dev: {db1: [main]}");
    site.write("dev/main.sls", "a: 1");
    site.commit(".");
    site.write("dev/main.sls", "a: 2");
    assert_mentions(&site.run("diff --against HEAD").stderr, &["see them with --pillarenv dev"]);
    site.write("dev/main.sls", "a: [");
    assert_mentions(&site.run("diff --against HEAD").stdout, &["with --pillarenv dev", "1 broken"]);
    site.write("dev/main.sls", "a: {{ grains.zone }}");
    let run = site.run("diff --against HEAD");
    assert_eq!(run.code, Some(1));
    assert_mentions(&run.stderr, &["--pillarenv dev", "not known: `zone`"]);
}

#[test]
fn a_branch_replaces_only_one_of_a_repositorys_branches() {
    let site = Site::new(&[
        ("repo/top.sls", "{{ saltenv }}: {'*': [main]}"),
        ("repo/main.sls", "a: 1"),
        ("inventory.yaml", "web1: {}"),
    ]);
    site.write_rooted(
        "master.yaml",
        &format!("ext_pillar: [git: [master @ROOT@/repo, dev @ROOT@/repo]]\n{WITH_INVENTORY}"),
    );
    site.commit("repo");
    site.git("repo", &["branch", "same"]);
    site.git("repo", &["checkout", "-b", "dev"]);
    site.write("repo/main.sls", "only_in_dev: 1");
    site.commit("repo");
    assert_eq!(site.run("diff --ref same -o json").json()["changed"], json!({}));
    assert_mentions(&site.run("diff --ref same --pillarenv dev").stdout, &["- only_in_dev"]);
}
