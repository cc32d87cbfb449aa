//! Salt's matchers, which decide whether a target in a top file matches a given minion.
//!
//! A target is parsed into an [`Expression`] and then evaluated. `compound` parses `and`, `or` and `not`, `nodegroup`
//! expands `N@` names, `subdict` matches grains and the pillar, and `network` matches addresses. Evaluating reads
//! only the grains that decide the outcome, so that the pillar depends on no others. `on_master` evaluates a target
//! for the other minions, as the mine needs it.
//!
//! On many mistakes Salt matches nobody and says nothing. pillard matches nobody too, and lists them in
//! [`Target::mistakes`], which become warnings.

mod compound;
mod network;
mod nodegroup;
mod on_master;
mod subdict;

use self::network::Network;
pub use self::on_master::{CachedMinions, MasterMatch};
use self::subdict::{Comparison, SubdictPattern};
use super::inputs::{Data, Inputs};
use crate::limits;
use crate::pattern::glob;
use crate::pattern::regex::{Flags, Regex};
use crate::value::{Map, Text, Value};

const MAX_TARGET_BYTES: usize = 4 << 20;

/// The most delimiters in a grain or pillar target. Matching may recurse once for each, so this bounds the stack.
const MAX_STEPS: usize = 200;

/// A parsed target.
pub struct Target {
    expression: Expression,
    /// Mistakes that Salt passes over in silence, by matching nobody.
    pub mistakes: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum TargetError {
    /// Salt cannot use this target either.
    #[error("{0}")]
    Invalid(String),
    /// Salt may be able to match it, and pillard cannot.
    #[error("{0}")]
    Unsupported(String),
}

enum Expression {
    Nobody,
    Glob(Text),
    Regex(Regex),
    List(Text),
    Network(Network),
    Subdict(SubdictPattern),
    Not(Box<Expression>),
    All(Vec<Expression>),
    Any(Vec<Expression>),
}

impl Target {
    /// Parses a target. `matcher` is what a top file says after `match:`. It fails where Salt does, and for what
    /// pillard does not support.
    pub fn parse(text: &str, matcher: &str, nodegroups: &Map) -> Result<Self, TargetError> {
        Self::with_delimiter(text, matcher, ":", nodegroups)
    }

    pub fn with_delimiter(
        text: &str,
        matcher: &str,
        delimiter: &str,
        nodegroups: &Map,
    ) -> Result<Self, TargetError> {
        if text.len() > MAX_TARGET_BYTES {
            return Err(TargetError::Invalid("the target is longer than 4 MiB; split it".into()));
        }
        let mut parser = Parser { nodegroups, mistakes: Vec::new() };
        let expression = parser.single(matcher, text, delimiter)?;
        Ok(Self { expression, mistakes: parser.mistakes })
    }

    /// A nodegroup's own definition, as a target.
    pub fn of_nodegroup(name: &str, nodegroups: &Map) -> Result<Self, TargetError> {
        Self::parse(name, "nodegroup", nodegroups)
    }

    pub fn matches(&self, minion: &Inputs) -> Result<bool, String> {
        let candidate = Candidate { inputs: minion, id: minion.id(), is_in_template: false };
        limits::file(
            || self.expression.matches(&candidate),
            |limit| format!("matching the target fails: {limit}"),
        )
    }

    /// Matches as `salt['match.*']` does: against any id, and without the pillar that is being compiled.
    pub fn matches_in_template(&self, inputs: &Inputs, id: &str) -> Result<bool, String> {
        self.expression.matches(&Candidate { inputs, id, is_in_template: true })
    }

    pub fn reads_pillar(&self) -> bool {
        self.expression
            .has_term(&|term| matches!(term, Expression::Subdict(pattern) if pattern.data == Data::Pillar))
    }

    pub fn reads_id(&self) -> bool {
        self.expression.has_term(&|term| {
            matches!(term, Expression::Glob(_) | Expression::Regex(_) | Expression::List(_))
        })
    }
}

/// The minion that a target is tested against.
struct Candidate<'a> {
    inputs: &'a Inputs,
    id: &'a str,
    is_in_template: bool,
}

struct Parser<'a> {
    nodegroups: &'a Map,
    mistakes: Vec<String>,
}

