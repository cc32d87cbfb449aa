//! SIGTERM, crashes, and what they leave in the cache folder.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Site, client, eventually, exchange};

fn rest_of(mut stream: TcpStream) -> String {
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

#[test]
fn sigterm_fails_readiness_and_keeps_answering_for_the_delay() {
    let site = Site::with_sls("a: 1");
    let server = site.serve_with(&[("PILLARD_SHUTDOWN_DELAY", "1h")]);
    assert_eq!(server.get("/readyz").status, 200);
    server.signal(Signal::TERM);
    eventually(|| server.get("/readyz").status == 503);
    let reply = server.pillar("web1");
    assert_eq!(
        (reply.json(), reply.header("connection"), server.get("/healthz").status),
        (json!({"a": 1}), "close", 200)
    );
    server.signal(Signal::INT);
    server.await_exit();
}

#[test]
fn sigterm_answers_what_is_in_flight_and_does_not_wait_for_ever_for_clients() {
    let site = Site::with_sls(
        "a: {{ salt.cmd.shell('touch @ROOT@/started; until [ -e @ROOT@/go -o ! -e @ROOT@ ]; do sleep 0.1; done; echo 1') }}",
    );
    let server = site.serve();
    let mut reporting = server.send("PUT /minions/web2/grains HTTP/1.1\r\ncontent-length: 2\r\n\r\n{");
    let stuck = server.send("PUT /minions/web3/grains HTTP/1.1\r\ncontent-length: 2\r\n\r\n");
    let reading = server.send("GET /minions/web1/pillar HTTP/1.1\r\n\r\n");
    eventually(|| site.path("started").exists());
    server.signal(Signal::TERM);
    eventually(|| TcpStream::connect(server.host()).is_err());
    reporting.write_all(b"}").unwrap();
    assert!(rest_of(reporting).starts_with("HTTP/1.1 204"));
    assert_eq!(rest_of(stuck), "");
    site.write("go", "");
    assert!(rest_of(reading).ends_with("{\"a\":1}\n"));
    server.await_exit();
}

#[test]
fn a_report_that_was_answered_survives_a_kill_whole() {
    let site = Site::with_sls("both: [{{ grains.first }}, {{ grains.last }}]");
    let (answered, padding) = (AtomicU64::new(0), "x".repeat(200_000));
    for round in 1..8 {
        let server = site.serve();
        if round > 1 {
            let both = server.pillar("web1").json()["both"].clone();
            assert!(both[0] == both[1] && both[0].as_u64().unwrap() >= answered.load(SeqCst), "{both}");
            assert_eq!(site.path("cache/grains").read_dir().unwrap().count(), 1);
        }
        let first = answered.load(SeqCst) + 1;
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let report = |n: &u64| {
                    let body = json!({"first": n, "padding": padding, "last": n}).to_string();
                    let url = format!("{}/minions/web1/grains", server.address);
                    exchange(&client(), "PUT", &url, &[], body.as_bytes())
                        .is_ok_and(|reply| reply.status == 204)
                };
                (first..).take_while(report).for_each(|n| answered.store(n, SeqCst));
            });
            eventually(|| answered.load(SeqCst) >= first + round);
            server.signal(Signal::KILL);
        });
    }
}

#[test]
fn a_damaged_cache_folder_is_rebuilt() {
    let site = Site::new(&[("repo/top.sls", "base: {'*': [main]}"), ("repo/main.sls", "a: {{ grains.a }}")]);
    for args in
        [&["init", "--initial-branch", "master"][..], &["add", "."], &["commit", "--message", "first"]]
    {
        site.git("repo", args);
    }
    site.write_rooted("master.yaml", "pillar_roots: {}\next_pillar: [git: ['master file://@ROOT@/repo']]");
    let damages = [
        "true",
        "find . -type f -exec truncate --size 7 {} +",
        "find . -type f -exec shred {} +",
        "for file in grains/* git/v1/*/lock git/v1/*/mirror.git/HEAD; do rm $file; mkdir -p $file/x; done",
        "rm grains/*; for folder in git/v1/*/mirror.git; do rm -r $folder; echo > $folder; done",
        "rm -r grains git; echo > grains; ln -s nowhere git",
    ];
    std::fs::create_dir(site.path("cache")).unwrap();
    for (n, damage) in damages.iter().enumerate() {
        assert!(
            std::process::Command::new("sh")
                .args(["-ec", damage])
                .current_dir(site.path("cache"))
                .status()
                .unwrap()
                .success()
        );
        let server = site.serve();
        server.pillar("web1").problem(409, "grains-required");
        server.report("web1", &json!({"a": n}).to_string());
        drop(server);
        assert_eq!(site.serve().pillar("web1").json()["a"], n, "{damage}");
    }
}
