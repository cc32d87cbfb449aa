//! A branch under review runs nothing, and learns nothing from outside the roots.

use serde_json::{Value, json};

use crate::support::{Run, Site, assert_mentions};

fn site() -> Site {
    let site = Site::with_sls("a: 1").configure(
        "git_pillar_password: marker\nvault: {auth: marker}\nregion: eu\nfile_roots: {base: [outside]}\n\
         pillard: {inventory: inventory.yaml, python: '@ROOT@/python', review_options: [region]}",
    );
    site.write_rooted("python", "#!/bin/sh\ntouch @ROOT@/ran");
    std::fs::set_permissions(site.path("python"), std::os::unix::fs::PermissionsExt::from_mode(0o755))
        .unwrap();
    site.write("inventory.yaml", "web1: {}");
    site.write("outside/main.sls", "marker: marker");
    site.write("outside/top.sls", "base: {'*': [main]}");
    site.commit(".");
    site.write(".git/token.sls", "marker: marker");
    site
}

#[track_caller]
fn assert_skipped(site: &Site, words: &str) {
    let mut diff = site.pillard(&[
        "diff",
        "--config",
        "master.yaml",
        "--against",
        "HEAD",
        "--show-values",
        "-o",
        "json",
    ]);
    let (run, check) = (Run::of(diff.env("CI_JOB_TOKEN", "marker")), site.run("check --review"));
    let said = format!("{run:?} {check:?}");
    assert!(run.code == Some(1) && !said.contains("marker") && !site.path("ran").exists(), "{said}");
    let report: Value = serde_json::from_str(&run.stdout).unwrap();
    assert_mentions(report["skipped"]["web1"].as_str().expect(&said), &[words, "cannot be used in a review"]);
    assert_mentions(&check.stdout, &["warning[skipped]"]);
}

#[test]
fn what_needs_python_is_skipped_on_a_site_without_it_too() {
    let site = site().configure("pillard: {inventory: inventory.yaml}");
    for expression in ["salt['cmd.retcode']('true', runas='nobody')", "'next tuesday' | strftime"] {
        site.write("pillar/main.sls", format!("a: {{{{ {expression} }}}}"));
        assert_skipped(&site, "Python");
    }
}

#[test]
fn only_pure_functions_run() {
    let site = site();
    for (expression, words) in [
        ("salt['cmd.run']('touch @ROOT@/ran')", "cmd.run"),
        ("salt['cmd.retcode']('touch @ROOT@/ran', runas='nobody')", ""),
        ("salt['http.query']('http://127.0.0.1:9', 'POST')", "http.query"),
        ("salt['environ.get']('CI_JOB_TOKEN')", "environ.get"),
        ("salt['saltutil.runner']('jobs.active')", "Python"),
        ("salt['random.get_str']()", "random"),
        ("none | strftime", "the clock"),
        ("'sh' | which", "which"),
        ("salt['file.read']('@ROOT@/outside/main.sls')", "outside the roots"),
        ("salt['file.read']('@ROOT@/pillar/../outside/main.sls')", "outside the roots"),
        ("salt['file.file_exists']('/proc/self/environ')", "outside the roots"),
        ("salt['file.find']('@ROOT@')", "outside the roots"),
        ("salt['cp.get_file_str']('salt://main.sls')", "outside the roots"),
        ("salt['slsutil.renderer']('@ROOT@/outside/main.sls')", "outside the roots"),
        ("opts.git_pillar_password", "git_pillar_password"),
        ("salt['config.get']('vault:auth')", "vault"),
        ("opts", "the option"),
    ] {
        site.write_rooted("pillar/main.sls", &format!("a: {{{{ ({expression}) | json }}}}"));
        assert_skipped(&site, words);
    }
    site.write("pillar/main.sls", "#!py\ndef run(): return {}");
    assert_skipped(&site, "Python");
    site.write(
        "pillar/main.sls",
        "a: {{ opts.region }}{{ opts.get('unset', '') }}{{ opts.pillar_merge_lists }}",
    );
    assert_eq!(
        site.run("diff --against HEAD --show-values -o json").json()["changed"]["web1"][0]["after"],
        "euFalse"
    );
}

#[test]
fn an_external_pillars_command_does_not_run() {
    let site =
        site().configure("ext_pillar: [cmd_yaml: touch @ROOT@/ran]\npillard: {inventory: inventory.yaml}");
    assert_skipped(&site, "cmd_yaml");
}

#[test]
fn no_link_leads_out_of_the_roots() {
    let site = site();
    site.remove("pillar/main.sls");
    site.link("pillar/main.sls", "../outside/main.sls");
    assert_skipped(&site, "a link");
    site.remove("pillar/main.sls");
    site.link("pillar/folder", "../outside");
    site.write("pillar/main.sls", "include: ['fol*']");
    assert_skipped(&site, "a link");

    site.remove("pillar/main.sls");
    site.write("pillar/inside.sls", "a: 2");
    site.link("pillar/main.sls", "inside.sls");
    assert_eq!(
        site.run("diff --against HEAD -o json").json()["changed"]["web1"],
        json!([{"key": "a", "change": "changed"}])
    );

    let elsewhere = Site::with_sls("marker: marker");
    site.remove("pillar");
    site.link("pillar", elsewhere.path("pillar").to_str().unwrap());
    assert_skipped(&site, "a link");
}

#[test]
fn a_root_that_is_the_whole_work_tree_does_not_hold_gits_own_files() {
    let site = site();
    site.write("master.yaml", "pillar_roots: {base: [.]}\npillard: {inventory: inventory.yaml}");
    site.write("top.sls", "base: {'*': [main]}");
    site.link("main.sls", ".git/token.sls");
    assert_skipped(&site, "a link");
}

#[test]
fn ciphertexts_are_compared_as_they_are() {
    let message =
        |body| format!("#!yaml|gpg\na: '-----BEGIN PGP MESSAGE----- {body} -----END PGP MESSAGE-----'\nb: 1");
    let site = site();
    site.write("pillar/main.sls", message("one"));
    site.commit(".");
    site.write("pillar/main.sls", message("two"));
    let changes = &site.run("diff --against HEAD --show-values -o json").json()["changed"]["web1"];
    assert_eq!(changes.as_array().unwrap().len(), 1);
    assert_mentions(changes[0]["after"].as_str().unwrap(), &["BEGIN PGP MESSAGE----- two"]);
}
