//! Help, suggestions, colour, progress, completions and the manual page.

use std::process::{Command, Stdio};

use insta::assert_snapshot;

use super::WITH_INVENTORY;
use crate::support::{Run, Site, assert_mentions, wrapped};

const COMMANDS: [&str; 10] =
    ["serve", "compile", "explain", "check", "diff", "token", "get", "agent", "completions", "man"];

fn site() -> Site {
    let site = Site::with_sls("nginx: {port: 0644}").configure(WITH_INVENTORY);
    site.write("inventory.yaml", "web1: {}");
    site.commit(".");
    site
}

#[test]
fn each_command_has_help_with_examples() {
    let site = Site::new(&[]);
    assert_snapshot!("help", Run::of(&mut site.pillard(&["--help"])).stdout);
    for command in COMMANDS {
        assert_mentions(
            &Run::of(&mut site.pillard(&[command, "--help"])).stdout,
            &[&format!("Examples:\n  pillard {command} ")],
        );
    }
}

#[test]
fn a_slip_gets_a_suggestion() {
    let site = site();
    for (line, meant) in [
        ("explian", "'explain'"),
        ("diff --agianst HEAD", "'--against'"),
        ("check --output jsno", "'json'"),
        ("compile --key ngnix.port web1", "did you mean \"nginx:port\"?"),
    ] {
        assert_mentions(&site.run(line).stderr, &[meant]);
    }
    let problem = site.serve().get("/minions/web1/pillar?key=nginx:prot").problem(404, "no-such-key");
    assert_mentions(problem["detail"].as_str().unwrap(), &["did you mean \"nginx:port\"?"]);
    site.configure("pillard: {trusted_grain: [a]}")
        .run("check")
        .refuses_with(&["did you mean `trusted_grains`?"]);
}

fn on_a_terminal(command: &Command) -> Command {
    let spawn = "import pty, sys; pty.spawn(sys.argv[1:])";
    let mut outer = wrapped(command, Command::new("python3").args(["-c", spawn]));
    outer.env("TERM", "xterm").env_remove("NO_COLOR").stdin(Stdio::null());
    outer
}

#[test]
fn colour_shows_on_a_terminal_only() {
    let site = site();
    let check = site.pillard(&["check", "--config", "master.yaml"]);
    assert!(Run::of(&mut on_a_terminal(&check)).stdout.contains("\x1b[33m"));
    assert!(!Run::of(on_a_terminal(&check).env("NO_COLOR", "1")).stdout.contains('\x1b'));
    assert!(!format!("{:?}", site.run("check")).contains("u{1b}"));
}

#[test]
fn long_work_shows_a_progress_bar_on_a_terminal_only() {
    let site = site();
    site.write("pillar/main.sls", "a: {{ salt['cmd.run']('sleep 0.4') }}");
    let check = site.pillard(&["check", "--config", "master.yaml"]);
    assert_mentions(&Run::of(&mut on_a_terminal(&check)).stdout, &["1/1 minions"]);
    assert_eq!(site.run("check").stderr, "");
}

#[test]
fn a_closed_pipe_ends_each_command_quietly() {
    let site = site();
    for line in [
        "explain web1 -c master.yaml",
        "check -c master.yaml",
        "check -c master.yaml -o json",
        "diff -c master.yaml --against HEAD -o markdown",
        "completions bash",
        "man",
    ] {
        let (_, writer) = std::io::pipe().unwrap();
        let run = Run::of(site.pillard(&line.split(' ').collect::<Vec<_>>()).stdout(writer));
        assert_eq!((run.code, run.stderr.as_str()), (Some(0), ""), "{line}");
    }
}

#[test]
fn bash_completes_options() {
    let script = Run::of(&mut Site::new(&[]).pillard(&["completions", "bash"])).stdout;
    let ask = "COMP_WORDS=(pillard diff --ag); COMP_CWORD=2; _pillard pillard --ag diff; echo $COMPREPLY";
    assert_eq!(Run::of(Command::new("bash").args(["-c", &format!("{script}\n{ask}")])).stdout, "--against\n");
}

#[test]
fn there_is_a_manual_page_for_each_command() {
    let site = Site::new(&[]);
    assert_eq!(Run::of(&mut site.pillard(&["man", "--out", "man1"])).code, Some(0));
    assert_eq!(site.read("man1/pillard.1"), Run::of(&mut site.pillard(&["man"])).stdout);
    COMMANDS
        .iter()
        .for_each(|name| assert_mentions(&site.read(&format!("man1/pillard-{name}.1")), &[".SH OPTIONS"]));
}
