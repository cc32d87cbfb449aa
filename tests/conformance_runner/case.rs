//! Compiles each minion of one case, and compares the result with Salt's answer.

use std::fs;
use std::path::Path;

use pillard::value::json::Style;
use pillard::value::{ErrorKind, Map, Value, json};

use crate::compile::{Refused, compile, name_of};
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
                let salt = &self.answers[index];
                let pillard = result.map_or_else(|refused| refused.message, |pillar| pillar.to_string());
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
        result: &Result<Value, Refused>,
    ) -> Result<(), String> {
        let [salt, reference] = [self.answers, self.reference_answers]
            .map(|answers| answers[index].as_map().unwrap().field("pillar"));
        let kind = match result {
            Ok(pillar) if !salt.or(reference).is_some_and(|salt| salt.is_identical(pillar)) => {
                return Err("the answers differ".into());
            }
            Ok(_) if refused.is_some() => return Err("nothing is refused; remove `refused`".into()),
            Ok(_) => return Ok(()),
            Err(_) if salt.is_some() => return Err("only pillard refuses".into()),
            Err(Refused { kind: None, .. }) => return Ok(()),
            Err(Refused { kind: Some(kind), .. }) => kind.clone(),
        };
        match refused {
            _ if kind == name_of(ErrorKind::Internal) => Err("pillard has met a bug of its own".into()),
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
