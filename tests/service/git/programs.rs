//! The git and ssh that a host has, and how the operator has set them up.

use std::process::Command;

use super::{Forge, read};
use crate::support::{Run, assert_mentions, eventually, wrapped};
use crate::unprivileged::set_mode;

impl Forge {
    fn write_script(&self, name: &str, text: &str) -> String {
        self.site.write_rooted(name, &format!("#!/bin/sh\n{text}\n"));
        set_mode(&self.site, name, 0o755);
        self.site.path(name).display().to_string()
    }

    /// With the site's `bin` first in the path, and its `home` as the home folder.
    fn compiling(&self) -> Command {
        let mut command = self.site.pillard(&["compile", "--config", "master.yaml", "web1"]);
        let path = format!("{}:{}", self.site.path("bin").display(), std::env::var("PATH").unwrap());
        command.env("PATH", path).env("HOME", self.site.path("home"));
        command
    }
}

#[test]
fn the_ssh_command_is_chosen_as_git_chooses_it_and_gets_the_remotes_key() {
    let forge = Forge::new();
    let host = forge.host_on_ssh();
    forge.know_host_key(&host, "host-key.pub");
    let wrapper = forge.write_script("wrap", r#"echo "$1" > @ROOT@/chosen; shift; exec ssh "$@""#);
    let program = forge.write_script("my ssh", r#"exec @ROOT@/wrap GIT_SSH "$@""#);
    let mut compile = forge.compiling();
    let chosen_by = |compile: &mut Command| {
        assert_eq!(Run::of(compile).json()["n"], 0);
        forge.site.read("chosen")
    };
    assert_eq!(chosen_by(compile.env("GIT_SSH", program)), "GIT_SSH\n");
    forge.site.write("home/.gitconfig", format!("[core]\nsshCommand = {wrapper} core.sshCommand\n"));
    assert_eq!(chosen_by(&mut compile), "core.sshCommand\n");
    assert_eq!(chosen_by(compile.env("GIT_SSH_COMMAND", format!("{wrapper} variable"))), "variable\n");

    forge.site.remove("cache");
    Run::of(compile.env("GIT_SSH_VARIANT", "plink")).refuses_with(&["`privkey` needs OpenSSH", "plink"]);
}

#[test]
fn a_passphrase_reaches_an_ssh_from_before_8_4_also_on_a_terminal() {
    let forge = Forge::new();
    let host = forge.host_on_ssh();
    forge.know_host_key(&host, "host-key.pub");
    // Without this variable, today's ssh decides how to ask as the old one did.
    forge.write_script(
        "bin/ssh",
        r#"unset SSH_ASKPASS_REQUIRE WAYLAND_DISPLAY; PATH=${PATH#*:}; exec ssh "$@""#,
    );
    let mut python = Command::new("python3");
    python.args(["-c", "import pty, sys; sys.exit(bool(pty.spawn(sys.argv[1:])))"]);
    let run =
        Run::of(wrapped(forge.compiling().args(["--output", "json"]), &mut python).env_remove("DISPLAY"));
    assert_eq!(run.code, Some(0), "{run:?}");
    assert_mentions(&run.stdout, &[r#""n""#]);
}

#[test]
fn a_git_that_is_too_old_is_named() {
    let forge = Forge::new();
    forge.write_script("bin/git", "echo git version 1.8.3.1");
    Run::of(&mut forge.compiling()).refuses_with(&["git 1.8 is too old", "2.18"]);
}

#[test]
fn a_sha_256_repository_is_refused_by_name() {
    let forge = Forge::new();
    forge.site.remove("work/.git");
    forge.site.git("work", &["init", "--initial-branch", "master", "--object-format", "sha256"]);
    forge.commit(1, &[]);
    forge.configure(&[&format!("master file://{}", forge.site.path("work").display())], "");
    forge.site.compile(&["web1"]).refuses_with(&["cannot read a SHA-256 repository"]);

    forge.site.write("inventory.yaml", "web1: {}");
    forge.site.write("master.yaml", "pillar_roots: {base: [work]}\npillard: {inventory: inventory.yaml}");
    Run::of(&mut forge.site.pillard(&["diff", "--config", "master.yaml", "--against", "HEAD"]))
        .refuses_with(&["cannot read the SHA-256 repository"]);
}

#[test]
fn no_read_waits_for_a_repack_and_none_is_stale_after_it() {
    let forge = Forge::new();
    // The repack does not begin until the test has read many more pushes.
    forge.write_script("bin/git", r#"PATH=${PATH#*:}; [ "$1" != repack ] || cat @ROOT@/gate; exec git "$@""#);
    assert_eq!(Run::of(Command::new("mkfifo").arg(forge.site.path("gate"))).code, Some(0));
    let path = format!("{}:{}", forge.site.path("bin").display(), std::env::var("PATH").unwrap());
    let server = forge.site.serve_with(&[("PATH", &path)]);
    let push_and_read = |n| {
        forge.push_and_tell(&server, &forge.url(), "master", n);
        assert_eq!(read(&server, ""), n);
    };
    let packs = || {
        let files = forge.mirrors()[0].join("objects/pack").read_dir().unwrap().flatten();
        files.filter(|file| file.path().extension().is_some_and(|it| it == "pack")).count()
    };
    (1..=30).for_each(push_and_read);
    assert!(packs() >= 30);
    forge.site.write("gate", "");
    (31..=35).for_each(push_and_read);
    eventually(|| packs() < 10);
    push_and_read(36);
}
