//! The copies of their caches that masters send to a pillard on another host.
//!
//! A copy is a set of entries: `mine/ID` and `grains/ID` as Salt stores them, and `keys`, the list of accepted minions.
//! It is in memory, and among replicas also in Valkey, so it can be lost. Its *epoch* is a random name that changes
//! when that happens. A master that has sent all its entries says in which epoch it began to, and the mine is refused
//! unless each master in `mine_masters` has said so for the current one.
//!
//! With several masters, a minion's entry is the one that was written last, and a key counts if any master has it.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::{Mutex, MutexGuard};
use sha2::{Digest, Sha256};

use super::{Bank, Ids, MasterCache};
use crate::sources::Health;
use crate::sources::git::hooks::random_id;
use crate::sources::outcomes::unavailable;
use crate::value::{Diagnostic, ErrorKind, Text, Value, msgpack};

const KEYS: &str = "keys";
/// The name under which a master's epoch is stored beside its entries.
const COMPLETE_IN: &str = "complete";

pub struct ReceivedCaches {
    state: Mutex<Copies>,
    masters: Vec<String>,
}

pub(super) struct Copies {
    epoch: String,
    of_masters: BTreeMap<String, MasterCopy>,
    version: u64,
    /// The accepted minions and those with grains, until either changes.
    lists: Option<(Ids, Ids)>,
}

#[derive(Default)]
struct MasterCopy {
    entries: BTreeMap<Text, Entry>,
    complete_in: String,
}

struct Entry {
    written: u64,
    digest: [u8; 32],
    data: Result<Value, String>,
}

/// One change of a copy, in the form in which Valkey stores it.
pub struct ReceivedEntry {
    /// `MASTER:NAME`
    pub field: String,
    /// `MILLISECONDS:BASE64`, or empty for an entry that is deleted.
    pub text: String,
}

impl ReceivedEntry {
    /// `content` has the time at which the master wrote the entry, and its MessagePack in Base64.
    pub fn new(master: &str, name: &str, content: Option<(u64, &str)>) -> Result<Self, String> {
        let is_known = name == KEYS || matches!(name.split_once('/'), Some(("mine" | "grains", _)));
        if !is_known {
            return Err(format!("{name:?} is no entry; name it `keys`, `mine/ID` or `grains/ID`"));
        }
        if content.is_some_and(|(_, data)| BASE64_STANDARD.decode(data).is_err()) {
            return Err(format!("the data of {name:?} is not Base64; encode it"));
        }
        let text = content.map(|(written, data)| format!("{written}:{data}")).unwrap_or_default();
        Ok(Self { field: format!("{master}:{name}"), text })
    }

    /// Says that the master has sent all its entries since `epoch` was the current one.
    pub fn complete_in(master: &str, epoch: &str) -> Self {
        Self { field: format!("{master}:{COMPLETE_IN}"), text: epoch.into() }
    }
}

impl ReceivedCaches {
    pub fn new(masters: &[String]) -> Self {
        let of_masters = masters.iter().map(|name| (name.clone(), MasterCopy::default())).collect();
        let state = Copies { epoch: random_id(), of_masters, version: 0, lists: None };
        Self { state: Mutex::new(state), masters: masters.into() }
    }

    pub fn has_masters(&self) -> bool {
        !self.masters.is_empty()
    }

    pub fn expects(&self, master: &str) -> bool {
        self.masters.iter().any(|expected| expected == master)
    }

    /// Drops all entries, since Valkey has lost them. No copy is complete until [`Self::set_epoch`].
    pub fn clear(&self) {
        let mut state = self.state.lock();
        state.of_masters.values_mut().for_each(|copy| *copy = MasterCopy::default());
        state.epoch = random_id();
        state.lists = None;
        state.version += 1;
    }

    /// Takes Valkey's epoch, once all that Valkey has in it has been applied.
    pub fn set_epoch(&self, epoch: &str) {
        let mut state = self.state.lock();
        if state.epoch != epoch {
            state.epoch = epoch.into();
            state.version += 1;
        }
    }

    pub fn apply(&self, changes: impl IntoIterator<Item = ReceivedEntry>) {
        let mut state = self.state.lock();
        for change in changes {
            state.apply(&change);
        }
    }

    /// The current epoch, and whether this master's copy is complete in it.
    pub fn state_of(&self, master: &str) -> (String, bool) {
        let state = self.state.lock();
        (
            state.epoch.clone(),
            state.of_masters.get(master).is_some_and(|copy| copy.complete_in == state.epoch),
        )
    }

