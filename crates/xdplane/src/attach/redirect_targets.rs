//! The interfaces that native programs redirect to.
//!
//! Most drivers allocate their XDP transmit rings only while they have a program, and silently drop
//! redirected frames until then. So a target without a program gets a dummy that passes everything.
//!
//! A process holds its dummies by bpf_links. Those of pinned attachments are attached by netlink,
//! and each target has a note of every input that needs it. From those notes, [`reconcile`] can
//! tell in any process where a dummy is missing or left over.

use crate::types::bail;
use std::collections::{BTreeMap, BTreeSet};

use xdplane_io::host::{Link, XdpMode};
use xdplane_kernel::{LinkTarget, ProgramHandle, XdpLink};

use super::Interface;
use super::interface::{DUMMY_NOTE, all_links, from_host};
use crate::{Error, ErrorKind, Result};

/// The key of the notes that hold the ifindex of an input.
const OUTPUT_OF: &str = "output-of";

/// The dummy programs of one attachment.
#[derive(Debug, Default)]
pub(super) struct DummyPrograms {
    /// Whether they are to outlive the process.
    pub is_pinned: bool,
    links: BTreeMap<u32, xdplane_kernel::Link>,
    noted: Vec<(u32, u32)>,
}

impl DummyPrograms {
    /// Makes an interface take the frames that an input's native program redirects to it.
    pub fn open(&mut self, input: u32, output: &Interface) -> Result<()> {
        let link = &output.link;
        if link.index == input || is_virtual(link) {
            return Ok(());
        }
        if self.is_pinned && link.notes(OUTPUT_OF).all(|known| known != input) {
            link.add_note(OUTPUT_OF, input).map_err(from_host)?;
            self.noted.push((link.index, input));
        }
        let unusable = |why: &dyn std::fmt::Display| unusable(link, why);
        match state_of(link) {
            State::Ready => return Ok(()),
            State::Unusable(why) => return Err(unusable(&why)),
            State::LacksProgram if self.is_pinned => {
                attach_by_netlink(link).map_err(|why| unusable(&why))?
            }
            State::LacksProgram => {
                let dummy = ProgramHandle::passing().map_err(Error::from_kernel)?;
                let (mode, ask) = (Some(xdplane_kernel::Mode::Native), output.refusal_probe());
                match XdpLink::with_explanation(&dummy, link.index, mode, &ask) {
                    Ok(xdp) => _ = self.links.insert(link.index, xdp.link),
                    Err(_) if has_become_ready(link) => {}
                    Err(why) => return Err(unusable(&why)),
                }
            }
        }
        match Interface::at(link.index)?.map(|now| state_of(&now.link)) {
            Some(State::Unusable(why)) => Err(unusable(&why)),
            _ => Ok(()),
        }
    }

    /// Takes the link of its own dummy on an interface, so that another program can replace it.
    pub fn take(&mut self, index: u32) -> Option<xdplane_kernel::Link> {
        let is_attached = |link: &xdplane_kernel::Link| {
            link.info().is_ok_and(|info| info.target != LinkTarget::Gone)
        };
        self.links.remove(&index).filter(is_attached)
    }

    /// Removes the dummies that these inputs, each with its outputs, do not need.
    pub fn keep_only(&mut self, wanted: &BTreeMap<u32, BTreeSet<u32>>) -> Result<()> {
        let is_unwanted = |index: &u32| wanted.values().all(|outputs| !outputs.contains(index));
        let unwanted: Vec<_> = self.links.keys().copied().filter(is_unwanted).collect();
        for link in unwanted.iter().filter_map(|index| self.links.remove(index)) {
            // Another process may hold it for a moment.
            let _ = link.detach();
        }
        if self.is_pinned {
            for output in all_links()? {
                let is_stale =
                    |input: &u32| wanted.get(input).is_some_and(|it| !it.contains(&output.index));
                let mut stale = output.notes(OUTPUT_OF).filter(is_stale);
                stale
                    .try_for_each(|input| output.remove_note(OUTPUT_OF, input))
                    .map_err(from_host)?;
            }
        }
        if self.is_pinned || !unwanted.is_empty() { reconcile() } else { Ok(()) }
    }

    /// Makes its notes stay.
    pub fn keep(&mut self) {
        self.noted.clear();
    }

    /// Removes the notes that it has added since the last [`keep`](Self::keep).
    pub fn undo(&mut self) {
        for (output, input) in self.noted.drain(..) {
            let _ = Link::by_index(output).and_then(|link| link.remove_note(OUTPUT_OF, input));
        }
    }
}

/// Removes a dummy from an interface, so that a native program can take its place.
pub(crate) fn remove_dummy(interface: &Interface, dummy: u32) -> Result<()> {
    let link = &interface.link;
    if link.notes(DUMMY_NOTE).any(|id| id == dummy) {
        return link
            .detach_native()
            .and_then(|()| link.remove_note(DUMMY_NOTE, dummy))
            .map_err(from_host);
    }
    let links = xdplane_kernel::Link::of_program(dummy).map_err(Error::from_kernel)?;
    match links.first() {
        Some(held) => held.detach().map_err(Error::from_kernel),
        None => link.detach_native().map_err(from_host),
    }
}

/// Whether a pinned attachment redirects to it.
pub(crate) fn is_output(interface: &Interface) -> bool {
    interface.link.notes(OUTPUT_OF).next().is_some()
}

