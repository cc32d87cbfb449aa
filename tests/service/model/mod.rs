//! Writers and readers race while servers are killed, starved of events and parted from their disks and their
//! Valkey. Then the history is checked against the six promises. `MODEL_SEED` and `MODEL_ROUNDS` give other runs.

mod actors;
mod faults;
mod history;
mod promises;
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
    check(1, 5);
}

#[test]
fn the_promises_hold_on_two_replicas() {
    check(2, 7);
}

/// The default number of rounds is one for each kind of fault.
fn check(servers: usize, default_rounds: u64) {
    let (seed, rounds) = (setting("MODEL_SEED", 1), setting("MODEL_ROUNDS", default_rounds));
    let (stage, mut chance) = (&Stage::new(servers), Rng::with_seed(seed));
    let mut victims = faults::Victims::start(stage);
    (0..MINIONS.len()).for_each(|minion| stage.write(Register::Grains(minion), 0, &mut chance));
    std::thread::scope(|scope| {
        for register in Register::all() {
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
    println!("seed {seed}, {servers} servers: {rounds} faults, {}", history.summary());
    let broken = promises::broken(&history, &log, &stage.site);
    assert!(
        broken.is_empty(),
        "{} promises broken, such as:\n{}",
        broken.len(),
        broken[..broken.len().min(10)].join("\n")
    );
}
