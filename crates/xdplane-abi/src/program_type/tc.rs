//! tc programs, which see each frame as a socket buffer: after XDP, or just before it is sent.

use super::Holds::{self, Number};
use super::Width::{Exactly, UpTo};
use super::layout::sk_buff;
use super::socket::{SOCK, SOCK_COMMON};
use super::{Buffer, COMMON_SOCKET, Field, ProgramType, Struct, Verdict};
use crate::helper::{self, Group};
use crate::verdict::tc;

/// `BPF_PROG_TYPE_SCHED_CLS`
pub static TC: ProgramType = ProgramType {
    name: "tc",
    number: 3,
    attach_types: [0; 2],
    sections: &["tc", "tcx", "classifier"],
    buffer: Buffer::Skb,
    structs: &[SK_BUFF, SOCK_COMMON, SOCK],
    writes_packet: true,
    helpers: &[Group::Base, Group::Forwarding, Group::Skb, Group::Socket, Group::Tc],
    own_helpers: &[&helper::TC_REDIRECT, &helper::TC_FIB_LOOKUP, &helper::TC_CHECK_MTU],
    verdict: |code, _| Some(Verdict { action: tc::action(code as i32), congestion: false }),
    valid_codes: |_| "return one of the TC_ACT_ values",
};

const SK_BUFF: Struct = Struct {
    image_offset: 0,
    fields: &[&[
        Field::new(sk_buff::DATA, 4, Holds::Data, Exactly(4)),
        Field::new(sk_buff::DATA_END, 4, Holds::DataEnd, Exactly(4)),
        Field::new(sk_buff::DATA_META, 4, Holds::DataMeta, Exactly(4)),
        word(sk_buff::MARK, Number),
        word(sk_buff::PRIORITY, Number),
        word(sk_buff::QUEUE_MAPPING, Holds::Short),
        word(sk_buff::TC_INDEX, Holds::Short),
        word(sk_buff::TC_CLASSID, Holds::Short),
        Field::new(sk_buff::LEN, sk_buff::CB - sk_buff::LEN, Number, UpTo(4)),
        Field::new(sk_buff::CB, 20, Number, UpTo(8)).writable(UpTo(8)),
        Field::new(sk_buff::HASH, 4, Number, UpTo(4)),
        Field::new(sk_buff::NAPI_ID, 4, Number, UpTo(4)),
        Field::new(sk_buff::TSTAMP, 8, Number, Exactly(8)).writable(Exactly(8)),
        Field::new(sk_buff::WIRE_LEN, 8, Number, UpTo(4)),
        Field::new(sk_buff::SK, 8, Holds::StructOrNull(COMMON_SOCKET), Exactly(8)),
        Field::new(sk_buff::GSO_SIZE, 4, Number, UpTo(4)),
        Field::new(sk_buff::TSTAMP_TYPE, 1, Number, Exactly(1)),
        Field::new(sk_buff::HWTSTAMP, 8, Number, Exactly(8)),
    ]],
    refusal: |_, is_write| match is_write {
        true => {
            "__sk_buff, where this program can write only mark, priority, queue_mapping, tc_index, \
             tc_classid, cb and tstamp"
        }
        false => "__sk_buff, which Linux does not let this program read, or not in that size",
    },
};

/// A field that can be read in parts, but written only whole.
const fn word(offset: u32, holds: Holds) -> Field {
    Field::new(offset, 4, holds, UpTo(4)).writable(Exactly(4))
}
