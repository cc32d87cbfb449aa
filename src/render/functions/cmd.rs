//! `salt['cmd.*']`

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::time::Duration;

use itertools::Itertools;

use super::{Function, beyond_native, only_options};
use crate::inputs::{Finished, Program, Use};
use crate::render::context::Context;
use crate::render::filters::host::which;
use crate::render::python::{Args, Obj, Optional, Result, error, fail, print};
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
        self.text(&self.finished.output)
    }

    fn errors(&self) -> Result<Obj> {
        self.text(&self.finished.errors)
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
        program.command.current_dir(
            Some(folder)
                .filter(|folder| folder.is_absolute())
                .ok_or_else(|| error!("`cwd` is not absolute; begin it with `/`"))?,
        );
    }
    let input = input.as_ref().map(print::text).transpose()?.unwrap_or_default();
    program.input = if keeps_escapes { input.to_string() } else { input.replace("\\n", "\n") }.into_bytes();
    program.merges_errors = merges_errors;
    let timeout = option("timeout")
        .map(|seconds| seconds.expect_float())
        .transpose()?
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    program.time_limit = timeout
        .filter(|timeout| !timeout.is_zero())
        .map_or(program.time_limit, |timeout| timeout.min(program.time_limit));
    let successes = option("success_retcodes").map(|codes| {
        if codes.is_list() {
            codes.to_vec()?.iter().map(print::text).collect()
        } else {
            print::text(&codes).map(|codes| codes.split(',').map(Into::into).collect())
        }
    });
    let successes: Vec<_> = successes.transpose()?.unwrap_or_default();

    let start = || program.run().map_err(|why| error!("the command {why}; run it by hand as pillard's user"));
    let finished = context.inputs.with_effects(&format!("cmd.{function}"), start)?;
    let code =
        i64::from(finished.status.code().or(finished.status.signal().map(|signal| -signal)).unwrap_or(1));
    let code = if successes.iter().any(|success| success.trim().parse() == Ok(code)) { 0 } else { code };
    if must_succeed && code != 0 {
        fail!("the command failed ({}); run it by hand as pillard's user", finished.status);
    }
    Ok(Ran { finished, code, trims, hides })
}

/// Covers the functions that go through Python too.
pub(super) fn check_own_words(context: &Context, args: &Args) -> Result<()> {
    let named = |name| args.named.iter().find(|(given, _)| given == name).map(|(_, value)| value);
    let Some(line) = args.positional.first().or(named("cmd")).and_then(Obj::as_str) else { return Ok(()) };
    if named("template").is_some() {
        context.inputs.check_own_words(line, Use::Template)?;
    }
    if !matches!(named("python_shell"), Some(Obj::Bool(false))) {
        context.inputs.check_own_words(line, Use::ShellCommand)?;
    }
    Ok(())
}

fn program(line: &Obj, uses_shell: bool, shell: Option<Obj>) -> Result<Program> {
    let program = match line.as_str() {
        Some(script) if uses_shell => {
            Program::in_shell(shell.as_ref().map(Obj::expect_str).transpose()?, script)
        }
        Some(line) => Program::from_line(line),
        None if uses_shell => return Err(beyond_native("a list for a shell")),
        None => Program::new(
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
    if is_clean {
        program.command.env_clear();
        program.reset_locale();
    }
    let mut path = std::env::var("PATH").ok().filter(|_| !is_clean);
    // A dict, or a list of dicts.
    let parts =
        variables.map(|given| if given.is_list() { given.to_vec() } else { Ok(vec![given]) }).transpose()?;
    for part in parts.iter().flatten() {
        for (name, value) in part.expect_dict()?.pairs()? {
            let (name, value) =
                (print::text(&name)?, if value.is_none() { "".into() } else { print::text(&value)? });
            program.command.env(&*name, &*value);
            path = if name == "PATH" { Some(value.into()) } else { path };
        }
    }
    if first_in_path.flag_or(false)? {
        program.command.env("PATH", [first_in_path.str_or("")?].into_iter().chain(path.as_deref()).join(":"));
    }
    Ok(())
}
