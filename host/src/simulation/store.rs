//! One name in one API server, and podferry's cache of it.

use std::fmt;

use super::Fate;

/// Every state that the name has had. A state's index is its resource version.
pub struct Store<T> {
    history: Vec<Option<T>>,
    /// How far the watch has come.
    watched: usize,
    /// The version in the cache, which podferry's own requests can put ahead of the watch.
    cached: usize,
    /// The last states of the objects whose deletion the watch has delivered.
    pub departed: Vec<T>,
}

impl<T: Clone> Store<T> {
    pub fn new() -> Self {
        Self { history: vec![None], watched: 0, cached: 0, departed: Vec::new() }
    }

    pub fn version(&self) -> usize {
        self.history.len() - 1
    }

    pub fn live(&self) -> Option<&T> {
        self.history[self.version()].as_ref()
    }

    pub fn cached(&self) -> (usize, Option<T>) {
        (self.cached, self.history[self.cached].clone())
    }

    pub fn set(&mut self, state: Option<T>) {
        self.history.push(state);
    }

    /// Somebody else changes the object, if `applies`.
    pub fn change(&mut self, applies: impl Fn(&T) -> bool, change: impl FnOnce(T) -> Option<T>) {
        if let Some(object) = self.live().filter(|object| applies(object)).cloned() {
            self.set(change(object));
        }
    }

    /// podferry writes. Returns whether it learns that it has.
    pub fn write(&mut self, state: Option<T>, fate: Fate) -> bool {
        if fate != Fate::Dropped {
            self.set(state);
        }
        self.read(fate).is_some()
    }

    /// podferry asks the API server itself. As in the real cache, an object is taken in and an absence is not.
    pub fn read(&mut self, fate: Fate) -> Option<Option<T>> {
        if fate == Fate::Answered && self.live().is_some() {
            self.cached = self.version();
        }
        (fate == Fate::Answered).then(|| self.live().cloned())
    }

    pub fn deliver(&mut self) -> bool {
        if self.watched == self.version() {
            return false;
        }
        self.watched += 1;
        if self.watched > self.cached {
            if self.history[self.watched].is_none() && self.history[self.cached].is_some() {
                self.departed.extend(self.history[self.watched - 1].clone());
            }
            self.cached = self.watched;
        }
        true
    }

    /// The cache of another process, which knows nothing of this one's requests.
    pub fn hand_over(&mut self, lag: usize) {
        self.watched = self.version().saturating_sub(lag);
        (self.cached, self.departed) = (self.watched, Vec::new());
    }
}

impl<T: Clone + fmt::Debug> fmt::Debug for Store<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}@{} cached@{}", self.live(), self.version(), self.cached)
    }
}
