//! Refuses a git that is too old, since it might silently ignore a setting that pillard relies on.

use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// The release that RHEL 8.0 came with. docs/guides/git.md states it.
const OLDEST: (u32, u32) = (2, 18);

/// Only a success is remembered, so that installing a newer git needs no restart.
pub fn check() -> Result<(), String> {
    static HAS_PASSED: AtomicBool = AtomicBool::new(false);
    if HAS_PASSED.load(Relaxed) {
        return Ok(());
    }
    let mut git = Command::new("git");
    git.arg("--version");
    if let Some((major, minor)) = parse(&super::command::query(git)?).filter(|found| *found < OLDEST) {
        return Err(format!("git {major}.{minor} is too old; install {}.{} or later", OLDEST.0, OLDEST.1));
    }
    HAS_PASSED.store(true, Relaxed);
    Ok(())
}

fn parse(output: &str) -> Option<(u32, u32)> {
    let mut numbers = output.trim().strip_prefix("git version ")?.split('.').map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}
