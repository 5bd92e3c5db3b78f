//! A token bucket, which makes its callers wait in the order they came.

use std::time::Duration;

use parking_lot::Mutex;
use podferry_pipeline::config::RateLimit;
use tokio::time::{Instant, sleep_until};
use tracing::Instrument;

pub(super) struct Throttle {
    interval: Duration,
    /// How far ahead of the steady rate a request may be.
    lead: Duration,
    /// When the next request would be due, if all had come at the steady rate.
    due: Mutex<Instant>,
}

impl Throttle {
    pub fn new(limit: RateLimit) -> Self {
        let interval = Duration::from_secs(1) / limit.per_second.get();
        Self { interval, lead: interval * (limit.burst.get() - 1), due: Mutex::new(Instant::now()) }
    }

    pub async fn turn(&self) {
        let now = Instant::now();
        let ahead = {
            let mut due = self.due.lock();
            let mine = now.max(*due);
            *due = mine + self.interval;
            mine - now
        };
        if ahead > self.lead {
            sleep_until(now + (ahead - self.lead)).instrument(tracing::trace_span!("rate limit")).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_passes_at_once_the_rest_at_the_rate_and_a_rest_earns_no_more_than_the_burst() {
        let limit = serde_json::from_str(r#"{"perSecond": 10, "burst": 3}"#).unwrap();
        let throttle = Throttle::new(limit);
        for _ in 0..2 {
            let (start, mut passed) = (Instant::now(), Vec::new());
            for _ in 0..5 {
                throttle.turn().await;
                passed.push(start.elapsed().as_millis());
            }
            assert_eq!(passed, [0, 0, 0, 100, 200]);
            tokio::time::sleep(Duration::from_secs(60)).await;
        }
    }
}
