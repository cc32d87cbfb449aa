//! The HTTP contract.

use std::io::{Read, Write};

use serde_json::json;

use crate::support::{Run, Server, Site, assert_mentions, repository};

const PILLAR: &str = "/minions/web1/pillar";
const MESSAGEPACK: (&str, &str) = ("accept", "application/msgpack");

#[test]
fn a_pillar_comes_with_its_caching_headers_and_in_salts_order() {
    let site = Site::with_sls("z: 1\na: [1.0, é]\n");
    let server = site.serve();
    let reply = server.get(PILLAR);
    assert_eq!(reply.text(), "{\"z\":1,\"a\":[1.0,\"é\"]}\n");
    assert_eq!(reply.header("content-type"), "application/json");
    assert_eq!(reply.header("cache-control"), "private, no-cache");
    assert_eq!(reply.header("vary"), "Accept, Grains-Digest");
    assert!(reply.header("etag").starts_with('"'), "the tag is not strong");

    let head = server.request("HEAD", PILLAR, &[], b"");
    assert_eq!((head.status, head.header("etag"), head.text()), (200, reply.header("etag"), ""));
    assert_eq!(head.header("content-length"), reply.body.len().to_string());
}

#[test]
fn if_none_match_compares_as_rfc_9110_says() {
    let site = Site::with_sls("a: 1");
    let server = site.serve();
    let first = server.get(PILLAR);
    let etag = first.header("etag");
    for condition in [etag, &format!("W/{etag}"), &format!("\"x,y\", {etag}"), "*"] {
        let reply = server.request(
            "GET",
            PILLAR,
            &[("if-none-match", "\"other\""), ("if-none-match", condition)],
            b"",
        );
        assert_eq!((reply.status, reply.text()), (304, ""), "{condition}");
        ["etag", "vary", "cache-control", "pillar-revision"]
            .iter()
            .for_each(|name| assert_eq!(reply.header(name), first.header(name)));
    }
    assert_eq!(server.request("GET", PILLAR, &[("if-none-match", "\"other\"")], b"").status, 200);
    site.write("pillar/main.sls", "a: [");
    server.request("GET", PILLAR, &[("if-none-match", "*")], b"").problem(422, "compile-failed");
}

#[test]
fn an_etag_depends_on_the_body_alone() {
    let site = Site::with_sls("a: 1\nb: 1\n");
    let etags = |server: &Server| {
        [PILLAR, &format!("{PILLAR}?key=a")].map(|path| server.get(path).header("etag").to_owned())
    };
    let server = site.serve();
    let [whole, key] = etags(&server);
    assert_eq!(
        etags(&Site::with_sls("{a: 1, b: 1}").serve()),
        [whole.clone(), key.clone()],
        "another process"
    );
    site.write("pillar/main.sls", "# a comment\na: {{ 2 - 1 }}\nb: 1\n");
    assert_eq!(etags(&server), [whole.clone(), key.clone()]);
    site.write("pillar/main.sls", "a: 1\nb: 2\n");
    assert!(etags(&server)[0] != whole && etags(&server)[1] == key);
    assert_ne!(server.request("GET", PILLAR, &[MESSAGEPACK], b"").header("etag"), etags(&server)[0]);
}

#[test]
fn a_key_is_looked_up_in_the_typed_tree() {
    let site = Site::with_sls("a: {b: [x, {c: ~}], 443: tls, 'p:q': 1}");
    let server = site.serve();
    for (query, expected) in [
        ("a:b:0", json!("x")),
        ("a:b:c", json!(null)),
        ("a:443", json!("tls")),
        ("a/p:q&delimiter=/", json!(1)),
    ] {
        assert_eq!(server.get(&format!("{PILLAR}?key={query}")).json(), expected);
    }
    server.get(&format!("{PILLAR}?key=a:nothing")).problem(404, "no-such-key");
}

