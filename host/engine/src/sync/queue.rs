//! A work queue that holds each key once, and never hands one key to two workers.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::time::Duration;

use parking_lot::Mutex;
use podferry_model::Key;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

/// Under constant fresh work, bulk work still gets one turn in this many.
const BULK_TURN: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    /// Somebody is waiting for this.
    Fresh,
    /// Going over what already exists.
    Bulk,
}

#[derive(Default)]
pub struct Queue {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    /// A key that moved to the fresh lane is left behind in the other, and passed over there.
    lanes: [VecDeque<Key>; 2],
    wanted: HashMap<Key, Lane>,
    running: HashSet<Key>,
    timers: BTreeSet<(Instant, Key)>,
    due: HashMap<Key, Instant>,
    /// Keys that count as running until then.
    resting: BTreeSet<(Instant, Key)>,
    /// How many in a row, and the last.
    failures: HashMap<Key, (u32, String)>,
    turn: u32,
}

impl Queue {
    pub fn add(&self, key: &Key, lane: Lane) {
        self.state.lock().add(key, lane);
        self.changed.notify_one();
    }

    /// Only the earliest timer of a key is kept, and none outlives the key's next turn.
    pub fn add_after(&self, key: &Key, delay: Duration) {
        let mut state = self.state.lock();
        let at = Instant::now() + delay;
        if state.due.get(key).is_none_or(|due| at < *due) {
            state.cancel_timer(key);
            state.due.insert(key.clone(), at);
            state.timers.insert((at, key.clone()));
            self.changed.notify_one();
        }
    }

    /// Waits for a key, which is the caller's until `finish`. There is one caller at a time.
    pub async fn next(&self) -> Key {
        loop {
            let deadline = {
                let mut state = self.state.lock();
                if let Some(key) = state.take(Instant::now()) {
                    return key;
                }
                [&state.timers, &state.resting].into_iter().filter_map(|times| Some(times.first()?.0)).min()
            };
            match deadline {
                Some(deadline) => drop(timeout_at(deadline, self.changed.notified()).await),
                None => self.changed.notified().await,
            }
        }
    }

    /// Counts a failure of a key that is being worked on, and returns how many it has had in a row.
    pub fn fail(&self, key: &Key, cause: String) -> u32 {
        let failures = self.failures(key).saturating_add(1);
        self.state.lock().failures.insert(key.clone(), (failures, cause));
        failures
    }

    pub fn failures(&self, key: &Key) -> u32 {
        self.state.lock().failures.get(key).map_or(0, |(failures, _)| *failures)
    }

    pub fn last_failure(&self, key: &Key) -> Option<String> {
        self.state.lock().failures.get(key).map(|(_, cause)| cause.clone())
    }

    pub fn depth(&self) -> usize {
        self.state.lock().wanted.len()
    }

    pub fn succeed(&self, key: &Key) {
        self.state.lock().failures.remove(key);
    }

    pub fn finish(&self, key: &Key) {
        if self.state.lock().finish(key) {
            self.changed.notify_one();
        }
    }

    /// Whatever adds the key meanwhile, it does not come again until it has had this rest.
    pub fn finish_after(&self, key: &Key, rest: Duration) {
        self.state.lock().resting.insert((Instant::now() + rest, key.clone()));
        self.changed.notify_one();
    }
}

impl State {
    /// Returns whether the key is wanted again.
    fn finish(&mut self, key: &Key) -> bool {
        self.running.remove(key);
        let Some(&lane) = self.wanted.get(key) else { return false };
        self.lanes[lane as usize].push_back(key.clone());
        true
    }

    fn add(&mut self, key: &Key, lane: Lane) {
        if self.wanted.get(key).is_some_and(|queued| *queued <= lane) {
            return;
        }
        self.wanted.insert(key.clone(), lane);
        if !self.running.contains(key) {
            self.lanes[lane as usize].push_back(key.clone());
        }
    }

    fn cancel_timer(&mut self, key: &Key) {
        if let Some(at) = self.due.remove(key) {
            self.timers.remove(&(at, key.clone()));
        }
    }

    fn take(&mut self, now: Instant) -> Option<Key> {
        while let Some(rested) = self.resting.first().filter(|(until, _)| *until <= now).cloned() {
            self.resting.remove(&rested);
            self.finish(&rested.1);
        }
        while let Some((_, key)) = self.timers.first().filter(|(at, _)| *at <= now).cloned() {
            self.cancel_timer(&key);
            self.add(&key, Lane::Fresh);
        }
        self.turn = (self.turn + 1) % BULK_TURN;
        for lane in if self.turn == 0 { [Lane::Bulk, Lane::Fresh] } else { [Lane::Fresh, Lane::Bulk] } {
            while let Some(key) = self.lanes[lane as usize].pop_front() {
                if self.wanted.get(&key) == Some(&lane) && self.running.insert(key.clone()) {
                    self.wanted.remove(&key);
                    self.cancel_timer(&key);
                    return Some(key);
                }
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use podferry_model::kind::POD;

    use super::*;

    fn key(name: &str) -> Key {
        Key::new(&POD, "n", name)
    }

    fn drain(queue: &Queue) -> Vec<String> {
        std::iter::from_fn(|| queue.next().now_or_never()).map(|key| key.name).collect()
    }

    #[tokio::test]
    async fn bulk_work_yields_to_fresh_work_and_each_key_comes_once() {
        let queue = Queue::default();
        for (name, lane) in [("a", Lane::Bulk), ("b", Lane::Bulk), ("c", Lane::Fresh), ("b", Lane::Fresh)] {
            queue.add(&key(name), lane);
        }
        queue.add(&key("c"), Lane::Bulk);
        assert_eq!(drain(&queue), ["c", "b", "a"]);
    }

    #[tokio::test]
    async fn bulk_work_is_not_starved() {
        let queue = Queue::default();
        queue.add(&key("bulk"), Lane::Bulk);
        (0..100).for_each(|n| queue.add(&key(&n.to_string()), Lane::Fresh));
        assert!(drain(&queue)[..BULK_TURN as usize].contains(&"bulk".to_owned()));
    }

    #[tokio::test]
    async fn a_key_added_while_it_runs_comes_again_only_afterwards() {
        let queue = Queue::default();
        queue.add(&key("a"), Lane::Fresh);
        let running = queue.next().await;
        queue.add(&key("a"), Lane::Fresh);
        assert!(drain(&queue).is_empty());
        queue.finish(&running);
        assert_eq!(drain(&queue), ["a"]);
    }

    #[tokio::test(start_paused = true)]
    async fn the_earliest_timer_wins() {
        let (queue, start) = (Queue::default(), Instant::now());
        [30, 5, 60].into_iter().for_each(|seconds| queue.add_after(&key("a"), Duration::from_secs(seconds)));
        queue.finish(&queue.next().await);
        assert_eq!(start.elapsed().as_secs(), 5);
        assert!(tokio::time::timeout(Duration::from_secs(600), queue.next()).await.is_err());
    }

    #[tokio::test(start_paused = true)]
    async fn a_key_that_rests_comes_again_only_afterwards() {
        let (queue, start) = (Queue::default(), Instant::now());
        queue.add(&key("a"), Lane::Fresh);
        queue.finish_after(&queue.next().await, Duration::from_secs(1));
        queue.add(&key("a"), Lane::Fresh);
        assert_eq!((queue.next().await, start.elapsed().as_secs()), (key("a"), 1));
    }
}
