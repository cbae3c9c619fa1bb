//! A request for tap points.

use xdplane_abi::Hook;

/// Asks [`Object::wrap`](crate::Object::wrap) for a tap point on each hook.
#[derive(Clone, Debug, Default)]
pub struct Tapping {
    /// The hooks whose programs may change a packet. At the others, a copy that is made afterwards
    /// is the packet as it arrived, so none is made before the verdict is known to be wanted.
    pub changed_at: Vec<Hook>,
}
