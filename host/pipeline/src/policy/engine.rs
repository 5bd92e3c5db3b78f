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
use super::{Policy, builtin, compile};

/// About as many instructions. Unlike a deadline, it runs out at the same point on a busy machine.
pub(super) const FUEL: u64 = 500_000_000;
pub(super) const MEMORY_BYTES: usize = 64 << 20;
/// What a policy may hand to the host at once. etcd refuses objects of less than half this size.
pub(super) const TRANSFER_BYTES: usize = 4 << 20;

/// How an instance is kept within its memory. Code that was compiled for one does not run with the other.
#[derive(Clone, Copy)]
pub(super) enum Layout {
    /// In 4 GiB of address space, where the processor catches an access beyond the end.
    Guarded,
    /// By a check at each access, for a process that may not reserve so much, as under `ulimit -v`.
    Checked,
}

/// Shared by all tenants: a policy that several use is compiled and held once.
#[derive(Clone)]
pub struct Runtime {
    engine: Engine,
    layout: Layout,
    linker: Linker<Sandbox>,
    cache_dir: Option<PathBuf>,
    loaded: Arc<Mutex<HashMap<String, Weak<Policy>>>>,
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
        Ok(Self { engine, layout, linker, cache_dir, loaded: Arc::default() })
    }

    /// The cache's folder, unless others could put a policy there.
    pub fn private_cache(&self) -> Option<&Path> {
        self.cache_dir.as_deref().filter(|dir| compile::can_cache_in(dir))
    }

    /// Loads a component, or a core module built with the SDK.
    pub fn load(&self, wasm: &[u8]) -> Result<Arc<Policy>> {
        let digest = builtin::digest(wasm).map_or_else(|| hex::encode(Sha256::digest(wasm)), str::to_owned);
        let mut loaded = self.loaded.lock();
        if let Some(policy) = loaded.get(&digest).and_then(Weak::upgrade) {
            return Ok(policy);
        }
        let component = compile::component(&self.engine, self.layout, wasm, &digest, self.private_cache())?;
        let policy = Arc::new(Policy::new(&self.linker, &component, digest.clone())?);
        loaded.retain(|_, policy| policy.strong_count() > 0);
        loaded.insert(digest, Arc::downgrade(&policy));
        Ok(policy)
    }
}

pub(super) fn config(layout: Layout) -> Config {
    let mut config = Config::new();
    // Naming the target leaves out this processor's own features, so an image's precompiled code runs on any.
    let _ = config.target(env!("PODFERRY_TARGET"));
    config.consume_fuel(true).wasm_backtrace_details(WasmBacktraceDetails::Disable).wasm_backtrace_max_frames(None);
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
        .total_tables(slots * 4)
        .max_tables_per_component(4)
        .max_tables_per_module(4)
        .total_core_instances(slots * 32)
        .max_core_instances_per_component(32)
        .max_memory_size(MEMORY_BYTES)
        .linear_memory_keep_resident(2 << 20)
        .table_keep_resident(64 << 10)
        .pagemap_scan(Enabled::Auto);
    pool
}
