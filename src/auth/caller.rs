//! The roles, and what each may do.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::value::{MinionId, Text};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Its own pillar and grains.
    #[default]
    Minion,
    /// Any minion's pillar and grains.
    Master,
    /// Everything.
    Operator,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Caller {
    /// There are no tokens, and the connection comes from a user who is let in.
    Anyone,
    Proven {
        role: Role,
        name: Text,
        /// A minion's own tokens need none.
        token_id: Option<Text>,
    },
}

impl Caller {
    pub fn is_operator(&self) -> bool {
        matches!(self, Self::Anyone | Self::Proven { role: Role::Operator, .. })
    }

    pub fn may_act_for(&self, id: &MinionId) -> bool {
        match self {
            Self::Proven { role: Role::Minion, name, .. } => name == id.as_text(),
            Self::Proven { .. } | Self::Anyone => true,
        }
    }

    /// A master passes on what a minion asked for, and anyone may be a minion.
    pub fn may_choose_any_environment(&self) -> bool {
        matches!(self, Self::Proven { role: Role::Operator, .. })
    }

    pub fn token_id(&self) -> Option<&str> {
        match self {
            Self::Anyone => None,
            Self::Proven { token_id, .. } => token_id.as_deref(),
        }
    }
}

impl fmt::Display for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Anyone => f.write_str("anyone"),
            Self::Proven { role: Role::Minion, name, .. } => write!(f, "minion:{name}"),
            Self::Proven { role: Role::Master, name, .. } => write!(f, "master:{name}"),
            Self::Proven { role: Role::Operator, name, .. } => write!(f, "operator:{name}"),
        }
    }
}
