//! Runs `pillard compile` for one minion of a case.
//!
//! By default the command's code runs in this process, which is quick and tells the kind of each refusal. With
//! `CONFORMANCE_PROGRAM`, that binary runs instead, so that the cases can check the optimised build in the packages.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use clap::Parser;
use pillard::cli::{CompileArgs, compile_minion};
use pillard::compiler::Refusal;
use pillard::value::json::Style;
use pillard::value::{ErrorKind, Map, Value, json};

pub struct Refused {
    /// The name that a case's field `refused` has for it. A binary does not print this.
    pub kind: Option<String>,
    pub message: String,
}

pub fn compile(minion: &Map, root: &Path) -> Result<Value, Refused> {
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
    let printed = match env::var_os("CONFORMANCE_PROGRAM") {
        Some(program) => run_program(&program, &words)?,
        None => run_in_process(&words)?,
    };
    Ok(json::load(&printed.replace(root.to_str().unwrap(), "@ROOT@"), &|_| None).unwrap())
}

fn run_program(program: &OsStr, words: &[String]) -> Result<String, Refused> {
    let output = Command::new(program).args(words).output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr).into_owned();
    match output.status.code() {
        Some(0) => Ok(String::from_utf8(output.stdout).unwrap()),
        Some(1) => Err(Refused { kind: None, message }),
        _ => panic!("pillard ended with {}: {message}", output.status),
    }
}

fn run_in_process(words: &[String]) -> Result<String, Refused> {
    #[derive(Parser)]
    struct CommandLine {
        #[command(flatten)]
        args: CompileArgs,
    }

    compile_minion(&CommandLine::try_parse_from(words).unwrap().args).map_err(|refusal| {
        let kind = kind_of(&refusal);
        let message = match &refusal {
            Refusal::CompileFailed(error) => format!("({kind}) {}", error.with_values()),
            _ => format!("({kind}) {refusal}"),
        };
        Refused { kind: Some(kind), message }
    })
}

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
pub fn name_of(kind: ErrorKind) -> String {
    let mut name = String::new();
    for letter in format!("{kind:?}").chars() {
        if letter.is_ascii_uppercase() && !name.is_empty() {
            name.push('-');
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}
