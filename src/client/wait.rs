//! Learns how long a read may wait before a proxy on the way to the server gives up.

use std::time::{Duration, Instant};

/// A restart of the server or the proxy cuts a wait short too, so a limit expires after this time.
const KEPT_FOR: Duration = Duration::from_secs(3600);

/// The limit and the time at which it expires. There is none until a wait has been cut short.
#[derive(Default)]
pub struct WaitLimit(Option<(Duration, Instant)>);

impl WaitLimit {
    pub fn apply_to(&self, wanted: Duration) -> Duration {
        match self.0 {
            Some((limit, until)) if Instant::now() < until => wanted.min(limit),
            _ => wanted,
        }
    }

    /// Sets the limit to half of a wait that was cut short, and returns it. The server takes only whole seconds.
    pub fn halve(&mut self, too_long: Duration) -> Duration {
        let limit = Duration::from_secs((too_long.as_secs() / 2).max(1));
        self.0 = Some((limit, Instant::now() + KEPT_FOR));
        limit
    }
}
