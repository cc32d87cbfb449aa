//! Reads that wait for a push.

use super::{Forge, tell};

const N: &str = "/minions/web1/pillar?key=n";

#[test]
fn a_push_wakes_a_waiter_and_so_does_one_that_cannot_be_fetched() {
    let forge = Forge::new();
    let server = forge.site.serve();
    for n in 1..5 {
        let waiting = server.wait("", N);
        server.await_waiters("", 1);
        if n % 2 == 0 {
            forge.push_and_tell(&server, &forge.url(), &format!("other{n}"), 99);
        }
        forge.push_and_tell(&server, &forge.url(), "master", n);
        assert_eq!(waiting.answer().json(), n);
    }
    let waiting = server.wait("", N);
    server.await_waiters("", 1);
    let commit = forge.push("master", 5);
    forge.site.rename("origin.git", "away.git");
    tell(&server, &forge.url(), "master", &commit);
    waiting.answer().problem(503, "source-unavailable");
}

#[test]
fn a_poll_wakes_a_waiter_and_so_does_a_mirror_that_grows_too_old() {
    let forge = Forge::new();
    forge.configure(&[&format!("master {}", forge.url())], "git_pillar_update_interval: 1");
    let server = forge.site.serve_with(&[("PILLARD_GIT_MAX_STALENESS", "3s")]);
    let waiting = server.wait("", N);
    server.await_waiters("", 1);
    forge.push("master", 1);
    assert_eq!(waiting.answer().json(), 1);
    let waiting = server.wait("", N);
    server.await_waiters("", 1);
    forge.site.rename("origin.git", "away.git");
    waiting.answer().problem(503, "source-unavailable");
}
