//! The small languages inside filters, methods and functions. The first line is `a`, and the rest is `b`.
#![no_main]

use pillard::value::Map;

const EXPRESSIONS: &[&str] = &[
    "a.format(b, 1, -2.5, 10 ** 30, [b], x={'y': 1})",
    "('{:' ~ a ~ '}').format(b | load_yaml)",
    "a % (b | load_yaml)",
    "a % (b, 1, 2.5)",
    "a | strftime(b)",
    "b | load_yaml | json_query(a)",
    "b | regex_replace(a, b)",
    "b | load_yaml | traverse(a)",
    "b | load_yaml | xml",
    "b | load_yaml | pprint",
    "b | urlize | striptags ~ b | wordwrap(a | int(7)) ~ b | to_snake_case | to_camelcase",
    "[a | ipaddr(b), a | ipwrap, a | ip_host, [a] | filter_by_networks([b]), a | network_size]",
    "[a | int(base=b | int), a | float, a | to_num, a | is_hex, a | human_to_bytes]",
    "[a | base64_decode, a | gen_mac, a | mac_str_to_bytes]",
    "b.split('\\n') | mysql_to_dict(a)",
    "salt.grains.filter_by(b | load_yaml, a)",
    "salt.slsutil.deserialize(a, b)",
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choice, Ok(text))) = input.split_first().map(|(choice, rest)| (choice, str::from_utf8(rest)))
    else {
        return;
    };
    let ((a, b), expression) =
        (pillard_fuzz::two_parts(text), EXPRESSIONS[usize::from(choice) % EXPRESSIONS.len()]);
    let variables = Map::from_iter([("a", a.into()), ("b", b.into())]);
    pillard_fuzz::render(format!("result: {{{{ ({expression}) | string | json }}}}").as_bytes(), variables);
});