#[test]
fn messagepack_keeps_what_json_would_lose() {
    use rmpv::Value;
    let site = Site::with_sls("80: .inf\n'80': !!binary /w==\ntext: !!binary aGk=\n");
    let server = site.serve();
    assert_eq!(server.get(PILLAR).problem(422, "compile-failed")["line"], 2);
    assert_eq!(server.get(&format!("{PILLAR}?key=80")).json(), "/w==");
    let reply = server.request("GET", PILLAR, &[MESSAGEPACK], b"");
    let expected = vec![
        (80.into(), f64::INFINITY.into()),
        ("80".into(), Value::Binary(vec![255])),
        ("text".into(), "hi".into()),
    ];
    assert_eq!(rmpv::decode::read_value(&mut &reply.body[..]).unwrap(), Value::Map(expected));
    assert_eq!(reply.header("content-type"), "application/msgpack");
}

#[test]
fn the_format_follows_the_preferences_in_accept() {
    let site = Site::with_sls("a: 1");
    let server = site.serve();
    for (accept, chosen) in [
        ("text/html,*/*;q=0.8", "json"),
        ("application/json;q=0.5, application/x-msgpack", "msgpack"),
        ("application/msgpack;q=0.5, application/json", "json"),
        ("application/msgpack;q=0", "json"),
    ] {
        assert_eq!(
            server.request("GET", PILLAR, &[("accept", accept)], b"").header("content-type"),
            format!("application/{chosen}")
        );
    }
}

#[test]
fn environments_come_from_the_query_and_may_have_folders_of_their_own() {
    let top = "{{ saltenv }}: {'*': [main]}";
    let site = Site::new(&[
        ("master.yaml", "pillar_roots: {base: [pillar], __env__: [branches/__env__]}"),
        ("pillar/top.sls", top),
        ("pillar/main.sls", "from: base"),
    ]);
    let server = site.serve();
    let branch = format!("{PILLAR}?pillarenv=feature/login");
    server.get(&branch).problem(404, "no-such-environment");
    site.write("branches/feature/login/top.sls", top);
    site.write("branches/feature/login/main.sls", "from: {{ saltenv }}");
    assert_eq!(server.get(&branch).json(), json!({"from": "feature/login"}));
    assert_eq!(server.get(PILLAR).json(), json!({"from": "base"}));
    assert_eq!(
        server.get(&format!("{PILLAR}?saltenv=feature/login")).json(),
        json!({"from": "feature/login"})
    );
}

#[test]
fn malformed_requests_are_problems() {
    let site = Site::with_sls("a: 1");
    let server = site.serve();
    for id in ["a%2Fb", "a*", "a..b", ".a", "a%0Ab", "%ff", &"a".repeat(256)] {
        server.pillar(id).problem(400, "bad-request");
    }
    for query in [
        "pillarenv=../etc",
        "saltenv=/etc",
        "pillarenv=a*",
        "key=a&delimiter=",
        "key=a&key=b",
        "verify=perhaps",
    ] {
        server.get(&format!("{PILLAR}?{query}")).problem(400, "bad-request");
    }
    assert_mentions(
        &server.get(&format!("{PILLAR}?wiat=5")).problem(400, "bad-request").to_string(),
        &["wiat"],
    );
    server.get(&format!("{PILLAR}?pillarenv=nowhere")).problem(404, "no-such-environment");
    server.get("/nothing").problem(404, "no-such-route");
    server.request("POST", PILLAR, &[], b"{}").problem(405, "method-not-allowed");
    assert_eq!(server.get(&format!("{PILLAR}?verify=true")).status, 200);
}

#[test]
fn a_page_that_points_its_own_name_at_loopback_is_refused() {
    let site = Site::with_sls("a: 1").configure("pillard: {allowed_hosts: [pillar.example.com]}");
    let server = site.serve();
    for path in [PILLAR, "/minions/web1/grains", "/minions", "/status"] {
        server.request("GET", path, &[("host", "localhost.example.com:8476")], b"").problem(403, "forbidden");
    }
    for host in ["localhost:8476", "[::1]:8476", "PILLAR.example.com:443"] {
        assert_eq!(server.request("GET", PILLAR, &[("host", host)], b"").status, 200, "{host}");
    }
}

