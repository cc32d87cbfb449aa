//! Input that is exactly at a limit of `docs/reference/limits.md` is accepted, and one more is refused with a message
//! that has the page's number. The numbers are read from the page, so it cannot drift from the code.
//!
//! A limit that takes gigabytes or many seconds to reach is not tried here. `limits` has runaway input for some of
//! those.

use std::fs;
use std::io::Read;

use crate::support::{Run, Site, assert_mentions, repository};

pub struct Limit {
    value: usize,
    /// The number as the page and the messages write it, such as `4,300` or `64 MiB`.
    pub text: String,
}

/// The limit in the one row of the page that begins with `row`.
pub fn documented(row: &str) -> Limit {
    let page = fs::read_to_string(repository("docs/reference/limits.md")).unwrap();
    let rows: Vec<_> = page.lines().filter(|line| line.starts_with(&format!("| {row}"))).collect();
    assert_eq!(rows.len(), 1, "the page needs exactly one row that begins with {row:?}");
    let cell = rows[0].split('|').nth(2).unwrap();
    let mut words = cell.split_whitespace().map(|word| word.trim_end_matches([',', '.']));
    let number = words.next().unwrap();
    let count: usize = number.replace(',', "").parse().unwrap();
    let unit = words.next().unwrap_or_default();
    let factor = match unit {
        "KiB" => 1 << 10,
        "MiB" => 1 << 20,
        "million" => 1_000_000,
        _ => return Limit { value: count, text: number.into() },
    };
    Limit { value: count * factor, text: format!("{number} {unit}") }
}

/// Asserts the boundary of a row. `site_with` makes a site that has the given amount of what the row limits.
#[track_caller]
fn assert_boundary(row: &str, site_with: impl Fn(usize) -> Site) {
    let limit = documented(row);
    let start = |run: &Run| run.stderr.chars().take(500).collect::<String>();
    let sample = site_with(3).read("pillar/main.sls");
    let at_limit = site_with(limit.value).compile(&["web1"]);
    assert_eq!(at_limit.code, Some(0), "{row}, as in {sample}: {}", start(&at_limit));
    let past_limit = site_with(limit.value + 1).compile(&["web1"]);
    assert_eq!(past_limit.code, Some(1), "{row}, as in {sample}: {}", start(&past_limit));
    assert_mentions(&past_limit.stderr, &[&format!(" {}", limit.text)]);
}

fn nest(open: &str, middle: &str, close: &str, levels: usize) -> String {
    format!("{}{middle}{}", open.repeat(levels), close.repeat(levels))
}

/// A site whose SLS file only evaluates `expression`.
fn evaluating(expression: &str) -> Site {
    Site::with_sls(&format!("{{% do {expression} %}}"))
}

/// A site whose top file has `target` as its only target.
fn targeting(target: &str) -> Site {
    let site = Site::with_sls("a: 1");
    site.write("pillar/top.sls", format!("base:\n  ? '{target}'\n  : [main]"));
    site
}

/// Writes the files `f1` to `f{count}`. Each but the last holds `link`, in which `NEXT` is the name of the next one.
fn write_chain(site: &Site, path: &str, link: &str, last: &str, count: usize) {
    for n in 1..=count {
        let text = if n < count { link.replace("NEXT", &format!("f{}", n + 1)) } else { last.into() };
        site.write(&path.replace("NAME", &format!("f{n}")), text);
    }
}

const TEMPLATE_NESTING: &str = "Levels of tags, brackets and operators";

#[test]
fn each_bracket_and_operator_is_one_level() {
    for (open, middle, close) in [
        ("(", "1", ")"),
        ("(", "1", ",)"),
        ("[", "", "]"),
        ("[0, ", "zeros", "]"),
        ("{'k': ", "1", "}"),
        ("dict(k=", "1", ")"),
        ("zeros[", "0", "]"),
        ("1 | default(", "1", ")"),
        ("1 is eq(", "1", ")"),
        ("not ", "1", ""),
        ("- ", "1", ""),
        ("", "1", " + 1"),
        ("", "1", " ** 1"),
        ("", "1", " and 1"),
        ("", "1", " | abs"),
        ("", "1", " if 1"),
        ("0 if 0 else ", "1", ""),
        ("", "'a'", "[0]"),
        ("", "zeros", "[:]"),
        ("", "ring", ".next"),
    ] {
        // The tag around the expression is one of the levels.
        assert_boundary(TEMPLATE_NESTING, |levels| {
            let variables = "{% set zeros = [0] %}{% set ring = namespace() %}{% set ring.next = ring %}";
            Site::with_sls(&format!("{variables}{{% do {} %}}", nest(open, middle, close, levels - 1)))
        });
    }
    assert_boundary(TEMPLATE_NESTING, |levels| {
        Site::with_sls(&format!("a: {{{{ {} }}}}", nest("(", "1", ")", levels)))
    });
}

