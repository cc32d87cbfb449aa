//! `?wait=`

use std::io::Read;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::{Run, SECRET, Site, assert_mentions, eventually};

const WEB1: &str = "/minions/web1/pillar?";

#[test]
fn only_those_whose_answer_changed_are_answered() {
    let site = Site::new(&[
        ("pillar/top.sls", "base: {'*': [{{ grains.id }}]}"),
        ("pillar/web1.sls", "{a: 1, b: 1}"),
        ("pillar/web2.sls", "{a: 1}"),
    ]);
    let server = site.serve();
    let [whole, a, b, other] =
        [WEB1, "/minions/web1/pillar?key=a", "/minions/web1/pillar?key=b", "/minions/web2/pillar?"]
            .map(|path| server.wait("", path));
    server.await_waiters("", 4);
    site.write("pillar/web2.sls", "{a: 1}  # the same");
    site.write("pillar/web1.sls", "{a: 2, b: 1}");
    assert_eq!((whole.answer().json(), a.answer().json()), (json!({"a": 2, "b": 1}), json!(2)));
    server.await_waiters("", 2);
    site.write("pillar/web1.sls", "{a: 2}");
    b.answer().problem(404, "no-such-key");
    server.stop();
    assert_eq!(other.answer().status, 304);
}

#[test]
fn a_change_between_two_polls_is_answered_at_once_and_none_gives_a_304_at_the_end() {
    let site = Site::with_sls("a: 1");
    let server = site.serve();
    let poll = |etag: &str, wait| {
        server.request("GET", &format!("{WEB1}wait={wait}"), &[("if-none-match", etag)], b"")
    };
    let (first, started) = (server.get(&format!("{WEB1}wait=300")), Instant::now());
    let unchanged = poll(first.header("etag"), "0.3");
    assert!(started.elapsed() >= Duration::from_millis(300));
    assert_eq!((unchanged.status, unchanged.header("etag")), (304, first.header("etag")));
    site.write("pillar/main.sls", "a: 2");
    assert_eq!(poll(first.header("etag"), "300").json(), json!({"a": 2}));
    for wrong in ["301", "-1", "NaN", "inf", "soon", ""] {
        assert_mentions(&poll("*", wrong).problem(400, "bad-request").to_string(), &["wait"]);
    }
}

