//! Files that were written and are still open, for a server that can take leases and for one that cannot.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use rustix::process::Signal;
use serde_json::json;

use super::{read_version, version};
use crate::support::{Reply, Server, Site, SlowWriter, assert_mentions};
use crate::unprivileged::serve_as_nobody;

/// Runs `check` with the files' owner as the server's user, and then with another user.
pub fn with_and_without_leases(make_site: impl Fn() -> Site, check: impl Fn(&Site, &Server)) {
    let site = make_site();
    check(&site, &site.serve());
    let site = make_site();
    if let Some(server) = serve_as_nobody(&site) {
        check(&site, &server);
    }
}

#[track_caller]
pub fn assert_unfinished(reply: Reply, file: &str) {
    assert_mentions(&reply.problem(503, "source-unavailable").to_string(), &[file, "may be incomplete"]);
}

fn site_with_bystander() -> Site {
    Site::new(&[
        ("pillar/top.sls", "base: {web1: [main, 'apps.*', ignore_missing: true], bystander: [other]}"),
        ("pillar/main.sls", &version(0)),
        ("pillar/other.sls", "other: 1"),
    ])
}

#[test]
fn only_the_reads_that_depend_on_an_open_file_are_refused_and_only_until_it_is_closed() {
    with_and_without_leases(site_with_bystander, |site, server| {
        assert_eq!(read_version(server), 0);
        let mut writer = SlowWriter::open(site.path("pillar/main.sls"));
        assert_unfinished(server.pillar("web1"), "main.sls");
        writer.write("first: 1\n");
        assert_unfinished(server.pillar("web1"), "main.sls");
        assert_eq!(server.pillar("bystander").json(), json!({"other": 1}));
        writer.close_with("last: 1\n");
        assert_eq!(read_version(server), 1);
    });
}

#[test]
fn another_process_that_closes_the_file_does_not_finish_it() {
    with_and_without_leases(site_with_bystander, |site, server| {
        assert_eq!(read_version(server), 0);
        let mut writer = SlowWriter::open(site.path("pillar/main.sls"));
        writer.write("first: 1\n");
        assert_unfinished(server.pillar("web1"), "main.sls");
        for script in ["touch main.sls", ": >> main.sls", "chmod 755 . && cat main.sls"] {
            shell(site, "pillar", script);
            assert_unfinished(server.pillar("web1"), "main.sls");
        }
        writer.close_with("last: 1\n");
        assert_eq!(read_version(server), 1);
    });
}

#[test]
fn readers_whose_closes_arrive_as_one_event_do_not_prolong_the_refusal() {
    with_and_without_leases(site_with_bystander, |site, server| {
        assert_eq!(read_version(server), 0);
        let mut writer = SlowWriter::open(site.path("pillar/main.sls"));
        writer.write("first: 1\n");
        let readers = [(); 2].map(|()| {
            assert_unfinished(server.pillar("web1"), "main.sls");
            fs::File::open(site.path("pillar/main.sls")).unwrap()
        });
        assert_unfinished(server.pillar("web1"), "main.sls");
        server.signal(Signal::STOP);
        drop(readers);
        writer.close_with("last: 1\n");
        server.signal(Signal::CONT);
        assert_eq!(read_version(server), 1);
    });
}

#[test]
fn a_finished_file_can_be_renamed_over_an_open_one() {
    with_and_without_leases(site_with_bystander, |site, server| {
        assert_eq!(read_version(server), 0);
        let mut writer = SlowWriter::open(site.path("pillar/main.sls"));
        writer.write("first: 1\n");
        assert_unfinished(server.pillar("web1"), "main.sls");
        site.write("next", version(2));
        site.rename("next", "pillar/main.sls");
        assert_eq!(read_version(server), 2);
        writer.close_with("last: 1\n");
        assert_eq!(read_version(server), 2);
    });
}

#[test]
fn an_open_file_in_a_folder_that_was_filled_before_it_was_watched_is_refused() {
    with_and_without_leases(site_with_bystander, |site, server| {
        assert_eq!(read_version(server), 0);
        server.signal(Signal::STOP);
        fs::create_dir(site.path("pillar/apps")).unwrap();
        let mut writer = SlowWriter::open(site.path("pillar/apps/new.sls"));
        writer.write("new: 1");
        server.signal(Signal::CONT);
        assert_unfinished(server.pillar("web1"), "new.sls");
        writer.close_with("2\n");
        assert_eq!(server.pillar("web1").json()["new"], 12);
    });
}

