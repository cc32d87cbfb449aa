//! Who is making a request, and what each role may do.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::value::{MinionId, Text};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// May read its own pillar and report its own grains.
    #[default]
    Minion,
    /// May do the same for any minion.
    Master,
    /// May do everything.
    Operator,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Caller {
    /// Tokens are not in use, and the connection comes from a user who is allowed in.
    Anyone,
    /// The request has a valid token.
    Authenticated {
        role: Role,
        name: Text,
        /// The id by which the token can be revoked. A token that a minion signs itself need not have one.
        token_id: Option<Text>,
    },
}

impl Caller {
    pub fn is_operator(&self) -> bool {
        matches!(self, Self::Anyone | Self::Authenticated { role: Role::Operator, .. })
    }

    pub fn is_minion(&self) -> bool {
        matches!(self, Self::Authenticated { role: Role::Minion, .. })
    }

    pub fn may_act_for(&self, id: &MinionId) -> bool {
        match self {
            Self::Authenticated { role: Role::Minion, name, .. } => name == id.as_text(),
            Self::Authenticated { .. } | Self::Anyone => true,
        }
    }

    /// Only an operator with a token may. A master passes on what a minion has asked for, and a caller without a
    /// token could be a minion.
    pub fn may_choose_any_environment(&self) -> bool {
        matches!(self, Self::Authenticated { role: Role::Operator, .. })
    }

    pub fn token_id(&self) -> Option<&str> {
        match self {
            Self::Anyone => None,
            Self::Authenticated { token_id, .. } => token_id.as_deref(),
        }
    }
}

impl fmt::Display for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Anyone => f.write_str("anyone"),
            Self::Authenticated { role: Role::Minion, name, .. } => write!(f, "minion:{name}"),
            Self::Authenticated { role: Role::Master, name, .. } => write!(f, "master:{name}"),
            Self::Authenticated { role: Role::Operator, name, .. } => write!(f, "operator:{name}"),
        }
    }
}