#[test]
fn a_chain_adds_to_the_levels_of_its_operands_and_not_to_those_beside_it() {
    let sum = |levels| nest("", "1", " + 1", levels);
    assert_boundary(TEMPLATE_NESTING, |levels| evaluating(&format!("({}) * 1", sum(levels - 3))));
    assert_boundary(TEMPLATE_NESTING, |levels| evaluating(&format!("[{0}, {0}]", sum(levels - 2))));
}

#[test]
fn each_tag_is_one_level() {
    for (open, close) in [
        ("{% if true %}", "{% endif %}"),
        ("{% for _ in 'x' %}", "{% endfor %}"),
        ("{% with %}", "{% endwith %}"),
        ("{% filter trim %}", "{% endfilter %}"),
        ("{% set x %}", "{% endset %}"),
        ("{% macro m() %}", "{% endmacro %}"),
    ] {
        assert_boundary(TEMPLATE_NESTING, |levels| Site::with_sls(&nest(open, "a: {{ 1 }}", close, levels)));
    }
}

#[test]
fn each_call_import_and_nested_value_is_one_level_of_a_render() {
    const ROW: &str = "Levels of macro calls";
    let nested_list = "{% set n = namespace(x=0, y=0) %}\
        {% for _ in range(LEVELS) %}{% set n.x = [n.x] %}{% set n.y = [n.y] %}{% endfor %}";
    for sls in [
        "{% macro m(n) %}{% if n > 1 %}{{ m(n - 1) }}{% endif %}{% endmacro %}{{ m(LEVELS) }}".into(),
        "{% for n in [LEVELS] recursive %}{% if n %}{{ loop([n - 1]) }}{% endif %}{% endfor %}".into(),
        format!("{nested_list}{{% do n.x | string %}}"),
        format!("{nested_list}{{% do n.x == n.y %}}"),
        format!("{nested_list}{{% do n.x | pprint %}}"),
        format!("{nested_list}{{% do n.x | json_decode_list %}}"),
        format!("{nested_list}{{% do salt['defaults.deepcopy'](n.x) %}}"),
    ] {
        assert_boundary(ROW, |levels| Site::with_sls(&sls.replace("LEVELS", &levels.to_string())));
    }
    for (row, link) in [
        (ROW, "{% import 'NEXT' as next %}"),
        (ROW, "{% include 'NEXT' %}"),
        ("Levels of `extends`", "{% extends 'NEXT' %}"),
    ] {
        assert_boundary(row, |levels| {
            let site = Site::with_sls(&link.replace("NEXT", "f1"));
            write_chain(&site, "pillar/NAME", link, "", levels);
            site
        });
    }
}

#[test]
fn what_a_template_builds() {
    for (row, expression) in [
        ("Size of a string", "'x' * COUNT"),
        ("Items in a list", "[0] * COUNT"),
        ("Numbers in a `range`", "range(COUNT)"),
        ("Bits of an integer", "2 ** (COUNT - 1)"),
        ("Size of a regular expression", "'a' | regex_search('(?#' ~ 'x' * (COUNT - 4) ~ ')')"),
        ("Size of a `json_query`", "{} | json_query('x' * COUNT)"),
        ("Size of an indent", "[1] | json(indent=COUNT)"),
        ("Size of a TOML file", "salt.slsutil.deserialize('toml', '#' * COUNT)"),
    ] {
        assert_boundary(row, |count| evaluating(&expression.replace("COUNT", &count.to_string())));
    }
}

#[test]
fn nested_data() {
    let formats: [fn(usize) -> String; 6] = [
        |levels| nest("{k: ", "1", "}", levels),
        |levels| format!("k:\n{}x", "- ".repeat(levels - 1)),
        |levels| format!("a: &a {}\nb: [*a]", nest("[", "", "]", levels - 2)),
        |levels| format!("#!json\n{}", nest("{\"k\": ", "1", "}", levels)),
        |levels| format!("{{% do {} | json %}}", nest("[", "1", "]", levels)),
        |levels| {
            let inner = nest("{a.b.c.d = ", "1", "}", (levels - 1) / 4);
            format!("#!toml\nk = {}", nest("[", &inner, "]", (levels - 1) % 4))
        },
    ];
    for sls in formats {
        assert_boundary("Levels of nested lists", |levels| Site::with_sls(&sls(levels)));
    }
    assert_boundary("Levels of nested lists", |levels| {
        let site = Site::with_sls(&format!("include: [inner: {{key: '{}k'}}]", "k:".repeat(levels - 2)));
        site.write("pillar/inner.sls", "a: 1");
        site
    });
}

#[test]
fn the_digits_of_an_integer() {
    for sls in ["a: DIGITS", "a: -1_DIGITS", "#!json\n{\"a\": -DIGITS}", "a: {{ 1_DIGITS }}"] {
        assert_boundary("Digits of an integer", |digits| {
            Site::with_sls(&sls.replace("DIGITS", &"9".repeat(digits - sls.matches('1').count())))
        });
    }
}

