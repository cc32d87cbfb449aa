//! Keeps two rules of `docs/design/architecture.md`: imports point down, and `compiler/` and `jinja/` do no I/O.
//!
//! The source is parsed, and each path in it is resolved to an absolute one, so no way of spelling an import gets
//! past. Methods such as `Path::exists` are called without a path, so clippy checks those; see `clippy.toml`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};

/// A module may import only from those after it.
const TOP_DOWN: &str = "cli http client auth inspect service sources cluster compiler jinja config tree process \
    private_files log_throttle value pattern cache limits scheduler";

const PURE_MODULES: [&str; 2] = ["compiler", "jinja"];

/// All that the pure modules may use of the standard library. Addresses and paths are only data.
const PURE_STD: &str = "any array borrow cell char cmp collections convert error fmt hash iter mem num ops option panic ptr rc \
    result slice str string vec sync::Arc sync::LazyLock sync::OnceLock sync::Weak sync::atomic time::Duration path::Path path::PathBuf \
    net::IpAddr net::Ipv4Addr net::Ipv6Addr net::SocketAddr";

/// The dependencies that they may use. Any other might do I/O.
const PURE_CRATES: &str = "base64 blake2 fancy_regex foldhash form_urlencoded hex hmac html_escape http indexmap ipnet \
    itertools itoa jiff jmespath jsonschema md5 memchr num_bigint num_integer num_traits percent_encoding rand_mt regex serde \
    serde_json sha1 sha2 sha3 smallvec smol_str stacker thiserror toml unicode_general_category uuid";

/// pillard's own modules below them that do I/O.
const IMPURE_OWN: &str = "process private_files log_throttle scheduler config::privilege config::host_name \
    config::hide_own_variables";

/// Collects the absolute paths that one file names.
struct Paths {
    module: Vec<String>,
    found: BTreeSet<String>,
}

impl Paths {
    fn of(source: &str, module: &[&str]) -> BTreeSet<String> {
        let module = ["crate"].iter().chain(module).map(ToString::to_string).collect();
        let mut paths = Self { module, found: BTreeSet::new() };
        paths.visit_file(&syn::parse_file(source).unwrap());
        paths.found
    }

    fn add(&mut self, segments: &[String]) {
        let is_relative = segments.first().is_some_and(|first| first == "self" || first == "super");
        let mut path = if is_relative { self.module.clone() } else { Vec::new() };
        for segment in segments {
            match segment.as_str() {
                "self" => {}
                "super" => _ = path.pop(),
                name => path.push(name.trim_start_matches("r#").to_owned()),
            }
        }
        self.found.insert(path.join("::"));
    }

    fn add_use(&mut self, prefix: &[String], tree: &syn::UseTree) {
        let with = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
        match tree {
            syn::UseTree::Path(path) => self.add_use(&with(&path.ident), &path.tree),
            syn::UseTree::Name(name) => self.add(&with(&name.ident)),
            syn::UseTree::Rename(rename) => self.add(&with(&rename.ident)),
            syn::UseTree::Glob(_) => self.add(prefix),
            syn::UseTree::Group(group) => group.items.iter().for_each(|item| self.add_use(prefix, item)),
        }
    }

    /// A macro's arguments are not parsed, so its paths are found as names joined by `::`.
    fn add_tokens(&mut self, tokens: TokenStream) {
        let mut segments = Vec::new();
        let mut colons = 0;
        for token in tokens.into_iter().map(Some).chain([None]) {
            if matches!(&token, Some(TokenTree::Punct(punct)) if punct.as_char() == ':') {
                colons += 1;
                continue;
            }
            let continues_path = colons == 2 && matches!(token, Some(TokenTree::Ident(_)));
            if !continues_path {
                let path = std::mem::take(&mut segments);
                if path.len() > 1 {
                    self.add(&path);
                }
            }
            colons = 0;
            match token {
                Some(TokenTree::Ident(name)) => segments.push(name.to_string()),
                Some(TokenTree::Group(group)) => self.add_tokens(group.stream()),
                _ => {}
            }
        }
    }
}

/// Tests may use what they like.
fn is_for_tests(attributes: &[syn::Attribute]) -> bool {
    let is_cfg_test = |list: &syn::MetaList| list.path.is_ident("cfg") && list.tokens.to_string() == "test";
    attributes.iter().any(|it| it.path().is_ident("test") || it.meta.require_list().is_ok_and(is_cfg_test))
}

impl Visit<'_> for Paths {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_use(&[], &item.tree);
    }

    fn visit_item_extern_crate(&mut self, item: &syn::ItemExternCrate) {
        self.found.insert(if item.ident == "self" { "crate".into() } else { item.ident.to_string() });
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        assert!(
            !item.attrs.iter().any(|it| it.path().is_ident("path")),
            "`#[path]` would hide a module's place"
        );
        if !is_for_tests(&item.attrs) {
            self.module.push(item.ident.to_string());
            visit::visit_item_mod(self, item);
            self.module.pop();
        }
    }

    fn visit_item_fn(&mut self, item: &syn::ItemFn) {
        if !is_for_tests(&item.attrs) {
            visit::visit_item_fn(self, item);
        }
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.add(&Vec::from_iter(path.segments.iter().map(|segment| segment.ident.to_string())));
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.add_tokens(call.tokens.clone());
    }
}

