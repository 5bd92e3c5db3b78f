//! The list of a tenant's controllers.

use std::time::Duration;

use super::Role::{Always, Leader};
use super::rights::{self, MissingRight};
use super::workers::Workers;
use super::{Controller, Frontend, Mode, host_facts, namesake};
use crate::from_host::{definitions, events, shown};
use crate::health::{self, Subject};
use crate::serving::admission::Admission;
use crate::sync::{Reader, Syncer};
use crate::{audit, claims, fence, pods, quota};

const ASSESS_EVERY: Duration = Duration::from_secs(5);

pub(super) struct Parts<'a> {
    pub mode: &'a Mode<'a>,
    pub syncer: &'a Syncer,
    pub frontend: &'a dyn Frontend,
    pub admission: &'a Admission,
    pub workers: &'a Workers,
    /// As they were at the start.
    pub missing_rights: &'a [MissingRight],
}

pub(super) fn all(parts: Parts<'_>) -> Vec<Controller<'_>> {
    let Parts { mode, syncer, frontend, admission, workers, missing_rights } = parts;
    let Syncer { reader, translator, tenant, .. } = syncer;
    let mut all = vec![
        Controller::new("rights and reloads", Always, || rights::keep(syncer, mode, missing_rights)),
        Controller::new("rights in the tenant", Always, || rights::watch_tenants(tenant, &syncer.identity.name)),
        Controller::new("host facts", Always, || host_facts::keep(syncer)),
        Controller::new("health", Always, || assess(reader)),
        Controller::new("the leader's passes", Leader, || workers.lead()),
        Controller::new("admission", Leader, || admission.register(|| frontend.webhook_endpoint())),
        Controller::new("shown objects", Leader, || shown::keep(reader, translator, tenant)),
        Controller::new("definitions", Leader, || definitions::keep(reader, tenant)),
        Controller::new("shadows", Leader, || audit::keep(reader, translator, &syncer.host)),
        Controller::new("stuck pods", Leader, || pods::stuck::count(reader)),
        Controller::new("events", Leader, || events::copy(reader, translator, tenant)),
    ];
    if mode.manages_cluster {
        all.extend([
            Controller::new("namesakes", Always, || namesake::advise(reader)),
            Controller::new("classes and free volumes", Leader, || claims::advertise(syncer)),
            Controller::new("quotas", Leader, || quota::shown::keep(reader, translator, tenant)),
            Controller::new("the fence", Leader, || fence::keep(reader, translator, &syncer.host)),
        ]);
    }
    all.extend(frontend.controllers());
    all.extend(mode.share.controllers(syncer));
    all
}

async fn assess(reader: &Reader) {
    loop {
        reader.env().telemetry.report(&reader.identity.name, Subject::Caches, health::of_caches(reader));
        tokio::time::sleep(ASSESS_EVERY).await;
    }
}
