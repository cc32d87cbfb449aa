//! The error that a snapshot holds in place of a file whose writer has taken too long to close it.

use std::sync::Arc;

use crate::value::{Diagnostic, ErrorKind, FileName};

const STILL_OPEN: &str = "is still open for writing, so its content may be incomplete; end the process that \
    holds it, which `fuser -v` names, or rename a finished file into its place";

const NOT_SEEN_CLOSED: &str = "was written and not seen to be closed, so its content may be incomplete; let \
    its writer end, or save it again. With CAP_LEASE and a local file system, pillard can ask the kernel";

pub(super) fn error(file: &Arc<FileName>, is_known_to_be_open: bool) -> Diagnostic {
    Diagnostic::in_file(file, if is_known_to_be_open { STILL_OPEN } else { NOT_SEEN_CLOSED })
        .with_kind(ErrorKind::UnfinishedWrite)
}
