//! Runs the `git` program, for everything that talks to a remote or writes to a mirror.
//!
//! Credentials go in the environment, which only this user can read, and never in arguments. Git runs in the C
//! locale, because its messages are matched to tell whose fault a failure is, and to add a hint.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::ssh::SshConfig;
use crate::config::{Endpoint, hide_own_variables};
use crate::process;
use crate::process::{Options, RunError};

/// A fetch reports its progress, so one that prints nothing for this long has hung.
const FETCH_IDLE_TIMEOUT: Duration = Duration::from_secs(15);
const TIME_LIMIT: Duration = Duration::from_secs(600);

#[derive(Debug)]
pub struct Failure {
    pub cause: String,
    /// Whether the remote or the network is at fault, so that a new mirror would not help.
    pub is_remote: bool,
}

impl From<String> for Failure {
    fn from(cause: String) -> Self {
        const REMOTE_ERRORS: [&str; 10] = [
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
        Self { is_remote: REMOTE_ERRORS.iter().any(|phrase| cause.contains(phrase)), cause }
    }
}

/// Runs a git command on the mirror that does not talk to the remote.
pub fn local(mirror: &Path, args: &[&str]) -> Result<(), Failure> {
    let mut command = set_up(Command::new("git"), mirror, Vec::new());
    command.args(args);
    run(command, Options::with_timeout(TIME_LIMIT))
}

/// Runs a git command that only reads, and returns its output. The exit status is ignored: a command that fails
/// prints nothing.
pub fn query(git: Command) -> Result<String, String> {
    match process::run(git, &Options::with_timeout(TIME_LIMIT)) {
        Ok(output) => Ok(String::from_utf8_lossy(&output.stdout).into()),
        Err(RunError::NotStarted(error)) => Err(format!("git cannot be run: {error}; install it")),
        Err(error) => Err(format!("git {error}")),
    }
}

/// `last_ssh_config` keeps git's ssh settings from one fetch of a remote to the next. A failed fetch clears it.
pub fn fetch(
    mirror: &Path,
    endpoint: &Endpoint,
    last_ssh_config: &mut Option<SshConfig>,
) -> Result<(), Failure> {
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
    if let Some(user) = &endpoint.user {
        command.env("PILLARD_GIT_USER", user);
    }
    if let Some(password) = &endpoint.password {
        command.env("PILLARD_GIT_PASSWORD", password);
    }
    // Git built with GnuTLS ignores the variables that other programs take a private CA from.
    for (common_name, git_name) in [("SSL_CERT_FILE", "GIT_SSL_CAINFO"), ("SSL_CERT_DIR", "GIT_SSL_CAPATH")] {
        if let Some(path) = std::env::var_os(common_name) {
            command.env(git_name, path);
        }
    }
    // Reading the ssh settings takes a second run of git. An HTTP or file address needs them only if `insteadOf`
    // rewrites it, so for such an address the last ones are reused.
    let seldom_uses_ssh = ["https://", "http://", "file://"].iter().any(|it| endpoint.url.starts_with(it));
    let ssh_config = match last_ssh_config.take() {
        Some(last) if seldom_uses_ssh => last,
        _ => read_ssh_config(mirror)?,
    };
    ssh_config.clone().apply(&mut command, endpoint)?;
    let options = Options {
        idle_timeout: FETCH_IDLE_TIMEOUT,
        makes_own_group: has_passphrase,
        ..Options::with_timeout(TIME_LIMIT)
    };
    run(command, options)
        .map_err(|failure| Failure { cause: with_hint(redacted(failure.cause, endpoint)), ..failure })?;
    *last_ssh_config = Some(ssh_config);
    Ok(())
}

/// OpenSSH before 8.4 asks for a passphrase on the terminal if it has one. `setsid` starts a session without
/// a terminal, which is also a new process group, and then executes git.
fn git_without_terminal() -> Command {
    let mut setsid = Command::new("setsid");
    setsid.arg("git");
    setsid
}

/// Points git at the mirror, and adds the settings that pillard relies on.
fn set_up(mut command: Command, mirror: &Path, more_settings: Vec<(String, String)>) -> Command {
    // pillard may have been started with these set for another repository, as from a git hook.
    const REPOSITORY_VARIABLES: [&str; 6] = [
        "GIT_WORK_TREE",
        "GIT_INDEX_FILE",
        "GIT_OBJECT_DIRECTORY",
        "GIT_COMMON_DIR",
        "GIT_NAMESPACE",
        "GIT_QUARANTINE_PATH",
    ];
    hide_own_variables(&mut command);
    for name in REPOSITORY_VARIABLES {
        command.env_remove(name);
    }
    // Each fetch keeps its objects as one pack, so the number of packs tells pillard when to repack. Git must
    // not do that by itself.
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

/// Returns the value of `GIT_CONFIG_PARAMETERS`, in which git itself passes `-c` options on, with these settings
/// added. Git before 2.31 ignores `GIT_CONFIG_COUNT`, and arguments would show a proxy's password to every user.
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

fn read_ssh_config(mirror: &Path) -> Result<SshConfig, String> {
    let mut command = set_up(Command::new("git"), mirror, Vec::new());
    command.args(SshConfig::QUERY);
    Ok(SshConfig::parse(&query(command)?))
}

fn http_settings(endpoint: &Endpoint) -> Vec<(String, String)> {
    const HELPER: &str =
        r#"!f() { printf 'username=%s\npassword=%s\n' "$PILLARD_GIT_USER" "$PILLARD_GIT_PASSWORD"; }; f"#;
    // These end a stalled fetch even if pillard has been killed meanwhile, and cannot enforce its own timeout.
    let mut settings =
        vec![("http.lowSpeedLimit".into(), "1".into()), ("http.lowSpeedTime".into(), "60".into())];
    if !endpoint.verifies_tls {
        settings.push(("http.sslVerify".into(), "false".into()));
    }
    if let Some(proxy) = &endpoint.proxy {
        settings.push(("http.proxy".into(), proxy.clone()));
    }
    if endpoint.user.is_some() && endpoint.url.starts_with("http") {
        // The empty value drops other helpers, which might store the password. pillard's own helper is set for
        // this host alone.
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

/// Joins the last lines that git and ssh have printed into one, without progress reports and stock advice.
fn stderr_summary(output: &str) -> String {
    let is_noise = |line: &str| {
        line.is_empty()
            || [" objects: ", "deltas: ", "Total ", "@@@", " -> "].iter().any(|part| line.contains(part))
            || ["Please make sure", "and the repository", "From "].iter().any(|start| line.starts_with(start))
    };
    let lines: Vec<_> = output.split(['\r', '\n']).map(str::trim).filter(|line| !is_noise(line)).collect();
    if lines.is_empty() { "git was killed".into() } else { lines[lines.len().saturating_sub(4)..].join(" ") }
}

/// Hides the endpoint's secrets in an error message, since a server may echo what it was sent.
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
    let hint = HINTS.iter().find(|(phrase, _)| cause.contains(phrase)).map_or("", |(_, hint)| hint);
    format!("{}; {hint}", cause.trim_end_matches('.'))
}
