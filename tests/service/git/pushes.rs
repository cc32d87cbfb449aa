//! What a push changes, and how pillard learns of it.

use std::thread;

use serde_json::json;

use super::{Forge, read, tell};
use crate::support::{assert_mentions, eventually};

#[test]
fn a_commit_that_changes_nothing_for_a_minion_keeps_its_etag_and_renders_nothing() {
    let forge = Forge::new();
    let server = forge.site.serve();
    let (before, counts) = (server.pillar("web1"), server.status()["counts"].clone());
    forge.site.write("work/unused.sls", "a: 1");
    forge.push_and_tell(&server, &forge.url(), "master", 0);
    let after = server.pillar("web1");
    assert_eq!(after.header("etag"), before.header("etag"));
    assert_eq!(after.header("pillar-revision"), before.header("pillar-revision"));
    let status = server.status();
    assert_eq!(status["counts"], counts);
    assert_eq!(status["sources"][0]["revision"], forge.site.git("work", &["rev-parse", "HEAD"]));
}

#[test]
fn a_failure_names_its_commit() {
    let forge = Forge::new();
    let server = forge.site.serve();
    server.report("web1", "{}");
    forge.site.write("work/top.sls", "base: {'*': [main, broken]}");
    forge.site.write("work/broken.sls", "a: 1\nb: {{ missing }}");
    forge.push_and_tell(&server, &forge.url(), "master", 1);
    let commit = forge.site.git("work", &["rev-parse", "HEAD"]);
    let problem = server.pillar("web1").problem(422, "compile-failed");
    assert_eq!((&problem["commit"], &problem["line"]), (&commit.as_str().into(), &2.into()));
    assert_eq!(server.status()["failing"][0]["commit"], commit);
}

#[test]
fn readers_never_see_two_commits_mixed() {
    let forge = Forge::new();
    forge.site.write("work/top.sls", "base: {'*': [main, twin]}");
    forge.site.write("work/twin.sls", "twin: 0");
    forge.push("master", 0);
    let server = forge.site.serve();
    thread::scope(|scope| {
        let pushing = scope.spawn(|| {
            for n in 1..=30 {
                forge.site.write("work/twin.sls", format!("twin: {n}"));
                forge.push_and_tell(&server, &forge.url(), "master", n);
                assert_eq!(read(&server, ""), n);
            }
        });
        while !pushing.is_finished() {
            let pillar = server.pillar("web1").json();
            assert_eq!(pillar["n"], pillar["twin"]);
        }
    });
}

#[test]
fn a_lost_hook_is_covered_by_verify_and_by_polling() {
    let forge = Forge::new();
    let server = forge.site.serve();
    assert_eq!(read(&server, ""), 0);
    forge.push("master", 1);
    assert_eq!((read(&server, ""), read(&server, "verify=true")), (0, 1));
    forge.push("master", 2);
    forge.site.write("master.d/test.conf", "git_pillar_update_interval: 0.1");
    eventually(|| read(&server, "") == 2);
}

#[test]
fn git_verify_asks_on_every_read() {
    let forge = Forge::new();
    let server = forge.site.serve_with(&[("PILLARD_GIT_VERIFY", "true")]);
    for n in 1..10 {
        forge.push("master", n);
        assert_eq!(read(&server, ""), n);
    }
}

#[test]
fn branches_come_and_go_under_env() {
    let forge = Forge::new();
    forge.configure(&[&format!("__env__ {}", forge.url())], "");
    let server = forge.site.serve();
    let absent = |env| {
        server.get(&format!("/minions/web1/pillar?pillarenv={env}")).problem(404, "no-such-environment")
    };
    absent("feature");
    forge.push_and_tell(&server, &forge.url(), "feature", 1);
    assert_eq!(
        [read(&server, "pillarenv=feature"), read(&server, ""), read(&server, "pillarenv=feature")],
        [1, 0, 1]
    );
    // Git cannot have both names, so the old one has to be pruned first.
    forge.publish(":feature");
    forge.push_and_tell(&server, &forge.url(), "feature/login", 2);
    assert_eq!(read(&server, "pillarenv=feature/login"), 2);
    absent("feature");
}

