//! HTTPS, with `openssl` making the certificates and `curl` as the client.

use std::process::Command;

use super::site;
use crate::support::{Run, Server, Site, assert_mentions};

fn make_pair(site: &Site, name: &str, kind: &[&str]) {
    let mut openssl = Command::new("openssl");
    openssl.current_dir(site.path("")).args([
        "req",
        "-x509",
        "-nodes",
        "-subj",
        "/CN=pillard",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
        "-addext",
        "basicConstraints=CA:FALSE",
    ]);
    let run = Run::of(openssl.args(kind).args([
        "-out",
        &format!("{name}/tls.crt"),
        "-keyout",
        &format!("{name}/tls.key"),
    ]));
    assert_eq!(run.code, Some(0), "{run:?}");
}

fn site_with_pairs() -> Site {
    let site = site("tls_cert: live/tls.crt, tls_key: live/tls.key");
    for (name, kind) in [
        ("rsa", &["-newkey", "rsa:2048"][..]),
        ("ec", &["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]),
    ] {
        site.write(&format!("{name}/tls.crt"), "");
        make_pair(&site, name, kind);
    }
    ["crt", "key"].iter().for_each(|part| install(&site, "rsa", part));
    site
}

fn install(site: &Site, name: &str, part: &str) {
    site.write(&format!("live/tls.{part}"), site.read(&format!("{name}/tls.{part}")));
}

fn curl(site: &Site, server: &Server, trusted: &str, path: &str) -> Run {
    let mut curl = Command::new("curl");
    Run::of(
        curl.args(["--silent", "--noproxy", "*", "--cacert"])
            .arg(site.path(&format!("{trusted}/tls.crt")))
            .arg(format!("{}{path}", server.address)),
    )
}

#[test]
fn a_new_certificate_counts_from_the_next_connection_once_its_key_is_there() {
    let site = site_with_pairs();
    let server = site.serve();
    assert!(server.address.starts_with("https://"));
    let trusted = || {
        ["rsa", "ec"]
            .map(|name| curl(&site, &server, name, "/minions/web1/pillar").stdout.contains("marker-of-web1"))
    };
    assert_eq!(trusted(), [true, false]);
    install(&site, "ec", "crt");
    assert_eq!(trusted(), [true, false]);
    assert_mentions(&curl(&site, &server, "rsa", "/status").stdout, &["check that they are a pair"]);
    install(&site, "ec", "key");
    assert_eq!(trusted(), [false, true]);
    assert_eq!(curl(&site, &server, "ec", "/status").json()["warnings"], serde_json::json!([]));
    site.rename("live", "gone");
    assert_eq!(trusted(), [false, true]);
    site.link("live", "rsa");
    assert_eq!(trusted(), [true, false]);
    assert!(
        crate::support::client()
            .get(format!("{}/healthz", server.address.replace("https", "http")))
            .send()
            .is_err()
    );
}

#[test]
fn a_pair_that_is_unusable_at_the_start_is_refused_without_showing_the_key() {
    let site = site_with_pairs();
    let key = site.read("live/tls.key");
    for (text, words) in [
        (site.read("ec/tls.key"), "are a pair"),
        (key.replace('\n', " "), "no whole PEM"),
        (key[..400].into(), "no whole PEM"),
    ] {
        site.write("live/tls.key", text);
        let run =
            Run::of(&mut site.pillard(&["serve", "--config", "master.yaml", "--listen", "127.0.0.1:0"]));
        run.refuses_with(&["live/tls.", words]);
        assert!(!run.stderr.contains("MII"));
    }
    for part in ["crt", "key"] {
        site.write(
            &format!("live/tls.{part}"),
            format!("\u{feff}{}", site.read(&format!("rsa/tls.{part}")).trim().replace('\n', "\r\n")),
        );
    }
    assert_eq!(curl(&site, &site.serve(), "rsa", "/healthz").stdout, "ok\n");
}

#[test]
fn the_client_checks_the_certificate() {
    let site = site_with_pairs();
    let server = site.serve();
    let get = |trusted| {
        Run::of(&mut site.pillard(&["get", "-s", &server.address, "--ca-file", trusted, "web1", "password"]))
    };
    assert_eq!(get("rsa/tls.crt").json(), "marker-of-web1");
    get("ec/tls.crt").refuses_with(&["certificate", "--ca-file"]);
    get("rsa/tls.key").refuses_with(&["rsa/tls.key", "no PEM certificate"]);
}
