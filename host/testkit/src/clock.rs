//! The time of day by tokio's clock, so that it stands still and jumps with it.

use jiff::Timestamp;
use tokio::time::Instant;

#[derive(Clone, Copy)]
pub struct Clock {
    start: Instant,
    epoch: Timestamp,
}

impl Clock {
    const EPOCH: Timestamp = Timestamp::constant(1_800_000_000, 0);

    pub fn start() -> Self {
        Self::at(Self::EPOCH)
    }

    pub fn at(epoch: Timestamp) -> Self {
        Self { start: Instant::now(), epoch }
    }

    pub fn now(&self) -> Timestamp {
        self.epoch + self.start.elapsed()
    }
}
