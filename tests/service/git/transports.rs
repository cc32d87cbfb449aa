//! ssh and https, and keeping their credentials out of sight.

use std::fs;

use super::hosts::{PASSWORD, login};
use super::{Forge, read, tell};
use crate::support::{Server, assert_mentions, eventually};

/// Push, hook, read at once. Every third push rewrites history.
fn check_pushes(forge: &Forge, server: &Server, url: &str, rounds: u64) {
    assert_eq!(read(server, ""), 0);
    for n in 1..=rounds {
        let commit = forge.commit(n, if n % 3 == 0 { &["--amend"] } else { &[] });
        forge.publish("HEAD:master");
        assert_eq!(tell(server, url, "master", &commit).status, 202);
        assert_eq!(read(server, ""), n);
    }
}

fn refusal(server: &Server) -> String {
    server.pillar("web1").problem(503, "source-unavailable").to_string()
}

#[test]
fn over_https_each_push_is_in_the_next_read() {
    let forge = Forge::new();
    let host = forge.host_on_https();
    check_pushes(&forge, &forge.serve_trusting(&[]), &host.url, 30);
}

#[test]
fn over_ssh_the_hosts_key_is_checked_and_each_push_is_in_the_next_read() {
    let forge = Forge::new();
    let host = forge.host_on_ssh();
    let server = forge.site.serve_with(&[("HOME", forge.site.path("home").to_str().unwrap())]);
    assert_mentions(&refusal(&server), &["Host key verification failed", "known_hosts"]);
    forge.know_host_key(&host, "deploy key.pub");
    assert_mentions(&refusal(&server), &["Host key verification failed"]);
    forge.know_host_key(&host, "host-key.pub");
    check_pushes(&forge, &server, &host.url, 6);

    forge.configure(&[&format!("master {}: [privkey: deploy key, passphrase: marker-wrong]", host.url)], "");
    let problem =
        server.get("/minions/web1/pillar?verify=true").problem(503, "source-unavailable").to_string();
    assert_mentions(&problem, &["Permission denied", "`passphrase`"]);
    assert!(!(problem + &server.status().to_string() + &server.stop()).contains("marker"));
}

#[test]
fn a_certificate_is_checked_unless_ssl_verify_is_off() {
    let forge = Forge::new();
    let host = forge.host_on_https();
    let server = forge.site.serve_with(&[("no_proxy", "localhost")]);
    assert_mentions(&refusal(&server), &["certificate", "SSL_CERT_FILE"]);
    forge.configure(&[&format!("master {}: [ssl_verify: false]", host.url)], &login());
    assert_eq!(read(&server, ""), 0);
}

#[test]
fn proxy_variables_are_followed() {
    let forge = Forge::new();
    let host = forge.host_on_https();
    let server = forge.serve_trusting(&[
        ("https_proxy", &format!("http://127.0.0.1:{}", host.port)),
        ("no_proxy", ""),
        ("NO_PROXY", ""),
    ]);
    assert_eq!(read(&server, ""), 0);
    assert!(forge.site.path("proxied").exists());
}

#[test]
fn a_password_shows_in_no_message_and_in_no_arguments() {
    let forge = Forge::new();
    let host = forge.host_on_https();
    let with_login =
        |password| format!("master {}", host.url.replace("://", &format!("://deploy:{password}@")));
    forge.configure(&[&with_login("marker-wrong")], "");
    forge.site.write("hang", "");
    let server = forge.serve_trusting(&[]);
    eventually(|| forge.site.path("hanging").exists());
    let command_lines = fs::read_dir("/proc")
        .unwrap()
        .flat_map(|process| fs::read_to_string(process.unwrap().path().join("cmdline")));
    let fetching: Vec<_> =
        command_lines.filter(|line| line.contains(&format!("localhost:{}", host.port))).collect();
    assert!(!fetching.is_empty() && !fetching.concat().contains("marker"), "{fetching:?}");

    forge.site.remove("hang");
    let mut shown = refusal(&server) + &server.status().to_string();
    assert_mentions(&shown, &["Authentication failed", "`password`"]);
    let encoded =
        percent_encoding::utf8_percent_encode(PASSWORD, percent_encoding::NON_ALPHANUMERIC).to_string();
    forge.configure(&[&with_login(&encoded)], "");
    assert_eq!(read(&server, ""), 0);
    shown += &(server.status().to_string() + tell(&server, &host.url, "other", "").text() + &server.stop());
    assert!(!shown.contains("marker"), "{shown}");
}

#[test]
fn a_password_does_not_go_over_plain_http_by_accident() {
    let forge = Forge::new();
    forge.configure(&["master http://localhost/origin.git"], &login());
    forge.site.compile(&["web1"]).refuses_with(&["`password`", "insecure_auth"]);
}

#[test]
fn a_password_in_a_url_that_cannot_take_it_is_refused_unseen() {
    let forge = Forge::new();
    for url in [
        "https://user:a/marker@localhost/a.git",
        "ssh://user:marker@localhost/a.git",
        "git+https://user:marker@localhost/a.git",
    ] {
        forge.configure(&[&format!("master {url}")], "");
        let run = forge.site.compile(&["web1"]);
        run.refuses_with(&["master.yaml:2", "password"]);
        assert!(!run.stderr.contains("marker"), "{run:?}");
    }
}
