//! Service account tokens that say whose they are and when they expire.

use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::time::Instant;

use crate::tests::harness::*;

/// Short, so that tokens are renewed within a history.
const LIFE_SECONDS: u64 = 100;

#[derive(Clone, Copy)]
pub struct Issuer {
    start: Instant,
}

impl Issuer {
    pub fn of(tenant: &Cluster) -> Self {
        let start = Instant::now();
        tenant.server.admit(move |call, request, _| {
            if call.is("create serviceaccounts/token") {
                let expiry = start.elapsed().as_secs() + LIFE_SECONDS;
                let token = format!("{} {expiry}", request["spec"]["boundObjectRef"]["uid"].text());
                request["spec"]["expirationSeconds"] = LIFE_SECONDS.into();
                request["status"]["token"] = token.into();
            }
            Ok(())
        });
        Self { start }
    }

    /// Whether a Secret holds a token of this pod that has not expired.
    pub fn accepts(&self, secret: &Value, pod: &Value) -> bool {
        secret["data"].fields().any(|(_, encoded)| {
            let token = String::from_utf8(BASE64_STANDARD.decode(encoded.text()).unwrap()).unwrap();
            let (uid, expiry) = token.split_once(' ').unwrap();
            uid == pod.uid() && self.start.elapsed().as_secs() < expiry.parse().unwrap()
        })
    }
}
