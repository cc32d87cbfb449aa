//! Writers and readers race while servers are killed, starved of events and parted from their disks and their
//! Valkey, or while Vault is sealed and the database restarts. Then the history is checked against the six promises.
//! `MODEL_SEED` and `MODEL_ROUNDS` give other runs.

mod actors;
mod faults;
mod history;
mod promises;
mod remote;
mod site;

use std::sync::atomic::Ordering::SeqCst;

use fastrand::Rng;

use self::actors::Stage;
use self::history::Register;
use self::site::MINIONS;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

#[test]
fn the_promises_hold_on_one_server() {
    check(Stage::new(1, false), 5);
}

#[test]
fn the_promises_hold_on_two_replicas() {
    check(Stage::new(2, false), 7);
}

/// This has a site of its own, because a pillar that asks a database never takes the fast path of the other two.
#[test]
fn the_promises_hold_with_vault_a_database_and_the_mine() {
    check(Stage::new(1, true), 3);
}

/// The default number of rounds is one for each kind of fault.
fn check(stage: Stage, default_rounds: u64) {
    let (seed, rounds) = (setting("MODEL_SEED", 1), setting("MODEL_ROUNDS", default_rounds));
    let (stage, mut chance) = (&stage, Rng::with_seed(seed));
    let mut victims = faults::Victims::start(stage);
    (0..MINIONS.len()).for_each(|minion| stage.write(Register::Grains(minion), 0, &mut chance));
    std::thread::scope(|scope| {
        for register in Register::all(stage.remote.is_some()) {
            let chance = chance.fork();
            scope.spawn(move || stage.keep_writing(register, chance));
        }
        for chance in [chance.fork(), chance.fork()] {
            scope.spawn(move || stage.keep_reading(chance));
        }
        let harm = scope.spawn(|| victims.suffer(rounds as usize, &mut chance)).join();
        stage.is_over.store(true, SeqCst);
        harm.unwrap();
    });
    let log = victims.stop();
    let history = stage.history.lock();
    println!("seed {seed}, {} servers: {rounds} faults, {}", stage.addresses.len(), history.summary());
    let broken = promises::broken(&history, &log, &stage.site);
    assert!(
        broken.is_empty(),
        "{} promises broken, such as:\n{}",
        broken.len(),
        broken[..broken.len().min(10)].join("\n")
    );
}