impl Parser<'_> {
    /// Parses `text` as a target of one matcher.
    fn single(&mut self, matcher: &str, text: &str, delimiter: &str) -> Result<Expression, TargetError> {
        let subdict = |data, comparison| {
            SubdictPattern::new(data, text, delimiter, comparison).map(Expression::Subdict)
        };
        let parsed = match matcher {
            "grain" | "grain_pcre" | "pillar" | "pillar_pcre" | "pillar_exact"
                if text.len() > MAX_STEPS
                    && [delimiter, ":"].iter().any(|it| text.matches(it).nth(MAX_STEPS).is_some()) =>
            {
                return Err(TargetError::Invalid(format!(
                    "the target has more than {MAX_STEPS} steps, which no data is deep enough for; shorten it"
                )));
            }
            "compound" => return self.compound(text.split_whitespace().map(Text::from).collect()),
            "nodegroup" => {
                return self
                    .nodegroup_words(text)
                    .map_err(TargetError::Invalid)
                    .and_then(|words| self.nodegroup(words));
            }
            "pcre" => {
                let regex = Regex::new(text, Flags { anchored: true, ..Flags::default() });
                return regex.map(Expression::Regex).map_err(|error| TargetError::Invalid(error.to_string()));
            }
            "glob" => Ok(Expression::Glob(text.into())),
            "list" => Ok(Expression::List(text.into())),
            "ipcidr" => Network::parse(text).map(Expression::Network),
            "grain" => subdict(Data::Grains, Comparison::Glob),
            "grain_pcre" => subdict(Data::Grains, Comparison::Regex),
            "pillar" => subdict(Data::Pillar, Comparison::Glob),
            "pillar_pcre" => subdict(Data::Pillar, Comparison::Regex),
            "pillar_exact" => subdict(Data::Pillar, Comparison::Exact),
            _ => {
                return Err(TargetError::Unsupported(format!(
                    "pillard has no matcher `{matcher}`; use compound, glob, pcre, list, grain, grain_pcre, \
                     pillar, pillar_pcre, pillar_exact, ipcidr or nodegroup"
                )));
            }
        };
        Ok(parsed.unwrap_or_else(|mistake| self.nobody(mistake)))
    }

    fn nodegroup(&mut self, words: Vec<Text>) -> Result<Expression, TargetError> {
        if words.is_empty() { Ok(Expression::Nobody) } else { self.compound(words) }
    }

    /// Notes a mistake, and gives the expression that matches no minion.
    fn nobody(&mut self, mistake: String) -> Expression {
        self.mistakes.push(mistake);
        Expression::Nobody
    }
}

impl Expression {
    /// Stops as soon as the outcome is known, so that a grain which cannot matter does not become a dependency.
    fn matches(&self, minion: &Candidate) -> Result<bool, String> {
        let id = minion.id;
        Ok(match self {
            Self::Nobody => false,
            Self::Glob(pattern) => glob::matches(pattern, id),
            Self::Regex(regex) => regex.search(id, 0).map_err(|error| error.to_string())?.is_some(),
            Self::List(ids) => format!(",{ids},").contains(&format!(",{id},")),
            Self::Network(network) => {
                network.matches(minion.inputs.for_matching(Data::Grains, Some(network.grain())).as_ref())?
            }
            Self::Subdict(pattern) if minion.is_in_template && pattern.data == Data::Pillar => {
                pattern.matches_in(&Value::Map(minion.inputs.settings().matched_pillar.clone()))
            }
            Self::Subdict(pattern) => pattern.matches(minion.inputs),
            Self::Not(inner) => !inner.matches(minion)?,
            Self::All(parts) => {
                for part in parts {
                    if !part.matches(minion)? {
                        return Ok(false);
                    }
                }
                true
            }
            Self::Any(parts) => {
                for part in parts {
                    if part.matches(minion)? {
                        return Ok(true);
                    }
                }
                false
            }
        })
    }

    fn has_term(&self, is_wanted: &impl Fn(&Self) -> bool) -> bool {
        match self {
            Self::Not(inner) => inner.has_term(is_wanted),
            Self::All(parts) | Self::Any(parts) => parts.iter().any(|part| part.has_term(is_wanted)),
            term => is_wanted(term),
        }
    }
}