    /// The SHA-256 of each entry that is held for a master, in hex.
    pub fn digests_of(&self, master: &str) -> BTreeMap<String, String> {
        let state = self.state.lock();
        let entries = state.of_masters.get(master).into_iter().flat_map(|copy| &copy.entries);
        entries.map(|(name, entry)| (name.to_string(), hex::encode(entry.digest))).collect()
    }

    pub(super) fn complete(&self) -> Result<MutexGuard<'_, Copies>, Diagnostic> {
        let state = self.state.lock();
        match state.of_masters.iter().find(|(_, copy)| copy.complete_in != state.epoch) {
            Some((master, _)) => Err(unavailable(not_sent(master))),
            None => Ok(state),
        }
    }

    pub(super) fn version(&self) -> u64 {
        if self.has_masters() { self.state.lock().version } else { 0 }
    }

    pub(super) fn health(&self) -> Vec<Health> {
        let of_master = |master: &String| {
            let error = (!self.state_of(master).1).then(|| not_sent(master));
            Health { kind: "mine", name: master.clone(), error, is_behind: false, last_verified: None }
        };
        self.masters.iter().map(of_master).collect()
    }
}

fn not_sent(master: &str) -> String {
    format!(
        "the master {master} has not sent its mine yet; give it `cache: pillard` and the engine `pillard`"
    )
}

impl Copies {
    fn apply(&mut self, ReceivedEntry { field, text }: &ReceivedEntry) {
        let Some((master, name)) = field.split_once(':') else { return };
        let newest_before = self.newest(name).map(|entry| entry.digest);
        let Some(copy) = self.of_masters.get_mut(master) else { return };
        if name == COMPLETE_IN {
            self.version += u64::from(std::mem::replace(&mut copy.complete_in, text.clone()) != *text);
            return;
        }
        match text.split_once(':') {
            Some((written, data)) => _ = copy.entries.insert(name.into(), Entry::parse(written, data)),
            None => _ = copy.entries.remove(name),
        }
        let newest = self.newest(name).map(|entry| entry.digest);
        if name == KEYS || newest.is_some() != newest_before.is_some() {
            self.lists = None;
        }
        self.version += u64::from(name == KEYS || newest != newest_before);
    }

    fn newest(&self, name: &str) -> Option<&Entry> {
        self.of_masters.values().filter_map(|copy| copy.entries.get(name)).max_by_key(|entry| entry.written)
    }

    fn lists(&mut self) -> &(Ids, Ids) {
        self.lists.get_or_insert_with(|| {
            let copies = || self.of_masters.values();
            let keys = copies().filter_map(|copy| copy.entries.get(KEYS)?.data.as_ref().ok()?.as_list());
            let accepted = keys.flatten().filter_map(Value::as_str).map(Text::from);
            let names = copies().flat_map(|copy| copy.entries.keys());
            let cached = names.filter_map(|name| name.strip_prefix("grains/")).map(Text::from);
            (Arc::new(accepted.collect()), Arc::new(cached.collect()))
        })
    }
}

impl Entry {
    fn parse(written: &str, data: &str) -> Self {
        let bytes = BASE64_STANDARD.decode(data).unwrap_or_default();
        let written = written.parse().unwrap_or_default();
        Self { written, digest: Sha256::digest(&bytes).into(), data: msgpack::load(&bytes, None) }
    }
}

impl MasterCache for Copies {
    fn version(&self) -> u64 {
        self.version
    }

    fn accepted(&mut self) -> Result<Ids, Diagnostic> {
        Ok(self.lists().0.clone())
    }

    fn cached(&mut self) -> Result<Ids, Diagnostic> {
        Ok(self.lists().1.clone())
    }

    fn entry(&mut self, bank: Bank, id: &str) -> Result<Value, Diagnostic> {
        let name = match bank {
            Bank::Mine => format!("mine/{id}"),
            Bank::Grains => format!("grains/{id}"),
            Bank::Pillar => {
                let cause = "masters do not send their cached pillars, which hold secrets; under `mine_masters`, \
                    target the mine by ids or grains";
                return Err(Diagnostic::new(cause).with_kind(ErrorKind::Unsupported));
            }
        };
        let data = self.newest(&name).map_or(Ok(Value::Null), |entry| entry.data.clone());
        data.map_err(|cause| {
            unavailable(format!("the mine cannot read {name}: {cause}; flush it on the master"))
        })
    }
}
