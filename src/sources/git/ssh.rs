//! The ssh command that git runs for a remote.
//!
//! pillard has to add options, such as the remote's `privkey`, and git takes them only as part of a whole
//! command in `GIT_SSH_COMMAND`. That variable overrides the operator's other ways to choose a command, so
//! this module finds the one that git would have run, and adds the options to it.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use crate::config::Endpoint;

/// When ssh starts pillard to ask for a key's passphrase, this variable holds the answer.
pub const PASSPHRASE_VARIABLE: &str = "PILLARD_SSH_ANSWER";

/// What git's own configuration says about ssh.
#[derive(Clone, Default)]
pub struct SshConfig {
    /// `core.sshCommand`
    command: Option<String>,
    /// `ssh.variant`
    variant: Option<String>,
}

impl SshConfig {
    /// The arguments with which git prints what [`Self::parse`] reads.
    pub const QUERY: [&str; 4] = ["config", "--null", "--get-regexp", r"^(core\.sshcommand|ssh\.variant)$"];

    pub fn parse(output: &str) -> Self {
        let mut config = Self::default();
        for (key, value) in output.split('\0').filter_map(|entry| entry.split_once('\n')) {
            let field = if key == "ssh.variant" { &mut config.variant } else { &mut config.command };
            *field = Some(value.to_owned()).filter(|value| !value.is_empty());
        }
        config
    }

    /// Sets the variables that make `git` run ssh with pillard's options. Git gives the command to a shell, so paths
    /// are passed in variables of their own, which need no escaping.
    pub fn apply(self, git: &mut Command, endpoint: &Endpoint) -> Result<(), String> {
        let variant = variable("GIT_SSH_VARIANT").or(self.variant);
        if let Some(variant) = variant.filter(|variant| !matches!(variant.as_str(), "ssh" | "auto")) {
            return match endpoint.private_key {
                None => Ok(()),
                Some(_) => Err(format!(
                    "`privkey` needs OpenSSH, and git's ssh variant is `{variant}`; name the key in the ssh command instead"
                )),
            };
        }
        let mut ssh = variable("GIT_SSH_COMMAND")
            .or(self.command)
            .or_else(|| variable("GIT_SSH").map(|_| r#""$GIT_SSH""#.into()))
            .unwrap_or_else(|| "ssh".into());
        // ssh takes the first value of an option, so those in the operator's command win over these.
        ssh += " -o StrictHostKeyChecking=yes -o PreferredAuthentications=publickey -o ConnectTimeout=10 -o ServerAliveInterval=15";
        // ssh itself looks in the account's home folder, whatever HOME says.
        if env::home_dir().is_some_and(|home| home.join(".ssh/known_hosts").exists()) {
            ssh += r#" -o "UserKnownHostsFile=\"$HOME/.ssh/known_hosts\" ~/.ssh/known_hosts""#;
        }
        if let Some(key) = &endpoint.private_key {
            ssh += r#" -o IdentitiesOnly=yes -i "$PILLARD_GIT_KEY""#;
            git.env("PILLARD_GIT_KEY", key);
        }
        match &endpoint.passphrase {
            Some(passphrase) => answer_prompt_with(git, passphrase),
            None => ssh += " -o BatchMode=yes",
        }
        git.env("GIT_SSH_COMMAND", ssh).env("GIT_SSH_VARIANT", "ssh");
        Ok(())
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// OpenSSH before 8.4 ignores `SSH_ASKPASS_REQUIRE`. It runs the program only if it has no terminal, which
/// the caller sees to, and if `DISPLAY` is set to anything.
fn answer_prompt_with(git: &mut Command, passphrase: &str) {
    git.env("SSH_ASKPASS", own_program())
        .env("SSH_ASKPASS_REQUIRE", "force")
        .env("DISPLAY", variable("DISPLAY").unwrap_or_else(|| "none".into()))
        .env(PASSPHRASE_VARIABLE, passphrase);
}

/// The path of pillard's own executable. The link in `/proc` is the last resort, since ssh may not follow it while
/// pillard has a capability that ssh lacks.
fn own_program() -> PathBuf {
    let installed = env::current_exe().ok().and_then(|path| {
        // The kernel adds " (deleted)" once an upgrade has replaced the file. The new release can answer as well.
        let path = path.to_str()?;
        Some(PathBuf::from(path.strip_suffix(" (deleted)").unwrap_or(path)))
    });
    installed
        .filter(|path| path.is_file())
        .unwrap_or_else(|| format!("/proc/{}/exe", std::process::id()).into())
}
