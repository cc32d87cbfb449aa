//! When git misbehaves, reads are fresh or refused or say that they may not be, and it all heals.

use std::fs;
use std::process::Command;
use std::time::{Duration, SystemTime};

use serde_json::json;

use super::hosts::login;
use super::{Forge, read, tell};
use crate::support::{Mounted, assert_mentions, eventually, is_root};

#[test]
fn a_hung_remote_holds_up_only_its_readers_and_its_fetch_is_ended() {
    let forge = Forge::new();
    let host = forge.host_on_https();
    forge.push("dev", 7);
    forge.configure(&[&format!("master {}", host.url), &format!("dev {}", forge.url())], &login());
    let server = forge.serve_trusting(&[]);
    assert_eq!(read(&server, "pillarenv=base"), 0);
    forge.site.write("hang", "");
    forge.push_and_tell(&server, &host.url, "unserved", 9);
    eventually(|| forge.site.path("hanging").exists());
    assert_eq!(read(&server, "pillarenv=base"), 0);

    forge.push_and_tell(&server, &host.url, "master", 1);
    forge.push_and_tell(&server, &forge.url(), "dev", 8);
    assert_eq!(read(&server, "pillarenv=dev"), 8);
    assert_mentions(
        &server.pillar("web1").problem(503, "source-unavailable").to_string(),
        &["a push was announced"],
    );
    assert_eq!(server.get("/readyz").status, 200);
    eventually(|| server.status()["sources"][0]["last_error"].to_string().contains("no answer after"));
    forge.site.remove("hang");
    assert_eq!(read(&server, "pillarenv=base"), 1);
}

#[test]
fn a_burst_of_hooks_makes_one_running_fetch_and_one_waiting() {
    let forge = Forge::new();
    let host = forge.host_on_https();
    let server = forge.serve_trusting(&[]);
    assert_eq!(read(&server, ""), 0);
    forge.site.write("hang", "");
    let commit = forge.push("master", 1);
    tell(&server, &host.url, "master", &commit);
    eventually(|| forge.site.path("hanging").exists());
    (0..200).for_each(|_| assert_eq!(tell(&server, &host.url, "master", &commit).status, 202));
    forge.site.remove("hang");
    assert_eq!(read(&server, ""), 1);
    assert_eq!(server.status()["sources"][0]["fetches"], 3);
}

#[test]
fn a_remote_that_was_never_fetched_or_lacks_its_branch_or_root_is_never_empty() {
    let forge = Forge::new();
    forge.site.rename("origin.git", "away.git");
    let server = forge.site.serve();
    let refusal = || server.pillar("web1").problem(503, "source-unavailable").to_string();
    assert_mentions(&refusal(), &["never been fetched", "origin.git"]);
    server.get("/readyz").problem(503, "source-unavailable");
    forge.site.compile(&["web1"]).refuses_with(&["never been fetched"]);
    forge.site.rename("away.git", "origin.git");
    assert_eq!((read(&server, ""), server.get("/readyz").status), (0, 200));

    forge.publish(":master");
    tell(&server, &forge.url(), "master", &"0".repeat(40));
    assert_mentions(&refusal(), &["no branch or tag `master`"]);
    forge.push_and_tell(&server, &forge.url(), "master", 1);
    assert_eq!(read(&server, ""), 1);
    forge.site.write("master.d/test.conf", "git_pillar_root: salt");
    assert_mentions(&refusal(), &["no folder `salt`"]);
}

#[test]
fn the_service_starts_from_its_mirror_while_git_is_down_and_says_so() {
    let forge = Forge::new();
    let etag = forge.site.serve().pillar("web1").header("etag").to_owned();
    forge.site.rename("origin.git", "away.git");
    let server = forge.site.serve();
    let reply = server.pillar("web1");
    assert_eq!((reply.json(), reply.header("etag")), (json!({"n": 0}), etag.as_str()));
    reply.header("pillar-unverified").parse::<u64>().unwrap();
    assert!(server.status()["sources"][0]["last_error"].is_string() && server.get("/readyz").status == 200);
    eventually(|| server.log().contains("serving from its mirror"));
    server.get("/minions/web1/pillar?verify=true").problem(503, "source-unavailable");
    assert_mentions(&forge.site.compile(&["web1"]).stderr, &["its mirror is used"]);

    let strict = forge.site.serve_with(&[("PILLARD_GIT_MAX_STALENESS", "1ms")]);
    assert_mentions(
        &strict.pillar("web1").problem(503, "source-unavailable").to_string(),
        &["git_max_staleness"],
    );
    forge.site.rename("away.git", "origin.git");
    assert_eq!(read(&strict, ""), 0);
    eventually(|| !server.pillar("web1").headers.contains_key("pillar-unverified"));
}

