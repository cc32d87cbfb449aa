//! Embeds `pillard_guards.py`, the Python module that all of pillard's scripts import.

/// Puts a line before `script` that lets it `import pillard_guards`. The scripts are not run from files, so the
/// module is not in one either.
pub fn with_guards(script: &str) -> String {
    // A JSON string is also a Python one.
    let source = serde_json::Value::from(include_str!("pillard_guards.py"));
    format!(
        "import sys, types; sys.modules['pillard_guards'] = types.ModuleType('pillard_guards'); \
         exec(compile({source}, '<pillard>', 'exec'), vars(sys.modules['pillard_guards']))\n{script}"
    )
}
