//! Asks the routes that are for operators, and tries the next server if one is unavailable.

use std::time::Duration;

use reqwest::{Method, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Failure, Identity, Server, failure, send};

pub struct OperatorClient {
    /// The first is the one in use. The list is rotated when that fails.
    pub servers: Vec<Server>,
    pub identity: Identity,
}

impl OperatorClient {
    /// Gets the JSON of a route. Each server has `timeout` to answer.
    pub async fn get<T: DeserializeOwned>(
        &mut self,
        route: &str,
        query: &impl Serialize,
        timeout: Duration,
    ) -> Result<T, Failure> {
        let token = self.identity.token().map_err(Failure::Refused)?;
        let mut causes = Vec::new();
        for _ in 0..self.servers.len() {
            let server = &self.servers[0];
            let mut request = server.request(Method::GET, &[route]).query(query).timeout(timeout);
            if let Some(token) = &token {
                request = request.bearer_auth(token);
            }
            let get = async {
                let response = send(request).await?;
                if response.status() != StatusCode::OK {
                    return Err(failure(response).await);
                }
                serde_json::from_slice(&response.bytes().await?).map_err(|_| {
                    Failure::Unavailable("the answer is not pillard's; check --server and any proxy".into())
                })
            };
            match get.await {
                Ok(answer) => return Ok(answer),
                Err(Failure::Refused(cause)) => {
                    return Err(Failure::Refused(format!("{}: {cause}", server.address)));
                }
                Err(other) => causes.push(format!("{}: {other}", server.address)),
            }
            self.servers.rotate_left(1);
        }
        Err(Failure::Unavailable(causes.join(". ")))
    }
}
