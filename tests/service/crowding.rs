//! One client, or one minion, cannot take what the others need.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use crate::support::{Server, Site, eventually, wrapped};

/// Its command waits until the file `go` exists.
const HELD_UP: &str = "{% if grains.id == 'slow' %}a: {{ salt.cmd.shell('echo >> @ROOT@/started; until [ -e @ROOT@/go -o ! -e @ROOT@ ]; do sleep 0.1; done; echo 1') }}{% else %}a: 2{% endif %}";

fn is_closed(stream: &mut TcpStream) -> bool {
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    stream
        .read_to_end(&mut Vec::new())
        .map_or_else(|error| error.kind() == std::io::ErrorKind::ConnectionReset, |_| true)
}

fn is_answered(stream: &mut TcpStream) -> bool {
    let is_sent = stream.write_all(b"HEAD /healthz HTTP/1.1\r\n\r\n").is_ok();
    is_sent && BufReader::new(stream).lines().map_while(Result::ok).any(|line| line.is_empty())
}

fn with_few_descriptors(site: &Site) -> Server {
    Server::start(&mut wrapped(&site.serving(), Command::new("prlimit").arg("--nofile=200")))
}

#[test]
fn a_minion_that_floods_with_a_slow_pillar_runs_four_compiles_and_holds_up_nobody() {
    let site = Site::with_sls(HELD_UP);
    let server = site.serve();
    server.pillar("other").json();
    site.write("go", "");
    server.pillar("slow").json();
    ["go", "started"].iter().for_each(|name| site.remove(name));
    let flood: Vec<_> = (0..600)
        .map(|n| server.send(&format!("GET /minions/slow/pillar?saltenv=e{} HTTP/1.1\r\n\r\n", n % 9)))
        .collect();
    eventually(|| site.read("started").len() == 4);
    for n in 0..20 {
        assert_eq!(server.report("other", &format!("{{\"n\": {n}}}")).status, 204);
        assert_eq!(server.pillar(&format!("web{n}")).json()["a"], 2);
    }
    assert_eq!(site.read("started").len(), 4);
    assert!(
        server.threads() < 30 + 4 * std::thread::available_parallelism().unwrap().get(),
        "{} threads",
        server.threads()
    );
    drop(flood);
}

#[test]
fn light_compiles_go_ahead_of_heavy_ones() {
    let endless = "{% if 'slow' in grains.id %}{% for _ in range(99999) %}{% for _ in range(99999) %}{% endfor %}{% endfor %}{% endif %}a: 1";
    let site = Site::with_sls(endless);
    let server = site.serve();
    let mut heavy: Vec<_> =
        (0..40).map(|n| server.send(&format!("GET /minions/slow{n}/pillar HTTP/1.1\r\n\r\n"))).collect();
    let lane = std::thread::available_parallelism().unwrap().get().div_ceil(2);
    eventually(|| server.threads() > 12 && server.running_threads() <= lane + 1);
    assert_eq!(server.pillar("web1").json()["a"], 1);
    heavy.iter().for_each(|stream| stream.set_nonblocking(true).unwrap());
    assert!(heavy.iter_mut().any(|stream| stream.read(&mut [0]).is_err()), "the light one came last");
}

#[test]
fn a_minion_that_asks_for_ever_new_environments_drops_only_its_own_pillars() {
    let site = Site::with_sls("a: {{ grains.id }}");
    let server = site.serve();
    let compiles_for = |path: &str| {
        let before = server.count("compiles");
        server.get(path).json();
        server.count("compiles") - before
    };
    let (other, own) = ("/minions/other/pillar?saltenv=e0", "/minions/greedy/pillar");
    assert_eq!([other, own].map(compiles_for), [1, 1]);
    (0..=16).for_each(|n| _ = server.get(&format!("{own}?saltenv=e{n}")).json());
    assert_eq!(
        [other, own, &format!("{own}?saltenv=e1"), &format!("{own}?saltenv=e0")].map(compiles_for),
        [0, 0, 0, 1]
    );
}

