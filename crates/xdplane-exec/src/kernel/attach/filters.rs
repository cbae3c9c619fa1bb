//! Attaching through netlink: clsact qdiscs and their BPF filters.

use xdplane_abi::program_type::TC;
use xdplane_abi::{Errno, Hook};

use super::message::{CREATE, DUMP, ECHO, EXCLUSIVE, MULTIPART, Message, attribute, find, word};
use super::{Attachment, Form, Place};
use crate::caller::Caller;
use crate::kernel::Kernel;
use crate::kernel::attr::{require, require_or};

const NEW_QDISC: u16 = 36;
const DELETE_QDISC: u16 = 37;
const NEW_FILTER: u16 = 44;
const DELETE_FILTER: u16 = 45;
const GET_FILTER: u16 = 46;
/// The size of `struct tcmsg`.
const TC_BYTES: usize = 20;
/// The parent of a clsact or ingress qdisc, and those of its filters.
const CLSACT: u32 = 0xffff_fff1;
const INGRESS: u32 = 0xffff_fff2;
const EGRESS: u32 = 0xffff_fff3;
const KIND: u16 = 1;
const OPTIONS: u16 = 2;
const BPF_FD: u16 = 6;
const BPF_NAME: u16 = 7;
const BPF_FLAGS: u16 = 8;
const BPF_TAG: u16 = 10;
const BPF_ID: u16 = 11;
const DIRECT_ACTION: u32 = 1;
/// The priority of the first filter that asks for none. Later ones go before it.
const FIRST_PRIORITY: u16 = 0xc000;

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Filter {
    pub priority: u16,
    /// The EtherType that it applies to, in network order.
    pub protocol: u16,
    handle: u32,
    name: Vec<u8>,
}

/// What a request says of a filter. Zero stands for any priority or handle.
struct Selector {
    place: Place,
    priority: u16,
    protocol: u16,
    handle: u32,
}

impl Selector {
    fn matches(&self, attachment: &Attachment) -> bool {
        let Form::Filter(filter) = &attachment.form else { return false };
        attachment.place == self.place
            && [0, filter.priority].contains(&self.priority)
            && [0, filter.handle].contains(&self.handle)
    }
}

impl Kernel {
    pub(super) fn traffic_control(
        &mut self,
        caller: &mut dyn Caller,
        request: Message<'_>,
    ) -> Option<Vec<u8>> {
        let (head, attributes) = request.body(TC_BYTES)?;
        let [interface, handle, parent, info] = std::array::from_fn(|at| word(head, 4 + 4 * at));
        let hook = match (request.kind(), parent) {
            (NEW_QDISC | DELETE_QDISC, CLSACT) => None,
            (NEW_FILTER..=GET_FILTER, EGRESS) => Some(Hook::TcEgress),
            (NEW_FILTER..=GET_FILTER, INGRESS | CLSACT | 0xffff_0000) => Some(Hook::TcIngress),
            _ => return None,
        };
        let result = match hook {
            _ if !caller.has_interface(interface) => Err(Errno::ENODEV),
            None => self.change_qdisc(request, interface).map(|()| Vec::new()),
            Some(hook) => {
                let (priority, protocol) = ((info >> 16) as u16, info as u16);
                let selector = Selector { place: (interface, hook), priority, protocol, handle };
                if request.kind() == GET_FILTER && request.flags() & DUMP != 0 {
                    let all = self.hooks.all.iter().filter(|it| selector.matches(it));
                    let all = all.flat_map(|it| describe(request, MULTIPART, it));
                    return Some(all.chain(request.end_of_dump()).collect());
                }
                self.filter_request(caller, request, selector, attributes)
            }
        };
        Some(match result {
            Ok(messages) => [messages, request.acknowledgement(Ok(()))].concat(),
            Err(errno) => request.acknowledgement(Err(errno)),
        })
    }

    fn change_qdisc(&mut self, request: Message<'_>, interface: u32) -> Result<(), Errno> {
        if request.kind() == NEW_QDISC {
            let is_new = self.hooks.qdiscs.insert(interface);
            return require_or(is_new || request.flags() & EXCLUSIVE == 0, Errno::EEXIST);
        }
        require(self.hooks.qdiscs.remove(&interface))?;
        self.remove(|it| it.place.0 == interface && matches!(it.form, Form::Filter(_)));
        Ok(())
    }

