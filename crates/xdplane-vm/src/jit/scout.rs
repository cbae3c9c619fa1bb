//! A program's scout: a second compilation, which runs ahead over a batch to learn the keys that it
//! will look up in large maps. The maps then fetch for all of them at once.
//!
//! A scout changes nothing but its own stack and its [`Hints`]. It leaves out every other store, and
//! gives a packet up at a failed check or a helper that needs a call. It takes a large map to have
//! no entry rather than wait for it. So it may well go astray, which only wastes time.

use std::cmp::Reverse;
use std::mem::offset_of;

use cranelift_codegen::ir::{Block, InstBuilder, Value, condcodes::IntCC};
use xdplane_maps::{Footprint, Map};

use super::Executable;
use super::function::{Form, Function};
use super::runtime::Session;
use super::translator::{MAPPED, Translator};
use crate::analysis::{Access, Analysis, State};
use crate::body::Body;
use crate::graph::BlockId;
use crate::helpers::Helper;
use crate::isa::{Op, Place, Touch};
use crate::{Cpu, Environment, Frame, LoadError, Options, Prefetch};

/// The most maps that one scout serves.
const MAPS: usize = 4;
/// Bytes of hints for each map.
const ROOM: usize = 4096;
/// A key that takes a long loop to find is not worth finding twice.
const FUEL: u32 = 64;

/// What a scout found out for one map.
#[derive(Debug)]
#[repr(C)]
struct List {
    /// Nonzero if the map is large. If not, the scout makes the lookup.
    is_wanted: u64,
    len: u64,
    bytes: [u8; ROOM],
}

/// Room for a scout's findings.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct Hints([List; MAPS]);

impl Default for Hints {
    fn default() -> Self {
        Self(std::array::from_fn(|_| List { is_wanted: 0, len: 0, bytes: [0; ROOM] }))
    }
}

/// The maps that a scout serves, and the blocks that lead to their lookups.
pub(super) struct Route {
    maps: Vec<u32>,
    blocks: Vec<bool>,
}

impl Route {
    fn new(analysis: &Analysis<'_>, may_be_large: impl Fn(&Map) -> bool) -> Option<Self> {
        let Analysis { graph, environment, .. } = analysis;
        let mut lookups = Vec::new();
        for &id in &graph.order {
            analysis.walk(id, |_, op, state| {
                if let Op::Helper(helper) = op
                    && let Some((_, Some(map))) = state.map_shape(helper)
                    && helper.is_lookup()
                    && environment.map(map).is_some_and(&may_be_large)
                {
                    lookups.push((id, map));
                }
            });
        }
        let mut maps: Vec<_> = lookups.iter().map(|&(_, map)| map).collect();
        let entries = |map| environment.map(map).map(|map| map.definition().max_entries);
        maps.sort_by_key(|&map| (Reverse(entries(map)), map));
        maps.dedup();
        maps.truncate(MAPS);

        let mut before = vec![Vec::new(); graph.blocks.len()];
        for &id in graph.order.iter().filter(|&&id| analysis.entry(id).is_some()) {
            graph.successors(id).for_each(|next| before[next].push(id));
        }
        let mut blocks = vec![false; graph.blocks.len()];
        let served = lookups.into_iter().filter(|(_, map)| maps.contains(map));
        let mut pending: Vec<_> = served.map(|(id, _)| id).collect();
        while let Some(id) = pending.pop() {
            if !std::mem::replace(&mut blocks[id], true) {
                pending.extend(&before[id]);
            }
        }
        blocks[0].then_some(Self { maps, blocks })
    }

    pub(super) fn passes(&self, id: BlockId) -> bool {
        self.blocks[id]
    }
}

#[derive(Debug)]
pub(crate) struct Scout {
    code: Executable,
    maps: Vec<u32>,
    /// Whether it serves small maps too.
    serves_all: bool,
}