#[test]
fn slow_and_idle_clients_give_way_to_new_ones_but_work_under_way_does_not() {
    let site = Site::with_sls(HELD_UP);
    let server = with_few_descriptors(&site);
    let mut working = server.send("GET /minions/slow/pillar HTTP/1.1\r\nconnection: close\r\n\r\n");
    eventually(|| site.path("started").exists());
    let openings = [
        "",
        "GET /healthz HTTP/1.1\r\nx: ",
        "GET /healthz HTTP/1.1\r\n\r\n",
        "POST /hooks/gitlab HTTP/1.1\r\ncontent-length: 30000000\r\n\r\n{",
    ];
    let mut hogs = Vec::new();
    for n in 0..8 {
        hogs.extend((0..100).map(|_| server.send(openings[n % openings.len()])));
        site.write("pillar/other.sls", n.to_string());
        let mut answer = String::new();
        server
            .send(&format!("GET /minions/web{n}/pillar HTTP/1.1\r\nconnection: close\r\n\r\n"))
            .read_to_string(&mut answer)
            .unwrap();
        assert!(answer.ends_with("{\"a\":2}\n"), "{answer}");
    }
    assert!(hogs[..500].iter_mut().all(is_closed));
    site.write("go", "");
    let mut answer = String::new();
    working.read_to_string(&mut answer).unwrap();
    assert!(answer.ends_with("{\"a\":1}\n"), "{answer}");
}

#[test]
fn a_client_that_keeps_pillard_waiting_is_closed() {
    let site = Site::with_sls("a: 1");
    let server = site.serve();
    let waiting = server.wait("", "/minions/web1/pillar?key=a");
    server.await_waiters("", 1);
    let [mut kept_alive, mut stalled] = [(); 2].map(|()| server.send(""));
    assert!(is_answered(&mut kept_alive) && is_answered(&mut stalled));
    stalled.write_all(b"GET /healthz HTTP/1.1\r\nx: ").unwrap();
    let mut streams = ["", "PUT /minions/a/grains HTTP/1.1\r\ncontent-length: 9\r\n\r\n{"]
        .map(|opening| server.send(opening));
    let mut dripping = server.send("GET /healthz HTTP/1.1\r\nx: ");
    eventually(|| dripping.write_all(b"x").is_err());
    assert!(streams.iter_mut().all(is_closed) && is_closed(&mut stalled));
    assert!(is_answered(&mut kept_alive), "one that is between requests stays, as a load balancer's does");
    site.write("pillar/main.sls", "a: 2");
    assert_eq!(waiting.answer().json(), 2, "one that pillard keeps waiting stays");
    let mut answer = [0; 12];
    server
        .send(&format!("GET /healthz HTTP/1.1\r\nx: {}", "x".repeat(65_536 - 26)))
        .read_exact(&mut answer)
        .unwrap();
    assert_eq!(&answer, b"HTTP/1.1 431");
}

#[test]
fn a_minion_that_neither_sends_its_reports_nor_reads_its_answers_ties_up_little() {
    let site = Site::with_sls("a: {{ grains.a }}");
    let server = Server::start(&mut wrapped(
        &site.serving(),
        Command::new("prlimit").arg(format!("--as={}", 1 << 30)),
    ));
    let large = |a| serde_json::json!({"a": a, "padding": "x".repeat(4_000_000)}).to_string();
    server.report("hog", &large(1));
    let openings = [
        "GET /minions/hog/grains HTTP/1.1\r\n\r\n",
        "PUT /minions/hog/grains HTTP/1.1\r\ncontent-length: 4194304\r\n\r\n",
    ];
    let mut hogs: Vec<_> = (0..600).map(|n| server.send(openings[n % 2])).collect();
    assert_eq!(server.report("web1", &large(2)).status, 204);
    assert_eq!(
        (server.pillar("web1").json()["a"].clone(), server.get("/minions/web1/grains").status),
        (2.into(), 200)
    );
    // Had the others waited for them, they would have been closed by now.
    let last = hogs.last_mut().unwrap();
    last.set_nonblocking(true).unwrap();
    assert_eq!(last.read(&mut [0]).unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
}
