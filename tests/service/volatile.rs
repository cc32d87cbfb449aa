//! Commands, the clock, chance and the network are read again on every read, and only by those who use them.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::thread;

use serde_json::json;

use crate::freshness::open_files::assert_unfinished;
use crate::support::{Site, SlowWriter, assert_mentions};

/// `web*` gets the volatile file, and `db1` does not.
fn site(volatile: &str, own_keys: &str) -> Site {
    Site::new(&[
        ("pillar/top.sls", "base: {'*': [steady], 'web*': [volatile]}"),
        ("pillar/steady.sls", "steady: {{ salt.grains.get('os', 1) }}"),
        ("pillar/volatile.sls", volatile),
        ("inventory.yaml", "{web1: {}, web2: {}, db1: {}}"),
    ])
    .configure(&format!("pillard: {{inventory: inventory.yaml, inventory_complete: true, {own_keys}}}"))
}

const COUNTING: &str = "v: {{ salt.cmd.shell('echo run >> @ROOT@/runs; wc -l < @ROOT@/runs') }}";

#[test]
fn each_volatile_input_gives_a_new_value_on_each_read_and_is_named() {
    for (sls, name) in [
        (COUNTING, "cmd.shell"),
        ("v: '{{ salt.status.time('%s %f') }}'", "the clock"),
        ("v: '{{ none | strftime('%T %f') }}'", "the clock"),
        ("v: {{ salt.random.get_str() | tojson }}", "random.get_str"),
        ("v: {{ range(50) | list | random_shuffle }}", "random.sample"),
    ] {
        let site = site(sls, "");
        let server = site.serve();
        assert_ne!(server.pillar("web1").json()["v"], server.pillar("web1").json()["v"], "{sls}");
        let status = server.status();
        let entry =
            status["volatile"].as_array().unwrap().iter().find(|entry| entry["input"] == name).unwrap();
        assert_eq!((&entry["minions"], &entry["ids"]), (&json!(2), &json!(["web1", "web2"])), "{status}");
        assert!(
            entry["file"].as_str().unwrap().ends_with("volatile.sls") && entry["milliseconds"].is_number()
        );
    }
}

#[test]
fn only_a_read_runs_a_command_and_other_files_and_minions_pay_nothing() {
    let site = site(COUNTING, "");
    let server = site.serve();
    let status = server.status();
    assert_eq!(
        (&status["volatile"][0]["input"], &status["volatile"][0]["milliseconds"]),
        (&json!("cmd.shell"), &json!(null))
    );
    assert_eq!((&status["failing"], site.read("runs").as_str()), (&json!([]), ""));
    let (compiles, renders) = (server.count("compiles"), server.count("renders"));
    for n in 1..=3 {
        assert_eq!(server.pillar("web1").json(), json!({"steady": 1, "v": n}));
        assert_eq!(server.pillar("db1").json(), json!({"steady": 1}));
    }
    assert_eq!((server.count("compiles") - compiles, server.count("renders") - renders), (3, 3));
    site.write("pillar/steady.sls", "steady: 2");
    assert_eq!((server.count("volatile_minions"), site.read("runs").lines().count()), (2, 3));
}

#[test]
fn volatile_ttl_keeps_a_result_until_a_watched_input_changes() {
    let site = site(COUNTING, "volatile_ttl: 1h");
    let server = site.serve();
    assert_eq!([(); 2].map(|()| server.pillar("web1").json()["v"].clone()), [1, 1]);
    site.write("pillar/steady.sls", "steady: 2");
    assert_eq!(server.pillar("web1").json(), json!({"steady": 2, "v": 2}));
}

#[test]
fn volatile_ttl_hides_no_edit_of_a_path_that_is_read_after_a_command() {
    let reads = "content: {{ salt.file.read('@ROOT@/data/a') }}
names: {{ salt.file.readdir('@ROOT@/data')[2:] }}
exists: {{ salt.file.file_exists('@ROOT@/flag') }}";
    let site = site(&format!("{COUNTING}\n{reads}"), "volatile_ttl: 1h");
    site.write("data/a", "old");
    let server = site.serve();
    let read = |key: &str| server.pillar("web1").json()[key].clone();
    assert_eq!([read("v"), read("v")], [1, 1]);
    site.write("data/a", "new");
    assert_eq!(read("content"), "new");
    site.write("data/b", "");
    assert_eq!(read("names"), json!(["a", "b"]));

    let waiting = server.wait("", "/minions/web1/pillar?key=exists");
    site.write("flag", "");
    assert_eq!(waiting.answer().json(), true);

    let mut writer = SlowWriter::open(site.path("data/a"));
    writer.write("half");
    assert_unfinished(server.pillar("web1"), "data/a");
    writer.close_with("-whole");
    assert_eq!(read("content"), "half-whole");
}

