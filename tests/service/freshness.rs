//! Each way of saving, followed at once by a read, while another client reads all the time.

pub mod open_files;

use std::fs::{self, File};
use std::io::Write;
use std::process::Command;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;

use rustix::process::Signal;
use serde_json::json;

use crate::support::{CONFIG, Mounted, Server, Site, TOP, assert_mentions, eventually, is_root};

const ROUNDS: u64 = 2000;
const TWO_FILES: &str = "base:\n  '*': [first, last]\n";

/// A torn copy of this lacks `last`, or has the two from different versions.
pub fn version(n: u64) -> String {
    format!("first: {n}\n{}last: {n}\n", "# padding\n".repeat(20))
}

fn write_pair(site: &Site, folder: &str, n: u64) {
    site.write(&format!("{folder}/top.sls"), TWO_FILES);
    site.write(&format!("{folder}/first.sls"), format!("first: {n}\n"));
    site.write(&format!("{folder}/last.sls"), format!("last: {n}\n"));
}

pub fn read_version(server: &Server) -> u64 {
    let pillar = server.pillar("web1").json();
    assert_eq!(pillar["first"], pillar["last"], "a half-written or mixed answer");
    pillar["first"].as_u64().expect("an empty answer")
}

/// The site holds version 0, and `save` makes it hold the next.
fn check(site: &Site, rounds: u64, save: impl Fn(u64)) {
    check_server(&site.serve(), rounds, save);
}

pub fn check_server(server: &Server, rounds: u64, save: impl Fn(u64)) {
    struct StopOnDrop<'a>(&'a AtomicBool);
    impl Drop for StopOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, SeqCst);
        }
    }
    let (saved, is_over) = (AtomicU64::new(0), AtomicBool::new(false));
    assert_eq!(read_version(server), 0);
    thread::scope(|scope| {
        let _stop = StopOnDrop(&is_over);
        scope.spawn(|| {
            while !is_over.load(SeqCst) {
                let at_least = saved.load(SeqCst);
                assert!(read_version(server) >= at_least, "a stale answer for the other client");
            }
        });
        for n in 1..=rounds {
            save(n);
            saved.store(n, SeqCst);
            assert_eq!(read_version(server), n, "a stale answer");
        }
    });
}

#[test]
fn in_place() {
    let site = Site::with_sls(&version(0));
    check(&site, ROUNDS, |n| site.write("pillar/main.sls", version(n)));
}

#[test]
fn in_place_a_line_at_a_time() {
    let site = Site::with_sls(&version(0));
    check(&site, ROUNDS, |n| {
        let mut file = File::create(site.path("pillar/main.sls")).unwrap();
        for line in version(n).split_inclusive('\n') {
            file.write_all(line.as_bytes()).unwrap();
            thread::yield_now();
        }
    });
}

#[test]
fn by_rename() {
    let site = Site::with_sls(&version(0));
    check(&site, ROUNDS, |n| {
        site.write("pillar/.main.sls.tmp", version(n));
        site.rename("pillar/.main.sls.tmp", "pillar/main.sls");
    });
}

#[test]
fn by_moving_away_and_creating_as_editors_do() {
    let site = Site::with_sls(&version(0));
    check(&site, ROUNDS, |n| {
        site.rename("pillar/main.sls", "pillar/main.sls~");
        site.write("pillar/main.sls", version(n));
        site.remove("pillar/main.sls~");
    });
}

#[test]
fn into_a_new_folder() {
    let site =
        Site::new(&[("pillar/top.sls", "base: {'*': [n0.deep]}"), ("pillar/n0/deep/init.sls", &version(0))]);
    check(&site, ROUNDS, |n| {
        site.write(&format!("pillar/n{n}/deep/init.sls"), version(n));
        site.write("pillar/top.sls", format!("base: {{'*': [n{n}.deep]}}"));
    });
}

#[test]
fn by_swapping_the_root_folder() {
    let site = Site::new(&[]);
    write_pair(&site, "pillar", 0);
    check(&site, ROUNDS, |n| {
        write_pair(&site, "next", n);
        site.rename("pillar", "old");
        site.rename("next", "pillar");
        site.remove("old");
    });
}

#[test]
fn by_swapping_a_parent_of_the_root() {
    let site = Site::new(&[("master.yaml", "pillar_roots: {base: [live/srv/pillar]}")]);
    write_pair(&site, "live/srv/pillar", 0);
    check(&site, ROUNDS, |n| {
        write_pair(&site, "next/srv/pillar", n);
        site.rename("live", "old");
        site.rename("next", "live");
        site.remove("old");
    });
}

