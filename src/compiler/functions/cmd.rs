//! The functions `salt['cmd.*']`. They turn Salt's options into a [`Program`], which the command source runs. A
//! pillar that runs a command is volatile.

use std::path::Path;
use std::time::Duration;

use super::{Function, python_required, require_native_options};
use crate::compiler::filters::which;
use crate::compiler::inputs::Sink;
use crate::compiler::keys::{Finished, Program};
use crate::compiler::render::context::TemplateContext;
use crate::jinja::python::{Args, Obj, Optional, Result, error, fail, print};
use crate::value::python::is_space;

pub(super) fn find(name: &str) -> Option<Function> {
    Some(match name {
        "run" => |context, args| run(context, args, "run", true)?.output(),
        "shell" => |context, args| run(context, args, "shell", true)?.output(),
        "run_stdout" => |context, args| run(context, args, "run_stdout", false)?.output(),
        "run_stderr" => |context, args| run(context, args, "run_stderr", false)?.errors(),
        "retcode" => |context, args| Ok(Obj::Int(run(context, args, "retcode", true)?.code)),
        "run_all" => |context, args| {
            let result = run(context, args, "run_all", false)?;
            let numbers = [("pid", Obj::Int(result.finished.pid.into())), ("retcode", Obj::Int(result.code))];
            Obj::record(
                numbers.into_iter().chain([("stdout", result.output()?), ("stderr", result.errors()?)]),
            )
        },
        "which" => |context, args| which(context, &args.one("cmd")?),
        "has_exec" => |context, args| Ok((!which(context, &args.one("cmd")?)?.is_none()).into()),
        _ => return None,
    })
}

/// These options do not change what the command does or gives, so they are ignored.
const IGNORED_OPTIONS: [&str; 4] = ["output_loglevel", "log_callback", "saltenv", "quiet"];

/// The options that are native. The first three may also be given by position.
const OPTIONS: [&str; 17] = [
    "cmd",
    "cwd",
    "stdin",
    "shell",
    "python_shell",
    "env",
    "clean_env",
    "prepend_path",
    "rstrip",
    "hide_output",
    "timeout",
    "reset_system_locale",
    "ignore_retcode",
    "redirect_stderr",
    "raise_err",
    "stdin_raw_newlines",
    "success_retcodes",
];

/// A finished command, and how the template wants its output.
struct CommandResult {
    finished: Finished,
    /// The exit code, or 0 if `success_retcodes` lists it.
    code: i64,
    trims_output: bool,
    hides_output: bool,
}

impl CommandResult {
    fn output(&self) -> Result<Obj> {
        self.text(&self.finished.stdout)
    }

    fn errors(&self) -> Result<Obj> {
        self.text(&self.finished.stderr)
    }

    fn text(&self, bytes: &[u8]) -> Result<Obj> {
        if self.hides_output {
            return Obj::text("");
        }
        let text = String::from_utf8_lossy(bytes);
        Obj::text(if self.trims_output { text.trim_end_matches(is_space) } else { &text })
    }
}

