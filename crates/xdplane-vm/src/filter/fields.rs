//! `struct __sk_buff` and `struct bpf_sock`: their image, and which accesses Linux allows.
//!
//! Pointers to them are the XDP context's pointer plus a large offset. To the analysis they are
//! then one region, and the offset alone says which field an instruction names.

use crate::isa::Touch;
use crate::machine::context::Field;

/// The offsets at which programs see the context; `skb->sk`; and that after `bpf_sk_fullsock`.
pub(crate) const SK_BUFF: u32 = 0x2b50_0000;
pub(crate) const COMMON_SOCKET: u32 = SK_BUFF + SPACING;
pub(crate) const FULL_SOCKET: u32 = SK_BUFF + 2 * SPACING;
const SPACING: u32 = 1 << 20;

/// Offsets in the image, which starts with the context.
pub(crate) mod sk_buff {
    pub const LEN: u32 = 0;
    pub const PKT_TYPE: u32 = 4;
    pub const MARK: u32 = 8;
    pub const PROTOCOL: u32 = 16;
    pub const PRIORITY: u32 = 32;
    pub const INGRESS_IFINDEX: u32 = 36;
    pub const IFINDEX: u32 = 40;
    pub const CB: u32 = 48;
    pub const HASH: u32 = 68;
    pub const TC_CLASSID: u32 = 72;
    pub const DATA: u32 = 76;
    pub const DATA_END: u32 = 80;
    pub const NAPI_ID: u32 = 84;
    pub const FAMILY: u32 = 88;
    pub const REMOTE_IP4: u32 = 92;
    pub const LOCAL_IP4: u32 = 96;
    pub const REMOTE_IP6: u32 = 100;
    pub const LOCAL_IP6: u32 = 116;
    pub const REMOTE_PORT: u32 = 132;
    pub const LOCAL_PORT: u32 = 136;
    pub const DATA_META: u32 = 140;
    pub const TSTAMP: u32 = 152;
    pub const GSO_SEGS: u32 = 164;
    pub const SK: u32 = 168;
    pub const GSO_SIZE: u32 = 176;
    pub const HWTSTAMP: u32 = 184;
    pub const END: u32 = 192;
}

/// The socket follows it.
pub(crate) mod sock {
    pub const START: u32 = super::sk_buff::END;
    pub const FAMILY: u32 = START + 4;
    pub const TYPE: u32 = START + 8;
    pub const PROTOCOL: u32 = START + 12;
    pub const MARK: u32 = START + 16;
    pub const SRC_IP4: u32 = START + 24;
    pub const SRC_IP6: u32 = START + 28;
    pub const SRC_PORT: u32 = START + 44;
    pub const DST_PORT: u32 = START + 48;
    pub const DST_IP4: u32 = START + 52;
    pub const DST_IP6: u32 = START + 56;
    pub const STATE: u32 = START + 72;
    pub const RX_QUEUE_MAPPING: u32 = START + 76;
    pub const END: u32 = START + 80;
}

/// Which of the three an offset from the XDP context is near, and the offset within that.
fn locate(offset: i64) -> Option<(u32, i64)> {
    let is_near = |&start: &u32| offset.abs_diff(start.into()) < u64::from(SPACING / 2);
    let start = [SK_BUFF, COMMON_SOCKET, FULL_SOCKET].into_iter().find(is_near)?;
    Some((start, offset - i64::from(start)))
}

/// The field that an access names, if Linux allows a filter that access.
pub(crate) fn at(offset: i64, size: u32, touch: Touch) -> Option<Field> {
    let (start, offset) = locate(offset)?;
    let offset = u32::try_from(offset).ok();
    let offset = offset.filter(|offset| size.is_power_of_two() && offset.is_multiple_of(size))?;
    let (offset, is_allowed) = match (start, touch, offset, size) {
        (SK_BUFF, Touch::Read, sk_buff::DATA, 4) => return Some(Field::Data),
        (SK_BUFF, Touch::Read, sk_buff::DATA_END, 4) => return Some(Field::DataEnd),
        (SK_BUFF, Touch::Read, ..) => (offset, reads_context(offset, size)),
        (SK_BUFF, Touch::Write, ..) => (offset, writes_context(offset, size)),
        (_, Touch::Read, ..) => {
            let offset = sock::START + offset;
            let needs_full = (sock::TYPE..sock::SRC_IP4).contains(&offset);
            (offset, reads_socket(offset, size) && (start == FULL_SOCKET || !needs_full))
        }
        _ => return None,
    };
    is_allowed.then_some(Field::Image { offset, size })
}

fn writes_context(offset: u32, size: u32) -> bool {
    use sk_buff::*;
    match offset {
        MARK | PRIORITY => size == 4,
        CB..HASH => offset + size <= HASH,
        TSTAMP => size == 8,
        _ => false,
    }
}

fn reads_context(offset: u32, size: u32) -> bool {
    use sk_buff::*;
    match offset {
        CB..HASH => offset + size <= HASH,
        REMOTE_IP4..REMOTE_PORT => size == 4,
        TSTAMP | SK | HWTSTAMP => size == 8,
        _ => {
            let field = offset & !3;
            size <= 4
                && matches!(
                    field,
                    LEN..TC_CLASSID | NAPI_ID | FAMILY | REMOTE_PORT..DATA_META | GSO_SEGS | GSO_SIZE
                )
        }
    }
}

fn reads_socket(offset: u32, size: u32) -> bool {
    use sock::*;
    match offset {
        FAMILY | TYPE | PROTOCOL | SRC_IP4..=SRC_PORT | DST_PORT | DST_IP4..=STATE => size <= 4,
        RX_QUEUE_MAPPING => size <= 4,
        START | MARK..SRC_IP4 => size == 4,
        _ => offset == DST_PORT + 1,
    }
}

/// Why an access is not allowed, if it is near one of the three.
pub(crate) fn describe(offset: i64, write: bool) -> Option<String> {
    let (start, offset) = locate(offset)?;
    let why = match (start, write) {
        (SK_BUFF, true) => "__sk_buff, where a filter can write only mark, priority, cb and tstamp",
        (SK_BUFF, false) => {
            "__sk_buff, which Linux does not let a filter read, or not in that size"
        }
        (_, true) => "the socket, whose fields can only be read",
        (COMMON_SOCKET, false) if (8..24).contains(&offset) => {
            "the socket, which only a full one has; pass it through bpf_sk_fullsock first"
        }
        (_, false) => "the socket, which Linux does not let a filter read, or not in that size",
    };
    Some(format!("at offset {offset} of {why}"))
}

/// Whether a place in the image tells of the socket, rather than of the packet.
pub(crate) fn is_of_socket(offset: u32) -> bool {
    matches!(offset, sk_buff::REMOTE_IP4..sk_buff::DATA_META | sock::TYPE..sock::END)
}
