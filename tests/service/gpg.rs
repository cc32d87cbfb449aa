//! Decryption, with real gpg and a key made for each test.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::json;

use crate::support::{Mounted, Run, Server, Site, assert_mentions, is_root};

const SECRET: &str = "marker-plaintext";

fn gpg(site: &Site, args: &[&str]) -> String {
    let run = Run::of(
        Command::new("gpg")
            .arg("--homedir")
            .arg(site.path("gpgkeys"))
            .args(["--batch", "--passphrase="])
            .args(args),
    );
    assert_eq!(run.code, Some(0), "{run:?}");
    run.stdout
}

/// A site whose `gpgkeys` has a key, and in which `bin/gpg` counts the runs.
fn site_with_key() -> Site {
    let site = Site::with_sls("");
    site.write_rooted("bin/gpg", "#!/bin/sh\necho run >> @ROOT@/runs\nPATH=${PATH#*:} exec gpg \"$@\"\n");
    fs::set_permissions(site.path("bin/gpg"), PermissionsExt::from_mode(0o755)).unwrap();
    fs::create_dir(site.path("gpgkeys")).unwrap();
    gpg(&site, &["--quick-generate-key", "test key", "future-default"]);
    site
}

/// The file reads the id, so it renders for each minion.
fn store(site: &Site, plaintext: &str) {
    site.write("plain", plaintext);
    let message = gpg(
        site,
        &["--armor", "--recipient=test key", "--output=-", "--encrypt", site.path("plain").to_str().unwrap()],
    );
    site.remove("plain");
    site.write(
        "pillar/main.sls",
        format!("#!jinja|yaml|gpg\nid: {{{{ grains.id }}}}\nsecret: {}", json!(message)),
    );
}

fn serve_counting(site: &Site) -> Server {
    site.serve_with(&[(
        "PATH",
        &format!("{}:{}", site.path("bin").display(), std::env::var("PATH").unwrap()),
    )])
}

#[test]
fn a_message_is_decrypted_once_for_all_minions_and_kept_in_memory_only() {
    let site = site_with_key();
    store(&site, SECRET);
    let server = serve_counting(&site);
    std::thread::scope(|scope| {
        for id in ["a", "b", "c", "a"] {
            scope.spawn(|| assert_eq!(server.pillar(id).json()["secret"], SECRET));
        }
    });
    assert_eq!((site.read("runs").lines().count(), server.count("volatile_minions")), (1, 0));
    let search = Run::of(Command::new("grep").args(["-r", SECRET]).arg(site.path("")));
    assert_eq!(search.code, Some(1), "{search:?}");
    store(&site, "rotated");
    assert_eq!(server.pillar("a").json()["secret"], "rotated");
    assert!(!server.stop().contains(SECRET));
}

#[test]
fn a_failure_is_not_kept_so_a_key_that_arrives_counts_at_once() {
    for (option, is_refused) in [
        ("pillard: {volatile_ttl: 1h}", true),
        ("gpg_decrypt_must_succeed: false\npillard: {volatile_ttl: 1h}", false),
    ] {
        let site = site_with_key().configure(&format!("gpg_keydir: keys\n{option}"));
        store(&site, SECRET);
        fs::create_dir(site.path("keys")).unwrap();
        let server = site.serve();
        let reply = server.pillar("a");
        assert_mentions(
            reply.text(),
            if is_refused { &["compile-failed", "main.sls:3", "No secret key"] } else { &["BEGIN PGP"] },
        );
        let key = gpg(&site, &["--armor", "--pinentry-mode=loopback", "--export-secret-keys"]);
        site.write("key.asc", key);
        gpg(
            &site,
            &[
                "--homedir",
                site.path("keys").to_str().unwrap(),
                "--import",
                site.path("key.asc").to_str().unwrap(),
            ],
        );
        assert_eq!(server.pillar("a").json()["secret"], SECRET);
    }
}

#[test]
fn a_missing_folder_or_program_is_named() {
    let site = site_with_key();
    store(&site, SECRET);
    let without_gpg =
        Run::of(site.pillard(&["compile", "--config", "master.yaml", "a"]).env("PATH", "/nonexistent"));
    without_gpg.refuses_with(&["main.sls:3", "gpg could not be started", "installed"]);
    site.configure("gpg_keydir: absent").compile(&["a"]).refuses_with(&["absent", "gpg_keydir"]);
}

#[test]
fn a_read_only_key_folder_works() {
    if !is_root() {
        return;
    }
    let site = site_with_key().configure("gpg_keydir: mounted");
    store(&site, SECRET);
    let _mounted = Mounted::at(site.path("mounted"));
    let script = "cp -r gpgkeys/pubring.kbx gpgkeys/private-keys-v1.d mounted && mount -o remount,ro mounted";
    assert!(Command::new("sh").args(["-c", script]).current_dir(site.path("")).status().unwrap().success());
    assert_eq!(site.compile(&["a"]).json()["secret"], SECRET);
}
