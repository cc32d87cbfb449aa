//! `pillard token`: expiry, versions, rotation and revocation.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jsonwebtoken::{Algorithm, EncodingKey};
use serde_json::json;

use super::{in_seconds, signed, site, site_with_secret};
use crate::support::{Run, SECRET, Server, SlowWriter, assert_mentions, eventually};

fn status(server: &Server, token: &str) -> u16 {
    server.get_as(token, "/minions/web1/pillar").status
}

#[test]
fn a_token_that_is_forged_altered_or_from_a_later_release_opens_nothing() {
    let site = site_with_secret();
    let server = site.serve();
    let claims = |version| json!({"v": version, "role": "operator", "sub": "x", "exp": in_seconds(60)});
    let by = |algorithm, secret: &str, claims| {
        signed(algorithm, &EncodingKey::from_secret(secret.as_bytes()).unwrap(), claims)
    };
    let (real, encoded) = (site.token("--minion", "web2"), |json: serde_json::Value| {
        BASE64_URL_SAFE_NO_PAD.encode(json.to_string())
    });
    let parts: Vec<_> = real.split('.').collect();
    assert_eq!(status(&server, &by(Algorithm::HS256, SECRET, claims(1))), 200);
    for (token, words) in [
        (by(Algorithm::HS256, "a guess", claims(1)), "not signed"),
        (by(Algorithm::HS512, SECRET, claims(1)), "not signed"),
        (by(Algorithm::HS256, SECRET, claims(2)), "later release"),
        (by(Algorithm::HS256, SECRET, json!({"role": "operator", "sub": "x"})), "not signed"),
        (
            by(Algorithm::HS256, SECRET, json!({"sub": "web1", "exp": in_seconds(60), "aud": "other"})),
            "not signed",
        ),
        ([parts[0], &encoded(claims(1)), parts[2]].join("."), "not signed"),
        (format!("{}.{}.", encoded(json!({"alg": "none"})), encoded(claims(1))), "not signed"),
        (SECRET.into(), "not signed"),
        ("x".repeat(10_000), "not signed"),
    ] {
        assert_mentions(
            &server.get_as(&token, "/status").problem(401, "unauthenticated").to_string(),
            &[words],
        );
    }
}

#[test]
fn tokens_of_version_1_stay_valid() {
    let token = "eyJ0eXAiOiJKV1QiLCJhbGciOiJIUzI1NiJ9.\
        eyJ2IjoxLCJyb2xlIjoibWluaW9uIiwic3ViIjoid2ViMSIsImp0aSI6IjNmNmMwYTllNTFiMjdkNDhjMGRlMWE3NyIsImV4cCI6NDkwMDAwMDAwMH0.\
        -KHopmsjKTwBmoJK6o27-Da5w2uQm89r53Ij24Yh6IY";
    assert_eq!(status(&site_with_secret().serve(), token), 200);
}

#[test]
fn a_token_that_is_in_use_ends_when_it_expires() {
    let site = site_with_secret();
    let server = site.serve();
    let run = Run::of(&mut site.pillard(&[
        "token",
        "--config",
        "master.yaml",
        "--minion",
        "web1",
        "--expires",
        "4s",
    ]));
    let (token, end) = (run.stdout.trim(), in_seconds(4));
    assert_eq!(status(&server, token), 200);
    eventually(|| in_seconds(0) > end);
    assert_mentions(server.get_as(token, "/minions/web1/pillar").text(), &["401", "expired"]);
}

#[test]
fn a_secret_is_rotated_under_a_running_server() {
    let site = site("token_secret_file: secrets");
    site.write("secrets", "old");
    let (server, old) = (site.serve(), site.token("--minion", "web1"));
    site.write("secrets", "\u{feff}new\r\nold\r\n");
    let new = site.token("--minion", "web1");
    assert_eq!([&old, &new].map(|token| status(&server, token)), [200, 200]);
    let mut editor = SlowWriter::open(site.path("secrets"));
    editor.write("n");
    assert_eq!([&old, &new].map(|token| status(&server, token)), [200, 200]);
    editor.close_with("ew\n");
    assert_eq!([&old, &new].map(|token| status(&server, token)), [401, 200]);
    assert_mentions(server.get_as(&site.token("--operator", "ops"), "/status").text(), &["fewer than 32"]);
    site.remove("secrets");
    assert_eq!([&new, ""].map(|token| status(&server, token)), [401, 401]);
}

#[test]
fn one_token_is_revoked_from_the_next_read_on() {
    let site = site(&format!("token_secret: {SECRET}, revoked_tokens: revoked"));
    site.write("revoked", "# none yet");
    let (server, tokens) = (site.serve(), [(); 3].map(|()| site.token("--minion", "web1")));
    let statuses = || tokens.each_ref().map(|token| status(&server, token));
    let revoke =
        |word: &str| Run::of(&mut site.pillard(&["token", "--config", "master.yaml", "--revoke", word]));
    assert_eq!(statuses(), [200; 3]);
    assert_eq!(revoke(&tokens[1]).code, Some(0));
    assert_eq!(statuses(), [200, 401, 200]);
    let id_in_the_log = server.log().split("token=\"").nth(1).unwrap()[..24].to_owned();
    assert_eq!(revoke(&id_in_the_log).code, Some(0));
    assert_eq!(statuses(), [401, 401, 200]);
    revoke("web1").refuses_with(&["neither a token nor its id"]);

    site.write("revoked", site.read("revoked") + "oops\n");
    assert_eq!(statuses(), [401, 401, 200]);
    assert_mentions(server.get_as(&site.token("--operator", "ops"), "/status").text(), &["revokes nothing"]);
    site.remove("revoked");
    assert_eq!(statuses(), [401, 401, 200]);
}

#[test]
fn the_command_says_what_it_lacks_and_needs_no_file() {
    let site = site("");
    let run = |args: &[&str]| Run::of(site.pillard(&["token", "--config", "master.yaml"]).args(args));
    run(&["--minion", "web1"]).refuses_with(&["token_secret"]);
    run(&["--revoke", &"a".repeat(24)]).refuses_with(&["revoked_tokens"]);
    for wrong in [
        &[][..],
        &["--minion", "a/b"],
        &["--minion", "a", "--master", "b"],
        &["--master", "a", "--expires", "90"],
    ] {
        assert_eq!(run(wrong).code, Some(2), "{wrong:?}");
    }
    let token =
        Run::of(site.pillard(&["token", "--minion", "web1"]).env("PILLARD_TOKEN_SECRET", SECRET)).stdout;
    assert_eq!(status(&site.serve_with(&[("PILLARD_TOKEN_SECRET", SECRET)]), token.trim()), 200);
}
