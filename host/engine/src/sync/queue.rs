//! A work queue that holds each key once, and never hands one key to two workers.
//!
//! Keys are in groups, which take turns and are each limited in how many workers they have. A webhook or a quota
//! concerns a kind in a namespace, so when such a group is stuck the others go on.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::time::Duration;

use parking_lot::Mutex;
use podferry_model::{Key, Kind};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};
use tracing::Span;

use super::traces::Traces;

/// Under constant fresh work, bulk work still gets one turn in this many.
const BULK_TURN: u32 = 16;
const WORKERS_PER_GROUP: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    /// Somebody is waiting for this.
    Fresh,
    /// Going over what already exists.
    Bulk,
}

#[derive(Default)]
pub struct Queue {
    schedule: Mutex<Schedule>,
    changed: Notify,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Group {
    kind: Kind,
    namespace: String,
    /// Keys whose passes have stalled and failed are apart from their neighbours.
    has_stalled: bool,
}

/// The keys of one lane. One that has moved to the other lane is left behind, and passed over.
#[derive(Default)]
struct Rotation {
    order: VecDeque<Group>,
    keys: HashMap<Group, VecDeque<Key>>,
}

/// A key's failures in a row.
struct Failures {
    count: u32,
    since: Instant,
    last_cause: String,
    /// How many of the latest had that cause.
    repeats: u32,
}

#[derive(Default)]
struct Schedule {
    lanes: [Rotation; 2],
    wanted: HashMap<Key, Lane>,
    /// With the group that each counts against, unless it only rests.
    running: HashMap<Key, Option<Group>>,
    workers: HashMap<Group, usize>,
    timers: BTreeSet<(Instant, Key)>,
    due: HashMap<Key, Instant>,
    /// Keys that count as running until then.
    resting: BTreeSet<(Instant, Key)>,
    failures: HashMap<Key, Failures>,
    stalled: HashSet<Key>,
    turn: u32,
    traces: Option<Traces>,
}

impl Queue {
    /// One whose every turn of a key is a trace, beneath the current span of the log.
    pub fn traced(tenant: &str) -> Self {
        let schedule = Schedule { traces: Some(Traces::new(tenant, Span::current())), ..Schedule::default() };
        Self { schedule: Mutex::new(schedule), changed: Notify::new() }
    }

    /// The span for the turn that a key has just been given. Only the first call gets it.
    pub fn take_span(&self, key: &Key) -> Span {
        self.schedule.lock().traces.as_mut().and_then(|traces| traces.hand_over(key)).unwrap_or_else(Span::none)
    }

    pub fn add(&self, key: &Key, lane: Lane) {
        self.schedule.lock().add(key, lane);
        self.changed.notify_one();
    }

    /// Only the earliest timer of a key is kept, and none outlives the key's next turn.
    pub fn add_after(&self, key: &Key, delay: Duration) {
        let mut schedule = self.schedule.lock();
        let at = Instant::now() + delay;
        if schedule.due.get(key).is_none_or(|due| at < *due) {
            schedule.cancel_timer(key);
            schedule.due.insert(key.clone(), at);
            schedule.timers.insert((at, key.clone()));
            self.changed.notify_one();
        }
    }

    /// Waits for a key, which is the caller's until `finish`. There is one caller at a time.
    pub async fn next(&self) -> Key {
        self.next_within(WORKERS_PER_GROUP).await
    }

    /// The same, from a group that has no worker.
    pub async fn next_of_idle_group(&self) -> Key {
        self.next_within(1).await
    }

    async fn next_within(&self, workers_per_group: usize) -> Key {
        loop {
            let deadline = {
                let mut schedule = self.schedule.lock();
                schedule.release_due(Instant::now());
                if let Some(key) = schedule.take(workers_per_group) {
                    return key;
                }
                [&schedule.timers, &schedule.resting].into_iter().filter_map(|times| Some(times.first()?.0)).min()
            };
            match deadline {
                Some(deadline) => drop(timeout_at(deadline, self.changed.notified()).await),
                None => self.changed.notified().await,
            }
        }
    }

    /// Counts a failure of a key that is being worked on, and returns how many it has had in a row.
    pub fn fail(&self, key: &Key, cause: String) -> u32 {
        let mut schedule = self.schedule.lock();
        let none = || Failures { count: 0, since: Instant::now(), last_cause: String::new(), repeats: 0 };
        let failures = schedule.failures.entry(key.clone()).or_insert_with(none);
        failures.count = failures.count.saturating_add(1);
        failures.repeats = if failures.last_cause == cause { failures.repeats.saturating_add(1) } else { 1 };
        failures.last_cause = cause;
        failures.count
    }

    /// Keeps a key from its neighbours' workers until it succeeds.
    pub fn note_stall(&self, key: &Key) {
        self.schedule.lock().stalled.insert(key.clone());
    }

    pub fn failures(&self, key: &Key) -> u32 {
        self.schedule.lock().failures.get(key).map_or(0, |failures| failures.count)
    }

    /// How many of a key's latest failures had this cause.
    pub fn repeats(&self, key: &Key, cause: &str) -> u32 {
        self.schedule.lock().failures.get(key).filter(|it| it.last_cause == cause).map_or(0, |it| it.repeats)
    }

    pub fn failing_for(&self, key: &Key) -> Duration {
        self.schedule.lock().failures.get(key).map_or(Duration::ZERO, |failures| failures.since.elapsed())
    }

