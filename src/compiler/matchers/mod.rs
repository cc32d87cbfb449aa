//! Salt's matchers, which decide whether a target in a top file matches a given minion.
//!
//! A target is parsed into an [`Expression`] and then evaluated. `compound` parses `and`, `or` and `not`, `nodegroup`
//! expands `N@` names, `id` matches the id, `subdict` matches grains and the pillar, and `network` matches addresses.
//! Evaluating reads only the grains of the [`Candidate`] that decide the outcome, so that the pillar depends on no
//! others. `on_master` evaluates a target for the other minions, as the mine needs it.
//!
//! On many mistakes Salt matches nobody and says nothing. pillard matches nobody too, and lists them in
//! [`Target::mistakes`], which become warnings.

mod candidate;
mod compound;
mod id;
mod network;
mod nodegroup;
mod on_master;
mod subdict;

use itertools::Itertools;

pub use self::candidate::Candidate;
use self::candidate::Source;
use self::id::IdPattern;
use self::network::Network;
pub use self::on_master::{CachedMinions, MasterMatch};
use self::subdict::{Comparison, SubdictPattern};
use super::inputs::{CompileContext, Data, Inputs};
use crate::limits;
use crate::value::{Map, Text, Value};

const MAX_TARGET_BYTES: usize = 4 << 20;

