//! The time of day by tokio's clock, so that it stands still and jumps with it.

use jiff::Timestamp;
use tokio::time::Instant;

#[derive(Clone, Copy)]
pub struct Clock {
    start: Instant,
}

impl Clock {
    const EPOCH: Timestamp = Timestamp::constant(1_800_000_000, 0);

    pub fn start() -> Self {
        Self { start: Instant::now() }
    }

    pub fn now(&self) -> Timestamp {
        Self::EPOCH + self.start.elapsed()
    }
}
