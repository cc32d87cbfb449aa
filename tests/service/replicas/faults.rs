//! Valkey is killed, paused, flushed, rolled back and cut off. A read is fresh or refused.

use rustix::process::Signal;

use super::{grains, read, read_from, report, site};
use crate::support::{Relay, Server, Valkey, ValkeyPair, assert_mentions, eventually};

/// The replica has had the report 1 of `web1`.
#[track_caller]
fn assert_cut_off(server: &Server) {
    let problem = server.pillar("web1").problem(503, "source-unavailable");
    assert_mentions(&problem.to_string(), &["Valkey"]);
    assert_eq!(read_from(server, 1).json(), 1);
    assert_eq!(server.pillar("db1").json()["n"], "declared");
    // It may have reported to another replica.
    server.pillar("web2").problem(503, "source-unavailable");
    server.report("web1", &grains(99)).problem(503, "source-unavailable");
    assert_eq!((server.get("/readyz").status, server.metric("pillard_valkey_up")), (200, 0.0));
}

#[track_caller]
fn assert_lost(server: &Server) {
    server.pillar("web1").problem(409, "grains-required");
    server.get("/minions/web1/grains").problem(409, "grains-required");
    // So an agent reports again.
    read_from(server, 1).problem(409, "grains-required");
    assert_eq!(server.pillar("db1").json()["n"], "declared");
}

#[test]
fn while_valkey_is_dead_only_reads_that_need_the_latest_report_are_refused() {
    let (site, mut valkey) = (site(), Valkey::start());
    let [a, b] = ["a", "b"].map(|name| site.replica(name, &valkey.url()));
    report(&a, 1);
    assert_eq!(read(&b), 1);
    valkey.kill();
    for replica in [&a, &b] {
        assert_cut_off(replica);
        for (method, path) in
            [("GET", "/minions"), ("GET", "/minions/web1/grains"), ("DELETE", "/minions/web1")]
        {
            replica.request(method, path, &[], b"").problem(503, "source-unavailable");
        }
        let status = replica.status();
        assert_mentions(status["valkey"]["last_error"].as_str().unwrap(), &["refused"]);
        // Only `web2`, which has never reported.
        assert_eq!(status["counts"]["minions_awaiting_grains"], 1);
    }
    site.write("pillar/main.sls", "n: {{ grains.get('n', 'none') }}\nedited: true");
    assert_eq!(b.pillar("db1").json()["edited"], true);

    valkey.restart();
    [&a, &b].into_iter().for_each(assert_lost);
    report(&b, 2);
    assert_eq!(read(&a), 2);
    assert_mentions(&a.stop(), &["is cut off", "can use Valkey again", "has lost its data"]);
}

#[test]
fn a_paused_valkey_refuses_reads_and_waiters_until_it_goes_on() {
    let (site, valkey) = (site(), Valkey::start());
    let server = site.replica("a", &valkey.url());
    report(&server, 1);
    let waiting = server.wait("", "/minions/web1/pillar?key=n");
    server.await_waiters("", 1);
    valkey.signal(Signal::STOP);
    assert_cut_off(&server);
    waiting.answer().problem(503, "source-unavailable");
    valkey.signal(Signal::CONT);
    assert_eq!(read(&server), 1);
}

#[test]
fn a_replica_that_is_cut_off_never_gives_what_another_has_replaced() {
    let (site, valkey) = (site(), Valkey::start());
    let relay = Relay::to(&valkey);
    let (a, b) = (site.replica("a", &valkey.url()), site.replica("b", &relay.url()));
    report(&a, 1);
    assert_eq!(read(&b), 1);
    relay.block();
    report(&a, 2);
    assert_cut_off(&b);
    relay.open();
    assert_eq!(read(&b), 2);
}

