//! The `defaults` of an include.
//!
//! Salt hands the same lists and dicts to every file that one entry's `defaults` reach. So what one of those
//! files changes in place, the next one sees.

use std::cell::RefCell;
use std::sync::Arc;

use foldhash::HashMap;

use crate::value::{Diagnostic, Entry, ErrorKind, Map, Origin, Value};

/// Salt passes `defaults` as keyword arguments along with these, so a default cannot have one of these names.
const RESERVED: &str = "salt grains pillar opts proxy saltenv sls template renderers default blacklist whitelist \
    argline fileclient from_str input_data template_file tmplpath tmplsrc to_str _pillar_rend";

pub(super) struct Defaults {
    /// The variables, with the changes that included files have made so far.
    pub current: RefCell<Arc<Map>>,
    pub as_written: Arc<Map>,
    /// The including file's own keys and its `include` list, which are searched for YAML aliases.
    document: [Value; 2],
    origin: Option<Origin>,
}

impl Defaults {
    pub fn read(written: &Value, document: [Value; 2], origin: Option<&Origin>) -> Result<Self, String> {
        let mut variables =
            Map::clone(written.as_map().ok_or("`defaults` is not a mapping; write `name: value`")?);
        let is_allowed = |name: &str| RESERVED.split(' ').all(|reserved| reserved != name);
        if let Some(name) = variables.keys().find(|name| !name.as_str().is_some_and(is_allowed)) {
            return Err(format!("`{name}` cannot be a name in `defaults`; rename it"));
        }
        // Salt drops `env`, an old name for `saltenv`, and makes each key of `context` a variable.
        variables.remove("env");
        if let Some(Entry { value: Value::Map(context), .. }) = variables.remove("context") {
            variables.update(&context);
        }
        let as_written = Arc::new(variables);
        Ok(Self { current: RefCell::new(as_written.clone()), as_written, document, origin: origin.cloned() })
    }

    /// Refuses if an included file has changed a default that a YAML alias repeats. In Salt the change would show in
    /// all of the alias's places, and pillard does not imitate that.
    pub fn refuse_change_of_alias(&self) -> Result<(), Diagnostic> {
        let current = self.current.borrow();
        if Arc::ptr_eq(&current, &self.as_written) {
            return Ok(());
        }
        let mut occurrences = HashMap::default();
        for part in &self.document {
            for_each_container(part, &mut |address| *occurrences.entry(address).or_insert(0) += 1);
        }
        for (name, written) in self.as_written.iter() {
            let mut is_repeated = false;
            for_each_container(written, &mut |address| is_repeated |= occurrences.get(&address) > Some(&1));
            if is_repeated && !current.get(name).is_some_and(|now| now.is_identical(written)) {
                let cause = format!(
                    "an included file changes `{name}` of these `defaults`, which a YAML alias shares with another place; \
                     pillard does not support that, so write the value out"
                );
                return Err(Diagnostic::at(self.origin.as_ref(), cause).with_kind(ErrorKind::Unsupported));
            }
        }
        Ok(())
    }
}

/// Calls `visit` with the address of each list and mapping.
fn for_each_container(value: &Value, visit: &mut impl FnMut(usize)) {
    match value {
        Value::List(list) => {
            visit(Arc::as_ptr(list).addr());
            for item in &list.items {
                for_each_container(item, visit);
            }
        }
        Value::Map(map) => {
            visit(Arc::as_ptr(map).addr());
            for (_, inner) in map.iter() {
                for_each_container(inner, visit);
            }
        }
        _ => {}
    }
}
