//! What nobody reads costs nothing. The debug log shows which way a read has gone.

use crate::support::{Server, Site, SlowWriter, assert_mentions, eventually};

const COMPILED: &str = "compiled the pillar because";
const FAST_PATH: &str = "no source has changed";
const NEEDS_THREAD: &str = "waiting for a thread";

fn serve_with_debug_log(site: &Site) -> Server {
    site.serve_with(&[("PILLARD_LOG_LEVEL", "debug")])
}

/// Reads a pillar, and gives the lines that were logged for that read.
fn steps_of_read(server: &Server, id: &str) -> String {
    let reads_so_far = |log: &str| log.matches("answered").count();
    let before = server.log();
    server.pillar(id).json();
    eventually(|| reads_so_far(&server.log()) > reads_so_far(&before));
    server.log()[before.len()..].to_owned()
}

#[test]
fn the_debug_log_follows_a_read_through_its_steps_and_shows_no_value() {
    let site = Site::with_sls("a: marker-secret");
    let server = serve_with_debug_log(&site);
    let steps = steps_of_read(&server, "web1");
    let lines = steps.lines().filter(|line| line.contains("DEBUG"));
    assert!(lines.clone().all(|line| line.contains(r#"read{number=1 minion="web1"}"#)), "{steps}");
    let expected = ["admitted", "synced the sources", NEEDS_THREAD, "it was not in the cache", "status=200"];
    assert_eq!(lines.clone().count(), expected.len(), "{steps}");
    lines.zip(expected).for_each(|(line, step)| assert_mentions(line, &[step]));
    assert!(!server.stop().contains("marker"));

    let server = site.serve();
    server.pillar("web1").json();
    assert!(!server.stop().contains("DEBUG"));
}

#[test]
fn an_open_swap_file_leaves_other_reads_on_the_fast_path() {
    let site = Site::with_sls("a: 1");
    let server = serve_with_debug_log(&site);
    assert_mentions(&steps_of_read(&server, "web1"), &[COMPILED]);
    let mut swap_file = SlowWriter::open(site.path("pillar/.main.sls.swp"));
    for _ in 0..3 {
        swap_file.write("typing");
        // A read that meets the write's own event has to take it off the queue, but it needs no thread to validate.
        eventually(|| {
            let steps = steps_of_read(&server, "web1");
            assert!(!steps.contains(NEEDS_THREAD), "{steps}");
            swap_file.write("more");
            (0..5).any(|_| steps_of_read(&server, "web1").contains(FAST_PATH))
        });
    }
    site.write("pillar/main.sls", "a: 2");
    assert_eq!(server.pillar("web1").json()["a"], 2);
    swap_file.close_with("saved");
    assert!(!steps_of_read(&server, "web1").contains(COMPILED));
}

#[test]
fn an_unknown_environment_makes_no_other_pillar_be_checked_again() {
    let site = Site::new(&[("base/top.sls", "base: {'*': [main]}"), ("base/main.sls", "a: 1")]);
    site.write_rooted("master.yaml", "pillar_roots: {__env__: ['@ROOT@/__env__']}");
    let server = serve_with_debug_log(&site);
    steps_of_read(&server, "web1");
    for n in 0..5 {
        server.get(&format!("/minions/other/pillar?pillarenv=e{n}")).problem(404, "no-such-environment");
    }
    eventually(|| server.log().matches("answered").count() == 6);
    let steps = steps_of_read(&server, "web1");
    assert!(!steps.contains(NEEDS_THREAD), "{steps}");
}

#[test]
fn ids_that_were_asked_for_once_are_not_recompiled() {
    let site = Site::with_sls("a: 0").configure("pillard: {inventory: inventory.yaml}");
    site.write("inventory.yaml", "{web1: {}}");
    let server = site.serve();
    (0..100).for_each(|n| _ = server.pillar(&format!("typo{n}")).json());
    server.pillar("web1").json();
    let before = server.compiles();
    for n in 1..=3 {
        site.write("pillar/main.sls", format!("a: {n}"));
        eventually(|| server.compiles() >= before + n);
    }
    assert_eq!(server.compiles(), before + 3, "only the minion of the inventory is compiled ahead of a read");

    // `/status` checks every pillar that is in the cache, until it has been compiled three times in vain.
    let compiles_for_status = |n| {
        let before = server.compiles();
        site.write("pillar/main.sls", format!("a: {n}"));
        server.count("compiles") - before
    };
    assert_eq!([4, 5, 6, 7].map(compiles_for_status), [101, 101, 101, 1]);
    assert_eq!(server.pillar("typo0").json()["a"], 7);
}
