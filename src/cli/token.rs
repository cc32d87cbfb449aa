//! `pillard token` signs or revokes a token. It needs no running server, because tokens are not stored and a
//! revocation is a line in a file that the servers read.

use std::fs::OpenOptions;
use std::io::Write;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::site::SiteArgs;
use super::terminal::print_data;
use super::{CommandFailed, duration, say};
use crate::auth::token::Claims;
use crate::auth::{Role, Secrets, revocation};
use crate::config::{Access, Task};
use crate::sources::AccessFiles;
use crate::sources::snapshot::read_service_config;
use crate::value::MinionId;

/// Create a token that is signed with `token_secret`, or revoke one
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  pillard token --config /etc/salt/master --minion web1\n  \
    pillard token --operator on-call --expires 12h\n  pillard token --revoke 3f6c0a9e51b27d48c0de1a77")]
pub struct Args {
    #[command(flatten)]
    site: SiteArgs,

    #[command(flatten)]
    purpose: Purpose,

    /// How long the token is valid
    #[arg(long, value_name = "DURATION", default_value = "90d", value_parser = duration, conflicts_with = "revoke")]
    expires: Duration,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Purpose {
    /// Create a token for this minion's own pillar and grains
    #[arg(long, value_name = "ID")]
    minion: Option<MinionId>,

    /// Create a master's token, for every minion's pillar and grains
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    master: Option<String>,

    /// Create an operator's token, for the whole API
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    operator: Option<String>,

    /// Revoke a token by adding it to the `revoked_tokens` file. Pass the token, or its id from the audit log
    #[arg(long, value_name = "TOKEN")]
    revoke: Option<String>,
}

fn parse_name(text: &str) -> Result<String, &'static str> {
    if !(1..=255).contains(&text.len()) || text.contains(char::is_control) {
        return Err("a name has 1 to 255 bytes, and no control character");
    }
    Ok(text.to_owned())
}

pub fn run(args: Args) -> Result<(), CommandFailed> {
    let task = if args.purpose.revoke.is_some() { Task::RevokeToken } else { Task::SignToken };
    let access = read_service_config(&args.site.site_if_any()?, task)?.access;
    match args.purpose {
        Purpose { minion: Some(id), .. } => issue(&access, Role::Minion, id.as_text(), args.expires),
        Purpose { master: Some(name), .. } => issue(&access, Role::Master, &name, args.expires),
        Purpose { operator: Some(name), .. } => issue(&access, Role::Operator, &name, args.expires),
        Purpose { revoke, .. } => self::revoke(&access, revoke.unwrap_or_default().trim()),
    }
}

fn issue(access: &Access, role: Role, name: &str, lifetime: Duration) -> Result<(), CommandFailed> {
    let (secrets, errors) = Secrets::load(access, &AccessFiles::read_once(access));
    if let Some(error) = errors.into_iter().next() {
        return Err(error.into());
    }
    let secret = secrets.all().first().ok_or(
        "there is no secret to sign with; set `token_secret` or `token_secret_file` under `pillard:`, or PILLARD_TOKEN_SECRET",
    )?;
    let claims = Claims::new(role, name, lifetime)?;
    print_data(claims.signed(secret)? + "\n")?;
    let end = humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(claims.expires));
    say(
        "note",
        format!(
            "the token of {} has the id {}, and expires at {end}",
            claims.caller(),
            claims.id.unwrap_or_default()
        ),
    );
    Ok(())
}

fn revoke(access: &Access, token: &str) -> Result<(), CommandFailed> {
    let id = revocation::id_of(token)
        .ok_or("this is neither a token nor its id; give the 24 hex digits of `token=` in the audit log")?;
    let path = access.revoked_tokens.as_ref().ok_or(
        "there is no list to add it to; set `revoked_tokens` under `pillard:` to a file, run this again, and restart pillard",
    )?;
    let lacks_final_newline =
        std::fs::read(path).unwrap_or_default().last().is_some_and(|byte| *byte != b'\n');
    let now = humantime::format_rfc3339_seconds(SystemTime::now());
    let line = format!("{}{}  # {now}\n", if lacks_final_newline { "\n" } else { "" }, id.escape_debug());
    let added = OpenOptions::new()
        .create(true)
        .append(true)
        .open(path)
        .and_then(|mut file| file.write_all(line.as_bytes()).and_then(|()| file.sync_all()));
    added.map_err(|error| {
        format!("{} cannot be written: {error}; add the line `{id}` to it", path.display())
    })?;
    say("note", format!("the token {id} is revoked on each server that reads {}", path.display()));
    Ok(())
}