#[test]
fn a_damaged_mirror_heals_whether_or_not_the_service_was_running() {
    let damages: [fn(&Forge); 5] = [
        |forge| forge.site.remove("cache"),
        |forge| fs::write(forge.mirrors()[0].join("HEAD"), "junk").unwrap(),
        |forge| fs::write(forge.mirrors()[0].join("refs/remotes/origin/master.lock"), "").unwrap(),
        |forge| fs::write(forge.mirrors()[0].join("refs/remotes/origin/master"), "junk").unwrap(),
        |forge| {
            for path in
                forge.mirrors()[0].join("objects/pack").read_dir().unwrap().map(|entry| entry.unwrap().path())
            {
                let mut bytes = fs::read(&path).unwrap();
                let end = bytes.len() - 20;
                bytes[12..end].fill(7);
                fs::remove_file(&path).and_then(|()| fs::write(&path, bytes)).unwrap();
            }
        },
    ];
    let forge = Forge::new();
    for (n, damage) in (1..).zip(damages) {
        let server = forge.site.serve();
        assert_eq!(read(&server, ""), n - 1);
        damage(&forge);
        forge.push_and_tell(&server, &forge.url(), "master", n);
        assert_eq!(read(&server, ""), n);
        drop(server);
        damage(&forge);
        assert_eq!(forge.site.compile(&["--key", "n", "web1"]).json(), n);
        damage(&forge);
    }
    assert_eq!(read(&forge.site.serve(), ""), 5);
}

#[test]
fn a_kill_in_mid_fetch_heals() {
    let forge = Forge::new();
    let _host = forge.host_on_https();
    for n in 1..3 {
        forge.site.write("hang", "");
        let killed = forge.serve_trusting(&[]);
        eventually(|| forge.site.path("hanging").exists());
        drop(killed);
        forge.push("master", n);
        forge.site.remove("hang");
        assert_eq!(read(&forge.serve_trusting(&[]), ""), n);
        forge.site.remove("hanging");
    }
}

#[test]
fn a_full_disk_refuses_an_announced_push_until_there_is_room() {
    if !is_root() {
        return;
    }
    let forge = Forge::new();
    let _small_disk = Mounted::at(forge.site.path("cache"));
    let server = forge.site.serve();
    assert_eq!(read(&server, ""), 0);
    fs::write(forge.site.path("cache/filler"), vec![0; 4 << 20]).unwrap_err();
    forge.push_and_tell(&server, &forge.url(), "master", 1);
    assert_mentions(
        &server.pillar("web1").problem(503, "source-unavailable").to_string(),
        &["free some space", "cache_dir"],
    );
    let restarted = forge.site.serve();
    restarted.pillar("web1").problem(503, "source-unavailable");
    forge.site.remove("cache/filler");
    assert_eq!([read(&server, ""), read(&restarted, "")], [1, 1]);
}

#[test]
fn a_hook_that_a_restart_would_forget_is_not_acknowledged() {
    if !is_root() {
        return;
    }
    let forge = Forge::new();
    let server = forge.site.serve();
    assert_eq!(read(&server, ""), 0);
    let read_only = Mounted::read_only(forge.site.path("cache"));
    let problem =
        tell(&server, &forge.url(), "master", &forge.push("master", 1)).problem(503, "source-unavailable");
    assert_mentions(&problem.to_string(), &["cache_dir"]);
    server.pillar("web1").problem(503, "source-unavailable");
    drop(read_only);
    assert_eq!(read(&server, ""), 1);
}

