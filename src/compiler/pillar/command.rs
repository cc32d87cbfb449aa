//! The external pillars `cmd_yaml` and `cmd_json`, which run a command and parse its output. Only `cmd_yaml` uses a
//! shell.

use super::external::{arguments, failed};
use crate::compiler::inputs::Inputs;
use crate::compiler::keys::Program;
use crate::config::ExtPillar;
use crate::value::{Diagnostic, ErrorKind, Value, decode_text, json, yaml};

pub(super) fn fetch(inputs: &Inputs, entry: &ExtPillar) -> Result<Value, Diagnostic> {
    let [Value::Str(command)] = arguments(entry, ["command"])? else {
        return Err(failed(
            entry,
            ErrorKind::Config,
            &format!("it has no command; write `{}: COMMAND`", entry.name),
        ));
    };
    // `%s` may stand inside quotes of either kind or none, so no way of quoting the id is right for all. An id that
    // would need quoting is refused instead.
    let is_shell_safe = |c: char| c.is_alphanumeric() || "._-@:+,".contains(c);
    if command.contains("%s") && (inputs.id().starts_with('-') || !inputs.id().chars().all(is_shell_safe)) {
        return Err(failed(
            entry,
            ErrorKind::InjectionRefused,
            "a shell would read this minion's id as more than a word; use an id of letters, digits and `._-@:+,`",
        ));
    }
    let line = command.replace("%s", inputs.id());
    let is_json = entry.name == "cmd_json";
    let explain = |why: &str| {
        let hint = "run it by hand, and have it exit 0 and print `{}` when it has nothing";
        failed(entry, ErrorKind::CommandFailed, &format!("its command {why}; {hint}"))
    };
    let program = if is_json { Program::from_line(&line) } else { Ok(Program::in_shell(None, &line)) };
    let program = Program { merges_stderr: is_json, ..program.map_err(|why| explain(&why))? };
    let finished = inputs.run(&entry.name, program, |why| explain(why).cause)?;
    if finished.code != 0 {
        return Err(explain(&format!("failed ({})", finished.status)));
    }
    let load = if is_json { json::load } else { yaml::load };
    let parsed =
        decode_text(&finished.stdout).and_then(|text| load(text.trim_end(), &|_| entry.origin.clone()));
    parsed.map_err(|error| {
        failed(entry, error.kind, &format!("line {} of its command's output: {}", error.line, error.cause))
    })
}
