//! A tap on an interface that has no program.
//!
//! Attaching one could reset the driver's queues, and would keep others away. So this is the filter
//! of a packet socket, which sees what tcpdump would. The socket itself never gets a packet.

use xdplane_abi::asm::Reg;
use xdplane_abi::program_type::LoadType;
use xdplane_abi::program_type::layout::sk_buff;
use xdplane_cbpf::Context;

use super::code::{CONTEXT, Code, STASH, record};
use super::{Tap, TapLink, load};
use crate::{Error, Result, sys};

const SOCKET_FILTER: LoadType = LoadType { number: 1, attach_type: 0, flags: 0 };

impl Tap {
    /// Copies the packets that an interface receives and sends.
    pub fn listen(&self, ifindex: u32, source: u32) -> Result<TapLink> {
        let stash = self.stash()?;
        let mut code = Code::new(self, &stash);
        code.select(Context::Socket, None)?;
        code.take_saved();
        code.asm.load(4, 1, CONTEXT, sk_buff::PKT_TYPE as i16);
        code.asm.store(4, STASH, record::CODE, Reg(1));
        code.emit(source);
        let program = load("xdplane_copy", code.finish(), SOCKET_FILTER, Default::default())?;
        let socket = sys::open_packet_socket(ifindex, &program).map_err(|errno| {
            let hint = errno.is_denial().then_some("that needs root or CAP_NET_RAW");
            Error::with_hint("open a packet socket", errno, hint)
        })?;
        Ok(TapLink(vec![socket]))
    }
}
