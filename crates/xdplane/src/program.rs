//! What a worker runs: a program of the engine's, or one in the kernel.

use std::sync::Arc;

use xdplane_object::Line;
use xdplane_vm::Fault;

use crate::kernel::Kernel;

#[derive(Debug)]
pub(crate) enum Program {
    Vm(Arc<xdplane_vm::Program>),
    Kernel(Arc<Kernel>),
}

impl Program {
    fn vm(&self) -> Option<&xdplane_vm::Program> {
        match self {
            Self::Vm(program) => Some(program),
            Self::Kernel(_) => None,
        }
    }

    /// Whether it may change a packet. Nothing says that a program in the kernel does not.
    pub fn writes_packets(&self) -> bool {
        self.vm().is_none_or(xdplane_vm::Program::writes_packets)
    }

    /// Whether it is a `cgroup_skb` program.
    pub fn is_filter(&self) -> bool {
        match self {
            Self::Vm(program) => program.filters().is_some(),
            Self::Kernel(kernel) => kernel.filters.is_some(),
        }
    }

    /// Whether its frames need room around them.
    pub fn resizes_packets(&self) -> bool {
        self.vm().is_none_or(xdplane_vm::Program::resizes_packets)
    }

    pub fn map_name(&self, index: u32) -> Option<String> {
        match self {
            Self::Vm(program) => {
                let map = program.environment().map_or_reason(index)?.as_ref().ok()?;
                Some(map.definition().name.clone())
            }
            Self::Kernel(kernel) => {
                Some(kernel.loaded().map(index as usize).ok()?.spec().name.clone())
            }
        }
    }

    pub fn line(&self, fault: &Fault) -> Option<&Line> {
        self.vm()?.line(fault)
    }

    pub fn describe(&self, fault: &Fault) -> String {
        self.vm().map_or_else(|| fault.kind.to_string(), |program| program.describe(fault))
    }
}
