//! Makes a test of each case in `tests/conformance/`, for each release of Salt that it runs on.
//!
//! A test is named `RELEASE::SUITE::CASE`. CONTRIBUTING.md describes the cases, under "Cases with Salt's answers".

mod case;
mod compile;
mod files;
#[path = "../service/support/salt_release.rs"]
mod salt_release;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Arc, LazyLock};
use std::{env, fs, thread};

use libtest_mimic::{Arguments, Completion, Trial};
use mimalloc::MiMalloc;
use pillard::config::is_own_variable;
use pillard::limits::Counting;
use pillard::value::{Map, Value, json, yaml};

use self::case::{Case, Setup};

// The limits on memory count what this allocator has given out.
#[global_allocator]
static ALLOCATOR: Counting<MiMalloc> = Counting(MiMalloc);

const REFERENCE: &str = "3008";
const OLDER_RELEASES: [&str; 2] = ["3006", "3007"];

/// `tools/test` installs it.
const REFERENCE_PYTHON: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/venv/bin/python");

/// The first test that needs it installs it. The thread's name goes into the notice if that is skipped.
static PYTHON_3006: LazyLock<Option<String>> = LazyLock::new(|| {
    let installer = thread::Builder::new().name("3006::python-*".into());
    installer.spawn(|| salt_release::python("3006")).unwrap().join().unwrap()
});

fn main() -> ExitCode {
    if let Some((name, _)) = env::vars_os().find(|(name, _)| is_own_variable(name)) {
        panic!("{} would override the configuration of every case; unset it", name.display());
    }
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/conformance");
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let is_suite = |path: &PathBuf| path.extension().is_some_and(|extension| extension == "yaml");
    let mut suites: Vec<_> = paths.filter(is_suite).map(|path| Suite::read(&path)).collect();
    assert!(suites.len() >= 16, "suites are missing");
    suites.sort_by(|a, b| a.name.cmp(&b.name));

    let mut tests: Vec<_> = suites.iter().map(Suite::test_that_it_is_recorded).collect();
    for release in [REFERENCE].into_iter().chain(OLDER_RELEASES) {
        tests.extend(suites.iter().flat_map(|suite| suite.tests_on(release)));
    }
    libtest_mimic::run(&Arguments::from_args(), tests).exit_code()
}

/// One YAML file of cases, with Salt's answers. Each map is by the name of the case.
struct Suite {
    name: String,
    cases: Arc<Map>,
    reference_answers: Arc<Map>,
    /// For each older release, the cases that it answers otherwise.
    older_answers: [(&'static str, Arc<Map>); 2],
}

impl Suite {
    fn read(path: &Path) -> Self {
        let cases = yaml::load(&fs::read_to_string(path).unwrap(), &|_| None);
        let cases = cases.unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        // An older release has no file if it differs in no case.
        let answers = |name: &str| {
            let text = fs::read_to_string(path.with_extension(format!("{name}.json"))).unwrap_or("{}".into());
            json::load(&text, &|_| None).unwrap().as_map().unwrap().clone()
        };
        Self {
            name: path.file_stem().unwrap().display().to_string(),
            cases: cases.as_map().unwrap().clone(),
            reference_answers: answers("expected"),
            older_answers: OLDER_RELEASES.map(|release| (release, answers(release))),
        }
    }

    fn test_that_it_is_recorded(&self) -> Trial {
        let is_recorded = self.cases.keys().eq(self.reference_answers.keys());
        Trial::test(format!("recorded::{}", self.name), move || {
            if is_recorded { Ok(()) } else { Err("the suite has changed; record it again".into()) }
        })
    }

    fn tests_on(&self, release: &'static str) -> impl Iterator<Item = Trial> {
        let chosen = self.cases.keys().filter(move |name| self.runs(name, release));
        chosen.map(move |name| self.test(name, release))
    }

    fn needs_python(&self) -> bool {
        self.name.starts_with("python-")
    }

    fn runs(&self, case: &Value, release: &str) -> bool {
        // Installing a third Salt would take longer than all of these tests.
        if release == "3007" && self.needs_python() {
            return false;
        }
        // To save time, an older release runs only the cases in which releases differ, and one suite of Python's.
        release == REFERENCE
            || ["releases", "python-bridge"].contains(&self.name.as_str())
            || self.older_answers.iter().any(|(_, answers)| answers.get(case).is_some())
    }

    fn test(&self, name: &Value, release: &'static str) -> Trial {
        let fields = self.cases.get(name).unwrap().as_map().unwrap().clone();
        let reference_answers = self.reference_answers.get(name).cloned();
        let of_release = self.older_answers.iter().find(|(older, _)| *older == release);
        let own_answers = of_release.and_then(|(_, answers)| answers.get(name)).cloned();
        let needs_python = self.needs_python();
        Trial::ignorable_test(format!("{release}::{}::{name}", self.name), move || {
            let python = match release {
                _ if !needs_python => None,
                REFERENCE => Some(REFERENCE_PYTHON),
                _ if PYTHON_3006.is_none() => {
                    return Ok(Completion::ignored_with("Salt 3006 is not installed"));
                }
                _ => PYTHON_3006.as_deref(),
            };
            let reference_answers = reference_answers.ok_or("the case has no answer yet; record it")?;
            let case = Case {
                fields: &fields,
                answers: own_answers.as_ref().unwrap_or(&reference_answers).as_list().unwrap(),
                reference_answers: reference_answers.as_list().unwrap(),
            };
            case.check(Setup { release, python })?;
            Ok(Completion::Completed)
        })
    }
}
