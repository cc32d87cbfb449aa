//! The ways to name Valkey and to log in to it.

use std::process::Command;

use super::{grains, read, report, site};
use crate::support::{Run, Server, Valkey, assert_mentions};

#[test]
fn a_password_comes_from_the_url_a_key_or_a_file_and_is_never_shown() {
    let (site, valkey) = (site(), Valkey::start_with(&["--requirepass", "marker/p@ss"]));
    let with_login = |password: &str| valkey.url().replace("//", &format!("//:{password}@"));
    site.write("url", format!("\u{feff}{}\r\n", with_login("marker%2Fp%40ss")));
    site.write("password", "marker/p@ss\n");
    let (url, wrong) = (valkey.url(), with_login("marker-wrong"));
    for (n, variables) in (1..).zip([
        &[("PILLARD_VALKEY_FILE", "url")][..],
        &[("PILLARD_VALKEY", &url), ("PILLARD_VALKEY_PASSWORD", "marker/p@ss")],
        &[("PILLARD_VALKEY", &url), ("PILLARD_VALKEY_PASSWORD_FILE", "password")],
    ]) {
        let server = site.serve_with(variables);
        report(&server, n);
        assert!(!server.status().to_string().contains("marker"));
    }
    let server = site.replica("a", &wrong);
    let told = [server.report("web1", &grains(1)).problem(503, "source-unavailable"), server.status()];
    let told = format!("{told:?}{}", server.stop());
    assert!(told.to_lowercase().contains("password") && !told.contains("marker"), "{told}");
}

#[test]
fn tls_is_used_with_a_trusted_certificate_only() {
    let site = site();
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem \
                   -subj /CN=valkey -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    assert_eq!(
        Run::of(Command::new("openssl").args(request.split(' ')).current_dir(site.path(""))).code,
        Some(0)
    );
    let [certificate, key] = ["cert.pem", "key.pem"].map(|name| site.path(name).display().to_string());
    let files = ["--tls-cert-file", &certificate, "--tls-key-file", &key];
    let valkey = Valkey::start_with(
        &[&files[..], &["--port", "0", "--tls-port", "@PORT@", "--tls-auth-clients", "no"]].concat(),
    );
    let url = valkey.url().replace("redis:", "rediss:");
    let problem = site.replica("a", &url).pillar("web1").problem(503, "source-unavailable");
    assert_mentions(&problem.to_string(), &["certificate"]);
    let server =
        Server::start(site.serving().envs([("PILLARD_VALKEY", &url), ("SSL_CERT_FILE", &certificate)]));
    report(&server, 1);
    assert_eq!(read(&server), 1);
}

#[test]
fn a_setting_that_would_leave_a_replica_alone_stops_the_start() {
    let site = site();
    site.write("empty", "\n");
    for (variables, words) in [
        (&[("PILLARD_VALKEY", "")][..], &["`valkey` is empty"][..]),
        (&[("PILLARD_VALKEY", "http://:marker@valkey")], &["`valkey`", "redis://"]),
        (&[("PILLARD_VALKEY_FILE", "empty")], &["`valkey`", "redis://"]),
        (&[("PILLARD_VALKEY_FILE", "absent")], &["absent", "`valkey_file`"]),
        (&[("PILLARD_VALKEY_PASSWORD", "marker")], &["`valkey` is not"]),
        (&[("PILLARD_VALKEY", "redis://a"), ("PILLARD_VALKEY_FILE", "empty")], &["both"]),
    ] {
        let run = Run::of(site.serving().envs(variables.iter().copied()));
        run.refuses_with(words);
        assert!(!run.stderr.contains("marker"), "{run:?}");
    }
}
