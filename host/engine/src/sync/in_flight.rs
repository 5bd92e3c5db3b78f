//! Bounds how much of the heavy objects is worked on at once. A pass holds several parsed copies of its object.

use std::sync::Arc;

use podferry_model::Size;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// For one tenant, in bytes of weight. An object that weighs more has it all to itself.
const ROOM: u32 = 16 << 20;

pub struct InFlight {
    own: Arc<Semaphore>,
    /// Twice as much, so that one tenant whose requests hang holds up no other.
    process: Arc<Semaphore>,
}

/// Holds room until it is dropped.
pub struct Permit {
    _room: [OwnedSemaphorePermit; 2],
}

impl Default for InFlight {
    fn default() -> Self {
        Self { own: Arc::new(Semaphore::new(ROOM as usize)), process: Arc::new(Semaphore::new(2 * ROOM as usize)) }
    }
}

impl InFlight {
    pub fn for_another_tenant(&self) -> Self {
        Self { process: self.process.clone(), ..Self::default() }
    }

    /// None while there is no room. Light objects need none, so they never wait.
    pub fn try_enter(&self, sizes: impl IntoIterator<Item = Size>) -> Option<Permit> {
        let weight: usize = sizes.into_iter().filter(Size::is_heavy).map(|size| size.weight()).sum();
        let weight = u32::try_from(weight).map_or(ROOM, |weight| weight.min(ROOM));
        let take = |room: &Arc<Semaphore>| room.clone().try_acquire_many_owned(weight).ok();
        Some(Permit { _room: [take(&self.own)?, take(&self.process)?] })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tenant_that_has_filled_its_room_leaves_some_for_another() {
        let (huge, blue) = ([Size::of(&"{}".repeat(30_000))], InFlight::default());
        let [red, green] = [(); 2].map(|()| blue.for_another_tenant());
        let permits = [&blue, &blue, &red, &green].map(|tenant| tenant.try_enter(huge));
        assert_eq!(permits.each_ref().map(Option::is_some), [true, false, true, false]);
        assert!(blue.try_enter([Size::of("{}")]).is_some());
    }
}
