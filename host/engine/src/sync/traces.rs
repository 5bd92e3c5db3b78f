//! The trace of each pass, which begins when its key is queued. Nothing is held unless traces are exported.

use std::collections::HashMap;

use podferry_model::Key;
use tracing::field::Empty;
use tracing::{Span, trace_span};

pub(super) struct Traces {
    tenant: String,
    /// The tenant's span in the log. Keys are queued by watches that tenants share, which are not in it.
    log: Span,
    /// The span of the pass, and that of its wait.
    waiting: HashMap<Key, (Span, Span)>,
    begun: HashMap<Key, Span>,
}

impl Traces {
    pub fn new(tenant: &str, log: Span) -> Self {
        Self { tenant: tenant.to_owned(), log, waiting: HashMap::new(), begun: HashMap::new() }
    }

    pub fn emptied(self) -> Self {
        Self::new(&self.tenant, self.log)
    }

    pub fn note_queued(&mut self, key: &Key) {
        let Key { kind, namespace, name } = key;
        let (tenant, kind) = (&self.tenant, kind.name());
        let pass = trace_span!(parent: &self.log, "pass", tenant, kind, namespace, name, outcome = Empty);
        if !pass.is_disabled() {
            let wait = pass.in_scope(|| trace_span!("queue"));
            self.waiting.insert(key.clone(), (pass, wait));
        }
    }

    pub fn note_taken(&mut self, key: &Key) {
        let Some((key, (pass, wait))) = self.waiting.remove_entry(key) else { return };
        // A span ends when it was last left.
        pass.in_scope(|| drop(wait));
        self.begun.insert(key, pass);
    }

    pub fn hand_over(&mut self, key: &Key) -> Option<Span> {
        self.begun.remove(key)
    }
}
