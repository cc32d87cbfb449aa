//! An [`InputKey`] names something that a compile can read, and an [`InputValue`] is the answer to one.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

use crate::compiler::keys::PathQuery;
use crate::compiler::{LookedUp, LookupKey};
use crate::tree::{File, Kind, Listing};
use crate::value::{Diagnostic, ExactHash, Fingerprint, LARGE_MAP_KEYS, PerMap, Text, Value};

/// The dicts that templates, functions, matchers and external pillars can read. Salt gives some of those readers
/// copies of their own, which is why there are several of the grains, the options and the pillar.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Data {
    /// The variable `grains`.
    Grains,
    /// What `salt['grains.get']` sees: the grains, until Salt gives its functions a copy of their own.
    FunctionGrains,
    /// What matchers see in a release that gives them a copy of the grains.
    MatchedGrains,
    /// The variable `opts` of top files and SLS files.
    Options,
    /// What external pillars see: the minion's options, but with the master's id.
    ExternalOptions,
    /// What functions see: a copy of the minion's options, which a template's changes to `opts` do not reach.
    FunctionOptions,
    /// The variable `pillar`.
    Pillar,
    /// What `salt['pillar.get']` sees in a release that gives functions a copy of the pillar.
    FunctionPillar,
    /// The pillar so far, as an external pillar is given it.
    ExtPillarInput,
    /// What the `stack` external pillar has merged so far.
    Stack,
}

impl Data {
    fn contains_minion_id(self) -> bool {
        self.is_grains() || self.is_options()
    }

    pub fn is_grains(self) -> bool {
        matches!(self, Self::Grains | Self::FunctionGrains | Self::MatchedGrains)
    }

    pub fn is_options(self) -> bool {
        matches!(self, Self::Options | Self::ExternalOptions | Self::FunctionOptions)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum InputKey {
    /// The file at `path` in the first root of `env` that has it.
    File { env: Text, path: Text },
    /// The names of the SLS files in `env` that match a glob.
    SlsNames { env: Text, pattern: Text },
    /// One top-level key of a dict.
    Key(Data, Text),
    /// All the keys of a dict.
    Whole(Data),
    /// A path on this host, or in the git remote being compiled.
    Path(Text, PathQuery),
    /// The text of the site's custom Python modules.
    CustomModules,
    /// The files in gpg's key folder that decide what it can decrypt.
    GpgKeys,
    /// A key of a source that each read asks again.
    Lookup(Arc<LookupKey>),
    /// Every file of the site. It stands for the unknown rest of a compile that was deferred.
    AllFiles,
}

impl InputKey {
    /// Whether the answer holds the minion's id, so that no two minions get the same one.
    pub fn is_minion_specific(&self) -> bool {
        match self {
            Self::Key(data, name) => data.contains_minion_id() && (name == "id" || name == "minion_id"),
            Self::Whole(data) => data.contains_minion_id(),
            _ => false,
        }
    }
}

pub(super) enum InputValue {
    Absent,
    /// A grain that has not been reported. The compile goes on as if it were absent.
    Unknown,
    File(Arc<File>),
    Names(Vec<Text>),
    Kind(Kind),
    Listing(Arc<Listing>),
    Digest(Option<Fingerprint>),
    Value(Value),
    LookedUp(LookedUp),
    /// The known grains of a minion that may have more.
    Partial(Value),
    /// A value that holds the named grain, which could add lines to a file. Matchers may read it, and templates may
    /// not.
    MultilineGrain(Text, Value),
}

impl InputValue {
    /// The fingerprint of an answer. A compile reads many files, and each has one already.
    pub(super) fn fingerprint_of(answer: &Result<Self, Diagnostic>) -> Fingerprint {
        static OF_ABSENT: LazyLock<Fingerprint> = LazyLock::new(|| Fingerprint::of("absent"));
        match answer {
            Ok(Self::File(file)) => file.fingerprint,
            Ok(Self::Absent) => *OF_ABSENT,
            other => Fingerprint::of(other),
        }
    }

    pub(super) fn into_value(self) -> Option<Value> {
        match self {
            Self::Value(value) | Self::Partial(value) | Self::MultilineGrain(_, value) => Some(value),
            Self::LookedUp(answer) => Some(answer.value),
            _ => None,
        }
    }
}

impl Hash for InputValue {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::mem::discriminant(self).hash(state);
        match self {
            Self::Absent | Self::Unknown => {}
            Self::File(file) => file.hash(state),
            Self::Names(names) => names.hash(state),
            Self::Kind(kind) => kind.hash(state),
            Self::Listing(listing) => listing.fingerprint.hash(state),
            Self::Digest(digest) => digest.hash(state),
            Self::LookedUp(answer) => answer.fingerprint.hash(state),
            Self::Value(value) | Self::Partial(value) | Self::MultilineGrain(_, value) => {
                hash_answer(value, state)
            }
        }
    }
}

/// A key of the pillar or the stack may hold a map of all hosts, which is then hashed once for all minions.
fn hash_answer<H: Hasher>(value: &Value, state: &mut H) {
    static FINGERPRINTS: LazyLock<PerMap<Fingerprint>> = LazyLock::new(PerMap::default);
    match value {
        Value::Map(map) if map.len() >= LARGE_MAP_KEYS => {
            // No value's hash begins with this number, since each begins with that of its type.
            usize::MAX.hash(state);
            FINGERPRINTS.get_or_compute(map, || Fingerprint::of(ExactHash(value))).hash(state);
        }
        _ => ExactHash(value).hash(state),
    }
}
