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

#[test]
fn a_key_that_is_removed_decrypts_nothing_from_the_next_read_on() {
    let site = site_with_key().configure("pillard: {volatile_ttl: 1h}");
    store(&site, SECRET);
    // A file that does not read the id is kept in the memo, which must not hand out its plaintext either.
    site.write("pillar/main.sls", site.read("pillar/main.sls").replace("{{ grains.id }}", "any"));
    let server = site.serve();
    let secret_keys = fs::read_dir(site.path("gpgkeys/private-keys-v1.d")).unwrap();
    let secret_keys =
        secret_keys.map(|key| format!("gpgkeys/private-keys-v1.d/{}", key.unwrap().file_name().display()));
    let secret_keys: Vec<_> = secret_keys.collect();
    let folders =
        ["gpgkeys/private-keys-v1.d", "gpgkeys/pubring.kbx", "gpgkeys"].map(|path| vec![path.to_owned()]);
    for (round, paths) in [secret_keys].into_iter().chain(folders).enumerate() {
        assert_eq!(server.pillar("a").json()["secret"], SECRET);
        paths.iter().enumerate().for_each(|(n, path)| site.rename(path, &format!("away{n}")));
        for id in ["a", &format!("new{round}")] {
            assert_mentions(
                &server.pillar(id).problem(422, "compile-failed").to_string(),
                &["cannot be decrypted"],
            );
        }
        paths.iter().enumerate().for_each(|(n, path)| site.rename(&format!("away{n}"), path));
    }

    let waiting = server.wait("", "/minions/a/pillar?key=secret");
    server.await_waiters("", 1);
    let listing = gpg(&site, &["--with-colons", "--list-secret-keys"]);
    let fingerprint = listing.lines().find_map(|line| line.strip_prefix("fpr")).unwrap().trim_matches(':');
    gpg(&site, &["--yes", "--delete-secret-keys", fingerprint]);
    assert_mentions(&waiting.answer().problem(422, "compile-failed").to_string(), &["No secret key"]);
}

#[test]
fn what_gpg_writes_in_the_key_folder_compiles_nothing_again() {
    let site = site_with_key();
    store(&site, SECRET);
    let server = serve_counting(&site);
    assert_eq!(server.pillar("a").json()["secret"], SECRET);
    let compiles = server.count("compiles");
    gpg(&site, &["--check-trustdb", "--yes"]);
    gpg(&site, &["--output=-", "--armor", "--sign", site.path("master.yaml").to_str().unwrap()]);
    assert_eq!(server.pillar("a").json()["secret"], SECRET);
    assert_eq!(server.count("compiles"), compiles);
    assert_eq!(site.read("runs").lines().count(), 1);
}

#[test]
fn a_key_counts_as_soon_as_it_leaves_or_enters_a_read_only_folder() {
    if !is_root() {
        return;
    }
    let site = site_with_key().configure("gpg_keydir: mounted/keys");
    store(&site, SECRET);
    // gpg moves the keys of this old format into a folder of its own, which is then a second copy.
    let secring = site.path("old/secring.gpg");
    fs::create_dir(site.path("old")).unwrap();
    gpg(&site, &["--pinentry-mode=loopback", "--output", secring.to_str().unwrap(), "--export-secret-keys"]);
    let _mounted = Mounted::at(site.path("mounted"));
    let script = "cp gpgkeys/pubring.kbx old && mkdir mounted/keys && mount --bind -o ro old mounted/keys";
    assert!(Command::new("sh").args(["-c", script]).current_dir(site.path("")).status().unwrap().success());
    let server = site.serve();
    assert_eq!(server.pillar("a").json()["secret"], SECRET);
    site.rename("old/secring.gpg", "away");
    server.pillar("a").problem(422, "compile-failed");
    site.rename("away", "old/secring.gpg");
    assert_eq!(server.pillar("a").json()["secret"], SECRET);
}