#[test]
fn by_swapping_the_root_symlink() {
    let site = Site::new(&[]);
    write_pair(&site, "releases/0", 0);
    site.link("pillar", "releases/0");
    check(&site, ROUNDS, |n| {
        write_pair(&site, &format!("releases/{n}"), n);
        site.link("pillar", &format!("releases/{n}"));
        site.remove(&format!("releases/{}", n - 1));
    });
}

#[test]
fn as_kubernetes_updates_a_config_map() {
    let site = Site::new(&[]);
    write_pair(&site, "pillar/..0", 0);
    site.link("pillar/..data", "..0");
    for name in ["top.sls", "first.sls", "last.sls"] {
        site.link(&format!("pillar/{name}"), &format!("..data/{name}"));
    }
    check(&site, ROUNDS, |n| {
        write_pair(&site, &format!("pillar/..{n}"), n);
        site.link("pillar/..data", &format!("..{n}"));
        site.remove(&format!("pillar/..{}", n - 1));
    });
}

#[test]
fn through_a_hard_link_outside_the_root() {
    let site = Site::with_sls(&version(0));
    fs::create_dir(site.path("elsewhere")).unwrap();
    fs::hard_link(site.path("pillar/main.sls"), site.path("elsewhere/same.sls")).unwrap();
    check(&site, ROUNDS, |n| site.write("elsewhere/same.sls", version(n)));
}

#[test]
fn at_the_far_end_of_a_symlink() {
    let site = Site::new(&[("pillar/top.sls", TOP), ("elsewhere/real.sls", &version(0))]);
    site.link("pillar/main.sls", "../elsewhere/real.sls");
    check(&site, ROUNDS, |n| {
        let name = if n % 2 == 0 { "elsewhere/real.sls" } else { "elsewhere/next.sls" };
        site.write(name, version(n));
        site.rename(name, "elsewhere/real.sls");
    });
}

#[test]
fn by_git_pull() {
    let site = Site::new(&[]);
    let commit = |n| {
        write_pair(&site, "origin", n);
        // Between the two, so that the tree stays mixed for longer.
        (0..5).for_each(|filler| site.write(&format!("origin/g{filler}.sls"), version(n)));
        site.git("origin", &["add", "."]);
        site.git("origin", &["commit", "-m", "next"]);
    };
    site.git(".", &["init", "origin"]);
    commit(0);
    site.git(".", &["clone", "origin", "pillar"]);
    check(&site, 1000, |n| {
        commit(n);
        site.git("pillar", &["pull", "--ff-only"]);
    });
}

#[test]
fn of_the_configuration() {
    let site = Site::with_sls("first: {{ opts.first }}\nlast: {{ opts.last }}\n");
    let save = |n| site.write("master.yaml", format!("{CONFIG}{}", version(n)));
    save(0);
    check(&site, ROUNDS, save);
}

#[test]
fn of_the_inventory() {
    let site = Site::with_sls("first: {{ grains.first }}\nlast: {{ grains.last }}\n")
        .configure("pillard: {inventory: inventory.yaml}");
    let save = |n| site.write("inventory.yaml", format!("web1:\n  first: {n}\n  last: {n}\n"));
    save(0);
    check(&site, ROUNDS, save);
}

#[test]
fn a_read_waits_for_a_checkout_to_end() {
    let site = Site::new(&[("pillar/other.sls", "other: 1")]);
    write_pair(&site, "pillar", 0);
    site.write("pillar/top.sls", "base: {web1: [first, last], bystander: [other]}");
    let server = site.serve();
    assert_eq!(read_version(&server), 0);
    site.write("pillar/.git/index.lock", "");
    site.write("pillar/first.sls", "first: 1\n");
    thread::scope(|scope| {
        let waiting = scope.spawn(|| read_version(&server));
        (0..50).for_each(|_| assert_eq!(server.pillar("bystander").json(), json!({"other": 1})));
        site.write("pillar/last.sls", "last: 1\n");
        site.remove("pillar/.git/index.lock");
        assert_eq!(waiting.join().unwrap(), 1);
    });
}

#[test]
fn a_lock_that_git_left_behind_only_delays_an_edit() {
    let site = Site::with_sls(&version(0));
    let server = site.serve();
    site.write("pillar/.git/index.lock", "");
    site.write("pillar/main.sls", version(1));
    assert_eq!(read_version(&server), 1);
}

#[test]
fn a_deleted_file_is_gone_on_the_next_read() {
    let site = Site::new(&[
        ("pillar/top.sls", "base: {'*': ['apps.*']}"),
        ("pillar/apps/a.sls", "a: 1"),
        ("pillar/apps/b/init.sls", "b: 1"),
        ("pillar/apps/c.sls", "c: 1"),
    ]);
    let server = site.serve();
    assert_eq!(server.pillar("web1").json(), json!({"a": 1, "b": 1, "c": 1}));
    site.remove("pillar/apps/a.sls");
    assert_eq!(server.pillar("web1").json(), json!({"b": 1, "c": 1}));
    site.rename("pillar/apps/b", "elsewhere");
    assert_eq!(server.pillar("web1").json(), json!({"c": 1}));
}

