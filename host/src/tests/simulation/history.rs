//! One history: steps under faults, then recovery, then idleness.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::admin::Admin;
use super::agreement::Agreement;
use super::chance::Chance;
use super::controllers;
use super::faults::{Faults, LONGEST_PAUSE};
use super::idle::{self, Requests};
use super::monitor::Monitor;
use super::objects::*;
use super::replicas::Replicas;
use super::tokens::Issuer;
use super::users::Users;
use super::violation::{Invariant, Violation};
use crate::tests::harness::*;

const STEPS: u32 = 80;
/// A history with few kinds goes deep, and one with all of them mixes their life cycles.
const WORKLOADS: [&[&str]; 8] = [
    &[PODS],
    &[PODS],
    &[CLAIMS],
    &[CLAIMS],
    &[PODS, CLAIMS],
    &[PODS, CONFIG_MAPS, SECRETS],
    &[SERVICES, ROUTES],
    &COPIED,
];
/// From the end of the faults. A silent watch takes 90 s to notice, and a reservation as long to lapse.
const RECOVERY: Duration = Duration::from_secs(180);
/// Long enough for podferry's sweep, which comes every 30 minutes.
const SWEEP: Duration = Duration::from_secs(31 * 60);
const CONTROLLER_PERIOD: Duration = Duration::from_secs(2);

pub struct History {
    pub world: World,
    random: Rng,
    resources: &'static [&'static str],
    users: Users,
    admin: Admin,
    replicas: Replicas,
    issuer: Issuer,
    monitor: Arc<Mutex<Monitor>>,
}

impl History {
    pub fn new(seed: u64, is_traced: bool) -> Self {
        let (world, mut random) = (World::with_seed(seed), Rng::with_seed(!seed));
        let resources = random.pick(&WORKLOADS);
        world.host.create(route_definition());
        for (class, policy) in [(DELETING, "Delete"), (RETAINING, "Retain")] {
            let fields = json!({"provisioner": "example.com/disks", "reclaimPolicy": policy});
            world.host.create(object("StorageClass", class, fields));
        }
        Self {
            users: Users::new(&world.tenant, resources, random.fork()),
            admin: Admin::new(&world, random.fork()),
            replicas: Replicas::new(resources.contains(&ROUTES), random.fork()),
            issuer: Issuer::of(&world.tenant),
            monitor: Monitor::attach(&world, is_traced),
            world,
            random,
            resources,
        }
    }

    pub async fn run(&mut self) -> Result<(), Violation> {
        self.replicas.start(&self.world);
        until("the list of leaders", || self.replicas.leaders(), |leaders| !leaders.is_empty()).await;
        pass(1).await;
        let mut faults = Faults::start(&self.world, self.random.fork());
        for _ in 0..STEPS {
            self.step(&mut faults).await;
            self.pause(&faults).await;
            faults.end_outage_if_due();
            self.monitor.lock().check()?;
            self.replicas.check_leadership()?;
        }
        self.recover(faults.stop()).await?;
        self.idle().await
    }

    async fn step(&mut self, faults: &mut Faults) {
        let resource = self.random.pick(self.resources);
        match self.random.u8(..100) {
            0..42 => self.users.act(resource).await,
            42..72 => controllers::run(&self.world, resource),
            72..90 => self.admin.act(resource),
            90..92 => faults.strike(),
            92..95 => self.replicas.disrupt(),
            _ => self.replicas.start(&self.world),
        }
    }

    async fn pause(&mut self, faults: &Faults) {
        match self.random.u8(..100) {
            0..15 => {}
            // So that the next step falls between a decision and its request, or between two requests.
            15..55 => {
                for _ in 0..self.random.u8(1..4) {
                    let _ = timeout(Duration::from_millis(200), faults.next_request()).await;
                }
            }
            55..95 => sleep(self.random.millis(1..500)).await,
            _ => sleep(self.random.millis(500..LONGEST_PAUSE.as_millis() as u64)).await,
        }
    }

    /// `calm` is when the last of the faults' own delays is over.
    async fn recover(&mut self, calm: Instant) -> Result<(), Violation> {
        COPIED.iter().for_each(|resource| self.admin.remove_foreign(resource));
        let Err(late) = self.agree_between(calm, Instant::now() + RECOVERY).await? else { return Ok(()) };
        Err(match self.agree_between(calm, Instant::now() + SWEEP).await? {
            Ok(()) => Invariant::NoLostWakeUp.broken(format!("after {RECOVERY:?}, {late}")),
            Err(difference) => Invariant::Agreement.broken(difference),
        })
    }

    /// The inner error is the difference that is left at the deadline.
    async fn agree_between(&mut self, earliest: Instant, deadline: Instant) -> Result<Result<(), String>, Violation> {
        loop {
            self.replicas.start(&self.world);
            let changes = self.monitor.lock().changes;
            self.resources.iter().for_each(|resource| controllers::run(&self.world, resource));
            sleep(CONTROLLER_PERIOD).await;
            self.monitor.lock().check()?;
            if Instant::now() < earliest {
                continue;
            }
            let agreement = self.agreement();
            let is_still = changes == self.monitor.lock().changes;
            if (agreement.is_ok() && is_still) || Instant::now() >= deadline {
                return Ok(agreement);
            }
        }
    }

    fn agreement(&self) -> Result<(), String> {
        let World { tenant, host, .. } = &self.world;
        Agreement { tenant, host, ledger: &self.monitor.lock().ledger, issuer: self.issuer }.check()
    }

    async fn idle(&self) -> Result<(), Violation> {
        let requests = Requests::from_now(&self.world);
        sleep(idle::WINDOW).await;
        requests.check_no_writes(|_| false)?;
        requests.check_bound()?;

        // A new leader remembers nothing and looks at everything, so it would do whatever this one has overlooked.
        self.replicas.stop_leader();
        pass(3).await;
        requests.check_no_writes(|call| idle::may_be_for_waiting_pod(&self.world, call))?;
        self.monitor.lock().check()?;
        if self.replicas.leaders().is_empty() {
            return Err(Invariant::OneLeader.broken("the standby has not taken over"));
        }
        self.agreement().map_err(|difference| Invariant::Agreement.broken(difference))
    }
}