#[test]
fn a_later_file_sees_what_a_command_wrote() {
    let site = site(&format!("{COUNTING}\n"), "");
    site.write("pillar/top.sls", "base: {'*': [volatile, later]}");
    site.write_rooted("pillar/later.sls", "seen: {{ salt.file.read('@ROOT@/runs').split() | length }}");
    let server = site.serve();
    (1..=3).for_each(|n| assert_eq!(server.pillar("web1").json(), json!({"v": n, "seen": n})));
}

#[test]
fn a_temporary_file_does_not_defeat_volatile_ttl() {
    let sls = "{% set file = salt.cmd.shell('f=$(mktemp -p @ROOT@); echo $f > $f; echo $f') %}
v: {{ salt.file.read(file) }}
{% do salt.cmd.run('rm ' ~ file) %}";
    let site = site(sls, "volatile_ttl: 1h");
    let server = site.serve();
    assert_eq!(server.pillar("web1").json(), server.pillar("web1").json());
}

#[test]
fn a_seed_and_the_environment_are_not_volatile_and_pillards_variables_are_hidden() {
    let sls = "v: {{ [salt.random.seed(60), salt.environ.get('SITE'), salt.environ.get('PILLARD_CACHE_DIR'),
        'PILLARD_CACHE_DIR' in salt.environ.items(), salt.cmd.run('printenv PILLARD_CACHE_DIR') if grains.id == 'web2' else ''] }}";
    let site = site(sls, "");
    let server = site.serve_with(&[("SITE", "north")]);
    for id in ["web1", "web2"] {
        assert_eq!(
            server.pillar(id).json()["v"].as_array().unwrap()[1..],
            [json!("north"), json!(""), json!(false), json!("")]
        );
    }
    assert_eq!(server.status()["volatile"][0]["ids"], json!(["web2"]));
}

#[test]
fn match_tests_the_minions_own_id_and_a_logged_message_stays_out_of_the_log() {
    let site = site("{% do salt.log.error('marker-secret') %}v: {{ salt.match.glob('web1') }}", "");
    let server = site.serve();
    assert_eq!(["web1", "web2"].map(|id| server.pillar(id).json()["v"].clone()), [true, false]);
    assert!(!server.stop().contains("marker-secret"));
}

/// Answers each request with its number and its own text as JSON, and `/missing` with a 404.
fn echo_server() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for (n, stream) in listener.incoming().enumerate() {
            let (mut reader, mut request) = (BufReader::new(stream.unwrap()), String::new());
            while reader.read_line(&mut request).unwrap() > 2 {}
            let length = request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            reader.by_ref().take(length.unwrap_or(0)).read_to_string(&mut request).unwrap();
            let status = if request.contains("/missing") { "404 Not Found" } else { "200 OK" };
            let body = json!({"n": n, "request": request}).to_string();
            let head = format!("HTTP/1.1 {status}\r\ncontent-type: application/json\r\nconnection: close");
            write!(reader.get_mut(), "{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
        }
    });
    format!("http://{address}")
}

#[test]
fn http_query_asks_on_every_read() {
    let site = site(&format!("n: {{{{ salt.http.query('{}', decode=true).dict.n }}}}", echo_server()), "");
    let server = site.serve();
    server.status();
    (0..3).for_each(|n| assert_eq!(server.pillar("web1").json()["n"], n));
}

#[test]
fn http_query_sends_and_gives_what_salts_does() {
    let sls = "{% set url = 'URL' %}
post: {{ salt.http.query(url ~ '/a?x=1', 'POST', params={'y': 'a b'}, data={'k': 'é'}, header_dict={'X-Token': 't'},
    username='u', password='p', status=true, headers=true, text=true) | json }}
missing: {{ salt.http.query(url ~ '/missing') | tojson }}
download: {{ (salt.cp.get_url(url, none) | load_json).n }}";
    let closed = format!("http://{}", TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    let refused = site(&format!("a: {{{{ salt.http.query('{closed}', 'POST') }}}}"), "").compile(&["web1"]);
    refused.refuses_with(&["volatile.sls:1", &closed, "cannot be reached"]);
    let pillar = site(&sls.replace("URL", &echo_server()), "").compile(&["web1"]).json();
    let sent = ["POST /a?x=1&y=a+b ", "x-token: t", "Basic dTpw", "x-www-form-urlencoded", "k=%C3%A9"];
    assert_mentions(pillar["post"]["body"].as_str().unwrap(), &sent);
    assert_eq!((&pillar["post"]["status"], &pillar["post"]["text"]), (&json!(200), &pillar["post"]["body"]));
    assert_eq!(pillar["post"]["headers"]["Content-Type"], "application/json");
    assert_eq!(
        (&pillar["missing"]["status"], &pillar["missing"]["error"]),
        (&json!(404), &json!("HTTP 404: Not Found"))
    );
    assert_eq!(pillar["download"], 2);
}
