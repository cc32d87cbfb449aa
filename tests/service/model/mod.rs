//! Writers and readers race while the server is killed, restarted and starved of events. Then the
//! history is checked against the six promises. `MODEL_SEED` and `MODEL_ROUNDS` give other runs.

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
fn the_promises_hold_through_races_and_faults() {
    let (seed, rounds) = (setting("MODEL_SEED", 1), setting("MODEL_ROUNDS", 8));
    let (stage, mut chance) = (&Stage::new(), Rng::with_seed(seed));
    let mut server = faults::Victim::start(stage);
    (0..MINIONS.len()).for_each(|minion| stage.write(Register::Grains(minion), 0, &mut chance));
    std::thread::scope(|scope| {
        for register in Register::all() {
            let chance = chance.fork();
            scope.spawn(move || stage.keep_writing(register, chance));
        }
        for chance in [chance.fork(), chance.fork()] {
            scope.spawn(move || stage.keep_reading(chance));
        }
        let harm = scope.spawn(|| server.suffer(rounds as usize, &mut chance)).join();
        stage.is_over.store(true, SeqCst);
        harm.unwrap();
    });
    let log = server.stop();
    let history = stage.history.lock();
    println!("seed {seed}: {rounds} faults, {}", history.summary());
    let broken = promises::broken(&history, &log, &stage.site);
    assert!(
        broken.is_empty(),
        "{} promises broken, such as:\n{}",
        broken.len(),
        broken[..broken.len().min(10)].join("\n")
    );
}
