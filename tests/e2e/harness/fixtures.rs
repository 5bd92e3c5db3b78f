//! The tenants that tests of any file may share.

use std::ops::Deref;

use serde_json::{Value, json};

use super::{Fixture, Podferry, Shared, Tenant, Turn};

/// A tenant under the default config.
pub static PLAIN: Shared<Served> = Shared::new(|| Served::new(Tenant::start("plain"), json!({})));
/// A tenant for tests that start and stop podferry themselves, each in its [turn](Shared::unserved).
pub static BARE: Shared<Tenant> = Shared::new(|| Tenant::start("bare"));

/// A tenant and its podferry.
pub struct Served {
    pub podferry: Podferry,
    pub tenant: Tenant,
}

impl Served {
    pub fn new(tenant: Tenant, config: Value) -> Self {
        Self { podferry: tenant.podferry(config), tenant }
    }
}

impl Fixture for Served {
    fn report(&self) {
        eprintln!("the shared podferry's log:\n{}", self.podferry.log());
    }
}

impl Fixture for Tenant {}

/// Dereferences to a shared tenant, in a namespace that is the test's own.
pub struct Guest<T: Fixture> {
    tenant: Tenant,
    pub fixture: Turn<T>,
}

impl<T: Fixture> Guest<T> {
    pub fn new(fixture: Turn<T>, tenant: fn(&T) -> &Tenant) -> Self {
        Self { tenant: tenant(&fixture).in_new_namespace(), fixture }
    }
}

impl<T: Fixture> Deref for Guest<T> {
    type Target = Tenant;

    fn deref(&self) -> &Tenant {
        &self.tenant
    }
}

impl Shared<Served> {
    /// A namespace beside those of other tests.
    pub fn guest(&'static self) -> Guest<Served> {
        Guest::new(self.join(), |served| &served.tenant)
    }

    /// A namespace, while no other test uses the tenant.
    pub fn sole_guest(&'static self) -> Guest<Served> {
        Guest::new(self.alone(), |served| &served.tenant)
    }
}

impl Shared<Tenant> {
    /// A namespace, while no other test uses the tenant, and without what an earlier podferry has left.
    pub fn unserved(&'static self) -> Guest<Tenant> {
        let tenant = self.alone();
        tenant.host.kubectl(&["delete", "leases,pods", "--all"]);
        tenant.kubectl(&["delete", "nodes,mutatingwebhookconfigurations,validatingwebhookconfigurations", "--all"]);
        tenant.kubectl(&["delete", "apiservice/v1beta1.metrics.k8s.io", "--ignore-not-found"]);
        Guest::new(tenant, |tenant| tenant)
    }
}
