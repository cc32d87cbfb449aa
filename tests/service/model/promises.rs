//! Checks a history against the six promises.

use std::collections::HashMap;
use std::ops::Range;
use std::process::Command;
use std::time::Instant;

use serde_json::{Value, json};

use super::history::{History, Read, Register};
use super::site::{self, MINIONS};
use crate::support::{Run, Site, repository};

/// A line for each time that a promise was broken.
pub fn broken(history: &History, log: &str, site: &Site) -> Vec<String> {
    let mut broken = Vec::new();
    for read in &history.reads {
        broken.extend(check_read(history, read).err().map(|promise| format!("{promise}: {read:?}")));
    }
    let answers: Vec<_> = history.reads.iter().filter(|read| matches!(read.status, 200 | 304)).collect();
    assert!(
        answers.len() * if history.has_remote() { 4 } else { 2 } > history.reads.len()
            && answers.iter().any(|read| read.status == 304),
        "the run proves too little"
    );
    let (mut etag_of, mut body_of) = (HashMap::new(), HashMap::new());
    for read in &answers {
        if *etag_of.entry(&read.body).or_insert(&read.etag) != &read.etag
            || *body_of.entry(&read.etag).or_insert(&read.body) != &read.body
        {
            broken.push(format!("stateless: {read:?}"));
        }
    }
    broken.extend(
        log.lines().filter(|line| line.contains("secret-of-")).map(|line| format!("private: {line}")),
    );
    // The tests of each remote source compare its answers with Salt's.
    if broken.is_empty() && !history.has_remote() {
        let pillars: Vec<_> = answers.into_iter().filter(|read| read.key.is_none()).collect();
        broken.extend(
            pillars
                .iter()
                .step_by(pillars.len().div_ceil(3))
                .filter(|read| salts_answer(read, site) != read.body.trim())
                .map(|read| format!("Salt's answer: {read:?}")),
        );
    }
    broken
}

fn check_read(history: &History, read: &Read) -> Result<(), &'static str> {
    let may_be_broken = |register: Register| {
        history.visible(register, read).iter().any(|write| register.is_broken(write.version))
    };
    let overlaps =
        |times: &[Range<Instant>], since| times.iter().any(|it| it.start <= read.ended && it.end >= since);
    let require = |holds: bool, promise| holds.then_some(()).ok_or(promise);
    let grains = Register::Grains(read.minion);
    match read.status {
        _ if read.asker != read.minion => require(read.status == 403 && read.etag.is_none(), "private"),
        200 | 304 => check_body(history, read),
        _ if read.body.contains("secret-of-") || read.body.contains(".sls") => Err("private"),
        409 => {
            let last_report = history.visible(grains, read)[0].started;
            require(may_be_broken(grains) || overlaps(&history.losses, last_report), "an answer")
        }
        422 => require(
            [Register::File, Register::Inventory, Register::Config].into_iter().any(may_be_broken)
                || history.visible(Register::File, read).iter().any(|write| write.leaves_a_gap),
            "fresh",
        ),
        503 => {
            // A server that is stopped or starved gives up on Valkey after 2 s, and so does one on a writer that is starved.
            let has_timed_out = (read.ended - read.started).as_secs() >= 2;
            let is_excused =
                overlaps(&history.outages, read.started) || overlaps(&history.losses, read.started);
            require(has_timed_out || is_excused || may_be_broken(Register::Inventory), "an answer")
        }
        _ => Err("an answer"),
    }
}

fn check_body(history: &History, read: &Read) -> Result<(), &'static str> {
    let body: Value = serde_json::from_str(&read.body).map_err(|_| "whole")?;
    let (registers, pillar) = match read.key {
        Some(register) => (vec![register], json!({register.key(): body})),
        None if body["password"] != format!("secret-of-{}", MINIONS[read.minion]) => return Err("private"),
        None => (Register::of(read.minion, history.has_remote()), body),
    };
    let or_one_answer = |promise| if read.key.is_some() { "one answer" } else { promise };
    // A key of a pillar that is broken elsewhere is refused like the pillar.
    let is_broken = |register: Register| {
        history.visible(register, read).iter().all(|write| register.is_broken(write.version))
    };
    if Register::of(read.minion, false).into_iter().any(is_broken) {
        return Err(or_one_answer("fresh"));
    }
    for register in registers {
        let part = &pillar[register.key()];
        if register == Register::Policy {
            if history.visible(register, read).iter().all(|write| *part != write.version.is_multiple_of(2)) {
                return Err(if *part == true { "private" } else { "fresh" });
            }
            continue;
        }
        let version = part["first"]
            .as_u64()
            .filter(|&version| *part == site::halves(version))
            .ok_or(or_one_answer("whole"))?;
        if register.is_broken(version) {
            return Err("whole");
        }
        if !history.visible(register, read).iter().any(|write| write.version == version) {
            return Err(or_one_answer("fresh"));
        }
    }
    Ok(())
}

/// What real Salt compiles from the versions that a read saw.
fn salts_answer(read: &Read, site: &Site) -> String {
    let pillar: Value = serde_json::from_str(&read.body).unwrap();
    let version = |key: &str| pillar[key]["first"].as_u64().unwrap();
    let config = format!(
        "pillar_roots: {{base: ['@ROOT@/pillar']}}\next_pillar: [git: ['master file://@ROOT@/repos/site']]\nmodel: {}",
        pillar["config"]
    );
    let mut files = json!({"master.yaml": config, "pillar/top.sls": site::TOP, "pillar/own.sls": site::OWN, "pillar/file.sls": site::file_text(version("file")).concat()});
    let mut commit = json!({"top.sls": site::GIT_TOP});
    site::pair("release", version("release"))
        .into_iter()
        .for_each(|(name, text)| files[format!("pillar/{name}")] = text.into());
    site::pair("git", version("git")).into_iter().for_each(|(name, text)| commit[name] = text.into());
    let mut minion = json!({"id": MINIONS[read.minion], "grains": pillar["grains"]});
    minion["grains"]["declared"] = pillar["inventory"].clone();
    site.write(
        "case.yaml",
        json!({"case": {"files": files, "repos": {"site": {"master": commit}}, "minions": [minion]}})
            .to_string(),
    );
    let run = Run::of(
        Command::new(repository("target/venv/bin/python"))
            .arg(repository("tools/record.py"))
            .arg(site.path("case.yaml")),
    );
    assert_eq!(run.code, Some(0), "{run:?}");
    // serde_json would sort the keys, whose order counts.
    let recorded = site.read("case.expected.json").replace([' ', '\n'], "");
    recorded
        .strip_prefix(r#"{"case":[{"pillar":"#)
        .and_then(|rest| rest.strip_suffix("}]}"))
        .unwrap_or(&recorded)
        .into()
}