/// Runs the command for `cmd.FUNCTION`. As in Salt, an exit code other than 0 is an error only with `raise_err`.
fn run(
    context: &TemplateContext,
    mut args: Args,
    function: &str,
    merges_stderr: bool,
) -> Result<CommandResult> {
    args.named.retain(|(name, _)| !IGNORED_OPTIONS.contains(&name.as_str()));
    require_native_options(&mut args, &OPTIONS)?;
    if args.positional.len() > 3 {
        return Err(python_required("a fourth argument without a name"));
    }
    let mut options = Args { named: args.take_all_but(&OPTIONS[..3]), ..Args::default() };
    let mut flag = |name, default| options.take(name).filter(|value| !value.is_none()).flag_or(default);
    let is_unsafe = matches!(context.option("cmd_safe")?, Obj::Bool(false));
    let uses_shell = flag("python_shell", function == "shell" || is_unsafe)?;
    let merges_stderr = flag("redirect_stderr", merges_stderr)?;
    let trims_output = flag("rstrip", true)?;
    let hides_output = flag("hide_output", false)?;
    let keeps_escapes = flag("stdin_raw_newlines", false)?;
    let must_succeed =
        flag("raise_err", false)? && !flag("ignore_retcode", false)? && matches!(function, "run" | "shell");
    let clears_environment = flag("clean_env", false)?;
    let resets_locale = flag("reset_system_locale", true)?;
    if !resets_locale {
        return Err(python_required("the option `reset_system_locale`"));
    }
    let mut option = |name| options.take(name).filter(|value| !value.is_none());
    let ([line], [folder, input]) = args.bind(["cmd"], ["cwd", "stdin"])?;
    let mut program = program(&line, uses_shell, option("shell"))?;
    set_variables(&mut program, clears_environment, option("env"), option("prepend_path"))?;
    if folder.flag_or(false)? {
        let folder = Path::new(folder.str_or("")?);
        if !folder.is_absolute() {
            fail!("`cwd` is not absolute; begin it with `/`");
        }
        program.folder = Some(folder.to_owned());
    }
    let input = input.as_ref().map(print::text).transpose()?.unwrap_or_default();
    program.stdin = if keeps_escapes { input.to_string() } else { input.replace("\\n", "\n") }.into_bytes();
    program.merges_stderr = merges_stderr;
    let timeout = option("timeout")
        .map(|seconds| seconds.expect_float())
        .transpose()?
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    // A template can shorten the default timeout, but not extend or remove it.
    if let Some(timeout) = timeout.filter(|timeout| !timeout.is_zero()) {
        program.timeout = timeout.min(program.timeout);
    }
    let success_codes = option("success_retcodes").map(|codes| {
        if codes.is_list() {
            codes.to_vec()?.iter().map(print::text).collect()
        } else {
            print::text(&codes).map(|codes| codes.split(',').map(Into::into).collect())
        }
    });
    let success_codes: Vec<_> = success_codes.transpose()?.unwrap_or_default();

    let explain = |why: &str| format!("the command {why}; run it by hand as pillard's user");
    let finished = context.inputs.run(&format!("cmd.{function}"), program, explain)?;
    let code = i64::from(finished.code);
    let code = if success_codes.iter().any(|success| success.trim().parse() == Ok(code)) { 0 } else { code };
    if must_succeed && code != 0 {
        fail!(CommandFailed, "the command failed ({}); run it by hand as pillard's user", finished.status);
    }
    Ok(CommandResult { finished, code, trims_output, hides_output })
}

/// Refuses a command line that would evaluate text from the minion. This runs before every `cmd.*` call, and so also
/// covers those that go to Python.
pub(super) fn check_injection(context: &TemplateContext, args: &Args) -> Result<()> {
    let named = |name| args.named.iter().find(|(given, _)| given == name).map(|(_, value)| value);
    let Some(line) = args.positional.first().or(named("cmd")).and_then(Obj::as_str) else { return Ok(()) };
    if named("template").is_some() {
        context.inputs.check_injection(line, Sink::Template)?;
    }
    if !matches!(named("python_shell"), Some(Obj::Bool(false))) {
        context.inputs.check_injection(line, Sink::ShellCommand)?;
    }
    Ok(())
}

fn program(line: &Obj, uses_shell: bool, shell: Option<Obj>) -> Result<Program> {
    let program = match line.as_str() {
        Some(script) if uses_shell => {
            Ok(Program::in_shell(shell.as_ref().map(Obj::expect_str).transpose()?, script))
        }
        Some(line) => Program::from_line(line),
        None if uses_shell => return Err(python_required("a list for a shell")),
        None => Program::from_words(
            &line
                .to_vec()?
                .iter()
                .map(|word| print::text(word).map(String::from))
                .collect::<Result<Vec<_>>>()?,
        ),
    };
    program.map_err(|why| error!("the command {why}; correct it"))
}

fn set_variables(
    program: &mut Program,
    clears_environment: bool,
    variables: Option<Obj>,
    first_in_path: Option<Obj>,
) -> Result<()> {
    program.clears_environment = clears_environment;
    // The option `env` is a dict, or a list of dicts.
    let parts =
        variables.map(|given| if given.is_list() { given.to_vec() } else { Ok(vec![given]) }).transpose()?;
    for part in parts.iter().flatten() {
        for (name, value) in part.expect_dict()?.pairs()? {
            let name = print::text(&name)?;
            let value = if value.is_none() { "".into() } else { print::text(&value)? };
            program.variables.push((name.into(), value.into()));
        }
    }
    if first_in_path.flag_or(false)? {
        program.first_in_path = Some(first_in_path.str_or("")?.into());
    }
    Ok(())
}
