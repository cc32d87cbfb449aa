//! `explain`, `check`, `diff`, `log`, `query`, and the rest of the command line. `cargo insta review` updates the snapshots.

mod check;
mod diff;
mod explain;
mod finish;
mod history;
mod lookups;
mod query;
mod review;

use std::path::Path;
use std::process::Command;

use regex::Regex;

use crate::support::{Run, Server, Site, repository};

const WITH_INVENTORY: &str = "pillard: {inventory: inventory.yaml}";

impl Site {
    /// A command and its arguments, between blanks.
    pub(crate) fn run(&self, line: &str) -> Run {
        Run::of(self.pillard(&line.split(' ').collect::<Vec<_>>()).args(["--config", "master.yaml"]))
    }

    pub(crate) fn transcript(&self, line: &str) -> String {
        self.transcript_of(line, self.run(line))
    }

    /// As a terminal would show it, without what differs from run to run.
    pub(crate) fn transcript_of(&self, line: &str, Run { code, stdout, stderr }: Run) -> String {
        let text = format!("$ pillard {line}\n{stdout}--- standard error, and then {code:?}\n{stderr}");
        let varying = [
            (r"[ 0-9]{4}\.\d\d ms", "   0.00 ms"),
            (r#"(?<name>"milliseconds": )[\d.]+"#, "${name}0"),
            (r"\b[0-9a-f]{12,40}\b", "COMMIT"),
            (r"\d{4}-\d\d-\d\dT[\d:]{8}Z", "TIME"),
        ];
        let text = text.replace(self.path("").to_str().unwrap().trim_end_matches('/'), "SITE");
        varying.iter().fold(text, |text, (old, new)| Regex::new(old).unwrap().replace_all(&text, *new).into())
    }

    /// The script of one of the manual's GitLab jobs.
    pub(crate) fn gitlab_job(&self, name: &str) -> Command {
        let manual = std::fs::read_to_string(repository("docs/guides/inspecting.md")).unwrap();
        let (_, job) = manual.split_once(&format!("\n{name}:\n")).unwrap();
        let lines =
            job.split_once("  script:\n").unwrap().1.lines().map_while(|line| line.strip_prefix("    - "));
        let programs = Path::new(env!("CARGO_BIN_EXE_pillard")).parent().unwrap().display();
        let mut bash = Command::new("bash");
        bash.args(["-ec", &itertools::join(lines, "\n")]).current_dir(self.path(""));
        bash.env("PATH", format!("{programs}:{}", std::env::var("PATH").unwrap()));
        bash
    }

    /// A command that asks a server as an operator.
    pub(crate) fn ask(&self, server: &Server, token: &str, line: &str) -> Run {
        let mut command = self.pillard(&line.split(' ').collect::<Vec<_>>());
        Run::of(command.args(["--server", &server.address]).env("PILLARD_TOKEN", token))
    }

    pub(crate) fn commit(&self, folder: &str) -> String {
        self.git(folder, &["init", "--initial-branch", "master"]);
        self.git(folder, &["add", "--all"]);
        self.git(folder, &["commit", "--allow-empty", "--message", "next"]);
        self.git(folder, &["rev-parse", "HEAD"])
    }
}