/// Adds the dummies that pinned attachments lack, and removes those that none needs. An error on
/// one interface does not stop the others.
pub(crate) fn reconcile() -> Result<()> {
    let all = all_links()?;
    let redirects = |input: u32| {
        let link = all.iter().find(|link| link.index == input);
        link.is_some_and(|link| {
            link.program(XdpMode::Native)
                .is_some_and(|id| link.notes(DUMMY_NOTE).all(|it| it != id))
        })
    };
    let each =
        all.iter().map(|it| reconcile_one(it, redirects).map_err(|error| error.about(&it.name)));
    each.fold(Ok(()), Result::and)
}

fn reconcile_one(output: &Link, redirects: impl Fn(u32) -> bool) -> Result<()> {
    let (inputs, gone): (Vec<_>, Vec<_>) = output.notes(OUTPUT_OF).partition(|&it| redirects(it));
    gone.into_iter()
        .try_for_each(|input| output.remove_note(OUTPUT_OF, input))
        .map_err(from_host)?;
    for dummy in output.notes(DUMMY_NOTE) {
        let is_there = output.program(XdpMode::Native) == Some(dummy);
        if is_there && inputs.is_empty() {
            output.detach_native().map_err(from_host)?;
        }
        if !is_there || inputs.is_empty() {
            output.remove_note(DUMMY_NOTE, dummy).map_err(from_host)?;
        }
    }
    match !inputs.is_empty() && state_of(output) == State::LacksProgram {
        true => attach_by_netlink(output),
        false => Ok(()),
    }
}

fn attach_by_netlink(output: &Link) -> Result<()> {
    let dummy = ProgramHandle::passing().map_err(Error::from_kernel)?;
    let id = dummy.info().map_err(Error::from_kernel)?.id;
    output.add_note(DUMMY_NOTE, id).map_err(from_host)?;
    let Err(error) = output.attach_native(dummy.descriptor()) else { return Ok(()) };
    let _ = output.remove_note(DUMMY_NOTE, id);
    match has_become_ready(output) {
        true => Ok(()),
        false => bail!(Unsupported, "cannot attach in native mode: {error}"),
    }
}

/// Another process can attach a program between our check and our own attempt, which then fails
/// with `EBUSY`. A direct socket does so as soon as its interface is free. Any native program will
/// do.
fn has_become_ready(output: &Link) -> bool {
    Link::by_index(output.index).is_ok_and(|now| state_of(&now) == State::Ready)
}

/// These send XDP frames with or without a program. For a veth its peer decides.
fn is_virtual(link: &Link) -> bool {
    matches!(link.kind.as_deref(), Some("veth" | "tun"))
}

#[derive(Debug, PartialEq)]
enum State {
    Ready,
    LacksProgram,
    Unusable(&'static str),
}

/// Fails if an output is unusable as it is now. It does not try to attach a dummy.
pub(super) fn check(input: u32, Interface { link }: &Interface) -> Result<()> {
    match state_of(link) {
        _ if link.index == input || is_virtual(link) => Ok(()),
        State::Unusable(why) => Err(unusable(link, &why)),
        State::LacksProgram if link.has_native_xdp() == Some(false) => {
            Err(unusable(link, &"its driver has no native XDP"))
        }
        _ => Ok(()),
    }
}

fn unusable(link: &Link, why: &dyn std::fmt::Display) -> Error {
    let problem = format!("{} cannot be a native redirect's output: {why}", link.name);
    Error::new(ErrorKind::Unsupported, problem)
}

fn state_of(link: &Link) -> State {
    // A bond's program runs on its ports.
    let has_native = |link: &Link| link.program(XdpMode::Native).is_some();
    let master = link.master.and_then(|master| Link::by_index(master).ok());
    let mode = match has_native(link) || master.is_some_and(|master| has_native(&master)) {
        true => Some(XdpMode::Native),
        false => link.program(XdpMode::Generic).map(|_| XdpMode::Generic),
    };
    state(mode, link.takes_redirects().filter(|&takes| takes || link.is_up))
}

/// `takes_redirects` is what the driver says, from Linux 6.3 on.
fn state(program: Option<XdpMode>, takes_redirects: Option<bool>) -> State {
    match (program, takes_redirects) {
        (_, Some(true)) | (Some(XdpMode::Native), None) => State::Ready,
        (Some(XdpMode::Native), _) => State::Unusable("its driver does not send XDP frames"),
        (Some(_), _) => State::Unusable("it has a program in generic mode"),
        (None, _) => State::LacksProgram,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_output_needs_a_native_program_unless_its_driver_says_otherwise() {
        let (native, generic) = (Some(XdpMode::Native), Some(XdpMode::Generic));
        for says in [None, Some(false)] {
            assert_eq!(state(None, says), State::LacksProgram);
            assert!(matches!(state(generic, says), State::Unusable(_)));
        }
        assert_eq!([state(None, Some(true)), state(native, None)], [State::Ready, State::Ready]);
        assert!(matches!(state(native, Some(false)), State::Unusable(_)));
    }

    #[test]
    fn a_program_that_arrives_first_serves_the_output() {
        let Some(namespace) = xdplane_testkit::net::Namespace::new() else { return };
        namespace.ip("link add out type veth peer name peer");
        namespace.run(|| {
            let Ok(other) = ProgramHandle::passing() else { return };
            let vacant = Interface::named("out").unwrap();
            let mode = Some(xdplane_kernel::Mode::Native);
            let _other =
                XdpLink::with_explanation(&other, vacant.index(), mode, &vacant.refusal_probe())
                    .unwrap();
            attach_by_netlink(&vacant.link).unwrap();
            assert_eq!(Link::by_name("out").unwrap().notes(DUMMY_NOTE).count(), 0);
        });
    }
}