#[test]
fn each_kind_of_change_wakes_a_waiter() {
    let sls = "include: ['more.*']\nrole: {{ grains.get('role') }}\ncolour: {{ opts.get('colour') }}\n\
               read: {{ salt.file.read('@ROOT@/outside') }}";
    let site = Site::with_sls(sls).configure("pillard: {inventory: inventory.yaml}");
    [("inventory.yaml", "web1: {}"), ("outside", "1"), ("pillar/more/first.sls", "first: 1")]
        .iter()
        .for_each(|(name, text)| site.write(name, text));
    let server = site.serve();
    server.report("web1", "{}");
    let changes: [(&dyn Fn(), &str, serde_json::Value); 6] = [
        (&|| site.write("pillar/more/deep/init.sls", "deep: 1"), "deep", json!(1)),
        (&|| site.remove("pillar/more/first.sls"), "first", json!(null)),
        (&|| site.write("outside", "2"), "read", json!(2)),
        (&|| site.write("master.d/new.conf", "colour: red"), "colour", json!("red")),
        (&|| _ = server.report("web1", r#"{"role": "web"}"#), "role", json!("web")),
        (&|| site.write("inventory.yaml", "web1: {role: db}"), "role", json!("db")),
    ];
    for (change, key, expected) in changes {
        let waiting = server.wait("", WEB1);
        server.await_waiters("", 1);
        change();
        assert_eq!(waiting.answer().json()[key], expected, "{key}");
    }
    site.write("inventory.yaml", "web1: {}");
    let waiting = server.wait("", WEB1);
    server.await_waiters("", 1);
    server.request("DELETE", "/minions/web1", &[], b"");
    waiting.answer().problem(409, "grains-required");
}

#[test]
fn a_waiter_hears_that_its_pillar_broke() {
    let breakages: [(fn(&Site), _, _); 3] = [
        (|site| site.write("pillar/main.sls", "a: {{ missing.name }}"), 422, "compile-failed"),
        (|site| site.remove("pillar/top.sls"), 503, "source-unavailable"),
        (|site| site.rename("pillar", "gone"), 503, "source-unavailable"),
    ];
    for (breakage, status, code) in breakages {
        let site = Site::with_sls("a: 1");
        let server = site.serve();
        let waiting = server.wait("", WEB1);
        server.await_waiters("", 1);
        breakage(&site);
        waiting.answer().problem(status, code);
    }
}

#[test]
fn a_waiter_hears_that_its_token_ended() {
    let site =
        Site::with_sls("a: 1").configure("pillard: {token_secret_file: secrets, revoked_tokens: revoked}");
    site.write("secrets", SECRET);
    site.write("revoked", "");
    let (server, operator) = (site.serve(), site.token("--operator", "ops"));
    let token =
        |args: &[&str]| Run::of(site.pillard(&["token", "--config", "master.yaml"]).args(args)).stdout;
    let (revoked, lasting) = (site.token("--minion", "web1"), site.token("--minion", "web1"));
    let brief = token(&["--minion", "web1", "--expires", "5s"]);
    let [on_brief, on_revoked, on_lasting] =
        [&brief, &revoked, &lasting].map(|token| server.wait(token.trim(), WEB1));
    assert_mentions(&on_brief.answer().problem(401, "unauthenticated").to_string(), &["expired"]);
    server.await_waiters(&operator, 2);
    token(&["--revoke", &revoked]);
    assert_mentions(&on_revoked.answer().problem(401, "unauthenticated").to_string(), &["revoked"]);
    server.await_waiters(&operator, 1);
    site.write("secrets", SECRET.to_uppercase());
    on_lasting.answer().problem(401, "unauthenticated");
}

#[test]
fn a_volatile_pillar_is_read_again_while_somebody_waits() {
    let site = Site::with_sls("a: {{ salt.cmd.run('cat @ROOT@/unwatched') }}");
    site.write("unwatched", "1");
    let server = site.serve_with(&[("PILLARD_VOLATILE_POLL_INTERVAL", "1s")]);
    let (waiting, compiles) = (server.wait("", WEB1), server.compiles());
    eventually(|| server.compiles() >= compiles + 2);
    site.write("unwatched", "2");
    assert_eq!(waiting.answer().json(), json!({"a": 2}));
}

#[test]
fn renewing_a_wait_runs_no_command_before_the_next_poll_is_due() {
    let site = Site::with_sls("a: {{ salt.cmd.shell('echo >> @ROOT@/runs; cat @ROOT@/unwatched') }}");
    site.write("unwatched", "1");
    let server = site.serve();
    let old = server.pillar("web1").header("etag").to_owned();
    let wait =
        |etag: &str| server.request("GET", "/minions/web1/pillar?wait=0.05", &[("if-none-match", etag)], b"");
    site.write("unwatched", "2");
    assert_eq!([wait(&old).status, wait(&old).status, wait(&old).status], [304; 3]);
    assert_eq!(site.read("runs").len(), 1);

    // Another replica has given this client the new value, which the last poll here must not take back.
    let new = site.serve().pillar("web1").header("etag").to_owned();
    assert_eq!(wait(&new).status, 304);
    assert_eq!(wait(&old).json(), json!({"a": 2}));
}

#[test]
fn slow_pillars_do_not_hold_up_another_waiter() {
    let site = Site::with_sls("a: 1");
    let server = site.serve();
    let _slow: Vec<_> = (0..40).map(|n| server.wait("", &format!("/minions/slow{n}/pillar?"))).collect();
    let quick = server.wait("", WEB1);
    server.await_waiters("", 41);
    let stall = "salt.cmd.shell('while [ -e @ROOT@/pillar ]; do sleep 1; done')";
    site.write_rooted("pillar/main.sls", &format!("a: {{{{ {stall} if 'slow' in grains.id else 2 }}}}"));
    assert_eq!(quick.answer().json(), json!({"a": 2}));
}

#[test]
fn a_wait_leaves_the_connection_as_the_client_asked() {
    let site = Site::with_sls("a: 1");
    let server = site.serve();
    let wait = |method, version, more: &str| {
        format!("{method} {WEB1}wait=9 HTTP/{version}\r\nif-none-match: \"old\"\r\n{more}\r\n")
    };
    let (get, last) = (wait("GET", "1.1", ""), "GET /healthz HTTP/1.1\r\nconnection: close\r\n\r\n");
    let with_a_body = wait("GET", "1.1", &format!("content-length: {}\r\n", get.len())) + &get;
    for (sent, answers, pillars) in [
        (format!("{get}{get}{last}"), 3, 2),
        (wait("HEAD", "1.1", "") + last, 2, 0),
        (wait("GET", "1.1", "connection: close\r\n"), 1, 1),
        (wait("GET", "1.0", ""), 1, 1),
        (with_a_body + last, 2, 1),
    ] {
        let mut stream = server.send(&sent);
        stream.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
        let mut said = String::new();
        stream.read_to_string(&mut said).unwrap();
        assert_eq!(
            [" 200 OK", "{\"a\":1}"].map(|part| said.matches(part).count()),
            [answers, pillars],
            "{sent}{said}"
        );
    }
}

#[test]
fn a_client_that_hangs_up_is_forgotten() {
    let site = Site::with_sls("a: 1");
    let server = site.serve();
    let stream = server.send(&format!("GET {WEB1}wait=300 HTTP/1.1\r\nif-none-match: *\r\n\r\n"));
    server.await_waiters("", 1);
    drop(stream);
    server.await_waiters("", 0);
}
