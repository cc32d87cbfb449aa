//! Checks a finished pillar against the site's JSON Schemas, so that a bad value never reaches a state.
//!
//! A file `pillard-schemas.yaml` beside a top file maps compound targets to schemas. Each environment and each git
//! remote that a compile reads may have one, and every schema whose target matches applies to the whole pillar. The
//! files are read through [`Inputs`] like any others, so an edit of a schema counts from the next read.
//!
//! | Module | Its job |
//! |---|---|
//! | `rules` | Parses `pillard-schemas.yaml` |
//! | `document` | One schema as a file has it, with the line of each keyword |
//! | `schema` | Reads the files that a schema refers to, and builds its validator |
//! | `instance` | Lets the validator read a pillar without copying it, within the limits of a file |
//! | `violation` | Says what is wrong without showing the value |

mod document;
mod instance;
mod rules;
mod schema;
mod violation;

use std::sync::Arc;

use self::rules::Rules;
use self::schema::Schema;
use super::inputs::{Data, Inputs};
use super::matchers::Candidate;
use crate::limits;
use crate::value::{Diagnostic, ErrorKind, Map, Value};

pub const FILE_NAME: &str = "pillard-schemas.yaml";

/// Fails if the pillar breaks a schema, or if a schema that it needs cannot be used.
pub fn check(
    inputs: &Inputs,
    pillar: &Arc<Map>,
    warnings: &mut impl Extend<Diagnostic>,
) -> Result<(), Diagnostic> {
    let path = match inputs.settings().top_file.rsplit_once('/') {
        Some((folder, _)) => format!("{folder}/{FILE_NAME}").into(),
        None => std::borrow::Cow::Borrowed(FILE_NAME),
    };
    let remotes = inputs.of_git_remotes();
    for roots in [inputs].into_iter().chain(remotes.iter().map(AsRef::as_ref)) {
        for env in roots.top_file_envs() {
            let Some(file) = roots.file(env, &path)? else { continue };
            let rules = Rules::of(&file, inputs.settings())?;
            warnings.extend(rules.warnings.iter().cloned());
            for index in matching_rules(&rules, inputs, pillar)? {
                let schema = Schema::of(&file, &rules, index, |path| roots.file(env, path))?;
                warnings.extend(schema.warnings.iter().cloned());
                violation::check(&schema, &Value::Map(pillar.clone()))?;
            }
        }
    }
    Ok(())
}

/// The positions of the rules whose targets match. A target such as `I@role:web` looks at the finished pillar.
fn matching_rules(rules: &Rules, inputs: &Inputs, pillar: &Arc<Map>) -> Result<Vec<usize>, Diagnostic> {
    inputs.write(Data::Pillar, pillar.clone(), true);
    let mut minion = Candidate::new(inputs);
    let mut matching = Vec::new();
    for (index, rule) in rules.all.iter().enumerate() {
        let at_target = |cause| Diagnostic::at(Some(&rule.origin), cause).with_kind(ErrorKind::Target);
        limits::tick_job().map_err(|limit| at_target(limit.to_string()))?;
        let is_match = rule.target.matches_candidate(&mut minion, &mut |_| {}).map_err(at_target)?;
        inputs.with_trace(|trace| {
            trace.schema_targets.push((rule.origin.clone(), rule.text.clone(), is_match))
        });
        if is_match {
            matching.push(index);
        }
    }
    Ok(matching)
}
