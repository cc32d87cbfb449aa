//! Exponential backoff with jitter, so that clients which failed together do not all try again at the same time.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(500);

pub struct Backoff {
    ceiling: Duration,
    longest: Duration,
}

impl Backoff {
    pub fn up_to(longest: Duration) -> Self {
        Self { ceiling: FIRST, longest }
    }

    pub fn next_pause(&mut self) -> Duration {
        let pause = self.ceiling.mul_f64(0.5 + fastrand::f64() / 2.0);
        self.ceiling = self.longest.min(self.ceiling * 2);
        pause
    }

    pub fn reset(&mut self) {
        self.ceiling = FIRST;
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn pauses_grow_to_the_longest_differ_and_start_again() {
        fastrand::seed(1);
        let mut backoff = Backoff::up_to(Duration::from_secs(4));
        let pauses: Vec<_> = (0..8).map(|_| backoff.next_pause()).collect();
        for (pause, ceiling) in pauses.iter().zip([0.5, 1.0, 2.0, 4.0, 4.0, 4.0, 4.0, 4.0]) {
            assert!((ceiling / 2.0..=ceiling).contains(&pause.as_secs_f64()), "{pauses:?}");
        }
        assert!(pauses.iter().all_unique());
        backoff.reset();
        assert!(backoff.next_pause() <= FIRST);
    }
}