impl Scout {
    /// `None` where it could do no good, or would take long to compile.
    pub(crate) fn new(
        analysis: &Analysis<'_>,
        options: Options,
    ) -> Result<Option<Self>, LoadError> {
        const LONGEST: usize = 2000;
        let serves_all = options.prefetch == Prefetch::Always;
        if options.prefetch == Prefetch::Never || analysis.code.filters().is_some() {
            return Ok(None);
        }
        let length = |route: &Route| -> usize {
            let blocks = analysis.graph.blocks.iter().zip(&route.blocks);
            blocks.filter(|&(_, &passes)| passes).map(|(block, _)| block.body.len() + 1).sum()
        };
        let route = Route::new(analysis, |map| serves_all || map.footprint() != Footprint::Small);
        let Some(route) = route.filter(|route| length(route) <= LONGEST) else { return Ok(None) };
        let options = Options { fuel: options.fuel.min(FUEL), ..options };
        let function = Function::compile(analysis, options, Form::Batch, Some(&route))?;
        let code = Executable::new(&function.bytes, &[])?;
        let name = format!("{} (scout)", analysis.code.source.name);
        crate::perf_map::add(code.address(), [(0..function.bytes.len(), name.as_str())]);
        Ok(Some(Self { code, maps: route.maps, serves_all }))
    }

    fn wants(&self, environment: &Environment, map: u32) -> bool {
        self.serves_all
            || environment.map(map).is_some_and(|map| map.footprint() == Footprint::Large)
    }

    /// Whether any of its maps is large by now.
    pub(crate) fn has_work(&self, environment: &Environment) -> bool {
        self.maps.iter().any(|&map| self.wants(environment, map))
    }

    /// Has the maps fetch what `body`, whose scout this is, will want for these frames.
    pub(crate) fn run(
        &self,
        body: &Body,
        environment: &Environment,
        cpu: &mut Cpu,
        frames: &mut [Frame],
        hints: &mut Hints,
    ) {
        for (list, &map) in hints.0.iter_mut().zip(&self.maps) {
            (list.is_wanted, list.len) = (self.wants(environment, map).into(), 0);
        }
        self.code.scout(body, environment, cpu, frames, hints);
        for (list, &map) in hints.0.iter().zip(&self.maps) {
            if let Some(map) = environment.map(map).filter(|_| list.len > 0) {
                map.prefetch(&list.bytes[..list.len as usize], cpu.index());
            }
        }
    }
}

impl Translator<'_> {
    /// In a scout, notes a lookup if its map is large, and then goes to `miss` if there is one.
    pub(super) fn leave_hint(
        &mut self,
        state: &State,
        helper: &Helper,
        hint: &[Value],
        miss: Option<Block>,
    ) {
        let map = state.map_shape(helper).and_then(|(_, map)| map);
        let position = |route: &Route| route.maps.iter().position(|&served| Some(served) == map);
        let Some(position) = self.route.and_then(position) else { return };
        let field = |offset: usize| (position * size_of::<List>() + offset) as i32;
        let hints = self.session_field(offset_of!(Session<'_>, hints));
        let onward = self.b.create_block();
        let is_wanted = self.read((hints, field(offset_of!(List, is_wanted))), 8);
        self.go_on_if(is_wanted, onward);

        let len = self.read((hints, field(offset_of!(List, len))), 8);
        let size = 8 * hint.len() as i64;
        let fits = self.b.ins().icmp_imm_u(IntCC::UnsignedLessThanOrEqual, len, ROOM as i64 - size);
        self.go_on_if(fits, self.abort);
        let end = self.b.ins().iadd(hints, len);
        for (offset, &word) in (offset_of!(List, bytes)..).step_by(8).zip(hint) {
            self.b.ins().store(MAPPED, word, end, field(offset));
        }
        let len = self.b.ins().iadd_imm_s(len, size);
        self.b.ins().store(MAPPED, len, hints, field(offset_of!(List, len)));
        self.b.ins().jump(miss.unwrap_or(onward), &[]);
        self.enter(onward);
    }

    /// False for what a scout must leave as it is.
    pub(super) fn may_change(&self, state: &State, place: Place, touch: Touch) -> bool {
        self.route.is_none() || matches!(state.access(place, touch), Access::Stack { .. })
    }

    /// Ends a scout's packet. What is generated next cannot be reached, and may use the result.
    pub(super) fn give_up(&mut self) -> Value {
        self.b.ins().jump(self.abort, &[]);
        let unreachable = self.b.create_block();
        self.enter(unreachable);
        self.constant(0)
    }
}
