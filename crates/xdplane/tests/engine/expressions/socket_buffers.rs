//! The translation for socket buffers, in Linux.

use xdplane_abi::asm::{Imm, Reg, assemble};
use xdplane_abi::helper;
use xdplane_abi::program_type::layout::sk_buff;
use xdplane_cbpf::{Context, Program};
use xdplane_kernel::{Loaded, Options};

use super::{WRITTEN, frames, object_of, tool};
use crate::common::kernel;

const TAG: [u8; 4] = [0x81, 0x00, 0x00, 123];

/// A tc program. With `is_tagged`, it first gives the packet a tag that Linux holds beside its bytes.
fn load(program: &Program, context: Context<'_>, is_tagged: bool) -> Loaded {
    let mut insns = assemble(|asm| {
        asm.mov(6, Reg(1));
        if is_tagged {
            asm.mov(2, Imm(u16::from_le_bytes([TAG[0], TAG[1]]).into()));
            asm.mov(3, Imm(TAG[3].into()));
            asm.call_helper(&helper::SKB_VLAN_PUSH);
        }
        asm.mov(1, Reg(6));
    });
    insns.extend(program.translate(context).unwrap().insns);
    let object = object_of(insns, true);
    Loaded::new(&object, 0, Options::default())
        .unwrap_or_else(|it| panic!("{}: {it}", program.text()))
}

#[test]
fn a_socket_buffer_matches_as_its_frame_does() {
    let Some(mut frames) = tool("tcpdump").and(kernel::available()).and_then(|()| frames()) else {
        return;
    };
    frames.retain(|frame| (60..1500).contains(&frame.len()));
    let frames = Vec::from_iter(frames.iter().step_by(frames.len() / 100));
    let custom = Context::Custom {
        length: &|asm| asm.load(4, 0, 1, sk_buff::LEN as i16),
        load_bytes: &|asm| asm.call_helper(&helper::SKB_LOAD_BYTES),
    };
    let near_tag = ["ether[10:4] & 0xff00 = 0x8100", "ether[(ether[5] & 7) + 9:4] % 3 = 0"];
    for text in WRITTEN.lines().step_by(2).chain(near_tag) {
        let program = Program::compile(text).unwrap();
        let cases = [(Context::Skb, false), (Context::Skb, true), (Context::Socket, true)];
        for (context, is_tagged) in cases.into_iter().chain([(custom, false)]) {
            let mut loaded = load(&program, context, is_tagged);
            let mut batch = loaded.batch().unwrap();
            for frame in &frames {
                let seen =
                    [&frame[..12], if is_tagged { &TAG } else { &[] }, &frame[12..]].concat();
                let expected = u32::from(program.matches(&seen, seen.len() as u32));
                assert_eq!(batch.run(frame, 0).unwrap().code, expected, "{text}: {seen:02x?}");
            }
        }
    }
}
