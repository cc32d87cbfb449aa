//! `salt['cmd.*']`

use std::path::Path;
use std::time::Duration;

use super::{Function, beyond_native, only_options};
use crate::compiler::filters::which;
use crate::compiler::inputs::Sink;
use crate::compiler::keys::{Finished, Program};
use crate::compiler::render::context::Context;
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
            let ran = run(context, args, "run_all", false)?;
            let numbers = [("pid", Obj::Int(ran.finished.pid.into())), ("retcode", Obj::Int(ran.code))];
            Obj::record(numbers.into_iter().chain([("stdout", ran.output()?), ("stderr", ran.errors()?)]))
        },
        "which" => |context, args| which(context, &args.one("cmd")?),
        "has_exec" => |context, args| Ok((!which(context, &args.one("cmd")?)?.is_none()).into()),
        _ => return None,
    })
}

/// These only tell Salt what to log.
const WITHOUT_EFFECT: [&str; 4] = ["output_loglevel", "log_callback", "saltenv", "quiet"];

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

struct Ran {
    finished: Finished,
    code: i64,
    trims: bool,
    hides: bool,
}

impl Ran {
    fn output(&self) -> Result<Obj> {
        self.text(&self.finished.stdout)
    }

    fn errors(&self) -> Result<Obj> {
        self.text(&self.finished.stderr)
    }

    fn text(&self, bytes: &[u8]) -> Result<Obj> {
        Obj::text(
            String::from_utf8_lossy(if self.hides { &[] } else { bytes })
                .trim_end_matches(|c| self.trims && is_space(c)),
        )
    }
}

/// An exit status other than 0 is no error, as in Salt.
fn run(context: &Context, mut args: Args, function: &str, merges_errors: bool) -> Result<Ran> {
    args.named.retain(|(name, _)| !WITHOUT_EFFECT.contains(&name.as_str()));
    only_options(&mut args, &OPTIONS)?;
    if args.positional.len() > 3 {
        return Err(beyond_native("a fourth argument without a name"));
    }
    let mut options = Args { named: args.take_all_but(&OPTIONS[..3]), ..Args::default() };
    let mut flag = |name, default| options.take(name).filter(|value| !value.is_none()).flag_or(default);
    let is_unsafe = matches!(context.option("cmd_safe")?, Obj::Bool(false));
    let uses_shell = flag("python_shell", function == "shell" || is_unsafe)?;
    let merges_errors = flag("redirect_stderr", merges_errors)?;
    let (trims, hides, keeps_escapes) =
        (flag("rstrip", true)?, flag("hide_output", false)?, flag("stdin_raw_newlines", false)?);
    let must_succeed =
        flag("raise_err", false)? && !flag("ignore_retcode", false)? && matches!(function, "run" | "shell");
    let (is_clean, resets_locale) = (flag("clean_env", false)?, flag("reset_system_locale", true)?);
    if !resets_locale {
        return Err(beyond_native("the option `reset_system_locale`"));
    }
    let mut option = |name| options.take(name).filter(|value| !value.is_none());
    let ([line], [folder, input]) = args.bind(["cmd"], ["cwd", "stdin"])?;
    let mut program = program(&line, uses_shell, option("shell"))?;
    set_variables(&mut program, is_clean, option("env"), option("prepend_path"))?;
    if folder.flag_or(false)? {
        let folder = Path::new(folder.str_or("")?);
        if !folder.is_absolute() {
            fail!("`cwd` is not absolute; begin it with `/`");
        }
        program.folder = Some(folder.to_owned());
    }
    let input = input.as_ref().map(print::text).transpose()?.unwrap_or_default();
    program.stdin = if keeps_escapes { input.to_string() } else { input.replace("\\n", "\n") }.into_bytes();
    program.merges_stderr = merges_errors;
    let timeout = option("timeout")
        .map(|seconds| seconds.expect_float())
        .transpose()?
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    program.timeout = timeout
        .filter(|timeout| !timeout.is_zero())
        .map_or(program.timeout, |timeout| timeout.min(program.timeout));
    let successes = option("success_retcodes").map(|codes| {
        if codes.is_list() {
            codes.to_vec()?.iter().map(print::text).collect()
        } else {
            print::text(&codes).map(|codes| codes.split(',').map(Into::into).collect())
        }
    });
    let successes: Vec<_> = successes.transpose()?.unwrap_or_default();

    let explain = |why: &str| format!("the command {why}; run it by hand as pillard's user");
    let finished = context.inputs.run(&format!("cmd.{function}"), program, explain)?;
    let code = i64::from(finished.code);
    let code = if successes.iter().any(|success| success.trim().parse() == Ok(code)) { 0 } else { code };
    if must_succeed && code != 0 {
        fail!(CommandFailed, "the command failed ({}); run it by hand as pillard's user", finished.status);
    }
    Ok(Ran { finished, code, trims, hides })
}

/// Covers the functions that go through Python too.
pub(super) fn check_injection(context: &Context, args: &Args) -> Result<()> {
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
        None if uses_shell => return Err(beyond_native("a list for a shell")),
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
    is_clean: bool,
    variables: Option<Obj>,
    first_in_path: Option<Obj>,
) -> Result<()> {
    program.clears_environment = is_clean;
    // A dict, or a list of dicts.
    let parts =
        variables.map(|given| if given.is_list() { given.to_vec() } else { Ok(vec![given]) }).transpose()?;
    for part in parts.iter().flatten() {
        for (name, value) in part.expect_dict()?.pairs()? {
            let (name, value) =
                (print::text(&name)?, if value.is_none() { "".into() } else { print::text(&value)? });
            program.variables.push((name.into(), value.into()));
        }
    }
    if first_in_path.flag_or(false)? {
        program.first_in_path = Some(first_in_path.str_or("")?.into());
    }
    Ok(())
}
