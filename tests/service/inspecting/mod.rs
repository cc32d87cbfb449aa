//! `explain`, `check`, `diff`, and the rest of the command line. `cargo insta review` updates the snapshots.

mod check;
mod diff;
mod explain;
mod finish;
mod lookups;
mod review;

use regex::Regex;

use crate::support::{Run, Site};

const WITH_INVENTORY: &str = "pillard: {inventory: inventory.yaml}";

impl Site {
    /// A command and its arguments, between blanks.
    pub(crate) fn run(&self, line: &str) -> Run {
        Run::of(self.pillard(&line.split(' ').collect::<Vec<_>>()).args(["--config", "master.yaml"]))
    }

    /// As a terminal would show it, without what differs from run to run.
    fn transcript(&self, line: &str) -> String {
        let Run { code, stdout, stderr } = self.run(line);
        let text = format!("$ pillard {line}\n{stdout}--- standard error, and then {code:?}\n{stderr}");
        let varying = [
            (r"[ 0-9]{4}\.\d\d ms", "   0.00 ms"),
            (r#"(?<name>"milliseconds": )[\d.]+"#, "${name}0"),
            (r"\b[0-9a-f]{12,40}\b", "COMMIT"),
        ];
        let text = text.replace(self.path("").to_str().unwrap(), "SITE/");
        varying.iter().fold(text, |text, (old, new)| Regex::new(old).unwrap().replace_all(&text, *new).into())
    }

    fn commit(&self, folder: &str) -> String {
        self.git(folder, &["init", "--initial-branch", "master"]);
        self.git(folder, &["add", "--all"]);
        self.git(folder, &["commit", "--allow-empty", "--message", "next"]);
        self.git(folder, &["rev-parse", "HEAD"])
    }
}
