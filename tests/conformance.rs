//! Runs `pillard compile` on each case in `tests/conformance/`, and compares with Salt's recorded answer.

#[path = "service/support/salt_release.rs"]
mod salt_release;

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use pillard::value::json::Style;
use pillard::value::{Map, Value, json, yaml};
use rayon::prelude::*;

const REFERENCE: &str = "3008";

/// `tools/test` installs it.
const PYTHON: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/venv/bin/python");

const DEFAULT_CONFIG: &str = "pillar_roots:\n  base:\n    - '@ROOT@/pillar'\n";
const DEFAULT_TOP: &str = "base:\n  '*':\n    - main\n";

#[test]
fn every_case_gives_salts_answer() {
    check_suites(REFERENCE, Some(PYTHON));
}

#[test]
fn salt_3006_has_its_own_answers_and_runs_the_worker() {
    check_suites("3006", salt_release::python("3006").as_deref());
}

/// Installing a third Salt would take longer than all of these tests, so the Python suites are left out.
#[test]
fn salt_3007_has_its_own_answers() {
    check_suites("3007", None);
}

/// How pillard is set up for a suite.
#[derive(Clone, Copy)]
struct Setup<'a> {
    release: &'a str,
    /// An empty variable is none.
    python: &'a str,
}

/// Only the `python-*` suites get `python`, and without it they do not run.
fn check_suites(release: &str, python: Option<&str>) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/conformance");
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let suites: Vec<_> = paths.filter(|path| path.extension().is_some_and(|it| it == "yaml")).collect();
    assert!(suites.len() >= 16, "suites are missing");
    let mut differences = Vec::new();
    for path in &suites {
        let suite = path.file_stem().unwrap().display().to_string();
        if let Some(python) = if suite.starts_with("python-") { python } else { Some("") } {
            differences.extend(run_suite(path, &suite, Setup { release, python }));
        }
    }
    assert!(differences.is_empty(), "{} answers differ:\n{}", differences.len(), differences.join("\n"));
}

/// The answers by case. An older release has no file if it differs in no case.
fn read_answers(suite: &Path, kind: &str) -> Arc<Map> {
    let text = fs::read_to_string(suite.with_extension(format!("{kind}.json"))).unwrap_or("{}".into());
    json::load(&text, &|_| None).unwrap().as_map().unwrap().clone()
}

fn run_suite(path: &Path, suite: &str, setup: Setup) -> Vec<String> {
    let cases = yaml::load(&fs::read_to_string(path).unwrap(), &|_| None).unwrap();
    let (cases, reference) = (cases.as_map().unwrap(), read_answers(path, "expected"));
    assert!(cases.keys().eq(reference.keys()), "{} has changed; record it again", path.display());
    let own = read_answers(path, setup.release);
    // To save time, an older release runs only the cases in which releases differ, and one suite of Python's.
    let runs_all = setup.release == REFERENCE || ["releases", "python-bridge"].contains(&suite);
    let older = ["3006", "3007"].map(|release| read_answers(path, release));
    let is_run = |name: &Value| runs_all || older.iter().any(|answers| answers.get(name).is_some());
    let chosen: Vec<_> = cases.iter().filter(|(name, _)| is_run(name)).collect();
    println!("{suite} on {}: {} cases", setup.release, chosen.len());
    let run = |(name, case): (&Value, &Value)| {
        let usual = reference.get(name).unwrap().as_list().unwrap();
        let expected = own.get(name).map_or(usual, |answers| answers.as_list().unwrap());
        let differences = run_case(case.as_map().unwrap(), expected, usual, setup);
        differences.iter().map(|difference| format!("{suite}/{name}\n{difference}")).collect::<Vec<_>>()
    };
    chosen.into_par_iter().flat_map(run).collect()
}

