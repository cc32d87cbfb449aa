//! External pillars. To add one, add an arm to [`find`].

use std::sync::Arc;

use super::Compilation;
use crate::config::{ExtPillar, Settings};
use crate::inputs::Inputs;
use crate::value::{Diagnostic, Map, Value, decode_text, yaml};

/// Gives the data of the entry at that place in `ext_pillar`.
type Fetch = fn(&mut Compilation, usize, &ExtPillar) -> Result<Value, Diagnostic>;

fn find(name: &str) -> Option<Fetch> {
    Some(match name {
        "cmd_yaml" => {
            |compilation, _, entry| cmd_yaml(compilation.inputs, entry).map_err(|cause| failed(entry, &cause))
        }
        "git" => |compilation, at, _| compilation.compile_git_remotes(at).map(Value::Map),
        _ => return None,
    })
}

/// The parts of the configuration that make every compile fail, since ignoring them would not be safe.
pub(super) fn unsupported(settings: &Settings) -> impl Iterator<Item = Diagnostic> {
    let missing = settings.ext_pillars.iter().filter(|entry| find(&entry.name).is_none());
    missing.map(not_supported).chain(settings.unsupported.iter().cloned())
}

fn not_supported(entry: &ExtPillar) -> Diagnostic {
    let cause = format!(
        "pillard does not support the ext_pillar `{}`; to do without its data, name it in `exclude_ext_pillar`",
        entry.name
    );
    Diagnostic::at(entry.origin.as_ref(), cause)
}

fn failed(entry: &ExtPillar, cause: &str) -> Diagnostic {
    Diagnostic::at(entry.origin.as_ref(), format!("the ext_pillar `{}` failed: {cause}", entry.name))
}

impl Compilation<'_> {
    pub(super) fn merge_external(&mut self, mut pillar: Arc<Map>) -> Result<Arc<Map>, Diagnostic> {
        for (at, entry) in self.settings.ext_pillars.iter().enumerate() {
            match find(&entry.name).ok_or_else(|| not_supported(entry))?(self, at, entry)? {
                empty if !empty.is_truthy() => {}
                Value::Map(data) => self.merge(&mut pillar, &data),
                other => {
                    return Err(failed(entry, &format!("it gave {}; make it give a mapping", other.kind())));
                }
            }
        }
        Ok(pillar)
    }
}

fn cmd_yaml(inputs: &Inputs, entry: &ExtPillar) -> Result<Value, String> {
    let command = match &entry.argument {
        Value::List(arguments) => arguments.items.first(),
        Value::Map(keywords) => keywords.field("command"),
        command => Some(command),
    };
    let command = command.and_then(Value::as_str).ok_or("it has no command; write `cmd_yaml: COMMAND`")?;
    // `%s` may stand inside quotes of either kind or none, so no way of quoting the id is right for all.
    let is_inert = |c: char| c.is_alphanumeric() || "._-@:+,".contains(c);
    if command.contains("%s") && (inputs.id().starts_with('-') || !inputs.id().chars().all(is_inert)) {
        return Err("a shell would read this minion's id as more than a word; use an id of letters, digits and `._-@:+,`".into());
    }
    let output = inputs.run_shell(&command.replace("%s", inputs.id()));
    let output = output.map_err(|why| {
        format!("its command {why}; run it by hand, and have it exit 0 and print `{{}}` when it has nothing")
    })?;
    let parsed = decode_text(&output).and_then(|text| yaml::load(text.trim_end(), &|_| entry.origin.clone()));
    parsed.map_err(|error| format!("line {} of its command's output: {}", error.line, error.cause))
}
