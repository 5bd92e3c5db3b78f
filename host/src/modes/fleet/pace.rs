//! How soon a replica takes its next tenant.
//!
//! A start costs far more than serving does. A replica that starts tenants faster than it or the host can bear fails
//! to renew its Leases, and the others then take those tenants and fail likewise. The request that takes a Lease shows
//! how busy both are.

use std::time::Duration;

use tokio::time::Instant;

/// The pause is this many times what a request took longer than the fastest. A host that is merely far away earns none.
const FACTOR: u32 = 10;
/// This is all that a Lease which hangs costs the other tenants each time that it has its turn.
const LONGEST: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Pace {
    fastest: Option<Duration>,
    /// When the latest request began, and the pause from then.
    latest: Option<(Instant, Duration)>,
}

impl Pace {
    pub fn is_due(&self, now: Instant) -> bool {
        self.latest.is_none_or(|(began, pause)| now >= began + pause)
    }

    pub fn begin(&mut self, now: Instant) {
        self.latest = Some((now, LONGEST));
    }

    /// A failure can come sooner than any answer of the host's store, and so sets no standard.
    pub fn end(&mut self, began: Instant, now: Instant, has_succeeded: bool) {
        let took = now - began;
        let fastest = self.fastest.map_or(took, |fastest| fastest.min(took));
        if has_succeeded {
            self.fastest = Some(fastest);
        }
        if let Some((_, pause)) = self.latest.as_mut().filter(|(latest, _)| *latest == began) {
            *pause = LONGEST.min((took - fastest) * FACTOR);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The milliseconds from the start of the last of these requests until the next is due.
    fn pause_after(requests: &[u64]) -> Option<u64> {
        let (mut pace, began) = (Pace::default(), Instant::now());
        for took in requests {
            pace.begin(began);
            pace.end(began, began + Duration::from_millis(*took), true);
        }
        (0..=5000).find(|ms| pace.is_due(began + Duration::from_millis(*ms)))
    }

    #[test]
    fn the_pause_grows_with_the_delay_beyond_the_fastest_up_to_a_limit() {
        for (requests, pause) in [(&[][..], 0), (&[90, 90], 0), (&[5, 55], 500), (&[5, 900], 2000), (&[5, 900, 5], 0)] {
            assert_eq!(pause_after(requests), Some(pause), "{requests:?}");
        }
    }

    #[test]
    fn a_quick_failure_does_not_make_a_distant_host_look_busy() {
        let (mut pace, began) = (Pace::default(), Instant::now());
        for (took, has_succeeded) in [(100, true), (1, false), (100, true)] {
            pace.begin(began);
            pace.end(began, began + Duration::from_millis(took), has_succeeded);
        }
        assert!(pace.is_due(began));
    }

    #[test]
    fn a_request_that_hangs_is_waited_for_briefly_and_its_late_end_changes_nothing() {
        let (mut pace, first) = (Pace::default(), Instant::now());
        pace.begin(first);
        let second = first + LONGEST;
        assert!(!pace.is_due(second - Duration::from_millis(1)) && pace.is_due(second));
        pace.begin(second);
        pace.end(first, second, true);
        assert!(!pace.is_due(second));
    }
}