#[test]
fn ordinary_tools_need_no_lease() {
    with_and_without_leases(site_with_bystander, |site, server| {
        site.write("staged/new.sls", "new: 1\n");
        site.write("staged/empty.sls", "");
        for script in [
            "cp -r staged pillar/apps",
            "cp -a staged pillar/apps",
            "cp -r staged moved && mv moved pillar/apps",
            "mkdir pillar/apps && ln staged/new.sls pillar/apps/new.sls",
            "mkdir pillar/apps && ln -s ../../staged/new.sls pillar/apps/new.sls",
            "git init -q pillar && cd pillar && mkdir apps && cp ../staged/new.sls apps/new.sls && git add apps \
             && rm -r apps && git checkout -q apps",
        ] {
            assert_eq!(server.pillar("web1").json().get("new"), None);
            // The server finds the folder full, as it does when it loses the race with the tool.
            server.signal(Signal::STOP);
            shell(site, "", script);
            server.signal(Signal::CONT);
            assert_eq!(server.pillar("web1").json()["new"], 1, "{script}");
            site.remove("pillar/apps");
        }
        shell(site, "pillar", "touch -c -m -h main.sls");
        assert_eq!(read_version(server), 0);
        shell(site, "pillar", "truncate -s0 main.sls");
        assert_eq!(server.pillar("web1").json(), json!({}));
    });
}

#[test]
fn an_editors_swap_file_refuses_nobody() {
    let make_site =
        || Site::new(&[("pillar/top.sls", "base: {'*': ['m*']}"), ("pillar/main.sls", &version(0))]);
    with_and_without_leases(make_site, |site, server| {
        let mut swap_file = SlowWriter::open(site.path("pillar/.main.sls.swp"));
        swap_file.write("b0VIM");
        // This read ends only once the server has given up on both files.
        let writer = SlowWriter::open(site.path("pillar/main.sls"));
        assert_unfinished(server.pillar("web1"), "main.sls");
        writer.close_with(&version(1));
        assert_eq!(read_version(server), 1);
        swap_file.close_with("");
    });
}

#[test]
fn a_waiting_read_hears_of_an_open_file() {
    with_and_without_leases(site_with_bystander, |site, server| {
        let waiting = server.wait("", "/minions/web1/pillar?key=first");
        server.await_waiters("", 1);
        let writer = SlowWriter::open(site.path("pillar/main.sls"));
        assert_unfinished(waiting.answer(), "main.sls");
        writer.close_with("");
    });
}

#[test]
fn a_file_that_is_open_at_start_or_in_a_folder_moved_in_is_refused() {
    let site = site_with_bystander();
    let mut writer = SlowWriter::open(site.path("pillar/main.sls"));
    writer.write("first: 1\n");
    let server = site.serve();
    assert_unfinished(server.pillar("web1"), "main.sls");
    writer.close_with("last: 1\n");
    assert_eq!(read_version(&server), 1);

    fs::create_dir(site.path("staged")).unwrap();
    let mut writer = SlowWriter::open(site.path("staged/new.sls"));
    writer.write("new: 1");
    site.rename("staged", "pillar/apps");
    assert_unfinished(server.pillar("web1"), "new.sls");
    writer.close_with("2\n");
    assert_eq!(server.pillar("web1").json()["new"], 12);
}

#[test]
fn an_open_drop_in_is_refused() {
    let site = Site::with_sls("first: {{ opts.get('first', 0) }}\nlast: {{ opts.get('last', 0) }}\n");
    site.write("master.d/empty.conf", "");
    let server = site.serve();
    let mut writer = SlowWriter::open(site.path("master.d/new.conf"));
    writer.write("first: 1\n");
    assert_unfinished(server.pillar("web1"), "new.conf");
    writer.close_with("last: 1\n");
    assert_eq!(read_version(&server), 1);
}

#[test]
fn an_open_module_does_not_give_way_to_the_native_function() {
    let site =
        Site::with_sls("a: {{ salt['test.echo']('native') }}").configure("extension_modules: extensions");
    site.write("extensions/modules/other.py", "");
    let server = site.serve();
    let writer = SlowWriter::open(site.path("extensions/modules/test.py"));
    assert_mentions(server.pillar("web1").text(), &["test.echo", "Python"]);
    writer.close_with("");
    assert_eq!(server.pillar("web1").json(), json!({"a": "native"}));
}

/// A lease that is held when `truncate` opens the file makes that fail.
#[test]
fn a_writer_that_does_not_block_never_fails() {
    let site = Site::with_sls(&version(0));
    let server = site.serve();
    assert_eq!(read_version(&server), 0);
    let is_over = AtomicBool::new(false);
    let save = |n: u64| {
        let path = site.path("pillar/main.sls");
        let mut file =
            OpenOptions::new().write(true).truncate(true).custom_flags(libc::O_NONBLOCK).open(path)?;
        file.write_all(version(n).as_bytes())
    };
    let failures = thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(SeqCst) {
                server.pillar("web1");
            }
        });
        let failures = (1..=20_000).filter(|n| save(*n).is_err()).count();
        is_over.store(true, SeqCst);
        failures
    });
    assert_eq!(failures, 0);
    assert_eq!(read_version(&server), 20_000);
}

#[track_caller]
fn shell(site: &Site, folder: &str, script: &str) {
    let output = Command::new("sh").args(["-ec", script]).current_dir(site.path(folder)).output().unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
}
