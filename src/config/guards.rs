//! Embeds the Python modules that pillard's scripts import. The scripts are not run from files, so the modules are
//! not in any either.

/// Puts a line before `script` that lets it `import pillard_guards`.
pub fn with_guards(script: &str) -> String {
    with_module("pillard_guards", include_str!("pillard_guards.py"), script)
}

/// Puts a line before `script` that lets it import `source` under `name`.
pub fn with_module(name: &str, source: &str, script: &str) -> String {
    // A JSON string is also a Python one.
    let source = serde_json::Value::from(source);
    format!(
        "import sys, types; sys.modules['{name}'] = types.ModuleType('{name}'); \
         exec(compile({source}, '<pillard>', 'exec'), vars(sys.modules['{name}']))\n{script}"
    )
}
