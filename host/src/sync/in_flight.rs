//! Bounds how much of the heavy objects a process works on at once. A pass holds several parsed copies of its object.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::model::Size;

/// In bytes of weight. An object that weighs more has it all to itself.
const ROOM: u32 = 16 << 20;

#[derive(Clone)]
pub struct InFlight(Arc<Semaphore>);

/// Holds room until it is dropped.
pub struct Turn {
    _room: OwnedSemaphorePermit,
}

impl Default for InFlight {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(ROOM as usize)))
    }
}

impl InFlight {
    /// None while there is no room. Light objects need none, so they never wait.
    pub fn try_enter(&self, sizes: impl IntoIterator<Item = Size>) -> Option<Turn> {
        let weight: usize = sizes.into_iter().filter(Size::is_heavy).map(|size| size.weight()).sum();
        let room = self.0.clone().try_acquire_many_owned(u32::try_from(weight).map_or(ROOM, |weight| weight.min(ROOM)));
        room.ok().map(|_room| Turn { _room })
    }
}
