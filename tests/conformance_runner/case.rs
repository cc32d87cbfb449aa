//! Compiles each minion of one case as `pillard compile` does, and compares the result with Salt's answer.

use std::fs;
use std::path::Path;

use clap::Parser;
use pillard::cli::{CompileArgs, compile_minion};
use pillard::compiler::Refusal;
use pillard::value::json::Style;
use pillard::value::{ErrorKind, Map, Value, json};

use crate::files;

pub struct Case<'a> {
    pub fields: &'a Map,
    /// What the release under test answered, for each minion.
    pub answers: &'a [Value],
    /// Where only an older release refuses, these answers are right too.
    pub reference_answers: &'a [Value],
}

/// How pillard is set up for a case.
#[derive(Clone, Copy)]
pub struct Setup<'a> {
    pub release: &'a str,
    pub python: Option<&'a str>,
}

impl Case<'_> {
    /// Fails with a description of each minion whose result is wrong.
    pub fn check(&self, setup: Setup) -> Result<(), String> {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().join("case");
        files::unpack(self.fields, &root);
        configure(&root, setup);
        let default = [Map::from_iter([("id", "web1.example.com".into())]).into()];
        let minions = self.fields.field("minions").map_or(&default[..], |minions| minions.as_list().unwrap());
        assert_eq!(minions.len(), self.answers.len(), "the minions have changed; record the case again");

        let mut failures = Vec::new();
        for (index, minion) in minions.iter().enumerate() {
            let minion = minion.as_map().unwrap();
            let result = compile(minion, &root);
            if let Err(problem) = self.judge(index, self.expected_refusal(minion, setup.release), &result) {
                let (salt, pillard) = (&self.answers[index], describe(&result));
                failures.push(format!(
                    "minion {}: {problem}\n  salt:    {salt}\n  pillard: {pillard}",
                    index + 1
                ));
            }
        }
        if failures.is_empty() { Ok(()) } else { Err(failures.join("\n")) }
    }

    /// The field `refused` of the minion, or else of the case. It is a kind, or a mapping from release to kind.
    fn expected_refusal(&self, minion: &Map, release: &str) -> Option<String> {
        match minion.field("refused").or(self.fields.field("refused"))? {
            Value::Map(by_release) => by_release
                .iter()
                .find(|(key, _)| key.to_string() == release)
                .map(|(_, kind)| kind.to_string()),
            kind => Some(kind.to_string()),
        }
    }

    fn judge(
        &self,
        index: usize,
        refused: Option<String>,
        result: &Result<Value, Refusal>,
    ) -> Result<(), String> {
        let [salt, reference] = [self.answers, self.reference_answers]
            .map(|answers| answers[index].as_map().unwrap().field("pillar"));
        let kind = match result {
            Ok(pillar) if !salt.or(reference).is_some_and(|salt| salt.is_identical(pillar)) => {
                return Err("the answers differ".into());
            }
            Ok(_) if refused.is_some() => return Err("nothing is refused; remove `refused`".into()),
            Ok(_) => return Ok(()),
            Err(refusal) => kind_of(refusal),
        };
        match refused {
            _ if kind == name_of(ErrorKind::Internal) => Err("pillard has met a bug of its own".into()),
            _ if salt.is_some() => Err("only pillard refuses".into()),
            _ if kind == name_of(ErrorKind::Other) => {
                Err("the error has no kind; give it one where it is raised".into())
            }
            None => Err(format!("both refuse; if it is for the same reason, add `refused: {kind}`")),
            Some(expected) if expected != kind => {
                Err(format!("the refusal should be of the kind `{expected}`"))
            }
            Some(_) => Ok(()),
        }
    }
}

/// Adds pillard's own keys to the case's configuration. Variables would be shared by all tests of this process.
fn configure(root: &Path, setup: Setup) {
    let mut keys = Map::from_iter([
        ("salt_version", setup.release.into()),
        ("cache_dir", root.with_file_name("cache").as_path().into()),
    ]);
    if let Some(python) = setup.python {
        keys.insert("python", python.into());
    }
    let section = json::dump(&keys.into(), Style::PYTHON).unwrap();
    let config = fs::read_to_string(root.join("master.yaml")).unwrap();
    assert!(
        !config.contains("default_include"),
        "pillard's own keys are in master.d, so a case must read it"
    );
    fs::create_dir_all(root.join("master.d")).unwrap();
    fs::write(root.join("master.d/pillard.conf"), format!("pillard: {section}\n")).unwrap();
}

#[derive(Parser)]
struct CommandLine {
    #[command(flatten)]
    args: CompileArgs,
}

fn compile(minion: &Map, root: &Path) -> Result<Value, Refusal> {
    let grains_file = root.with_file_name("grains.json");
    let grains = minion.field("grains").cloned().unwrap_or_else(Value::empty_map);
    fs::write(&grains_file, json::dump(&grains, Style::PYTHON).unwrap()).unwrap();
    let mut words = vec![
        "compile".to_owned(),
        format!("--config={}", root.join("master.yaml").display()),
        format!("--grains={}", grains_file.display()),
        "--output=json".to_owned(),
    ];
    for option in ["pillarenv", "saltenv", "key", "delimiter"] {
        words.extend(minion.field(option).map(|value| format!("--{option}={value}")));
    }
    words.extend(["--".to_owned(), minion.field("id").unwrap().to_string()]);
    let printed = compile_minion(&CommandLine::try_parse_from(words).unwrap().args)?;
    Ok(json::load(&printed.replace(root.to_str().unwrap(), "@ROOT@"), &|_| None).unwrap())
}

fn describe(result: &Result<Value, Refusal>) -> String {
    match result {
        Ok(pillar) => pillar.to_string(),
        Err(refusal @ Refusal::CompileFailed(error)) => {
            format!("({}) {}", kind_of(refusal), error.with_values())
        }
        Err(refusal) => format!("({}) {refusal}", kind_of(refusal)),
    }
}

/// The name that the field `refused` has for a refusal.
fn kind_of(refusal: &Refusal) -> String {
    match refusal {
        Refusal::CompileFailed(error) | Refusal::SourceUnavailable(error) | Refusal::NotAttempted(error) => {
            name_of(error.kind)
        }
        Refusal::NoSuchEnvironment(_) => "no-such-environment".into(),
        Refusal::GrainsRequired(_) | Refusal::UnknownDigest => "unknown-grains".into(),
    }
}

/// `MissingFile` is `missing-file`.
fn name_of(kind: ErrorKind) -> String {
    let mut name = String::new();
    for letter in format!("{kind:?}").chars() {
        if letter.is_ascii_uppercase() && !name.is_empty() {
            name.push('-');
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}
