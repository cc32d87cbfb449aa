use serde_json::json;

use super::{mode, silent_server};
use crate::support::{Run, SECRET, Server, Site, assert_mentions};

fn get(site: &Site, servers: &str, args: &[&str]) -> Run {
    Run::of(site.pillard(&["get", "--server", servers, "--cache-dir", "own"]).args(args))
}

#[test]
fn a_cached_copy_is_private_and_used_only_when_the_server_confirms_it() {
    let site = Site::with_sls("a: {b: 1}");
    let server = site.serve();
    let url = server.address.clone();
    for _ in 0..3 {
        assert_eq!(get(&site, &url, &["web1"]).json(), json!({"a": {"b": 1}}));
    }
    let cached = site.path("own/client/v1").read_dir().unwrap().next().unwrap().unwrap().path();
    assert_eq!((mode(&site.path("own")), mode(&cached)), (0o700, 0o600));
    std::fs::write(&cached, std::fs::read_to_string(&cached).unwrap().replace(":1}", ":7}")).unwrap();
    assert_eq!(get(&site, &url, &["web1"]).json(), json!({"a": {"b": 1}}));
    site.write("pillar/main.sls", "a: {b: 2}");
    assert_eq!(get(&site, &url, &["web1"]).json(), json!({"a": {"b": 2}}));
    assert_eq!(server.stop().matches("gave a pillar").count(), 3);
    get(&site, &url, &["web1"]).refuses_with(&[&url, "that pillard runs there"]);
}

#[test]
fn a_cache_of_version_1_is_used() {
    let site = Site::with_sls("a: 1");
    site.write("own/client/v1/2401c005762772b8fc06fd24b03e9a8f.json", r#"[{"body":"{\"a\":1}\n","etag":"\"7355cf27517e878fd081ba43175d3f09\""},"b59a199e9932187a3710208859f72bb0"]"#);
    let server = site.serve();
    assert_eq!(get(&site, &server.address, &["web1"]).json(), json!({"a": 1}));
    assert!(!server.stop().contains("gave a pillar"));
}

#[test]
fn ids_keys_and_grains_reach_the_server_as_they_are() {
    let site = Site::with_sls("'a&b=c d': {id: {{ grains.id | json }}, os: {{ grains.os }}}");
    let server = site.serve();
    let args = ["--delimiter", "#", "wéb 1%2f+#", "a&b=c d#id"];
    get(&site, &server.address, &args).refuses_with(&["grains-required", "os"]);
    site.write("grains.yaml", "\u{feff}os: Debian\r\n");
    assert_eq!(
        get(&site, &server.address, &[&args[..], &["--grains", "grains.yaml"]].concat()).json(),
        "wéb 1%2f+#"
    );
    get(&site, &server.address, &["--grains", "grains.yaml", "web1", "absent"])
        .refuses_with(&["no-such-key"]);
    server.report("web1", r#"{"os": "Other"}"#);
    get(&site, &server.address, &["--grains", "grains.yaml", "web1"]).json();
    assert_eq!(server.get("/minions/web1/grains").json()["os"], "Debian");
    assert_eq!(get(&site, "localhost:8476", &["web1"]).code, Some(2));
}

#[test]
fn the_next_server_is_asked_when_one_is_unavailable_but_not_when_one_refuses() {
    let (good, rootless, broken) = (Site::with_sls("a: 1"), Site::new(&[]), Site::with_sls("{{"));
    let ([first, second, third], (_silent, silent)) =
        ([&good, &rootless, &broken].map(Site::serve), silent_server());
    let ask = |urls: &[&str]| get(&good, &urls.join(","), &["--timeout", "2s", "web1", "a"]);
    assert_eq!(ask(&[&silent, &second.address, &first.address]).json(), 1);
    ask(&[&silent, &second.address]).refuses_with(&["no answer came in time", "source-unavailable"]);
    ask(&[&third.address, &first.address]).refuses_with(&["compile-failed", "main.sls:1"]);
}

#[test]
fn a_token_comes_from_a_file_or_a_variable_over_a_socket_too() {
    let site = Site::with_sls("a: 1").configure(&format!("pillard: {{token_secret: {SECRET}}}"));
    let _server =
        Server::start(&mut site.pillard(&["serve", "--config", "master.yaml", "--listen", "unix:socket"]));
    let token = site.token("--minion", "web1");
    get(&site, "unix:socket", &["web1"]).refuses_with(&["unauthenticated"]);
    let variables = [("PILLARD_TOKEN", token.as_str()), ("PILLARD_SERVER", "unix:socket")];
    assert_eq!(Run::of(site.pillard(&["get", "web1", "a"]).envs(variables)).json(), 1);
    site.write("token", format!("\u{feff}{token}\r\n"));
    assert_eq!(get(&site, "unix:socket", &["--token-file", "token", "web1", "a"]).json(), 1);
    site.write("token", format!("{token}\n{token}"));
    let run = get(&site, "unix:socket", &["--token-file", "token", "web1"]);
    run.refuses_with(&["token: it does not hold one token"]);
    assert!(!run.stderr.contains(&token));
}

#[test]
fn a_cache_that_cannot_be_written_is_only_a_warning() {
    let site = Site::with_sls("a: 1");
    site.write("own", "a file");
    let server = site.serve();
    let run = get(&site, &server.address, &["web1", "a"]);
    assert_eq!(run.json(), 1);
    assert_mentions(&run.stderr, &["warning", "--cache-dir"]);
}