    fn filter_request(
        &mut self,
        caller: &mut dyn Caller,
        request: Message<'_>,
        selector: Selector,
        attributes: &[u8],
    ) -> Result<Vec<u8>, Errno> {
        require(self.hooks.qdiscs.contains(&selector.place.0))?;
        let found = self.hooks.all.iter().position(|it| selector.matches(it));
        match request.kind() {
            NEW_FILTER => {
                let index = self.add_filter(caller, request.flags(), selector, attributes)?;
                let echo = (request.flags() & ECHO != 0)
                    .then(|| describe(request, request.flags(), &self.hooks.all[index]));
                Ok(echo.unwrap_or_default())
            }
            DELETE_FILTER => {
                require_or(found.is_some() || selector.priority == 0, Errno::ENOENT)?;
                self.remove(|it| selector.matches(it));
                Ok(Vec::new())
            }
            // Linux has no chain of filters with that priority.
            _ if !self
                .hooks
                .all
                .iter()
                .any(|it| Selector { handle: 0, ..selector }.matches(it)) =>
            {
                Err(Errno::EINVAL)
            }
            _ => {
                Ok(describe(request, request.flags(), &self.hooks.all[found.ok_or(Errno::ENOENT)?]))
            }
        }
    }

    /// Returns its index.
    fn add_filter(
        &mut self,
        caller: &mut dyn Caller,
        flags: u16,
        Selector { place, mut priority, protocol, mut handle }: Selector,
        attributes: &[u8],
    ) -> Result<usize, Errno> {
        let options =
            find(attributes, OPTIONS).filter(|_| find(attributes, KIND) == Some(b"bpf\0"));
        let option = |kind| options.and_then(|options| find(options, kind));
        let is_direct = option(BPF_FLAGS).is_some_and(|flags| word(flags, 0) & DIRECT_ACTION != 0);
        let Some(descriptor) = option(BPF_FD).filter(|_| is_direct) else {
            let what = "clsact filters other than BPF programs with direct action";
            return Err(self.report.lacks(what, Errno::EOPNOTSUPP));
        };
        let program = self.program_of_type(caller, word(descriptor, 0), TC.number)?;
        let filters =
            Vec::from_iter(self.hooks.all.iter().enumerate().filter_map(
                |(at, it)| match &it.form {
                    Form::Filter(filter) if it.place == place => Some((at, filter)),
                    _ => None,
                },
            ));
        if priority == 0 {
            let automatic = filters.iter().map(|(_, it)| it.priority).filter(|&it| it > 0x8000);
            priority = automatic.min().map_or(FIRST_PRIORITY, |first| first - 1);
        }
        let peers = || filters.iter().filter(|(_, it)| it.priority == priority);
        require(peers().all(|(_, it)| it.protocol == protocol || protocol == 0))?;
        if handle == 0 {
            handle = (1..).find(|&free| peers().all(|(_, it)| it.handle != free)).unwrap_or(0);
        }
        let name = option(BPF_NAME).unwrap_or_default().iter().copied().take(256).collect();
        let form = Form::Filter(Filter { priority, protocol, handle, name });
        if let Some(&(index, _)) = peers().find(|(_, it)| it.handle == handle) {
            require_or(flags & EXCLUSIVE == 0, Errno::EEXIST)?;
            self.replace(index, program)?;
            self.hooks.all[index].form = form;
            return Ok(index);
        }
        require_or(flags & CREATE != 0, Errno::ENOENT)?;
        // Among those of one priority, the newest runs first.
        let next = filters.iter().find(|(_, it)| it.priority >= priority);
        let index = next.map_or(self.hooks.all.len(), |&(at, _)| at);
        self.insert(index, Attachment { place, program, link: None, form }).map(|()| index)
    }
}

fn describe(request: Message<'_>, flags: u16, attachment: &Attachment) -> Vec<u8> {
    let Attachment { place: (interface, hook), program, form: Form::Filter(filter), .. } =
        attachment
    else {
        return Vec::new();
    };
    let parent = if hook.is_egress() { EGRESS } else { INGRESS };
    let info = u32::from(filter.priority) << 16 | u32::from(filter.protocol);
    let options = [
        attribute(BPF_NAME, &filter.name),
        attribute(BPF_ID, &program.id.to_ne_bytes()),
        attribute(BPF_TAG, &program.tag),
        attribute(BPF_FLAGS, &DIRECT_ACTION.to_ne_bytes()),
    ];
    let head = [0, *interface, filter.handle, parent, info].map(u32::to_ne_bytes).concat();
    let body = [head, attribute(KIND, b"bpf\0"), attribute(OPTIONS, &options.concat())];
    request.like(NEW_FILTER, flags, &body.concat())
}
