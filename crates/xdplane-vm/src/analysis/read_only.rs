//! Tells, without loading a program, that it leaves every packet as it is.

use xdplane_abi::helper::PacketEffect;
use xdplane_object::LinkedProgram;

use super::{Analysis, ProgramInfo};
use crate::cfg::Graph;
use crate::isa::Code;
use crate::limits::DEFAULT_INLINE_BUDGET;
use crate::runtime::Resources;

/// Whether a program is proved to change no byte of a packet, nor its length. Only the shapes of
/// the environment's maps matter, and none should be frozen.
pub fn only_reads_packets(source: LinkedProgram, maps: &Resources) -> bool {
    let Ok(code) = Code::decode(source, |index| maps.map_or_reason(index)) else { return false };
    let Ok(graph) = Graph::new(&code, DEFAULT_INLINE_BUDGET) else { return false };
    ProgramInfo::new(&Analysis::new(&code, &graph, maps))
        .is_ok_and(|info| info.packet < PacketEffect::Writes && !info.makes_tail_calls)
}
