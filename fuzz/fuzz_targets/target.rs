//! Targets of each kind. The first line is the target, and the rest is `nodegroups`.
#![no_main]

use pillard::compiler::matchers::Target;

const MATCHERS: &str =
    "compound glob pcre list grain grain_pcre pillar pillar_pcre pillar_exact ipcidr nodegroup";

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (text, nodegroups) = pillard_fuzz::two_parts(input);
    let (nodegroups, minion) = (pillard_fuzz::mapping(nodegroups), pillard_fuzz::inputs());
    for matcher in MATCHERS.split(' ') {
        _ = Target::parse(text, matcher, &nodegroups).map(|target| target.matches(&minion));
    }
});
