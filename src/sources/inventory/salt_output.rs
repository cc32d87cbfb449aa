//! Recognises what Salt's commands print under a minion's id besides grains: that the minion did not return, and
//! the details of the job.

use crate::value::{Map, Value};

/// What `salt-call` prints in place of the minion's id.
pub(super) const LOCAL: &str = "local";

/// Every minion has these grains, and a site's own grain is unlikely to hold them.
const CORE_GRAINS: [&str; 6] = ["saltversion", "os", "os_family", "osfinger", "osrelease", "kernel"];

pub(super) fn has_core_grains(grains: &Map) -> bool {
    CORE_GRAINS.iter().any(|name| grains.field(name).is_some())
}

/// Whether the value is Salt's explicit report that it got no answer from the minion.
pub(super) fn says_no_return(value: &Value) -> bool {
    match value {
        Value::Str(text) => text.starts_with("Minion did not return"),
        // salt-ssh prints this for a host that it could not reach.
        Value::Map(map) => ["retcode", "stderr", "stdout"].iter().all(|name| map.field(name).is_some()),
        _ => false,
    }
}

/// Like [`says_no_return`], where `value` is known to stand under a minion's id. There, `false` means the same.
pub(super) fn is_no_return(value: &Value) -> bool {
    matches!(value, Value::Bool(false)) || says_no_return(value)
}

/// What the function returned, if `--metadata` or `--full-return` has put the job's details around it.
pub(super) fn without_job_details(answer: &Value) -> &Value {
    let job = answer.as_map().filter(|map| map.field("retcode").is_some() || map.field("jid").is_some());
    job.and_then(|job| job.field("return").or(job.field("ret"))).unwrap_or(answer)
}
