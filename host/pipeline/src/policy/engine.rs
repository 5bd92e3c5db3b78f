//! The wasmtime engine, its limits, and the policies that are loaded in it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use anyhow::{Result, anyhow};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use wasmtime::component::{HasSelf, Linker};
use wasmtime::{Config, Enabled, Engine, InstanceAllocationStrategy, PoolingAllocationConfig, WasmBacktraceDetails};

use super::bindings::podferry::policy::host;
use super::request::Sandbox;
use super::{Isolation, Policy, builtin, compile};

/// About as many instructions. Unlike a deadline, it runs out at the same point on a busy machine.
pub(super) const FUEL: u64 = 500_000_000;
pub(super) const MEMORY_BYTES: usize = 64 << 20;
/// What a policy may hand to the host at once. etcd refuses objects of less than half this size.
pub(super) const TRANSFER_BYTES: usize = 4 << 20;
pub(super) const TABLE_ELEMENTS: usize = 100_000;
/// Python links each of its libraries as an instance of its own, and has 38 before any package's.
const CORE_INSTANCES: u32 = 256;
const TABLES: u32 = 8;

/// How an instance is kept within its memory. Code that was compiled for one does not run with the other.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Layout {
    /// In 4 GiB of address space, where the processor catches an access beyond the end.
    Guarded,
    /// By a check at each access, for a process that may not reserve so much, as under `ulimit -v`.
    Checked,
}

impl Layout {
    /// As on the command line.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Guarded => "guarded",
            Self::Checked => "checked",
        }
    }
}

/// Locked while its policy is compiled, which then holds up only those who want the same one.
type Slot = Arc<Mutex<Weak<Policy>>>;

/// Shared by all tenants: a policy that several use is compiled and held once.
#[derive(Clone)]
pub struct Runtime {
    engine: Engine,
    layout: Layout,
    linker: Linker<Sandbox>,
    cache_dir: Option<PathBuf>,
    isolation: Option<Arc<Isolation>>,
    loaded: Arc<Mutex<HashMap<String, Slot>>>,
    loading: Arc<Mutex<()>>,
    /// The built-in policies are small and known, so they are compiled in this process, one at a time.
    compiling: Arc<Mutex<()>>,
}

impl Runtime {
    /// How many hooks may run at once, beside one policy being loaded.
    pub const CONCURRENT_CALLS: usize = 8;

    pub fn new(cache_dir: Option<PathBuf>) -> Result<Self> {
        let pooled = InstanceAllocationStrategy::Pooling(pool());
        let (engine, layout) = Engine::new(config(Layout::Guarded).allocation_strategy(pooled))
            .map(|engine| (engine, Layout::Guarded))
            .or_else(|_| Engine::new(&config(Layout::Checked)).map(|engine| (engine, Layout::Checked)))
            .map_err(|error| anyhow!("cannot start the WebAssembly engine: {error:#}"))?;
        let mut linker = Linker::new(&engine);
        host::add_to_linker::<_, HasSelf<_>>(&mut linker, |sandbox| sandbox).map_err(|error| anyhow!("{error:#}"))?;
        Ok(Self {
            engine,
            layout,
            linker,
            cache_dir,
            isolation: None,
            loaded: Arc::default(),
            loading: Arc::default(),
            compiling: Arc::default(),
        })
    }

    /// Compiles every policy that is not built in outside this process.
    pub fn isolated(self, isolation: Isolation) -> Self {
        Self { isolation: Some(isolation.into()), ..self }
    }

    /// The cache's folder, unless others could put a policy there.
    pub fn private_cache(&self) -> Option<&Path> {
        self.cache_dir.as_deref().filter(|dir| compile::can_cache_in(dir))
    }

