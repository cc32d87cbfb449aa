//! A minion proves itself with its Salt key, which the real `salt-key` makes, accepts and deletes.

use std::fs;
use std::process::Command;

use jsonwebtoken::{Algorithm, EncodingKey};
use serde_json::json;

use super::{in_seconds, signed, site};
use crate::support::{Run, Site, repository};

fn salt_key(site: &Site, args: &[&str]) {
    let mut command = Command::new(repository("target/venv/bin/salt-key"));
    let run = Run::of(command.current_dir(site.path("")).args(["--config-dir", "salt", "--yes"]).args(args));
    assert_eq!(run.code, Some(0), "{run:?}");
}

fn own_token(site: &Site, id: &str, key: &str) -> String {
    let mut python = Command::new(repository("target/venv/bin/python"));
    Run::of(python.arg(repository("examples/minion_token.py")).arg(id).arg(site.path(key)))
        .stdout
        .trim()
        .into()
}

#[test]
fn an_accepted_key_opens_its_own_pillar_until_salt_key_deletes_it() {
    let site = site("minion_keys: pki/minions");
    let user = Run::of(Command::new("id").arg("-un")).stdout;
    site.write_rooted("salt/master", &format!("root_dir: '@ROOT@'\npki_dir: '@ROOT@/pki'\nuser: {user}"));
    for id in ["web1", "web2"] {
        salt_key(&site, &["--gen-keys", id, "--gen-keys-dir", site.path("").to_str().unwrap()]);
        site.write(&format!("pki/minions_pre/{id}"), site.read(&format!("{id}.pub")));
    }
    salt_key(&site, &["--accept", "web1"]);
    let server = site.serve();
    let status = |token: &str, id: &str| server.get_as(token, &format!("/minions/{id}/pillar")).status;
    let token = own_token(&site, "web1", "web1.pem");
    assert_eq!([status(&token, "web1"), status(&token, "web2"), status("", "web1")], [200, 403, 401]);
    assert_eq!(status(&own_token(&site, "web2", "web2.pem"), "web2"), 401, "its key is only pending");
    assert_eq!(status(&own_token(&site, "web1", "web2.pem"), "web1"), 401);

    let key = |name: &str| EncodingKey::from_rsa_pem(site.read(name).as_bytes()).unwrap();
    let public_as_secret = EncodingKey::from_secret(site.read("pki/minions/web1").as_bytes()).unwrap();
    for forged in [
        signed(
            Algorithm::RS256,
            &key("web1.pem"),
            json!({"sub": "web1", "exp": in_seconds(60), "role": "operator"}),
        ),
        signed(Algorithm::RS256, &key("web1.pem"), json!({"sub": "web1", "exp": in_seconds(-1)})),
        signed(Algorithm::RS256, &key("web1.pem"), json!({"sub": "web1", "exp": in_seconds(2 * 86_400)})),
        signed(
            Algorithm::RS256,
            &key("web2.pem"),
            json!({"sub": "../minions_pre/web2", "exp": in_seconds(60)}),
        ),
        signed(Algorithm::HS256, &public_as_secret, json!({"sub": "web1", "exp": in_seconds(60)})),
    ] {
        assert_eq!(status(&forged, "web1"), 401);
    }

    for _ in 0..20 {
        assert_eq!([status(&token, "web1"), status(&token, "web1")], [200, 200]);
        site.write("pki/minions/web1", site.read("web2.pub"));
        assert_eq!(status(&token, "web1"), 401);
        site.write("pki/minions/web1", site.read("web1.pub"));
    }
    let get = ["get", "--server", &server.address, "--minion-key", "web1.pem", "web1", "password"];
    assert_eq!(Run::of(&mut site.pillard(&get)).json(), "marker-of-web1");
    let waiting = server.wait(&token, "/minions/web1/pillar?");
    salt_key(&site, &["--delete", "web1"]);
    assert_eq!(status(&token, "web1"), 401);
    waiting.answer().problem(401, "unauthenticated");

    // Each changes the key with no event in its folder.
    let empty = || site.write("elsewhere", "");
    let ways: [[&dyn Fn(); 2]; 3] = [
        [&|| site.link("pki/minions/web1", "../../elsewhere"), &empty],
        [&|| fs::hard_link(site.path("elsewhere"), site.path("pki/minions/web1")).unwrap(), &empty],
        [&|| site.write("pki/minions/web1", site.read("web1.pub")), &|| site.rename("pki", "old")],
    ];
    for [accept, withdraw] in ways {
        site.write("elsewhere", site.read("web1.pub"));
        accept();
        (0..20).for_each(|_| assert_eq!(status(&token, "web1"), 200));
        withdraw();
        assert_eq!(status(&token, "web1"), 401);
        _ = fs::remove_file(site.path("pki/minions/web1"));
    }
}
