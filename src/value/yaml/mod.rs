//! YAML 1.1 as Salt reads and writes it, on the parser that Salt itself uses.

mod dump;
mod libyaml;
mod load;
mod scalar;

pub use dump::{Layout, double_quoted, dump};
pub use load::{load, load_yamlex};
pub use scalar::{plain_text, resolve_plain};
