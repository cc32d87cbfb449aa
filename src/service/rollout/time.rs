//! The time of day as sightings have it, which replicas can compare with each other's.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// Milliseconds since 1970.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time(pub u64);

impl Time {
    pub fn now() -> Self {
        Self(UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64)
    }

    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }
}

impl From<Time> for SystemTime {
    /// Another replica's clock may be ahead, and no time in the future is shown for that.
    fn from(time: Time) -> Self {
        UNIX_EPOCH + Duration::from_millis(time.0.min(Time::now().0))
    }
}
