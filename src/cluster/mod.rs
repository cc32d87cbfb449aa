//! The Valkey client. It knows nothing of what is stored there, which is `service/replication`'s business.
//!
//! [`Valkey`] is a pool of connections. [`Rounds`] lets any number of reads share one poll of Valkey.

mod connections;
mod rounds;

pub use self::connections::{TIMEOUT, Valkey, ValkeyUnavailable};
pub use self::rounds::Rounds;
