//! How much the caches of one tenant's cluster may hold.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio_util::sync::CancellationToken;

#[derive(Debug)]
pub struct Budget {
    mebibytes: usize,
    used: AtomicUsize,
    exceeded: CancellationToken,
}

/// Counts against a budget until it is dropped.
#[derive(Debug)]
pub(super) struct Charge {
    budget: Arc<Budget>,
    bytes: usize,
}

#[derive(Debug, thiserror::Error)]
#[error("the tenant is stopped, as its objects take more than {0} MiB; have it delete some, or raise memoryBudgetMiB")]
pub struct OverBudget(usize);

impl Budget {
    pub fn new(mebibytes: usize) -> Arc<Self> {
        Arc::new(Self { mebibytes, used: AtomicUsize::new(0), exceeded: CancellationToken::new() })
    }

    pub async fn exceeded(&self) -> OverBudget {
        self.exceeded.cancelled().await;
        OverBudget(self.mebibytes)
    }

    pub(super) fn charge(self: &Arc<Self>, bytes: usize) -> Charge {
        if (self.used.fetch_add(bytes, Ordering::Relaxed) + bytes) >> 20 >= self.mebibytes {
            self.exceeded.cancel();
        }
        Charge { budget: self.clone(), bytes }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}