#[test]
fn a_refused_report_that_arrives_late_does_not_undo_the_next() {
    let (site, valkey) = (site(), Valkey::start());
    let relay = Relay::to(&valkey);
    let (a, b) = (site.replica("a", &valkey.url()), site.replica("b", &relay.url()));
    relay.hold_back(r#"{"n":1}"#);
    b.report("web1", &grains(1)).problem(503, "source-unavailable");
    report(&a, 2);
    relay.open();
    relay.await_delivery();
    assert_eq!((read(&a), read(&b)), (2.into(), 2.into()));
}

#[test]
fn a_flush_or_an_eviction_brings_no_older_report_back() {
    for loss in [&["FLUSHALL"][..], &["DEL", "pillard:v1:state"], &["DEL", "pillard:v1:changes"]] {
        let (site, valkey) = (site(), Valkey::start());
        let [a, b] = ["a", "b"].map(|name| site.replica(name, &valkey.url()));
        report(&a, 1);
        assert_eq!(read(&b), 1);
        b.signal(Signal::STOP);
        report(&a, 2);
        valkey.run(loss);
        b.signal(Signal::CONT);
        // It may have had an answer on its way when it was stopped, and have timed out since.
        eventually(|| b.pillar("web1").status != 503);
        [&b, &a, &site.replica("new", &valkey.url())].into_iter().for_each(assert_lost);
        report(&a, 3);
        assert_eq!(read(&b), 3);
    }
}

#[test]
fn a_valkey_that_restarts_from_a_snapshot_is_not_believed() {
    let (site, mut valkey) = (site(), Valkey::start());
    let a = site.replica("a", &valkey.url());
    report(&a, 1);
    let b = site.replica("b", &valkey.url());
    assert_eq!(read(&b), 1);
    valkey.run(&["SAVE"]);
    b.signal(Signal::STOP);
    report(&a, 2);
    drop(a);
    valkey.restart();
    b.signal(Signal::CONT);
    eventually(|| b.pillar("web1").status != 503);
    assert_lost(&b);
}

#[test]
fn a_valkey_with_an_append_only_file_keeps_the_reports_across_a_crash() {
    let (site, mut valkey) =
        (site(), Valkey::start_with(&["--appendonly", "yes", "--appendfsync", "always"]));
    let a = site.replica("a", &valkey.url());
    report(&a, 1);
    valkey.restart();
    assert_eq!((read(&a), read(&site.replica("b", &valkey.url()))), (1.into(), 1.into()));
}

#[test]
fn a_full_valkey_refuses_reports_and_still_serves_reads() {
    let (site, valkey) = (site(), Valkey::start());
    let server = site.replica("a", &valkey.url());
    report(&server, 1);
    valkey.run(&["CONFIG", "SET", "maxmemory", "1"]);
    let problem = server.report("web1", &grains(2)).problem(503, "source-unavailable");
    assert_mentions(&problem.to_string(), &["maxmemory"]);
    assert_eq!((read(&server), read(&site.replica("b", &valkey.url()))), (1.into(), 1.into()));
}

#[test]
fn a_replica_starts_without_valkey_and_joins_once_it_is_there() {
    let (site, mut valkey) = (site(), Valkey::start());
    valkey.kill();
    let server = site.replica("a", &valkey.url());
    server.pillar("web1").problem(503, "source-unavailable");
    valkey.restart();
    server.pillar("web1").problem(409, "grains-required");
}

#[test]
fn after_a_failover_no_replica_reads_from_the_demoted_server() {
    let (site, mut valkeys) = (site(), ValkeyPair::start());
    let relay = [Relay::to(&valkeys.primary)];
    let [a, b] = ["a", "b"].map(|name| site.replica(name, &relay[0].url()));
    report(&a, 1);
    assert_eq!(read(&b), 1);
    valkeys.fail_over(&relay);
    eventually(|| a.report("web1", &grains(2)).status == 204);
    eventually(|| b.pillar("web1").status == 200);
    valkeys.break_the_link();
    report(&a, 3);
    assert_eq!(read(&b), 3);
}

#[test]
fn under_a_complete_inventory_no_answer_changes_when_valkey_loses_the_reports() {
    let site = site().configure("pillard: {inventory: inventory.yaml, inventory_complete: true}");
    let valkey = Valkey::start();
    let first = site.replica("a", &valkey.url());
    report(&first, 1);
    let before = read(&first);
    assert_eq!(read_from(&first, 1).json(), 1);
    drop(first);
    valkey.run(&["FLUSHALL"]);
    let second = site.replica("b", &valkey.url());
    assert_eq!(read(&second), before);
    read_from(&second, 1).problem(409, "grains-required");
}