    pub fn last_failure(&self, key: &Key) -> Option<String> {
        self.schedule.lock().failures.get(key).map(|failures| failures.last_cause.clone())
    }

    pub fn depth(&self) -> usize {
        self.schedule.lock().wanted.len()
    }

    pub fn succeed(&self, key: &Key) {
        let mut schedule = self.schedule.lock();
        schedule.failures.remove(key);
        schedule.stalled.remove(key);
    }

    pub fn finish(&self, key: &Key) {
        self.schedule.lock().finish(key);
        self.changed.notify_one();
    }

    /// Whatever adds the key meanwhile, it does not come again until it has had this rest.
    pub fn finish_after(&self, key: &Key, rest: Duration) {
        if rest.is_zero() {
            return self.finish(key);
        }
        let mut schedule = self.schedule.lock();
        schedule.free_worker(key);
        schedule.resting.insert((Instant::now() + rest, key.clone()));
        self.changed.notify_one();
    }

    /// For a new caller, whose forerunner was dropped with keys in its hands.
    pub fn clear(&self) {
        let mut schedule = self.schedule.lock();
        *schedule = Schedule { traces: schedule.traces.take().map(Traces::emptied), ..Schedule::default() };
    }
}

impl Schedule {
    fn finish(&mut self, key: &Key) {
        self.free_worker(key);
        self.running.remove(key);
        if let Some(&lane) = self.wanted.get(key) {
            self.push(key, lane);
        }
    }

    fn free_worker(&mut self, key: &Key) {
        let Some(group) = self.running.get_mut(key).and_then(Option::take) else { return };
        let workers = self.workers.remove(&group).unwrap_or_default();
        if workers > 1 {
            self.workers.insert(group, workers - 1);
        }
    }

    fn add(&mut self, key: &Key, lane: Lane) {
        if self.wanted.get(key).is_some_and(|queued| *queued <= lane) {
            return;
        }
        if let (None, Some(traces)) = (self.wanted.insert(key.clone(), lane), &mut self.traces) {
            traces.note_queued(key);
        }
        if !self.running.contains_key(key) {
            self.push(key, lane);
        }
    }

    fn push(&mut self, key: &Key, lane: Lane) {
        let group =
            Group { kind: key.kind.clone(), namespace: key.namespace.clone(), has_stalled: self.stalled.contains(key) };
        let Rotation { order, keys } = &mut self.lanes[lane as usize];
        if !keys.contains_key(&group) {
            order.push_back(group.clone());
        }
        keys.entry(group).or_default().push_back(key.clone());
    }

    fn cancel_timer(&mut self, key: &Key) {
        if let Some(at) = self.due.remove(key) {
            self.timers.remove(&(at, key.clone()));
        }
    }

    fn release_due(&mut self, now: Instant) {
        while let Some(rested) = self.resting.first().filter(|(until, _)| *until <= now).cloned() {
            self.resting.remove(&rested);
            self.finish(&rested.1);
        }
        while let Some((_, key)) = self.timers.first().filter(|(at, _)| *at <= now).cloned() {
            self.cancel_timer(&key);
            self.add(&key, Lane::Fresh);
        }
    }

    fn take(&mut self, workers_per_group: usize) -> Option<Key> {
        self.turn = (self.turn + 1) % BULK_TURN;
        let has_room = |group: &Group| self.workers.get(group).is_none_or(|workers| *workers < workers_per_group);
        for lane in if self.turn == 0 { [Lane::Bulk, Lane::Fresh] } else { [Lane::Fresh, Lane::Bulk] } {
            while let Some((group, key)) = self.lanes[lane as usize].pop(has_room) {
                if self.wanted.get(&key) != Some(&lane) || self.running.contains_key(&key) {
                    continue;
                }
                self.wanted.remove(&key);
                self.traces.iter_mut().for_each(|traces| traces.note_taken(&key));
                self.cancel_timer(&key);
                *self.workers.entry(group.clone()).or_default() += 1;
                self.running.insert(key.clone(), Some(group));
                return Some(key);
            }
        }
        None
    }
}

impl Rotation {
    /// The first key of the first group that has room, which then goes to the back.
    fn pop(&mut self, has_room: impl Fn(&Group) -> bool) -> Option<(Group, Key)> {
        let group = self.order.remove(self.order.iter().position(has_room)?)?;
        let keys = self.keys.get_mut(&group)?;
        let key = keys.pop_front()?;
        if keys.is_empty() {
            self.keys.remove(&group);
        } else {
            self.order.push_back(group.clone());
        }
        Some((group, key))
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
        std::iter::from_fn(|| queue.next().now_or_never())
            .inspect(|key| queue.finish(key))
            .map(|key| key.name)
            .collect()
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

    #[tokio::test]
    async fn a_group_whose_workers_are_all_busy_leaves_the_queue_to_the_others() {
        let queue = Queue::default();
        (0..100).for_each(|n| queue.add(&key(&n.to_string()), Lane::Fresh));
        let busy: Vec<_> = std::iter::from_fn(|| queue.next().now_or_never()).collect();
        assert_eq!(busy.len(), WORKERS_PER_GROUP);
        queue.add(&Key::new(&POD, "other", "elsewhere"), Lane::Bulk);
        assert_eq!(drain(&queue), ["elsewhere"]);
        queue.finish(&busy[0]);
        assert_eq!(queue.next_of_idle_group().now_or_never(), None);
        assert_eq!(queue.next().await, key("12"));
    }
}