#[test]
fn a_tag_is_followed_when_it_moves() {
    let forge = Forge::new();
    forge.configure(&[&format!("live {}: [env: base]", forge.url())], "");
    let server = forge.site.serve();
    for n in 1..3 {
        forge.commit(n, &[]);
        forge.site.git("work", &["tag", "--force", "--annotate", "--message", "live", "live"]);
        forge.publish("refs/tags/live");
        let hook = json!({"ref": "refs/tags/live", "after": forge.site.git("work", &["rev-parse", "live"]), "project": {"git_ssh_url": forge.url()}});
        server.request(
            "POST",
            "/hooks/gitlab",
            &[("x-gitlab-token", super::SECRET)],
            hook.to_string().as_bytes(),
        );
        assert_eq!(read(&server, ""), n);
    }
}

#[test]
fn a_read_waits_for_a_remote_that_lags_behind_its_hook() {
    let forge = Forge::new();
    let server = forge.site.serve();
    assert_eq!(read(&server, ""), 0);
    tell(&server, &forge.url(), "master", &forge.commit(1, &[]));
    thread::scope(|scope| {
        let waiting = scope.spawn(|| read(&server, ""));
        eventually(|| server.status()["sources"][0]["fetches"].as_u64() > Some(2));
        forge.publish("HEAD:master");
        assert_eq!(waiting.join().unwrap(), 1);
    });
    // A commit that a force push has buried never arrives.
    tell(&server, &forge.url(), "master", &"a".repeat(40));
    assert_eq!(read(&server, ""), 1);
}

#[test]
fn a_remote_that_lags_for_too_long_is_served_and_asked_until_it_has_caught_up() {
    let forge = Forge::new();
    let server = forge.site.serve();
    assert_eq!(read(&server, ""), 0);
    let before = forge.site.git("work", &["rev-parse", "HEAD"]);
    let mut hook = super::gitlab_push(&forge.url(), "master", &forge.commit(1, &[]));
    hook["before"] = before.into();
    server.request(
        "POST",
        "/hooks/gitlab",
        &[("x-gitlab-token", super::SECRET)],
        hook.to_string().as_bytes(),
    );
    assert_eq!((read(&server, ""), &server.status()["sources"][0]["behind"]), (0, &json!(true)));
    forge.publish("HEAD:master");
    eventually(|| read(&server, "") == 1);
}

#[test]
fn a_tag_on_a_lone_file_is_not_taken_for_damage() {
    let forge = Forge::new();
    forge.publish("HEAD:main.sls:refs/tags/file");
    forge.configure(&[&format!("__env__ {}", forge.url())], "");
    let server = forge.site.serve();
    assert_mentions(
        &server.get("/minions/web1/pillar?pillarenv=file").problem(503, "source-unavailable").to_string(),
        &["no folder"],
    );
    assert_eq!(server.status()["sources"][0]["fetches"], 1);
}

#[test]
fn the_main_branch_trap_is_named_everywhere() {
    let forge = Forge::new();
    forge.site.write("work/top.sls", "base: {'*': [main]}");
    forge.push("main", 1);
    forge.publish(":master");
    for branch in ["main", "__env__"] {
        forge.configure(&[&format!("{branch} {}", forge.url())], "");
        let (run, server) = (forge.site.compile(&["web1"]), forge.site.serve());
        assert_eq!((run.json(), server.pillar("web1").json()), (json!({}), json!({})));
        assert_mentions(&run.stderr, &["git_pillar_base"]);
        assert_mentions(&server.status()["warnings"].to_string(), &["git_pillar_base"]);
        eventually(|| server.log().contains("git_pillar_base"));
    }
    forge.site.write("master.d/test.conf", "git_pillar_base: main");
    assert_eq!(forge.site.compile(&["web1"]).json(), json!({"n": 1}));
}

#[test]
fn an_error_names_the_remote_the_branch_and_the_line() {
    let forge = Forge::new();
    forge.site.write("work/top.sls", "base: {broken: [broken], linked: [linked]}");
    forge.site.write("work/broken.sls", "a: 1\nb: {{ missing }}");
    forge.site.link("work/linked.sls", "../master.yaml");
    forge.push("master", 0);
    forge.site.compile(&["broken"]).refuses_with(&["origin.git@master/broken.sls:2"]);
    forge.site.compile(&["linked"]).refuses_with(&["leads out of the repository"]);
    forge.configure(&[&format!("master {}: [rot: pillar]", forge.url())], "");
    forge.site.compile(&["web1"]).refuses_with(&["master.yaml:3", "`rot`", "root"]);
}
