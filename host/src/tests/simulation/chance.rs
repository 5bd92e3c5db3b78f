//! The choices that a seed makes.

use std::time::Duration;

use fastrand::Rng;

pub trait Chance {
    fn one_in(&mut self, count: u32) -> bool;
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T;
    fn millis(&mut self, range: std::ops::Range<u64>) -> Duration;
}

impl Chance for Rng {
    fn one_in(&mut self, count: u32) -> bool {
        self.u32(..count) == 0
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.usize(..choices.len())].clone()
    }

    fn millis(&mut self, range: std::ops::Range<u64>) -> Duration {
        Duration::from_millis(self.u64(range))
    }
}