#[test]
fn chains_of_files() {
    assert_boundary("Levels of `include`", |levels| {
        let site = Site::with_sls("include: [f1]");
        write_chain(&site, "pillar/NAME.sls", "include: [NEXT]", "include: []", levels);
        site
    });
    assert_boundary("Configuration files in one chain", |files| {
        let site = Site::with_sls("a: 1").configure("include: f1");
        write_chain(&site, "NAME", "include: NEXT", "a: 1", files - 1);
        site
    });
}

#[test]
fn directories_on_disk_and_in_git() {
    let with_deep_file = |levels: usize| {
        let site = Site::with_sls(&format!("include: [{}init]", "d.".repeat(levels)));
        site.write(&format!("pillar/{}init.sls", "d/".repeat(levels)), "a: 1");
        site
    };
    assert_boundary("Levels of directories below a root", with_deep_file);
    assert_boundary("Levels of directories below a root", |levels| {
        let site = with_deep_file(levels);
        site.git("pillar", &["init", "--initial-branch", "master"]);
        site.git("pillar", &["add", "--all"]);
        site.git("pillar", &["commit", "--message", "first"]);
        site.write_rooted(
            "master.yaml",
            "pillar_roots: {}\next_pillar: [git: ['master file://@ROOT@/pillar']]",
        );
        site
    });
    assert_boundary("Levels of directories below a minion's", |levels| {
        let site = Site::with_sls("a: 1").configure("ext_pillar: [file_tree: {root_dir: '@ROOT@/tree'}]");
        site.write(&format!("tree/hosts/web1/{}key", "d/".repeat(levels)), "value");
        site
    });
}

#[test]
fn targets() {
    assert_boundary("Delimiters in a grain", |count| targeting(&format!("I@{}x", "k:".repeat(count))));
    assert_boundary("Levels of nodegroups", |levels| {
        let groups: String = (1..levels).map(|n| format!("g{n}: N@g{}, ", n + 1)).collect();
        targeting("N@g1").configure(&format!("nodegroups: {{{groups}g{levels}: web1}}"))
    });

    let limit = documented("Levels of brackets in a compound target");
    let compile = |levels| targeting(&nest("( ", "web1", " )", levels)).compile(&["web1"]);
    assert_eq!(compile(limit.value).json()["a"], 1);
    let too_deep = compile(limit.value + 1);
    assert!(too_deep.json()["a"].is_null());
    assert_mentions(&too_deep.stderr, &[&format!("more than {} deep", limit.text)]);
}

#[test]
fn the_files_that_a_schema_refers_to() {
    assert_boundary("Other files that a", |files| {
        let site = Site::with_sls("a: 1");
        let references: String = (0..files).map(|n| format!("$ref: s{n}.yaml, ")).collect();
        site.write("pillar/pillard-schemas.yaml", format!("'*': {{allOf: [{references}]}}"));
        (0..files).for_each(|n| site.write(&format!("pillar/s{n}.yaml"), "type: object"));
        site
    });
}

#[test]
fn the_size_of_a_file() {
    assert_boundary("Size of a file in a root", |bytes| {
        let site = evaluating("salt['file.read']('@ROOT@/large', binary=true)");
        // The file is sparse, so it takes no time to write.
        fs::File::create(site.path("large")).unwrap().set_len(bytes as u64).unwrap();
        site
    });
}

#[test]
fn requests() {
    let site = Site::with_sls("a: 1");
    let server = site.serve();

    let limit = documented("Size of a grains report");
    let report = |bytes: usize| server.report("web1", &format!("{{}}{}", " ".repeat(bytes - 2)));
    assert_eq!(report(limit.value).status, 204);
    assert_mentions(&report(limit.value + 1).problem(413, "too-large").to_string(), &[&limit.text]);

    for (row, path) in
        [("The `wait`", "/minions/web1/pillar?wait="), ("Minions in one page", "/minions?limit=")]
    {
        let limit = documented(row).value;
        assert_eq!(server.get(&format!("{path}{limit}")).status, 200, "{row}");
        let problem = server.get(&format!("{path}{}", limit + 1)).problem(400, "bad-request");
        assert_mentions(&problem.to_string(), &[&limit.to_string()]);
    }

    let status_with = |headers: String| {
        let mut status_line = [0; 12];
        server.send(&format!("{START}{headers}\r\n")).read_exact(&mut status_line).unwrap();
        String::from_utf8_lossy(&status_line[9..]).into_owned()
    };
    const START: &str = "GET /healthz HTTP/1.1\r\n";
    let headers = documented("Headers in a request").value;
    assert_eq!([headers, headers + 1].map(|count| status_with("a: b\r\n".repeat(count))), ["200", "431"]);
    let bytes = documented("Size of the request line").value;
    let padded = |bytes: usize| format!("a: {}\r\n", "x".repeat(bytes - START.len() - "a: \r\n\r\n".len()));
    assert_eq!([bytes, bytes + 1].map(|bytes| status_with(padded(bytes))), ["200", "431"]);
}
