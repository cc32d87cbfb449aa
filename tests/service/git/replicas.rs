//! A hook reaches one replica, and a read another.

use rustix::process::Signal;

use super::{Forge, read, tell};
use crate::support::{Relay, Server, Valkey, assert_mentions, eventually};

/// Both have fetched, and have nothing left to fetch.
fn replicas(forge: &Forge, urls: [String; 2]) -> [Server; 2] {
    let replicas = [forge.site.replica("a", &urls[0]), forge.site.replica("b", &urls[1])];
    replicas.iter().for_each(|replica| assert_eq!(read(replica, ""), 0));
    replicas
}

#[test]
fn a_hook_to_one_replica_shows_on_the_other_at_once_with_the_same_etag() {
    let (forge, valkey) = (Forge::new(), Valkey::start());
    let replicas = replicas(&forge, [valkey.url(), valkey.url()]);
    for n in 1..=20 {
        let (told, other) = (&replicas[n as usize % 2], &replicas[(n as usize + 1) % 2]);
        forge.push_and_tell(told, &forge.url(), "master", n);
        let reply = other.pillar("web1");
        assert_eq!(reply.json()["n"], n);
        assert_eq!(reply.header("etag"), told.pillar("web1").header("etag"));
    }
    let fetches = || replicas[0].status()["sources"][0]["fetches"].clone();
    let before = fetches();
    (0..20).for_each(|_| assert_eq!(read(&replicas[0], ""), 20));
    assert_eq!(fetches(), before);
}

#[test]
fn a_waiter_hears_of_a_hook_to_another_replica() {
    let (forge, valkey) = (Forge::new(), Valkey::start());
    let [a, b] = replicas(&forge, [valkey.url(), valkey.url()]);
    let waiting = b.wait("", "/minions/web1/pillar?key=n");
    b.await_waiters("", 1);
    forge.push_and_tell(&a, &forge.url(), "master", 1);
    assert_eq!(waiting.answer().json(), 1);
}

#[test]
fn the_other_replica_waits_for_a_remote_that_lags() {
    let (forge, valkey) = (Forge::new(), Valkey::start());
    let [a, b] = replicas(&forge, [valkey.url(), valkey.url()]);
    let fetches = || b.status()["sources"][0]["fetches"].as_u64().unwrap();
    let before = fetches();
    assert_eq!(tell(&a, &forge.url(), "master", &forge.commit(1, &[])).status, 202);
    std::thread::scope(|scope| {
        let reading = scope.spawn(|| read(&b, ""));
        eventually(|| fetches() > before);
        forge.publish("HEAD:master");
        assert_eq!(reading.join().unwrap(), 1);
    });
}

#[test]
fn without_valkey_each_read_asks_the_remote() {
    let (forge, mut valkey) = (Forge::new(), Valkey::start());
    let [a, b] = replicas(&forge, [valkey.url(), valkey.url()]);
    valkey.signal(Signal::STOP);
    tell(&a, &forge.url(), "master", &forge.push("master", 1)).problem(503, "source-unavailable");
    assert_eq!(read(&b, ""), 1);
    valkey.kill();
    forge.push("master", 2);
    assert_eq!(read(&a, ""), 2);
    forge.site.rename("origin.git", "away.git");
    assert_mentions(
        &a.pillar("web1").problem(503, "source-unavailable").to_string(),
        &["cannot be verified"],
    );
}

#[test]
fn a_cut_off_replica_refuses_a_hook_but_keeps_it_and_passes_it_on_once_it_is_back() {
    let (forge, valkey) = (Forge::new(), Valkey::start());
    let relay = Relay::to(&valkey);
    let [a, b] = replicas(&forge, [relay.url(), valkey.url()]);
    relay.block();
    let receipt = tell(&a, &forge.url(), "master", &forge.push("master", 1));
    assert_mentions(receipt.text(), &["once Valkey is back"]);
    assert_eq!((receipt.status, read(&a, ""), a.metric("pillard_unshared_hooks")), (503, 1, 1.0));
    relay.open();
    eventually(|| a.metric("pillard_unshared_hooks") == 0.0);
    assert_eq!(read(&b, ""), 1);
}

#[test]
fn a_valkey_that_comes_back_empty_means_behind() {
    let (forge, mut valkey) = (Forge::new(), Valkey::start());
    let [a, b] = replicas(&forge, [valkey.url(), valkey.url()]);
    let losses: [fn(&mut Valkey); 2] = [|valkey| valkey.run(&["FLUSHALL"]), Valkey::restart];
    for (n, lose) in (1..).zip(losses) {
        b.signal(Signal::STOP);
        forge.push_and_tell(&a, &forge.url(), "master", n);
        lose(&mut valkey);
        b.signal(Signal::CONT);
        assert_eq!(read(&b, ""), n);
    }
}

#[test]
fn a_replica_that_restarts_without_git_serves_its_mirror_unless_it_has_missed_a_hook() {
    let (forge, valkey) = (Forge::new(), Valkey::start());
    let [a, b] = replicas(&forge, [valkey.url(), valkey.url()]);
    b.stop();
    let commit = forge.push("master", 1);
    forge.site.rename("origin.git", "away.git");
    let unaware = forge.site.replica("b", &valkey.url()).pillar("web1");
    assert!(unaware.json()["n"] == 0 && unaware.headers.contains_key("pillar-unverified"));

    assert_eq!(tell(&a, &forge.url(), "master", &commit).status, 202);
    let b = forge.site.replica("b", &valkey.url());
    b.pillar("web1").problem(503, "source-unavailable");
    forge.site.rename("away.git", "origin.git");
    assert_eq!(read(&b, ""), 1);
}

#[test]
fn a_hook_for_a_branch_that_nothing_serves_holds_up_no_replica() {
    let (forge, valkey) = (Forge::new(), Valkey::start());
    let [a, b] = replicas(&forge, [valkey.url(), valkey.url()]);
    let commit = forge.push("feature", 1);
    forge.site.rename("origin.git", "away.git");
    assert_eq!(tell(&a, &forge.url(), "feature", &commit).status, 202);
    assert_eq!(read(&b, ""), 0);
}

#[test]
fn a_full_valkey_still_passes_hooks_on() {
    let (forge, valkey) = (Forge::new(), Valkey::start());
    let [a, b] = replicas(&forge, [valkey.url(), valkey.url()]);
    valkey.run(&["CONFIG", "SET", "maxmemory", "1"]);
    for n in 1..=2 {
        forge.push_and_tell(&a, &forge.url(), "master", n);
        assert_eq!(read(&b, ""), n);
    }
}
