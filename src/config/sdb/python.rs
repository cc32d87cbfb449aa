//! Asks Salt for one sdb address while the configuration loads. There are no workers yet, so each address gets a
//! Python process of its own, which runs `look_up.py`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{fs, io};

use crate::config::{Python, hide_own_variables, privilege, with_guards};
use crate::process::{Options, Output, RunError};
use crate::value::json::Style;
use crate::value::{Map, Value, json};
use crate::{private_files, process};

const SCRIPT: &str = include_str!("look_up.py");
const CHECK_PYTHON: &str = "check that `python` is a Python that has Salt, and that the driver can connect";

/// Importing Salt takes about a second, and much longer on a busy host with a cold disk.
const START_LIMIT: Duration = Duration::from_secs(60);

/// The value of `address`, which is null if the driver has none. An error gives its cause and a hint.
///
/// `folder` is the configuration's folder, and `synced` is the option `extension_modules`.
pub(super) fn look_up(
    python: &Python,
    options: Map,
    folder: &Path,
    synced: &Path,
    address: &str,
) -> Result<Value, String> {
    let scratch = private_files::temporary_folder()
        .map_err(|error| format!("no temporary folder can be made: {error}; check TMPDIR"))?;
    let modules = copy_if_closed(synced, scratch.path()).map_err(|error| {
        format!(
            "{} cannot be copied for Python: {error}; put the driver in a folder of `sdb_dirs`",
            synced.display()
        )
    })?;
    let request = Map::from_iter([
        ("extension_modules", modules.as_path().into()),
        ("options", options.into()),
        ("folder", folder.into()),
        ("scratch", scratch.path().into()),
        ("address", address.into()),
    ]);
    let request = json::dump(&request.into(), Style::PYTHON).map_err(|error| error.cause)?;
    let program = python.program.display();
    // What a driver logs could hold secrets, so its standard error is never quoted.
    let output = run(python, &request).map_err(|error| format!("{program} {error}; {CHECK_PYTHON}"))?;
    let reply = json::load(&String::from_utf8_lossy(&output.stdout), &|_| None).unwrap_or_default();
    let field = |name| reply.as_map().and_then(|reply| reply.field(name));
    match (field("value"), field("refusal")) {
        (Some(value), _) => Ok(value.clone()),
        (_, Some(refusal)) => Err(refusal.to_string()),
        _ => Err(format!("{program} ended without an answer ({}); {CHECK_PYTHON}", output.status)),
    }
}

/// Where Python finds the synced modules: in a copy, if only pillard itself may read them.
fn copy_if_closed(synced: &Path, scratch: &Path) -> io::Result<PathBuf> {
    if !privilege::is_needed_for(synced) {
        return Ok(synced.to_owned());
    }
    let copy = scratch.join("extension_modules");
    privilege::read_at(synced, |synced| copy_tree(synced, &copy))?;
    Ok(copy)
}

/// Copies nothing if `from` is absent, as it is until the master's first sync.
fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    if from.is_file() {
        fs::write(to, fs::read(from)?)?;
    } else if from.is_dir() {
        fs::create_dir(to)?;
        for entry in from.read_dir()? {
            let name = entry?.file_name();
            // Bytecode is of no use, since the copy of its source has another time.
            if name != "__pycache__" {
                copy_tree(&from.join(&name), &to.join(&name))?;
            }
        }
    }
    Ok(())
}

fn run(python: &Python, request: &str) -> Result<Output, RunError> {
    let mut command = Command::new(&python.program);
    command.args(["-c", &with_guards(SCRIPT)]);
    hide_own_variables(&mut command);
    let timeout = python.timeout.saturating_add(START_LIMIT);
    process::run(command, &Options { stdin: request.as_bytes(), ..Options::with_timeout(timeout) })
}