#[test]
fn minions_are_listed_in_pages_and_by_target() {
    let site = Site::with_sls("tier: {{ grains.get('os', 'none') | lower }}")
        .configure("pillard: {inventory: inventory.yaml}");
    site.write("inventory.yaml", "web2: {os: Rocky}\nweb1: {os: Debian}\n");
    let server = site.serve();
    server.report("db1", r#"{"os": "Debian"}"#);
    let ids = |query: &str| {
        server.get(&format!("/minions?{query}")).json()["minions"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["id"].clone())
            .collect::<Vec<_>>()
    };
    let row = json!({"id": "db1", "declared": false, "reported": true, "state": "unseen", "since": null, "last_seen": null});
    let first = json!({"minions": [row], "total": 3, "next": "db1"});
    assert_eq!(server.get("/minions?limit=1").json(), first);
    assert_eq!(ids("after=db1"), ["web1", "web2"]);
    assert_eq!(ids("target=G@os:Debian+and+web*"), ["web1"]);
    assert_eq!(ids("target=I@tier:debian"), ["db1", "web1"]);
    server.get("/minions?target=web*+and").problem(400, "bad-request");
}

#[test]
fn it_listens_on_a_unix_socket_and_not_unasked_beyond_loopback() {
    let site = Site::with_sls("a: 1");
    // The second start finds the socket that the first one left.
    for _ in 0..2 {
        let _server =
            Server::start(&mut site.pillard(&["serve", "--root", "pillar", "--listen", "unix:socket"]));
        let mut socket = std::os::unix::net::UnixStream::connect(site.path("socket")).unwrap();
        write!(socket, "GET {PILLAR} HTTP/1.1\r\nHost: any\r\nConnection: close\r\n\r\n").unwrap();
        let mut reply = String::new();
        socket.read_to_string(&mut reply).unwrap();
        assert!(reply.ends_with("{\"a\":1}\n"), "{reply}");
    }
    Run::of(&mut site.pillard(&["serve", "--root", "pillar", "--listen", "0.0.0.0:0"]))
        .refuses_with(&["beyond loopback"]);
}

#[test]
fn the_openapi_document_in_the_repository_is_the_one_served() {
    let site = Site::with_sls("a: 1");
    let served = site.serve().get("/openapi.json").json();
    let path = repository("openapi/pillard.json");
    if std::env::var_os("UPDATE_OPENAPI").is_some() {
        std::fs::write(&path, format!("{served:#}\n")).unwrap();
    }
    let stored: serde_json::Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    assert!(
        stored == served,
        "openapi/pillard.json is out of date; run `UPDATE_OPENAPI=1 cargo test openapi`"
    );
}

#[test]
fn a_trailing_slash_and_the_usual_spellings_of_a_flag_are_taken() {
    let site = Site::with_sls("a: 1");
    let server = site.serve();
    for tail in ["/?key=a", "?key=a&verify=1", "?key=a&verify=0", "/?verify=True&key=a", "?verify&key=a"] {
        assert_eq!(server.get(&format!("/minions/web1/pillar{tail}")).json(), 1, "{tail}");
    }
    server.get("/minions/web1/pillar?verify=maybe").problem(400, "bad-request");
    assert_eq!(server.request("PUT", "/minions/web1/grains/", &[], b"{}").status, 204);
    assert_eq!(server.get("/minions/").json()["total"], 1);
    assert_eq!(["/status/", "/healthz/", "/ui/"].map(|path| server.get(path).status), [200; 3]);
}

#[test]
fn verify_and_no_cache_get_past_volatile_ttl() {
    let site =
        Site::with_sls("n: {{ salt['cmd.run']('cat @ROOT@/n') }}").configure("pillard: {volatile_ttl: 1h}");
    site.write("n", "0");
    let server = site.serve();
    let read = |query: &str, headers: &[(&str, &str)]| {
        server.request("GET", &format!("/minions/web1/pillar?key=n&{query}"), headers, b"").json()
    };
    assert_eq!(read("", &[]), 0);
    for (n, (query, headers)) in
        (1..).zip([("verify=1", &[][..]), ("", &[("cache-control", "max-age=0, No-Cache")])])
    {
        site.write("n", n.to_string());
        assert_eq!([read("", &[]), read(query, headers), read("", &[])], [n - 1, n, n]);
    }
    assert_eq!(read("pillarenv=base", &[]), 2);
    site.write("n", "3");
    assert_eq!([read("verify=1", &[]), read("pillarenv=base", &[])], [3, 3]);
}