/// Where only an older release refuses, the `usual` answer of the reference is right too.
fn run_case(case: &Map, expected: &[Value], usual: &[Value], setup: Setup) -> Vec<String> {
    let scratch = tempfile::tempdir().unwrap();
    let root = scratch.path().join("case");
    unpack(case, &root);
    let default = [Map::from_iter([("id", "web1.example.com".into())]).into()];
    let minions = case.field("minions").map_or(&default[..], |minions| minions.as_list().unwrap());
    assert_eq!(minions.len(), expected.len());
    let compare = |((minion, expected), usual): ((&Value, &Value), &Value)| {
        let [salt, usual] = [expected, usual].map(|answer| answer.as_map().unwrap().field("pillar"));
        match (salt, compile(minion.as_map().unwrap(), &root, setup)) {
            (None, Err(_)) => None,
            (_, Ok(pillard)) if salt.or(usual).is_some_and(|salt| salt.is_identical(&pillard)) => None,
            (_, pillard) => Some(format!(
                "  salt:    {expected}\n  pillard: {}",
                pillard.map_or_else(|error| error, |it| it.to_string())
            )),
        }
    };
    minions.iter().zip(expected).zip(usual).filter_map(compare).collect()
}

fn unpack(case: &Map, root: &Path) {
    let mut files = Map::from_iter([("master.yaml", DEFAULT_CONFIG.into())]);
    if let Some(sls) = case.field("sls") {
        files.insert("pillar/top.sls", DEFAULT_TOP.into());
        files.insert("pillar/main.sls", sls.clone());
    }
    case.field("files").into_iter().for_each(|own| files.update(own.as_map().unwrap()));
    write_files(&files, root, root);
    for (name, branches) in case.field("repos").into_iter().flat_map(|repos| repos.as_map().unwrap().iter()) {
        write_repository(branches.as_map().unwrap(), &root.join(format!("repos/{name}")), root);
    }
}

/// The first branch is HEAD.
fn write_repository(branches: &Map, folder: &Path, root: &Path) {
    let git = |args: &[&str]| {
        let mut git = Command::new("git");
        git.current_dir(folder).env("GIT_CONFIG_GLOBAL", "/dev/null").args([
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.com",
        ]);
        assert!(git.args(args).output().unwrap().status.success(), "git {args:?}");
    };
    fs::create_dir_all(folder).unwrap();
    git(&["init"]);
    for (branch, files) in branches.iter() {
        git(&["switch", "--orphan", &branch.to_string()]);
        write_files(files.as_map().unwrap(), folder, root);
        git(&["add", "--all"]);
        git(&["commit", "--allow-empty", "--message", "files"]);
    }
    git(&["switch", &branches.keys().next().unwrap().to_string()]);
}

fn write_files(files: &Map, folder: &Path, root: &Path) {
    for (name, content) in files.iter() {
        let path = folder.join(name.to_string());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        match content {
            Value::Map(link) => std::os::unix::fs::symlink(link.field("symlink").unwrap().to_string(), path),
            Value::Bytes(bytes) => fs::write(path, bytes),
            text => fs::write(path, text.as_str().unwrap().replace("@ROOT@", root.to_str().unwrap())),
        }
        .unwrap();
    }
}

/// The pillar, or the message of a refusal. A crash is neither, and fails the test.
fn compile(minion: &Map, root: &Path, setup: Setup) -> Result<Value, String> {
    let grains_file = root.with_file_name("grains.json");
    let grains = minion.field("grains").cloned().unwrap_or_else(Value::empty_map);
    fs::write(&grains_file, json::dump(&grains, Style::PYTHON).unwrap()).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_pillard"));
    command.env("PILLARD_CACHE_DIR", root.with_file_name("cache"));
    command.env("PILLARD_PYTHON", setup.python).env("PILLARD_SALT_VERSION", setup.release);
    command.arg("compile").arg("--config").arg(root.join("master.yaml")).arg("--grains").arg(grains_file);
    for option in ["pillarenv", "saltenv", "key", "delimiter"] {
        command.args(minion.field(option).map(|value| format!("--{option}={value}")));
    }
    let output =
        command.args(["--output", "json", "--", &minion.field("id").unwrap().to_string()]).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(!stderr.contains("panicked"), "{stderr}");
    match output.status.code() {
        Some(0) => Ok(json::load(&stdout.replace(root.to_str().unwrap(), "@ROOT@"), &|_| None).unwrap()),
        Some(1) => Err(stderr),
        _ => panic!("{}: {stderr}", output.status),
    }
}
