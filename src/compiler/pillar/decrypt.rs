//! The last step of a compile passes each key that the option `decrypt_pillar` lists through a renderer such as
//! `gpg`.

use std::sync::Arc;

use super::Compilation;
use crate::compiler::render::apply_renderer;
use crate::value::{Diagnostic, Entry, ErrorKind, Map, Value};

impl Compilation<'_> {
    pub(super) fn decrypt_keys(&mut self, mut pillar: Arc<Map>) -> Result<Arc<Map>, Diagnostic> {
        let options = &self.settings.decryption;
        let (file, line) = options.origin.as_ref().map(|origin| (&origin.file, origin.line)).unzip();
        for (path, renderer) in &options.keys {
            let Some(entry) = entry_at(&mut pillar, path.split(&options.delimiter)) else { continue };
            if !options.allowed_renderers.is_empty() && !options.allowed_renderers.contains(renderer) {
                let cause =
                    format!("`{renderer}` may not decrypt `{path}`; add it to `decrypt_pillar_renderers`");
                return Err(Diagnostic::at(options.origin.as_ref(), cause).with_kind(ErrorKind::Config));
            }
            let (plain, recording) =
                self.inputs.recording(file, line, || apply_renderer(self.inputs, renderer, &entry.value));
            self.warnings.extend(recording.warnings);
            entry.value =
                plain.map_err(|error| error.or_at(entry.origin.as_ref()).or_at(options.origin.as_ref()))?;
        }
        Ok(pillar)
    }
}

/// The entry at a key path, unless it is absent or null. Only mappings are entered, and only by keys that are text.
fn entry_at<'a, 'p>(
    map: &'a mut Arc<Map>,
    mut steps: impl Iterator<Item = &'p str>,
) -> Option<&'a mut Entry> {
    let first = Arc::make_mut(map).entry_mut(steps.next()?)?;
    let found = steps.try_fold(first, |entry, step| match &mut entry.value {
        Value::Map(inner) => Arc::make_mut(inner).entry_mut(step),
        _ => None,
    });
    found.filter(|entry| entry.value != Value::Null)
}
