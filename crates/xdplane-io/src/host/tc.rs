//! The clsact qdisc, and the filters on it. No process holds them, so they stay until removed.

use std::io;

use super::Link;
use super::netlink::{Message, Request, Socket, text, u32_at};

/// The size of `struct tcmsg`.
const STRUCTURE_LEN: usize = 20;
const QDISC_HANDLE: u32 = 0xffff_0000;
/// The clsact qdisc and the older ingress qdisc have the same place, so they exclude each other.
const QDISC_PARENT: u32 = 0xffff_fff1;
/// For ingress, then egress.
const FILTER_PARENTS: [u32; 2] = [0xffff_fff2, 0xffff_fff3];
const CHAIN: u16 = 11;
const BPF: &str = "bpf";
const BPF_DESCRIPTOR: u16 = 6;
const BPF_NAME: u16 = 7;
const BPF_FLAGS: u16 = 8;
const BPF_OFFLOAD_FLAGS: u16 = 9;
const BPF_ID: u16 = 11;
const DIRECT_ACTION: u32 = 1;
const SKIP_HARDWARE: u32 = 1;

/// A qdisc that only holds filters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FilterQdisc {
    /// It has filters for both directions.
    Clsact,
    /// It has filters for ingress only.
    Ingress,
}

/// One BPF filter, or all the rules that another classifier has at one priority.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Filter {
    /// Whether it sees the packets that are sent.
    pub is_egress: bool,
    /// Packets start in chain 0.
    pub chain: u32,
    /// Lower numbers run first.
    pub priority: u16,
    /// Such as `bpf`, `u32` or `flower`.
    pub classifier: String,
    /// The label that a BPF filter was given.
    pub name: Option<String>,
    /// The id of a BPF filter's program, unless that is classic BPF.
    pub program: Option<u32>,
    /// Whether what its program returns is a verdict, and not a class.
    pub is_direct_action: bool,
    /// The priority and the protocol, as netlink has them.
    info: u32,
    handle: u32,
}

impl Link {
    /// The qdisc that holds its filters, if it has one.
    pub fn filter_qdisc(&self) -> io::Result<Option<FilterQdisc>> {
        let own = |message: Message<'_>| {
            let place = (u32_at(message.body, 4)?, u32_at(message.body, 12)?);
            match &*text(message.attributes(STRUCTURE_LEN).get(libc::TCA_KIND)?) {
                _ if place != (self.index, QDISC_PARENT) => None,
                "clsact" => Some(FilterQdisc::Clsact),
                "ingress" => Some(FilterQdisc::Ingress),
                _ => None,
            }
        };
        let request = Request::dump(libc::RTM_GETQDISC, &structure(self.index, 0, 0, 0));
        Ok(Socket::new()?.dump(&request, own)?.pop())
    }

    /// Adds a clsact qdisc. The error's kind is `AlreadyExists` if its place is taken.
    pub fn add_clsact(&self) -> io::Result<()> {
        let request = Request::create(libc::RTM_NEWQDISC, &self.qdisc_structure());
        Socket::new()?.execute(request.with_text(libc::TCA_KIND, "clsact"))
    }

    /// Removes its clsact qdisc, with every filter on that.
    pub fn remove_clsact(&self) -> io::Result<()> {
        let request = Request::get(libc::RTM_DELQDISC, &self.qdisc_structure());
        Socket::new()?.execute(request.with_text(libc::TCA_KIND, "clsact"))
    }

    fn qdisc_structure(&self) -> Vec<u8> {
        structure(self.index, QDISC_HANDLE, QDISC_PARENT, 0)
    }

    /// Its filters in one direction. Those of a chain are in the order that they run.
    pub fn filters(&self, is_egress: bool) -> io::Result<Vec<Filter>> {
        let parent = FILTER_PARENTS[usize::from(is_egress)];
        let request = Request::dump(libc::RTM_GETTFILTER, &structure(self.index, 0, parent, 0));
        let filters = Socket::new()?.dump(&request, |message| Filter::parse(message, is_egress))?;
        // An ingress qdisc gives its filters for either direction.
        let are_ingress =
            is_egress && !filters.is_empty() && self.filter_qdisc()? != Some(FilterQdisc::Clsact);
        Ok(if are_ingress { Vec::new() } else { filters })
    }

    /// Adds a direct-action filter for all protocols, with the program that has this file
    /// descriptor. Linux chooses an unused priority, as it does for `tc filter add`.
    pub fn add_filter(&self, is_egress: bool, program: u32, name: &str) -> io::Result<()> {
        let options = |options: Request| {
            options
                .with(BPF_DESCRIPTOR, &program.to_ne_bytes())
                .with_text(BPF_NAME, name)
                .with(BPF_FLAGS, &DIRECT_ACTION.to_ne_bytes())
                .with(BPF_OFFLOAD_FLAGS, &SKIP_HARDWARE.to_ne_bytes())
        };
        let protocol = (libc::ETH_P_ALL as u16).to_be().into();
        let place = structure(self.index, 0, FILTER_PARENTS[usize::from(is_egress)], protocol);
        let request = Request::create(libc::RTM_NEWTFILTER, &place).with_text(libc::TCA_KIND, BPF);
        Socket::new()?.execute(request.with_nested(libc::TCA_OPTIONS, options))
    }

    /// Removes one of its [`filters`](Self::filters).
    pub fn remove_filter(&self, filter: &Filter) -> io::Result<()> {
        let parent = FILTER_PARENTS[usize::from(filter.is_egress)];
        let place = structure(self.index, filter.handle, parent, filter.info);
        let request = Request::get(libc::RTM_DELTFILTER, &place)
            .with_text(libc::TCA_KIND, &filter.classifier)
            .with(CHAIN, &filter.chain.to_ne_bytes());
        Socket::new()?.execute(request)
    }
}

impl Filter {
    /// For each priority a dump has one message without a handle, and then one for each rule.
    fn parse(message: Message<'_>, is_egress: bool) -> Option<Self> {
        let (handle, info) = (u32_at(message.body, 8)?, u32_at(message.body, 16)?);
        let attributes = message.attributes(STRUCTURE_LEN);
        let classifier = text(attributes.get(libc::TCA_KIND)?);
        let is_bpf = classifier == BPF;
        let options = is_bpf.then(|| attributes.nested(libc::TCA_OPTIONS));
        (is_bpf == (handle != 0)).then(|| Self {
            is_egress,
            chain: attributes.u32(CHAIN).unwrap_or(0),
            priority: (info >> 16) as u16,
            classifier,
            name: options.and_then(|options| options.get(BPF_NAME)).map(text),
            program: options.and_then(|options| options.u32(BPF_ID)),
            is_direct_action: options
                .and_then(|options| options.u32(BPF_FLAGS))
                .is_some_and(|flags| flags & DIRECT_ACTION != 0),
            info,
            handle,
        })
    }
}

fn structure(index: u32, handle: u32, parent: u32, info: u32) -> Vec<u8> {
    [0, index, handle, parent, info].map(u32::to_ne_bytes).concat()
}
