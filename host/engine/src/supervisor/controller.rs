//! A job that goes on beside the others, and whose panic ends none of them.

use std::convert::Infallible;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use futures::stream::{FuturesUnordered, StreamExt};
use tokio::time::{sleep, timeout};

use crate::health::{Problem, Subject};
use crate::panic;
use crate::telemetry::Telemetry;

const RESTART_AFTER: Duration = Duration::from_secs(5);
/// A controller that has run this long since a panic counts as well again.
const RECOVERED_AFTER: Duration = Duration::from_secs(30);

/// When a controller runs. It is dropped the moment that ends.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Always,
    Leader,
    Standby,
}

pub struct Controller<'a> {
    name: &'static str,
    role: Role,
    start: Box<dyn Fn() -> BoxFuture<'a, ()> + Send + Sync + 'a>,
}

impl<'a> Controller<'a> {
    /// One that returns has nothing to do, and is not started again.
    pub fn new<F>(name: &'static str, role: Role, start: impl Fn() -> F + Send + Sync + 'a) -> Self
    where
        F: Future<Output = ()> + Send + 'a,
    {
        Self { name, role, start: Box::new(move || start().boxed()) }
    }

    async fn supervise(&self, telemetry: &Telemetry, tenant: &str) {
        let report = Report { telemetry, tenant, subject: Subject::Controller(self.name) };
        loop {
            let mut run = panic::catch((self.start)()).boxed();
            let outcome = match timeout(RECOVERED_AFTER, &mut run).await {
                Ok(outcome) => outcome,
                Err(_) => {
                    report.set(None);
                    run.await
                }
            };
            let Err(panic) = outcome else { return };
            let text = format!("the controller of {} is started again: {panic}", self.name);
            tracing::error!("{text}");
            report.set(Some(Problem::warning(text)));
            sleep(RESTART_AFTER).await;
        }
    }
}

/// A controller's problem, which goes with it.
struct Report<'a> {
    telemetry: &'a Telemetry,
    tenant: &'a str,
    subject: Subject,
}

impl Report<'_> {
    fn set(&self, problem: Option<Problem>) {
        self.telemetry.report(self.tenant, self.subject.clone(), problem);
    }
}

impl Drop for Report<'_> {
    fn drop(&mut self) {
        self.set(None);
    }
}

/// Runs those that have this role.
pub(super) async fn run(controllers: &[Controller<'_>], role: Role, telemetry: &Telemetry, tenant: &str) -> Infallible {
    let mut running = FuturesUnordered::new();
    for controller in controllers.iter().filter(|controller| controller.role == role) {
        running.push(controller.supervise(telemetry, tenant));
    }
    while running.next().await.is_some() {}
    std::future::pending().await
}