    /// Loads a component or a core module. This blocks for as long as compiling it takes.
    pub fn load(&self, wasm: &[u8]) -> Result<Arc<Policy>> {
        let builtin = builtin::digest(wasm);
        let digest = builtin.map_or_else(|| hex::encode(Sha256::digest(wasm)), str::to_owned);
        let slot = self.slot(&digest);
        let mut loaded = slot.lock();
        if let Some(policy) = loaded.upgrade() {
            return Ok(policy);
        }
        let isolation = self.isolation.as_deref().filter(|_| builtin.is_none());
        let turn = isolation.is_none().then(|| self.compiling.lock());
        let component = compile::component(&self.engine, self.layout, wasm, &digest, self.private_cache(), isolation)?;
        drop(turn);
        let policy = Arc::new(Policy::new(self.linker.clone(), &component, digest, wasm.len(), self.loading.clone())?);
        *loaded = Arc::downgrade(&policy);
        Ok(policy)
    }

    fn slot(&self, digest: &str) -> Slot {
        let mut slots = self.loaded.lock();
        // A slot that nobody else holds cannot be locked, so this does not wait.
        slots.retain(|_, slot| Arc::strong_count(slot) > 1 || slot.lock().strong_count() > 0);
        slots.entry(digest.to_owned()).or_default().clone()
    }
}

pub(super) fn config(layout: Layout) -> Config {
    let mut config = Config::new();
    // Naming the target leaves out this processor's own features, so an image's precompiled code runs on any.
    let _ = config.target(env!("PODFERRY_TARGET"));
    config.consume_fuel(true).wasm_backtrace_details(WasmBacktraceDetails::Disable).wasm_backtrace_max_frames(None);
    // They serve only backtraces and profilers, and are a seventh of a compiled policy.
    config.generate_address_map(false).native_unwind_info(false);
    if let Layout::Checked = layout {
        config.memory_reservation(MEMORY_BYTES as u64).memory_reservation_for_growth(0).memory_guard_size(64 << 10);
    }
    config
}

fn pool() -> PoolingAllocationConfig {
    // A slot that last held the same policy needs no new mappings, so there are enough for a bundle and more.
    let slots = Runtime::CONCURRENT_CALLS as u32 * 4;
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(slots)
        .total_memories(slots)
        .max_memories_per_component(1)
        .total_tables(slots * TABLES)
        .max_tables_per_component(TABLES)
        .max_tables_per_module(TABLES)
        .table_elements(TABLE_ELEMENTS)
        .total_core_instances(slots * CORE_INSTANCES)
        .max_core_instances_per_component(CORE_INSTANCES)
        .max_core_instance_size(16 << 20)
        .max_component_instance_size(16 << 20)
        .max_memory_size(MEMORY_BYTES)
        .linear_memory_keep_resident(2 << 20)
        .table_keep_resident(64 << 10)
        .pagemap_scan(Enabled::Auto);
    pool
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::process::Command;
    use std::thread;

    use super::*;

    #[test]
    fn a_compiler_that_hangs_holds_up_no_other_load_and_one_that_dies_fails_its_own() {
        let folder = tempfile::tempdir().unwrap();
        let (script, pipe) = (folder.path().join("compiler"), folder.path().join("pipe"));
        fs::write(&script, format!("read line < {pipe:?}; kill -KILL $$")).unwrap();
        assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
        let isolation = Isolation::new("sh".into(), script.display().to_string().leak(), u64::MAX);
        let runtime = Runtime::new(None).unwrap().isolated(isolation);
        thread::scope(|scope| {
            let stuck = scope.spawn(|| runtime.load(b"never compiled"));
            // This returns once the compiler runs, which then waits until it is closed.
            let hold = File::options().write(true).open(&pipe).unwrap();
            assert_eq!(builtin::module("secrets").unwrap().load(&runtime).unwrap().name(), "secrets");
            drop(hold);
            let error = stuck.join().unwrap().err().unwrap().to_string();
            assert!(error.contains("the process that compiled it ended with signal: 9"), "{error}");
        });
    }
}