#[test]
fn by_default_a_mirror_that_cannot_be_fetched_is_served_for_ten_minutes() {
    let forge = Forge::new();
    assert_eq!(read(&forge.site.serve(), ""), 0);
    forge.site.rename("origin.git", "away.git");
    let stamp = fs::File::open(forge.mirrors()[0].join("fetched")).unwrap();
    let fetched_minutes_ago =
        |minutes| stamp.set_modified(SystemTime::now() - Duration::from_mins(minutes)).unwrap();
    fetched_minutes_ago(8);
    assert_eq!(read(&forge.site.serve(), ""), 0);
    fetched_minutes_ago(11);
    let problem = forge.site.serve().pillar("web1").problem(503, "source-unavailable");
    assert_mentions(&problem.to_string(), &["git_max_staleness"]);
    assert_eq!(read(&forge.site.serve_with(&[("PILLARD_GIT_MAX_STALENESS", "never")]), ""), 0);
}

#[test]
fn a_long_update_interval_does_not_hide_a_remote_that_is_gone() {
    let forge = Forge::new();
    forge.site.write("master.d/interval.conf", "git_pillar_update_interval: 3600");
    let server = forge.site.serve_with(&[("PILLARD_GIT_MAX_STALENESS", "1s")]);
    assert_eq!(read(&server, ""), 0);
    forge.site.rename("origin.git", "away.git");
    eventually(|| server.pillar("web1").status == 503);
}

#[test]
fn mirrors_do_not_keep_what_force_pushes_or_edits_removed() {
    let forge = Forge::new();
    let server = forge.site.serve();
    forge.push_and_tell(&server, &forge.url(), "master", 1);
    for n in 2..=45 {
        let commit = forge.commit(n, &["--amend"]);
        forge.publish("HEAD:master");
        tell(&server, &forge.url(), "master", &commit);
        assert_eq!(read(&server, ""), n);
    }
    // The mirror is repacked in the background, and each fetch starts that again if it has fallen behind.
    eventually(|| {
        assert_eq!(read(&server, "verify=true"), 45);
        let list = ["cat-file", "--batch-all-objects", "--batch-check"];
        let objects = Command::new("git").arg("-C").arg(&forge.mirrors()[0]).args(list).output().unwrap();
        objects.status.success() && String::from_utf8_lossy(&objects.stdout).matches("commit").count() < 25
    });

    forge.site.write("pillar/top.sls", "");
    forge.site.write("master.yaml", crate::support::CONFIG);
    assert_eq!((server.pillar("web1").json(), forge.mirrors().len()), (json!({}), 1));
    drop(server);
    let last_used = fs::File::open(forge.mirrors()[0].with_file_name("lock")).unwrap();
    last_used.set_modified(std::time::UNIX_EPOCH).unwrap();
    forge.site.serve();
    assert_eq!(forge.mirrors().len(), 0);
}

#[test]
fn an_announced_push_outlives_an_edit_of_the_remote_and_a_restart() {
    let forge = Forge::new();
    let server = forge.site.serve();
    assert_eq!(read(&server, ""), 0);
    let commit = forge.push("master", 1);
    forge.site.rename("origin.git", "away.git");
    tell(&server, &forge.url(), "master", &commit);
    forge.site.write("master.d/test.conf", "git_pillar_ssl_verify: false");
    server.pillar("web1").problem(503, "source-unavailable");
    drop(server);
    let server = forge.site.serve();
    server.pillar("web1").problem(503, "source-unavailable");
    forge.site.rename("away.git", "origin.git");
    assert_eq!(read(&server, ""), 1);
}

#[test]
fn a_push_that_cannot_be_fetched_refuses_only_its_own_branch() {
    let forge = Forge::new();
    forge.push("dev", 7);
    forge.configure(&[&format!("__env__ {}: [fallback: master]", forge.url())], "");
    let server = forge.site.serve();
    assert_eq!(read(&server, "pillarenv=dev"), 7);
    forge.site.rename("origin.git", "away.git");
    tell(&server, &forge.url(), "master", &"a".repeat(40));
    server.get("/minions/web1/pillar?pillarenv=absent").problem(503, "source-unavailable");
    assert_eq!(read(&server, "pillarenv=dev"), 7);
}