/// The most delimiters in a grain or pillar target. Matching may recurse once for each, so this bounds the stack.
const MAX_DELIMITERS: usize = 200;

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
    Id(IdPattern),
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

    /// Parses a compound target that pillard's own user has written. Salt lets one with a mistake match nobody, and
    /// this fails with the mistake instead.
    pub fn parse_strictly(text: &str, nodegroups: &Map) -> Result<Self, String> {
        let target = Self::parse(text, "compound", nodegroups).map_err(|error| error.to_string())?;
        match target.mistakes.first() {
            Some(mistake) => Err(mistake.clone()),
            None => Ok(target),
        }
    }

    pub fn with_delimiter(
        text: &str,
        matcher: &str,
        delimiter: &str,
        nodegroups: &Map,
    ) -> Result<Self, TargetError> {
        if text.len() > MAX_TARGET_BYTES {
            return Err(TargetError::Invalid(format!(
                "the target is longer than {} MiB; split it",
                MAX_TARGET_BYTES >> 20
            )));
        }
        let mut parser = Parser { nodegroups, mistakes: Vec::new() };
        let expression = parser.single(matcher, text, delimiter)?;
        Ok(Self { expression, mistakes: parser.mistakes })
    }

    /// A nodegroup's own definition, as a target.
    pub fn of_nodegroup(name: &str, nodegroups: &Map) -> Result<Self, TargetError> {
        Self::parse(name, "nodegroup", nodegroups)
    }

    /// Matches a minion outside of a compile, for an operator who asks which minions are meant. A grain that is not
    /// known matches nothing. If the target reads the pillar and that is not known, the minion may be meant.
    pub fn may_match(&self, minion: CompileContext, pillar: Option<&Value>) -> Result<bool, String> {
        let inputs = Inputs::new(minion);
        match pillar.and_then(Value::as_map) {
            Some(pillar) => inputs.write(Data::Pillar, pillar.clone(), true),
            None if self.reads_pillar() => return Ok(true),
            None => {}
        }
        limits::job(|| self.matches(&inputs))
    }

    pub fn matches(&self, minion: &Inputs) -> Result<bool, String> {
        self.matches_candidate(&mut Candidate::new(minion), &mut |_| {})
    }

    /// `on_grain` is called with each of the target's [`grains`](Self::grains) that the outcome has depended on.
    pub fn matches_candidate(
        &self,
        minion: &mut Candidate,
        on_grain: &mut impl FnMut(&str),
    ) -> Result<bool, String> {
        limits::file(
            || self.expression.matches(minion, on_grain),
            |limit| format!("matching the target fails: {limit}"),
        )
    }

    /// Matches as `salt['match.*']` does: against any id, and without the pillar that is being compiled.
    pub fn matches_in_template(&self, inputs: &Inputs, id: &str) -> Result<bool, String> {
        self.expression.matches(&mut Candidate::with_id(inputs, id, true), &mut |_| {})
    }

    /// The grains that the target may read, other than the id. One that reads them all gives `*`.
    pub fn grains(&self) -> impl Iterator<Item = &str> {
        self.expression.terms().filter_map(|term| term.source()?.grain()).unique()
    }

    pub fn reads_pillar(&self) -> bool {
        self.expression.terms().filter_map(Expression::source).any(|source| source.data == Data::Pillar)
    }

    pub fn reads_id(&self) -> bool {
        self.expression.terms().any(|term| matches!(term, Expression::Id(_)))
    }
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
                if text.len() > MAX_DELIMITERS
                    && [delimiter, ":"].iter().any(|it| text.matches(it).nth(MAX_DELIMITERS).is_some()) =>
            {
                return Err(TargetError::Invalid(format!(
                    "the target has more than {MAX_DELIMITERS} delimiters, which no data is deep enough for; shorten it"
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
                let regex = IdPattern::regex(text);
                return regex.map(Expression::Id).map_err(|error| TargetError::Invalid(error.to_string()));
            }
            "glob" => Ok(Expression::Id(IdPattern::glob(text.into()))),
            "list" => Ok(Expression::Id(IdPattern::list(text))),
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
    fn matches(&self, minion: &mut Candidate, on_grain: &mut impl FnMut(&str)) -> Result<bool, String> {
        if let Some(grain) = self.source().and_then(Source::grain) {
            on_grain(grain);
        }
        Ok(match self {
            Self::Nobody => false,
            Self::Id(pattern) => pattern.matches(minion)?,
            Self::Network(network) => network.matches(minion.read(&network.source))?,
            Self::Subdict(pattern) if minion.is_in_template && pattern.source.data == Data::Pillar => {
                pattern.matches_in(&Value::Map(minion.inputs.settings().matched_pillar.clone()))
            }
            Self::Subdict(pattern) => pattern.matches(minion.read(&pattern.source)),
            Self::Not(inner) => !inner.matches(minion, on_grain)?,
            Self::All(parts) | Self::Any(parts) => {
                let decisive = matches!(self, Self::Any(_));
                for part in parts {
                    if part.matches(minion, on_grain)? == decisive {
                        return Ok(decisive);
                    }
                }
                !decisive
            }
        })
    }

    /// What a term reads besides the id.
    fn source(&self) -> Option<&Source> {
        match self {
            Self::Network(network) => Some(&network.source),
            Self::Subdict(pattern) => Some(&pattern.source),
            _ => None,
        }
    }

    fn terms(&self) -> Box<dyn Iterator<Item = &Self> + '_> {
        match self {
            Self::Not(inner) => inner.terms(),
            Self::All(parts) | Self::Any(parts) => Box::new(parts.iter().flat_map(Self::terms)),
            term => Box::new(std::iter::once(term)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::candidate::Found;
    use super::*;
    use crate::value::parsed;

    #[test]
    fn a_grain_matches_alike_with_and_without_its_haystack() {
        let grains = parsed(
            "{g: {Ab: [x, {k: Ab}, [1, ab]], 80: {'a.b': ~, 'a\\.b': true}, k: 'ab:k'}, l: [ab, {ab: k}], t: 'Ab:k', n: 1.0}",
        );
        let steps =
            Vec::from_iter(r"ab Ab k x * * a* [ab] 0 1 80 a.b a\.b true none 1.0 .* *'k'* (ab|x)".split(' '));
        let mut random = fastrand::Rng::with_seed(1);
        let mut matched = 0;
        for _ in 0..20_000 {
            let key = random.choice(["g", "g", "l", "t", "n"]).unwrap();
            let text = format!(
                "{key}:{}",
                (0..random.usize(1..4)).map(|_| random.choice(&steps).unwrap()).join(":")
            );
            let comparison = random.choice([Comparison::Glob, Comparison::Regex, Comparison::Exact]).unwrap();
            let Ok(pattern) = SubdictPattern::new(Data::Grains, &text, ":", comparison) else { continue };
            let found = Found::often_read(grains.as_map().unwrap().field(key).cloned());
            assert_eq!(pattern.matches(&found), pattern.matches_in(&grains), "{text}");
            matched += usize::from(pattern.matches(&found));
        }
        assert!(matched > 1000, "only {matched} matched");
    }
}
