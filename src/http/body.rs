//! Encodes answers, so that a client which does not read them ties up little memory.

use axum::body::Bytes;
use tokio::sync::OwnedSemaphorePermit;

use super::app::{App, Queue};
use super::format::Format;
use super::problem::Problem;
use crate::fleet::MinionId;
use crate::value::Value;

/// By [`Value::weight`], which is about eight times the size of typical JSON.
const SMALL_WEIGHT: usize = 256 << 10;

/// Keeps its minion's turn until the last byte is sent.
struct Large {
    bytes: Vec<u8>,
    _turn: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Large {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

pub async fn encode(app: &App, id: &MinionId, value: &Value, format: Format) -> Result<Bytes, Problem> {
    if value.weight(SMALL_WEIGHT) <= SMALL_WEIGHT {
        return format.encode(value).map(Bytes::from);
    }
    let (turn, value) = (app.turn_for_large_body(id).await, value.clone());
    let encode =
        move |_: &_| format.encode(&value).map(|bytes| Bytes::from_owner(Large { bytes, _turn: turn }));
    app.blocking(Queue::Minion(id.clone()), encode).await?
}
