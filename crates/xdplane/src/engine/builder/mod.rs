//! Builds an engine from an object and options.

mod attachable;
mod byte_order;
mod chain;
mod inherited_settings;
mod members;
mod prepare;
mod resume;
mod selection;
mod start;

use std::collections::BTreeSet;
use std::fmt::{self, Debug};
use std::sync::Arc;

use chain::ProgramChoice;
use members::Role;
use xdplane_arena::Arena;
use xdplane_vm::Network;

use super::settings::Value;
use super::{PreviousEngine, SavedEngine};
use crate::{Backend, Conntrack, Engine, KernelTypes, Object, Result, Routes};

/// A setting for a map or a global.
#[derive(Clone, Debug)]
struct NamedValue {
    /// The position of the program that the name belongs to. `None` means the whole chain.
    owner: Option<usize>,
    name: String,
    value: Value,
}

/// Contents for an engine's maps to start with, such as those of a map file.
pub(crate) trait InitialMaps: Debug + Send + Sync {
    /// Sets sizes and globals before any map is created. Returns the indices of the maps it fills.
    fn configure(
        &self,
        object: &mut xdplane_object::Object,
        is_offline: bool,
    ) -> Result<BTreeSet<usize>>;

    fn fill(&self, engine: &mut Engine) -> Result<()>;
}

/// Options for an [`Engine`]. [`build`](Self::build) reports any that are invalid.
#[derive(Clone, Debug)]
#[must_use]
pub struct EngineBuilder {
    /// In the order given, and never empty.
    programs: Vec<ProgramChoice>,
    role: Role,
    settings: Vec<NamedValue>,
    /// The names of the maps that start empty, each with its owner as in [`NamedValue`].
    fresh_maps: Vec<(Option<usize>, String)>,
    backend: Option<Backend>,
    pub(crate) workers: usize,
    fuel: Option<u32>,
    seed: u64,
    routes: Option<Routes>,
    conntrack: Option<Conntrack>,
    has_no_sockets: bool,
    ifindex: Option<u32>,
    queue: Option<u32>,
    pub(crate) maps: Option<Arc<dyn InitialMaps>>,
    btf: Option<KernelTypes>,
    arena: Option<Arc<Arena>>,
    network: Option<Arc<dyn Network>>,
    replaces: Option<Arc<PreviousEngine>>,
    /// The snapshots to start from. More than one is a mistake.
    pub(crate) snapshots: Vec<Arc<SavedEngine>>,
    resets: Vec<String>,
    discards: Vec<String>,
    refills: Vec<String>,
    /// The seed where none is given.
    default_seed: u64,
    attachable: bool,
    /// Its results are not shown to the user, so they may depend on a guessed map size.
    pub(crate) is_trial: bool,
    pub(crate) pin_dir: Option<std::path::PathBuf>,
}

impl Engine {
    /// Returns a builder that loads `object`.
    pub fn builder(object: &Object) -> EngineBuilder {
        EngineBuilder {
            programs: vec![ProgramChoice::new(object)],
            role: Role::default(),
            settings: Vec::new(),
            fresh_maps: Vec::new(),
            backend: None,
            workers: 1,
            fuel: None,
            seed: 0,
            routes: None,
            conntrack: None,
            has_no_sockets: false,
            ifindex: None,
            queue: None,
            maps: None,
            btf: None,
            arena: None,
            network: None,
            replaces: None,
            snapshots: Vec::new(),
            resets: Vec::new(),
            discards: Vec::new(),
            refills: Vec::new(),
            default_seed: 0,
            attachable: false,
            is_trial: false,
            pin_dir: None,
        }
    }
}

impl EngineBuilder {
    /// Chooses a program by its function's name. Of the object's other programs, only those that
    /// are given a [`hook`](Self::hook) then run.
    ///
    /// The default is the object's one XDP program, with each tc program whose section gives a
    /// direction.
    pub fn program(mut self, name: impl Into<String>) -> Self {
        self.latest().function = Some(name.into());
        self
    }

    /// Chooses what runs the program. The default is the JIT.
    pub fn backend(mut self, backend: Backend) -> Self {
        self.backend = Some(backend);
        self
    }

    /// Sets how many [`Worker`](crate::Worker)s there are, from 1 (the default) to 1,024.
    pub fn workers(mut self, count: usize) -> Self {
        self.workers = count;
        self
    }

    /// Sets how many loop iterations one packet may take before it faults. The default is a
    /// million for each program of the chain.
    pub fn fuel(mut self, iterations: u32) -> Self {
        self.fuel = Some(iterations);
        self
    }

    /// Seeds the program's random numbers. The default is 0.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// Gives `bpf_fib_lookup` and `bpf_check_mtu` a network to answer from. Without one they
    /// answer as on a host that does not forward, and the result is [`Unknown`](crate::Unknown).
    pub fn routes(mut self, routes: &Routes) -> Self {
        self.routes = Some(routes.clone());
        self
    }

