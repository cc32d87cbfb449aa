//! The releases of Salt whose answers pillard can give, and all that differs between them.
//!
//! Other code asks a method here, and never compares releases itself. Each difference has a case in
//! `tests/conformance/releases.yaml`.

use std::fmt;

use super::keys::Keys;
use crate::value::Diagnostic;

/// A major release of Salt, at its newest patch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum SaltRelease {
    V3006 = 3006,
    V3007 = 3007,
    #[default]
    V3008 = 3008,
}

impl SaltRelease {
    pub const ALL: [Self; 3] = [Self::V3006, Self::V3007, Self::V3008];
    /// The supported releases, as text for messages.
    pub const SUPPORTED: &str = "3006, 3007 or 3008";

    pub fn from_major(major: u32) -> Option<Self> {
        Self::ALL.into_iter().find(|release| release.major() == major)
    }

    pub fn major(self) -> u32 {
        self as u32
    }

    /// The major release in a version as Salt writes it, such as `3006`, `3008.0rc1` or `3007.1+12.gabc`.
    pub fn major_in(version: &str) -> Option<u32> {
        let end = version.find(|it: char| !it.is_ascii_digit()).unwrap_or(version.len());
        let (major, rest) = version.split_at(end);
        let is_version = rest.is_empty() || [".", "+", "rc"].iter().any(|start| rest.starts_with(start));
        major.parse().ok().filter(|_| is_version)
    }

    /// Reads `salt_version`. YAML takes `3006.30` for a float, whose text still starts with the major release.
    pub(super) fn read(keys: Keys) -> Result<Self, Diagnostic> {
        let unsupported = || {
            let problem = format!(
                "is not a release that pillard supports; write {}, as `salt-master --version` shows it",
                Self::SUPPORTED
            );
            keys.error("salt_version", &problem)
        };
        match keys.text("salt_version").map_err(|_| unsupported())? {
            Some(version) => {
                Self::major_in(version.trim()).and_then(Self::from_major).ok_or_else(unsupported)
            }
            None => Ok(Self::default()),
        }
    }
}

/// What each release consists of. The scripts `tools/salt_defaults.py` and `tools/salt_names.py` write the files.
impl SaltRelease {
    /// The patch that pillard follows.
    pub fn full_version(self) -> &'static str {
        match self {
            Self::V3006 => "3006.30",
            Self::V3007 => "3007.17",
            Self::V3008 => "3008.7",
        }
    }

    /// The defaults of a master's options, as JSON.
    pub fn default_options(self) -> &'static str {
        match self {
            Self::V3006 => include_str!("releases/3006-defaults.json"),
            Self::V3007 => include_str!("releases/3007-defaults.json"),
            Self::V3008 => include_str!("releases/3008-defaults.json"),
        }
    }

    /// The names of its filters, functions, renderers and external pillars, as JSON.
    pub fn names(self) -> &'static str {
        match self {
            Self::V3006 => include_str!("releases/3006-names.json"),
            Self::V3007 => include_str!("releases/3007-names.json"),
            Self::V3008 => include_str!("releases/3008-names.json"),
        }
    }
}

/// The differences in which copy of `pillar`, `grains` and `opts` each part of a compile sees.
impl SaltRelease {
    /// Whether templates, functions, matchers and external pillars have one `pillar` and one `grains`, and that
    /// pillar becomes the result. Otherwise each has a copy from the start of the compile, so a template's changes
    /// reach only later templates, and the option `pillar` is no part of the result.
    pub fn shares_pillar_and_grains(self) -> bool {
        self >= Self::V3008
    }

    /// Whether, under `ext_pillar_first`, functions such as `pillar.get` see the external pillars, and a
    /// template's changes to `pillar` reach the result.
    pub fn gives_functions_the_external_pillar(self) -> bool {
        self >= Self::V3007
    }

    /// Whether, under `ext_pillar_first`, the SLS files get a new `opts` without the top file's changes.
    pub fn renews_opts_after_external_pillars(self) -> bool {
        self != Self::V3007
    }

    /// Whether, under `ext_pillar_first`, targets see the changes that the top file has made to `grains`.
    pub fn renews_matched_grains_after_external_pillars(self) -> bool {
        self != Self::V3007
    }

    /// Whether pillar targets look at the entries of `ext_pillar` when there is no pillar, so that `I@git:*` matches.
    pub fn matches_ext_pillar_entries(self) -> bool {
        self < Self::V3008
    }

    /// Whether `pillar_opts` gives the minion's grains along with the options.
    pub fn adds_grains_to_pillar_opts(self) -> bool {
        self >= Self::V3008
    }
}

/// The differences in filters, functions, variables, files and git.
impl SaltRelease {
    /// Whether a filter that pillard has came only with a later release.
    pub fn lacks_filter(self, name: &str) -> bool {
        self == Self::V3006 && matches!(name, "to_entries" | "from_entries")
    }

    /// Whether `regex_search` and `regex_match` give the match if the pattern has no group. Otherwise they give `()`.
    pub fn gives_match_without_groups(self) -> bool {
        self >= Self::V3007
    }

    /// Whether `path_join` drops a leading `..` from later parts, and takes their backslashes for slashes.
    pub fn confines_joined_paths(self) -> bool {
        self >= Self::V3008
    }

    /// Whether `is_text_file` is the opposite of `is_bin_file`. Otherwise each has a rule of its own.
    pub fn has_one_rule_for_binary_files(self) -> bool {
        self >= Self::V3007
    }

    /// Whether `pillar.item` takes `default=None` as not given, and so gives an empty text.
    pub fn ignores_none_as_item_default(self) -> bool {
        self >= Self::V3007
    }

    /// Whether `pillar.items` heeds `pillarenv` and `saltenv` when it is given keys.
    pub fn reads_items_in_other_environments(self) -> bool {
        self >= Self::V3007
    }

    /// Whether `tplfile`, `tpldir` and `slspath` are relative for an SLS name that ends in a dot. Otherwise they are
    /// absolute.
    pub fn ignores_last_dot_of_sls_name(self) -> bool {
        self >= Self::V3008
    }

    /// Whether `file_ignore_glob` and `file_ignore_regex` hide folders from SLS globs.
    pub fn ignores_folders_in_sls_globs(self) -> bool {
        self >= Self::V3008
    }

    /// Whether a git remote may name a commit in place of a branch or a tag.
    pub fn checks_out_commits(self) -> bool {
        self >= Self::V3008
    }
}

/// The differences in the master's cache, and in how the mine is read from it.
impl SaltRelease {
    /// Whether the cache has a folder for each kind of data, as in `mine/ID.p`. Otherwise it has one for each minion,
    /// as in `minions/ID/mine.p`.
    pub fn has_a_bank_for_each_kind(self) -> bool {
        self >= Self::V3008
    }

    /// Whether the master splits a glob at its commas into several globs.
    pub fn splits_globs_at_commas(self) -> bool {
        self >= Self::V3008
    }

    /// Whether a pattern of the option `mine_get` has to match the whole id, and not only its start.
    pub fn matches_whole_ids_in_mine_get(self) -> bool {
        self >= Self::V3008
    }
}

impl fmt::Display for SaltRelease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.major().fmt(f)
    }
}
