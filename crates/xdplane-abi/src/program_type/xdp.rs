//! XDP programs, which see each frame as the driver received it.

use super::layout::xdp_md;
use super::{Buffer, Field, Holds, ProgramType, Struct, Verdict, Width};
use crate::helper::Group;
use crate::verdict::xdp;

/// `BPF_PROG_TYPE_XDP`
pub static XDP: ProgramType = ProgramType {
    name: "XDP",
    number: 6,
    attach_types: [37; 2],
    // Old loaders took any name that starts so.
    sections: &["xdp*"],
    buffer: Buffer::Xdp,
    structs: &[XDP_MD],
    writes_packet: true,
    helpers: &[Group::Base, Group::Xdp, Group::Forwarding],
    own_helpers: &[],
    verdict: |code, _| {
        (code <= xdp::REDIRECT).then_some(Verdict { action: code, congestion: false })
    },
    valid_codes: |_| "return one of the values of enum xdp_action",
};

const XDP_MD: Struct = Struct {
    image_offset: 0,
    fields: &[&[
        word(xdp_md::DATA, Holds::Data),
        word(xdp_md::DATA_END, Holds::DataEnd),
        word(xdp_md::DATA_META, Holds::DataMeta),
        word(xdp_md::INGRESS_IFINDEX, Holds::IngressIfindex),
        word(xdp_md::RX_QUEUE_INDEX, Holds::RxQueue),
        word(xdp_md::EGRESS_IFINDEX, Holds::EgressIfindex),
    ]],
    refusal: |_, _| "the context, whose fields can only be read, and only whole",
};

const fn word(offset: u32, holds: Holds) -> Field {
    Field::new(offset, 4, holds, Width::Exactly(4))
}