#[test]
fn a_change_is_seen_after_the_event_queue_overflows() {
    let site = Site::with_sls(&version(0));
    let server = site.serve();
    assert_eq!(read_version(&server), 0);
    let queue_size: usize =
        fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap().trim().parse().unwrap();
    server.signal(Signal::STOP);
    // Two names in turn, since the kernel folds an event into an equal one before it.
    (0..queue_size).for_each(|n| fs::write(site.path(["pillar/x", "pillar/y"][n % 2]), "").unwrap());
    site.write("pillar/main.sls", version(1));
    server.signal(Signal::CONT);
    assert_eq!(read_version(&server), 1);
}

#[test]
fn a_key_that_kubernetes_has_not_linked_yet_is_there() {
    let make_site = || {
        let site = Site::new(&[("pillar/..0/top.sls", TOP), ("pillar/..0/main.sls", &version(0))]);
        site.link("pillar/..data", "..0");
        for name in ["top.sls", "main.sls"] {
            site.link(&format!("pillar/{name}"), &format!("..data/{name}"));
        }
        site
    };
    open_files::with_and_without_leases(make_site, |site, server| {
        assert_eq!(read_version(server), 0);
        write_pair(site, "pillar/..1", 1);
        site.link("pillar/..data", "..1");
        assert_eq!(read_version(server), 1);
    });
}

#[test]
fn a_read_waits_for_a_checkout_that_a_slow_filter_holds_up() {
    let site = Site::new(&[("pillar/.gitattributes", "last.sls filter=slow")]);
    site.git("pillar", &["init"]);
    for n in [1, 0] {
        write_pair(&site, "pillar", n);
        site.git("pillar", &["add", "."]);
        site.git("pillar", &["commit", "-m", "next"]);
    }
    let server = site.serve();
    assert_eq!(read_version(&server), 0);
    thread::scope(|scope| {
        let checkout = scope
            .spawn(|| site.git("pillar", &["-c", "filter.slow.smudge=sleep 4; cat", "checkout", "HEAD~"]));
        eventually(|| read_version(&server) == 1 && checkout.is_finished());
    });
}

#[test]
fn a_volume_that_is_mounted_on_a_root_is_found() {
    if !is_root() {
        return;
    }
    let site = Site::with_sls(&version(0));
    let server = site.serve();
    assert_eq!(read_version(&server), 0);
    let _volume = Mounted::at(site.path("pillar"));
    write_pair(&site, "pillar", 1);
    eventually(|| server.pillar("web1").text().contains("\"last\":1"));
    write_pair(&site, "pillar", 2);
    assert_eq!(read_version(&server), 2);
}

#[test]
fn a_volume_that_is_mounted_at_the_far_end_of_a_symlink_is_found() {
    if !is_root() {
        return;
    }
    let site = Site::new(&[("pillar/top.sls", TOP), ("elsewhere/real.sls", &version(0))]);
    site.link("pillar/main.sls", "../elsewhere/real.sls");
    let server = site.serve();
    assert_eq!(read_version(&server), 0);
    let _volume = Mounted::at(site.path("elsewhere"));
    site.write("elsewhere/real.sls", version(1));
    eventually(|| server.pillar("web1").text().contains("\"last\":1"));
}

/// The BPF file system stands in for GPFS and its like: any kernel can mount it, and pillard does not know it.
#[test]
fn a_file_system_of_an_unknown_type_is_polled() {
    if !is_root() {
        return;
    }
    let site = Site::with_sls(&version(0));
    // Dropping this unmounts the upper file system too.
    let _volume = Mounted::at(site.path("unknown"));
    fs::create_dir(site.path("unknown/bpf")).unwrap();
    assert!(
        Command::new("mount")
            .args(["-t", "bpf", "bpf"])
            .arg(site.path("unknown/bpf"))
            .status()
            .unwrap()
            .success()
    );
    std::os::unix::fs::symlink(site.path("pillar"), site.path("unknown/bpf/pillar")).unwrap();
    site.write("master.yaml", "pillar_roots: {base: [unknown/bpf/pillar]}");
    let server = site.serve();
    assert_mentions(&server.status().to_string(), &["bpf is on a network, FUSE or unknown file system"]);
    check_server(&server, 200, |n| site.write("pillar/main.sls", version(n)));
}
