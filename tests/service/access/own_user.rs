//! Without tokens, only the server's own user and root are let in.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::site;
use crate::support::{Run, Server, Site, assert_mentions, is_root};

const NOBODY: u32 = 65534;

/// The status that `curl` gets as that user, and the body.
fn ask_as(uid: u32, server: &Server, method: &str, path: &str) -> (String, String) {
    let mut curl = Command::new("curl");
    curl.uid(uid).gid(0).args(["-q", "--silent", "--noproxy", "*", "--write-out", "%{stderr}%{http_code}"]);
    match server.address.strip_prefix("unix:") {
        Some(socket) => curl.args(["--unix-socket", socket, &format!("http://localhost{path}")]),
        None => curl.arg(format!("{}{path}", server.address)),
    };
    let run = Run::of(curl.args(["--request", method, "--data", "{}"]));
    (run.stderr, run.stdout)
}

fn open_to_all(site: &Site) {
    fs::set_permissions(site.path(""), Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn another_user_gets_only_the_probes_the_metrics_and_the_hooks() {
    if !is_root() {
        return;
    }
    let site = site("webhook_secret: hook");
    open_to_all(&site);
    for listen in ["127.0.0.1:0".into(), format!("unix:{}", site.path("socket").display())] {
        let server =
            Server::start(&mut site.pillard(&["serve", "--config", "master.yaml", "--listen", &listen]));
        for (method, path) in [
            ("GET", "/minions/web1/pillar"),
            ("PUT", "/minions/web1/grains"),
            ("POST", "/minions/web1/preview"),
            ("DELETE", "/minions/web1"),
            ("GET", "/status"),
        ] {
            let (status, body) = ask_as(NOBODY, &server, method, path);
            assert_eq!(status, "403", "{method} {path} on {listen}");
            assert_mentions(&body, &["own user", "auth: none"]);
            assert!(ask_as(0, &server, method, path).0.starts_with("20"));
        }
        for path in ["/healthz", "/readyz", "/metrics"] {
            assert_eq!(ask_as(NOBODY, &server, "GET", path).0, "200");
        }
        assert_mentions(
            &ask_as(NOBODY, &server, "POST", "/hooks/gitlab").1,
            &["does not prove that it knows the secret"],
        );
    }
    let server = site.serve_with(&[("PILLARD_AUTH", "none")]);
    assert_mentions(&ask_as(NOBODY, &server, "GET", "/minions/web1/pillar").1, &["marker-of-web1"]);
}

#[test]
fn a_server_that_is_not_roots_lets_in_its_own_user_and_root() {
    if !is_root() {
        return;
    }
    let site = site("");
    open_to_all(&site);
    // The build folder may be closed to that user. A copy by this process could still be open when it is run.
    let program = site.path("pillard");
    assert!(Command::new("cp").arg(env!("CARGO_BIN_EXE_pillard")).arg(&program).status().unwrap().success());
    let server = Server::start(site.serving_with(program.to_str().unwrap()).uid(NOBODY).gid(NOBODY));
    let statuses = [NOBODY, 0, 1].map(|uid| ask_as(uid, &server, "GET", "/minions/web1/pillar").0);
    assert_eq!(statuses, ["200", "200", "403"]);
}
