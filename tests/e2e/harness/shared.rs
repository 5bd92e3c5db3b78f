//! What is too costly to start for each test. The first test that asks starts it, and the last one ends it.

use std::ops::Deref;
use std::sync::Arc;
use std::thread;

use parking_lot::{Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::places::{self, Place};

/// Of one fixture at once. Tests poll while they wait, so more of them only slow down what they wait for.
const MAX_TURNS: usize = 8;

pub trait Fixture: Send + Sync + 'static {
    /// Prints what helps to understand a failed test.
    fn report(&self) {}
}

pub struct Shared<T> {
    start: fn() -> T,
    /// The tests that have a turn or wait for one.
    users: Mutex<usize>,
    running: Mutex<Option<Arc<(T, Place)>>>,
    turns: RwLock<()>,
    room: Semaphore,
}

/// A test's hold on a fixture.
pub struct Turn<T: Fixture> {
    fixture: Arc<(T, Place)>,
    user: User<T>,
    _lock: Lock,
    _room: SemaphorePermit<'static>,
}

type Lock = (Option<RwLockReadGuard<'static, ()>>, Option<RwLockWriteGuard<'static, ()>>);

struct User<T: Fixture>(&'static Shared<T>);

impl<T: Fixture> Shared<T> {
    pub const fn new(start: fn() -> T) -> Self {
        let room = Semaphore::const_new(MAX_TURNS);
        Self { start, users: Mutex::new(0), running: Mutex::new(None), turns: RwLock::new(()), room }
    }

    /// For a test that disturbs no other that joins.
    pub fn join(&'static self) -> Turn<T> {
        self.turn(|| (Some(self.turns.read()), None))
    }

    /// Keeps every other test out. What this one leaves behind must not matter to the next.
    pub fn alone(&'static self) -> Turn<T> {
        self.turn(|| (None, Some(self.turns.write())))
    }

    fn turn(&'static self, lock: impl FnOnce() -> Lock) -> Turn<T> {
        places::waive_for_test();
        *self.users.lock() += 1;
        let (user, _lock) = (User(self), lock());
        let _room = futures::executor::block_on(self.room.acquire()).unwrap();
        let start = || {
            let place = places::wait_for_one();
            Arc::new(((self.start)(), place))
        };
        let fixture = self.running.lock().get_or_insert_with(start).clone();
        Turn { fixture, user, _lock, _room }
    }
}

impl<T: Fixture> Deref for Turn<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.fixture.0
    }
}

impl<T: Fixture> Drop for Turn<T> {
    fn drop(&mut self) {
        if thread::panicking() {
            self.report();
            // A failed test may have left anything behind, so the next one starts afresh.
            self.user.0.running.lock().take_if(|running| Arc::ptr_eq(running, &self.fixture));
        }
    }
}

impl<T: Fixture> Drop for User<T> {
    fn drop(&mut self) {
        let mut users = self.0.users.lock();
        *users -= 1;
        if *users == 0 {
            self.0.running.lock().take();
        }
    }
}
