//! The way from user space back into the host's stack.
//!
//! Packets written to a bare TAP would arrive on the TAP, where ARP and reverse-path filters
//! reject them. A traffic-control action moves each to the interface that it first arrived on.
//! That is past XDP, in generic mode too, so no packet comes round again.

use std::fs::File;
use std::io::{self, IoSlice};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Arc;

use super::netlink::{Request, Socket, text};
use super::{Follower, Link, Watch, link, sys, while_trying};

const MOST_QUEUES: usize = 256;
/// Linux takes IPv6 off an interface whose MTU is too small for it, and with that every
/// solicitation and report. The MTU does not limit what is written.
const MTU_WITHOUT_IPV6: u32 = 68;

/// A TAP interface whose packets the host receives as if from another interface. It goes away
/// with its last handle, however the process ends.
#[derive(Debug)]
pub struct Tap {
    index: u32,
    queues: Vec<TapQueue>,
}

/// One queue of a [`Tap`], which it keeps open.
#[derive(Clone, Debug)]
pub struct TapQueue {
    _follower: Arc<Follower>,
    file: Arc<File>,
}

impl Tap {
    /// Makes a TAP for `queues` writers that leads into an interface. Needs `CAP_NET_ADMIN`.
    pub fn open(into: &Link, queues: usize) -> io::Result<Self> {
        // A packet keeps its queue's number, which must also exist on the other interface.
        let count = queues.min(into.queues().rx as usize).clamp(1, MOST_QUEUES);
        let (name, files) = create(count).map_err(while_trying("make a TAP with /dev/net/tun"))?;
        let (index, original) = (Link::by_name(&name)?.index, into.index);
        let watch = Watch::new()?;
        copy_address(original, index).map_err(while_trying("set the TAP's address"))?;
        let mut socket = Socket::new()?;
        redirect(&mut socket, index, original).map_err(while_trying(
            "add the TAP's redirect, which needs Linux's sch_ingress, cls_u32 and act_mirred",
        ))?;
        start(&mut socket, index).map_err(while_trying("set the TAP up"))?;
        let follower = Arc::new(watch.follow(move |_| match copy_address(original, index) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            result => result,
        })?);
        let queue = |file| TapQueue { _follower: follower.clone(), file: Arc::new(file) };
        Ok(Self { index, queues: files.into_iter().map(queue).collect() })
    }

    /// The TAP's own interface number.
    pub fn index(&self) -> u32 {
        self.index
    }

    /// The handle for one writer. Writers share queues where there are fewer of those.
    pub fn queue(&self, writer: usize) -> TapQueue {
        self.queues[writer % self.queues.len()].clone()
    }
}

impl Link {
    /// Whether it is a [`Tap`], as far as its kind and name tell.
    pub fn is_our_tap(&self) -> bool {
        self.kind.as_deref() == Some("tun") && self.name.starts_with("xdplane")
    }
}

impl TapQueue {
    /// Gives the host one Ethernet frame, made of these slices. Never blocks.
    pub fn write(&self, frame: &[IoSlice<'_>]) -> io::Result<()> {
        rustix::io::retry_on_intr(|| rustix::io::writev(&self.file, frame))?;
        Ok(())
    }
}

fn create(queues: usize) -> io::Result<(String, Vec<File>)> {
    let (mut name, mut files) = (sys::raw_name(b"xdplane%d"), Vec::new());
    for _ in 0..queues {
        let file =
            File::options().write(true).custom_flags(libc::O_NONBLOCK).open("/dev/net/tun")?;
        let flags = if files.is_empty() { libc::IFF_TUN_EXCL } else { 0 };
        name = sys::join_tap(&file, &name, flags)?;
        files.push(file);
    }
    Ok((text(&name), files))
}

/// Whether a packet is for this host is decided once, by the address of the TAP.
fn copy_address(original: u32, tap: u32) -> io::Result<()> {
    let mac = Link::by_index(original)?.mac;
    if mac == [0; 6] || Link::by_index(tap)?.mac == mac {
        return Ok(());
    }
    let request = Request::get(libc::RTM_SETLINK, &link::structure(tap, 0));
    Socket::new()?.execute(request.with(libc::IFLA_ADDRESS, &mac))
}

fn start(socket: &mut Socket, tap: u32) -> io::Result<()> {
    let set = |flags: i32| Request::get(libc::RTM_SETLINK, &link::structure(tap, flags as u32));
    socket.execute(set(libc::IFF_NOARP).with(libc::IFLA_MTU, &MTU_WITHOUT_IPV6.to_ne_bytes()))?;
    socket.execute(set(libc::IFF_UP))
}

/// As `tc filter add dev TAP ingress u32 match u32 0 0 action mirred ingress redirect dev TARGET`.
fn redirect(socket: &mut Socket, tap: u32, target: u32) -> io::Result<()> {
    const INGRESS_HANDLE: u32 = 0xffff_0000;
    const INGRESS_PARENT: u32 = 0xffff_fff1;
    const U32_SELECTOR: u16 = 5;
    const U32_ACTIONS: u16 = 7;
    const MIRRED_PARAMETERS: u16 = 2;
    /// A `struct tc_u32_sel` that is terminal and has no keys.
    const EVERYTHING: [u8; 16] = [1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
    const STOLEN: u32 = 4;
    const TO_INGRESS: u32 = 3;

    let words =
        |words: &[u32]| words.iter().flat_map(|word| word.to_ne_bytes()).collect::<Vec<_>>();
    let qdisc = words(&[0, tap, INGRESS_HANDLE, INGRESS_PARENT, 0]);
    socket.execute(
        Request::create(libc::RTM_NEWQDISC, &qdisc).with_text(libc::TCA_KIND, "ingress"),
    )?;

    let mirred = words(&[0, 0, STOLEN, 0, 0, TO_INGRESS, target]);
    let action = |action: Request| {
        let options = |options: Request| options.with(MIRRED_PARAMETERS, &mirred);
        action.with_text(libc::TCA_KIND, "mirred").with_nested(libc::TCA_OPTIONS, options)
    };
    let options = |options: Request| {
        let options = options.with(U32_SELECTOR, &EVERYTHING);
        options.with_nested(U32_ACTIONS, |actions| actions.with_nested(1, action))
    };
    let priority_and_protocol = 1 << 16 | u32::from((libc::ETH_P_ALL as u16).to_be());
    let filter = words(&[0, tap, 0, INGRESS_HANDLE, priority_and_protocol]);
    let filter = Request::create(libc::RTM_NEWTFILTER, &filter).with_text(libc::TCA_KIND, "u32");
    socket.execute(filter.with_nested(libc::TCA_OPTIONS, options))
}
