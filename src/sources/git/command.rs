//! Runs `git` for all that talks to a remote or writes to a mirror.
//!
//! Credentials go in the environment, which only this user can read, and never in arguments.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::ssh::SshConfig;
use crate::config::{Endpoint, hide_own_variables};
use crate::process;
use crate::process::{Options, RunError};

/// A fetch reports its progress, so one that says nothing for this long has hung.
const FETCH_SILENCE: Duration = Duration::from_secs(15);
const TIME_LIMIT: Duration = Duration::from_secs(600);

#[derive(Debug)]
pub struct Failure {
    pub cause: String,
    /// Whether the remote or the way to it is at fault, so that a new mirror would not help.
    pub is_remote: bool,
}

impl From<String> for Failure {
    fn from(cause: String) -> Self {
        const SIGNS: [&str; 10] = [
            "mismatched algorithms",
            "unable to access",
            "from remote repository",
            "Authentication failed",
            "could not read Username",
            "unable to connect",
            "' not found",
            "RPC failed",
            "hung up",
            "couldn't find remote ref",
        ];
        Self { is_remote: SIGNS.iter().any(|sign| cause.contains(sign)), cause }
    }
}

pub fn local(mirror: &Path, args: &[&str]) -> Result<(), Failure> {
    let mut command = set_up(Command::new("git"), mirror, Vec::new());
    command.args(args);
    run(command, Options::with_timeout(TIME_LIMIT))
}

/// Runs a git command that only reads, and gives what it prints. That is nothing if it fails.
pub fn query(git: Command) -> Result<String, String> {
    match process::run(git, &Options::with_timeout(TIME_LIMIT)) {
        Ok(output) => Ok(String::from_utf8_lossy(&output.stdout).into()),
        Err(RunError::NotStarted(error)) => Err(format!("git cannot be run: {error}; install it")),
        Err(error) => Err(format!("git {error}")),
    }
}

pub fn fetch(mirror: &Path, endpoint: &Endpoint) -> Result<(), Failure> {
    let has_passphrase = endpoint.passphrase.is_some();
    let git = if has_passphrase { git_without_terminal() } else { Command::new("git") };
    let mut command = set_up(git, mirror, http_settings(endpoint));
    command.args([
        "fetch",
        "--progress",
        "--prune",
        "--force",
        "--update-shallow",
        "--no-tags",
        "--no-recurse-submodules",
        "--",
    ]);
    command.arg(&endpoint.url).args(&endpoint.refspecs);
    command.envs(endpoint.user.iter().map(|user| ("PILLARD_GIT_USER", user)));
    command.envs(endpoint.password.iter().map(|password| ("PILLARD_GIT_PASSWORD", password)));
    // Git built with GnuTLS ignores the variables that other programs take a private CA from.
    for (common, own) in [("SSL_CERT_FILE", "GIT_SSL_CAINFO"), ("SSL_CERT_DIR", "GIT_SSL_CAPATH")] {
        command.envs(std::env::var_os(common).map(|path| (own, path)));
    }
    ssh_config(mirror)?.apply(&mut command, endpoint)?;
    let options = Options {
        idle_timeout: FETCH_SILENCE,
        makes_own_group: has_passphrase,
        ..Options::with_timeout(TIME_LIMIT)
    };
    run(command, options)
        .map_err(|failure| Failure { cause: with_hint(redacted(failure.cause, endpoint)), ..failure })
}

/// OpenSSH before 8.4 asks for a passphrase on the terminal if it has one. `setsid` starts a session without
/// one, which is a new process group too, and then becomes git.
fn git_without_terminal() -> Command {
    let mut setsid = Command::new("setsid");
    setsid.arg("git");
    setsid
}

fn set_up(mut command: Command, mirror: &Path, more_settings: Vec<(String, String)>) -> Command {
    const OF_ANOTHER_REPOSITORY: [&str; 6] = [
        "GIT_WORK_TREE",
        "GIT_INDEX_FILE",
        "GIT_OBJECT_DIRECTORY",
        "GIT_COMMON_DIR",
        "GIT_NAMESPACE",
        "GIT_QUARANTINE_PATH",
    ];
    hide_own_variables(&mut command);
    for name in OF_ANOTHER_REPOSITORY {
        command.env_remove(name);
    }
    // With a pack for each fetch, their number tells when to tidy up, which only pillard decides.
    let always = [
        ("fetch.unpackLimit", "1"),
        ("gc.auto", "0"),
        ("maintenance.auto", "false"),
        ("core.hooksPath", "/dev/null"),
    ];
    let settings = always.into_iter().map(|(key, value)| (key.into(), value.into())).chain(more_settings);
    command.env("GIT_CONFIG_PARAMETERS", config_parameters(settings));
    command.env("GIT_DIR", mirror).env("LC_ALL", "C").env("GIT_TERMINAL_PROMPT", "0").env("GIT_ASKPASS", "");
    command.envs([("GIT_DEFAULT_HASH", "sha1"), ("GIT_DEFAULT_REF_FORMAT", "files")]);
    command
}