fn is_within(path: &str, parent: &str) -> bool {
    path.strip_prefix(parent).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
}

/// Whether `module` may name this path. A name for the whole crate could reach anything, so that is refused too.
fn points_down(module: &str, path: &str) -> bool {
    let allowed = TOP_DOWN.split_whitespace().skip_while(|name| *name != module);
    !is_within(path, "crate") || allowed.map(|name| format!("crate::{name}")).any(|it| is_within(path, &it))
}

fn is_pure(path: &str, dependencies: &[String]) -> bool {
    let is_among = |prefix: &str, names: &str| {
        names.split_whitespace().any(|it| is_within(path, &format!("{prefix}{it}")))
    };
    match path.split("::").next().unwrap_or_default() {
        "std" => is_among("std::", PURE_STD),
        // With a name for all of `config`, its impure parts could be reached without being named from the crate.
        "crate" => path != "crate::config" && !is_among("crate::", IMPURE_OWN),
        first => !dependencies.iter().any(|name| name == first) || is_among("", PURE_CRATES),
    }
}

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn dependencies() -> Vec<String> {
    let manifest = fs::read_to_string(repository().join("Cargo.toml")).unwrap();
    let section = manifest.lines().skip_while(|line| *line != "[dependencies]").skip(1);
    section.map_while(|line| line.split_once(" = ")).map(|(name, _)| name.replace('-', "_")).collect()
}

fn rust_files_in(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| rust_files_in(entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().is_some_and(|it| it == "rs").then_some(path)),
    }
}

/// Each file below `src/`, with its top-level module and a path that it names.
fn all_paths() -> Vec<(PathBuf, String, String)> {
    let src = repository().join("src");
    let mut all = Vec::new();
    for file in rust_files_in(src.clone()) {
        let below = file.strip_prefix(&src).unwrap().with_extension("");
        let module: Vec<_> =
            below.iter().map(|name| name.to_str().unwrap()).filter(|name| *name != "mod").collect();
        // The first two are the crate's roots, and the others are compiled only for tests.
        if !["lib", "main", "generated_docs", "support_list"].contains(module.last().unwrap()) {
            let paths = Paths::of(&fs::read_to_string(&file).unwrap(), &module);
            all.extend(paths.into_iter().map(|path| (below.clone(), module[0].to_owned(), path)));
        }
    }
    all
}

#[test]
fn no_module_imports_one_above_it() {
    let paths = all_paths();
    let modules: BTreeSet<_> = paths.iter().map(|(_, module, _)| module.as_str()).collect();
    assert_eq!(modules, TOP_DOWN.split_whitespace().collect(), "each module needs a place in the order");
    let upwards: Vec<_> = paths.iter().filter(|(_, module, path)| !points_down(module, path)).collect();
    assert!(upwards.is_empty(), "{upwards:#?}");
}

#[test]
fn the_compiler_and_jinja_use_nothing_that_does_io() {
    let dependencies = dependencies();
    let mut impure = all_paths();
    impure
        .retain(|(_, module, path)| PURE_MODULES.contains(&module.as_str()) && !is_pure(path, &dependencies));
    assert!(impure.is_empty(), "{impure:#?}");
}

#[test]
fn no_spelling_of_an_import_gets_past() {
    let paths = |source| Paths::of(source, &["compiler", "inputs"]);
    for upwards in [
        "use crate::sources::Snapshot;",
        "use crate::{value::Value, {sources::{git as other}}};",
        "use super::super::sources::*;",
        "use crate as root;",
        "use super::super::*;",
        "extern crate self as root;",
        "mod inner { use super::super::super::service::Service; }",
        "fn f() { let _ = crate::r#sources::Sources::new; }",
        "fn f() -> Vec<crate::service::Pillar> { todo!() }",
        r#"fn f() { println!("{}", (crate::http::openapi(), 1).1); }"#,
    ] {
        assert!(!paths(upwards).iter().all(|path| points_down("compiler", path)), "{upwards}");
    }
    for impure in [
        "use std::{fmt, fs as data};",
        "use std as library;",
        "use std::net;",
        "use ::tokio::sync::Notify;",
        "use crate::config::{privilege};",
        "fn f() { assert!(std::time::Instant::now() > start); }",
        "fn f() { crate::process::run(command, options); }",
    ] {
        assert!(!paths(impure).iter().all(|path| is_pure(path, &dependencies())), "{impure}");
    }
    let harmless = paths("use super::super::value::Value; use std::net::IpAddr; fn f() { Value::Null; }");
    assert!(harmless.iter().all(|path| points_down("compiler", path) && is_pure(path, &dependencies())));
}
