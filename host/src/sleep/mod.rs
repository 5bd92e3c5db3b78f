//! Lets a tenant sleep whose control plane the chart runs. All that is known about that is on the StatefulSet, and
//! each of podferry's replicas takes the next step that it calls for.

mod callers;
mod controller;
mod credentials;
mod decide;
mod door;
mod schedule;
pub mod state;

use std::pin::pin;

use anyhow::{Result, ensure};
use jiff::SignedDuration;
use podferry_engine::client::{Writer, bare_host};
use podferry_model::{Key, Names};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub use self::callers::{Caller, Ignored};
use self::controller::Controller;
use self::decide::Rules;
use self::schedule::Schedule;
use crate::installed::stateful_set;

/// The last use is noted only so often, so a shorter time could end under a user's hands.
const MIN_IDLE: SignedDuration = SignedDuration::from_secs(30);

/// The chart gives these, from its values.
#[derive(clap::Args)]
#[group(id = "sleep")]
pub struct Options {
    /// The start of the names of the chart's objects
    #[arg(long, hide = true, requires = "pod_name")]
    control_plane: Option<String>,
    #[arg(long, hide = true)]
    pod_name: Option<String>,
    #[arg(long, hide = true)]
    sleep_after_idle: Option<SignedDuration>,
    #[arg(long, hide = true)]
    sleep_at: Option<String>,
    #[arg(long, hide = true)]
    wake_at: Option<String>,
    #[arg(long, hide = true)]
    time_zone: Option<String>,
    /// A further name or address by which users reach the API server
    #[arg(long, hide = true)]
    extra_name: Vec<String>,
    #[arg(long, hide = true)]
    external_url: Option<http::Uri>,
    #[command(flatten)]
    ignored: Ignored,
}

pub struct Sleeper {
    /// The start of the names of the chart's objects.
    name: String,
    own_pod: String,
    rules: Rules,
    extra_names: Vec<String>,
    ignored: Ignored,
}

impl Sleeper {
    /// None where the chart does not run the control plane.
    pub fn new(options: Options) -> Result<Option<Self>> {
        let Some((name, own_pod)) = options.control_plane.zip(options.pod_name) else { return Ok(None) };
        let after_idle = options.sleep_after_idle;
        ensure!(after_idle.is_none_or(|idle| idle >= MIN_IDLE), "sleep.afterIdle must be {MIN_IDLE:#} or more");
        let zone = options.time_zone.as_deref().unwrap_or("UTC");
        let schedule = Schedule::new(options.sleep_at.as_deref(), options.wake_at.as_deref(), zone)?;
        let mut extra_names = options.extra_name;
        let external_host = options.external_url.as_ref().and_then(http::Uri::host);
        extra_names.extend(external_host.map(|host| bare_host(host).to_owned()));
        Ok(Some(Self { name, own_pod, rules: Rules { after_idle, schedule }, extra_names, ignored: options.ignored }))
    }

    pub fn control_plane(&self, names: &Names) -> Key {
        Key::new(&stateful_set(), &names.host_namespace, &format!("{}-control-plane", self.name))
    }

    /// Runs `serve` whenever the tenant is awake, and cancels its token when that ends.
    pub async fn run<F: Future<Output = Result<()>>>(
        &self,
        host: &Writer,
        names: &Names,
        serve: impl Fn(CancellationToken) -> F,
        stop: &CancellationToken,
    ) -> Result<()> {
        let controller = Controller::new(self, host, names);
        let door = controller.door.listen(host.env())?;
        tokio::select! {
            biased;
            never = controller.run() => match never {},
            () = door => Ok(()),
            outcome = while_awake(controller.should_serve.subscribe(), serve, stop) => outcome,
        }
    }
}

async fn while_awake<F: Future<Output = Result<()>>>(
    mut should_serve: watch::Receiver<bool>,
    serve: impl Fn(CancellationToken) -> F,
    stop: &CancellationToken,
) -> Result<()> {
    let mut until = async |wanted| drop(should_serve.wait_for(|should| *should == wanted).await);
    while stop.run_until_cancelled(until(true)).await.is_some() {
        let term = stop.child_token();
        let mut serving = pin!(serve(term.clone()));
        tokio::select! {
            biased;
            outcome = &mut serving => return outcome,
            () = until(false) => term.cancel(),
        }
        serving.await?;
    }
    Ok(())
}