/// The variable in which git itself passes `-c` options on, with these added. Git before 2.31 ignores
/// `GIT_CONFIG_COUNT`, and arguments would show a proxy's password to every user.
fn config_parameters(settings: impl Iterator<Item = (String, String)>) -> OsString {
    let mut parameters = std::env::var_os("GIT_CONFIG_PARAMETERS").unwrap_or_default();
    for (key, value) in settings {
        if !parameters.is_empty() {
            parameters.push(" ");
        }
        parameters.push(format!("'{}'", format!("{key}={value}").replace('\'', r"'\''")));
    }
    parameters
}

fn ssh_config(mirror: &Path) -> Result<SshConfig, String> {
    let mut command = set_up(Command::new("git"), mirror, Vec::new());
    command.args(SshConfig::QUERY);
    Ok(SshConfig::parse(&query(command)?))
}

fn http_settings(endpoint: &Endpoint) -> Vec<(String, String)> {
    const HELPER: &str =
        r#"!f() { printf 'username=%s\npassword=%s\n' "$PILLARD_GIT_USER" "$PILLARD_GIT_PASSWORD"; }; f"#;
    // These end a fetch that outlives pillard.
    let mut settings =
        vec![("http.lowSpeedLimit".into(), "1".into()), ("http.lowSpeedTime".into(), "60".into())];
    settings.extend((!endpoint.verifies_tls).then(|| ("http.sslVerify".into(), "false".into())));
    settings.extend(endpoint.proxy.clone().map(|proxy| ("http.proxy".into(), proxy)));
    if endpoint.user.is_some() && endpoint.url.starts_with("http") {
        // The first drops helpers that might store the password. The second is for this host alone.
        let host = endpoint.url.splitn(4, '/').take(3).collect::<Vec<_>>().join("/");
        settings.extend([
            ("credential.helper".into(), String::new()),
            (format!("credential.{host}.helper"), HELPER.into()),
        ]);
    }
    settings
}

fn run(command: Command, options: Options) -> Result<(), Failure> {
    let program = command.get_program().display().to_string();
    // A shared ssh connection may keep the output open after git has ended.
    match process::run(command, &Options { ignores_orphans: true, ..options }) {
        Ok(output) if output.status.success() => Ok(()),
        Ok(output) => Err(stderr_summary(&String::from_utf8_lossy(&output.stderr)).into()),
        Err(RunError::TimedOut(limit)) => {
            Err(Failure { cause: format!("no answer after {} s", limit.as_secs()), is_remote: true })
        }
        Err(RunError::NotStarted(error)) => {
            Err(format!("{program} cannot be run: {error}; install it").into())
        }
        Err(error) => Err(Failure { cause: format!("git {error}"), is_remote: true }),
    }
}

/// Git's and ssh's own words, on one line, without progress reports and stock advice.
fn stderr_summary(output: &str) -> String {
    let is_noise = |line: &str| {
        line.is_empty()
            || [" objects: ", "deltas: ", "Total ", "@@@", " -> "].iter().any(|spec| line.contains(spec))
            || ["Please make sure", "and the repository", "From "].iter().any(|start| line.starts_with(start))
    };
    let lines: Vec<_> = output.split(['\r', '\n']).map(str::trim).filter(|line| !is_noise(line)).collect();
    if lines.is_empty() { "git was killed".into() } else { lines[lines.len().saturating_sub(4)..].join(" ") }
}

/// A server may echo what it was sent.
fn redacted(text: String, endpoint: &Endpoint) -> String {
    // Without a password, the user is a token.
    let secrets = [
        endpoint.password.as_ref().or(endpoint.user.as_ref()),
        endpoint.passphrase.as_ref(),
        endpoint.proxy.as_ref(),
    ];
    secrets
        .into_iter()
        .flatten()
        .filter(|secret| !secret.is_empty())
        .fold(text, |text, secret| text.replace(secret, "[hidden]"))
}

fn with_hint(cause: String) -> String {
    const NO_SHA_256: &str = "pillard cannot read a SHA-256 repository, so keep the pillar in a SHA-1 one";
    const HINTS: [(&str, &str); 10] = [
        ("mismatched algorithms", NO_SHA_256),
        ("objectformat", NO_SHA_256),
        (
            "Host key verification failed",
            "check the host's key, and add it to ~/.ssh/known_hosts of pillard's user",
        ),
        (
            "Permission denied (",
            "check `privkey` and `passphrase`, and that the repository has this deploy key",
        ),
        ("Authentication failed", "check `user` and `password`"),
        ("could not read Username", "set `user` and `password`"),
        ("certificate", "point SSL_CERT_FILE at the certificate of the CA"),
        ("No space left", "free some space in `cache_dir`"),
        ("repository", "check the URL, and that this account may read it"),
        ("", "check the URL and the network"),
    ];
    let hint = HINTS.iter().find(|(sign, _)| cause.contains(sign)).map_or("", |(_, hint)| hint);
    format!("{}; {hint}", cause.trim_end_matches('.'))
}
