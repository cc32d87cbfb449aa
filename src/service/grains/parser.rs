//! Turns the body of a report into grains that take little memory.
//!
//! Real grains are about 6 kB of JSON, and a server keeps four sets for each minion. Those four differ in a few values
//! such as `pid`, and all minions have much the same keys, CPU flags and paths. So each set shares whatever it can.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use super::reports::{Report, ReportError, digest_of};
use crate::sources::inventory::parse_grains;
use crate::value::{FileName, Interner, MinionId, Table, Value};

/// The most memory that one report's grains may take, by [`Value::weight`]. Most minions' grains take about 20 kB.
pub(super) const MAX_WEIGHT: usize = 16 << 20;

#[derive(Default)]
pub(super) struct ReportParser {
    table: Mutex<Table>,
    collections: Interner,
}

impl ReportParser {
    /// Parses a report that has just been sent, and checks its size. `earlier` is another of the same minion.
    pub fn receive(
        &self,
        id: &MinionId,
        body: &[u8],
        earlier: Option<&Report>,
    ) -> Result<Arc<Report>, ReportError> {
        self.parse_within(MAX_WEIGHT, id, body, earlier)
    }

    /// Parses a report that has been stored. Gives `None` if the body is not grains.
    pub fn parse(&self, id: &MinionId, body: &[u8], earlier: Option<&Report>) -> Option<Arc<Report>> {
        self.parse_within(usize::MAX, id, body, earlier).ok()
    }

    fn parse_within(
        &self,
        max_weight: usize,
        id: &MinionId,
        body: &[u8],
        earlier: Option<&Report>,
    ) -> Result<Arc<Report>, ReportError> {
        let name = FileName::standalone(Path::new("the body"));
        let grains = parse_grains(body, id.as_text(), &name).map_err(ReportError::Malformed)?;
        if Value::Map(grains.clone()).weight(max_weight) > max_weight {
            return Err(ReportError::TooLarge);
        }
        let mut grains = Arc::unwrap_or_clone(grains);
        for (name, value) in grains.iter_mut() {
            let known = earlier.zip(name.as_str()).and_then(|(earlier, name)| earlier.grains.field(name));
            match known.filter(|known| known.is_identical(value)) {
                Some(known) => *value = known.clone(),
                None => self.collections.intern_tree(value),
            }
        }
        Ok(Arc::new(Report { digest: digest_of(body), grains: self.table.lock().row(&grains) }))
    }
}