    /// Gives the conntrack kfuncs the connections that the host tracks. Their timeouts count from
    /// the first packet. Without this the table starts empty, and a result that the host's
    /// connections could change is [`Unknown`](crate::Unknown).
    pub fn conntrack(mut self, connections: &Conntrack) -> Self {
        self.conntrack = Some(connections.clone());
        self
    }

    /// Says that the host has no sockets for the packets. A socket lookup always finds nothing;
    /// without this, the result is then [`Unknown`](crate::Unknown).
    pub fn no_sockets(mut self) -> Self {
        self.has_no_sockets = true;
        self
    }

    /// Sets the index of the interface that replayed packets arrive on or leave by. The default
    /// is 1.
    pub fn ifindex(mut self, index: u32) -> Self {
        self.ifindex = Some(index);
        self
    }

    /// Sets the receive queue that replayed packets arrive on. The default is 0.
    pub fn queue(mut self, queue: u32) -> Self {
        self.queue = Some(queue);
        self
    }

    /// Sets a global, which may be `const volatile`, before the program is loaded.
    ///
    /// The name may select a member or an element, as in `config.ports[2]`. The value is parsed
    /// according to the variable's type: a number, `true`, an enumerator, an IP or MAC address, or
    /// a list.
    pub fn set(self, name: impl Into<String>, value: impl fmt::Display) -> Self {
        self.with(name, Value::Text(value.to_string()))
    }

    /// Like [`set`](Self::set), with the variable's exact bytes.
    pub fn set_bytes(self, name: impl Into<String>, value: impl AsRef<[u8]>) -> Self {
        self.with(name, Value::bytes(value.as_ref().to_vec()))
    }

    /// Overrides a map's `max_entries`.
    ///
    /// A map that has none gets a default, and running packets fails once a result depends on that.
    pub fn map_size(self, name: impl Into<String>, max_entries: u32) -> Self {
        self.with(name, Value::MapSize(max_entries))
    }

    /// Sets the `max_entries` of the inner maps that are made for `outer`, and of its template.
    pub fn inner_size(self, outer: impl Into<String>, max_entries: u32) -> Self {
        self.with(outer, Value::InnerSize(max_entries))
    }

    /// Resolves CO-RE relocations against these types. The default is the running kernel's.
    pub fn btf(mut self, types: &KernelTypes) -> Self {
        self.btf = Some(types.clone());
        self
    }

    /// Declares that the inner maps of `outer` have the definition of the object's map `like`. A
    /// legacy definition of a map of maps needs this, since it cannot name a template.
    pub fn inner_map(self, outer: impl Into<String>, like: impl Into<String>) -> Self {
        self.with(outer, Value::InnerMap(like.into()))
    }

    /// Makes the new engine replace `old`, sharing the maps whose names match. Both can run at
    /// once, so a switch from one to the other loses no count.
    ///
    /// [`build`](Self::build) refuses a map or a global whose layout has changed, unless
    /// [`fresh_map`](Self::fresh_map) names it. A failure leaves `old` unchanged. The new engine
    /// has as many workers as `old`, and by default its backend, routes, connections and
    /// [settings](Engine::settings). If `old` is live, values that are [`set`](Self::set) in shared
    /// maps are written when the new engine is attached.
    ///
    /// ```
    /// use xdplane::{Engine, Object};
    ///
    /// let count = Object::builtin("count")?;
    /// let old = Engine::builder(&count).build()?;
    /// let new = Engine::builder(&count).replacing(&old).build()?;
    /// old.map("protocols")?.insert(17_u32.to_ne_bytes(), 5_u64.to_ne_bytes())?;
    /// assert_eq!(new.map("protocols")?.sum(17_u32.to_ne_bytes())?, Some(5));
    /// # Ok::<(), xdplane::Error>(())
    /// ```
    pub fn replacing(self, old: &Engine) -> Self {
        self.after(PreviousEngine::of(old))
    }

    pub(crate) fn after(mut self, old: PreviousEngine) -> Self {
        self.replaces = Some(Arc::new(old));
        self
    }

    /// Starts a map empty, or a section such as `.bss` with its initial values, instead of reusing
    /// that of the engine which is being replaced.
    pub fn fresh_map(mut self, name: impl Into<String>) -> Self {
        self.fresh_maps.push((None, name.into()));
        self
    }

    /// Makes it an engine for live packets, which lie in `arena`.
    pub(crate) fn for_plane(
        self,
        arena: &Arc<Arena>,
        workers: usize,
        network: Option<Arc<dyn Network>>,
        secret_seed: u64,
    ) -> Self {
        Self { arena: Some(Arc::clone(arena)), workers, network, default_seed: secret_seed, ..self }
    }

    pub(crate) fn chosen_backend(&self) -> Backend {
        self.backend.or(self.replaces.as_ref().map(|old| old.backend)).unwrap_or_default()
    }

    pub(crate) fn chosen_fuel(&self) -> u32 {
        let each = xdplane_vm::limits::DEFAULT_FUEL;
        self.fuel.unwrap_or(each.saturating_mul(self.programs.len() as u32))
    }

    fn with(mut self, name: impl Into<String>, value: Value) -> Self {
        self.settings.push(NamedValue { owner: None, name: name.into(), value });
        self
    }
}
