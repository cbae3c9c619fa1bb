//! A tap on an interface that has other tools' programs, or none.

use std::sync::Arc;
use std::time::{Duration, Instant};

use xdplane_kernel::{ProgramHandle, TapLink, TapPlace};

use crate::attach::{Interface, Mode};
use crate::packet::tapped::{Copies, End, Seen, Selection, Tap, subject};
use crate::types::bail;
use crate::{Direction, Error, ErrorKind, Hook, Result, Verdict};

/// How often it looks whether the interface still has the same programs.
const CHECK_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub(crate) struct OtherTap {
    links: Vec<TapLink>,
    tap: xdplane_kernel::Tap,
    interface: Interface,
    /// All that the interface had when the tap began. A copy's source is a position among them.
    programs: Vec<Program>,
    only: Option<Hook>,
    checked: Instant,
}

#[derive(Debug, PartialEq, Eq)]
struct Program {
    hook: Hook,
    id: u32,
    name: Arc<str>,
}

impl OtherTap {
    pub fn new(interface: Interface, selection: &Selection) -> Result<Self> {
        let (tap, programs) = (super::open(&interface, selection)?, programs_on(&interface));
        let (mut links, only) = (Vec::new(), selection.hook);
        if let Some(hook) = only.filter(|&hook| programs.iter().all(|it| it.hook != hook)) {
            bail!(NotFound, "it has no program at {hook}");
        }
        if programs.is_empty() && selection.wants(Verdict::Pass) {
            links.push(tap.listen(interface.index(), 0).map_err(Error::from_kernel)?);
        }
        let chosen = (0..).zip(&programs).filter(|(_, it)| only.is_none_or(|hook| hook == it.hook));
        for (source, &Program { hook, id, ref name }) in chosen {
            let is_on_ports = hook == Hook::Xdp && interface.delegates_xdp();
            let ifindex = (!is_on_ports).then_some(interface.index());
            let place = TapPlace { source, ifindex, verdicts: selection.verdict_bits() };
            let link = ProgramHandle::by_id(id).and_then(|it| tap.trace(&it, hook, place));
            links.push(link.map_err(|cause| {
                let (error, what) = (Error::from_kernel(cause), format!("`{name}` (id {id})"));
                error.about(format!("cannot tap {what}, which another tool has at {hook}"))
            })?);
        }
        Ok(Self { links, tap, interface, programs, only, checked: Instant::now() })
    }

    fn take(&mut self) -> Copies {
        const OUTGOING: u32 = 4;
        let programs = &self.programs;
        let packets =
            super::describe(self.tap.drain(), |copy| match programs.get(copy.source as usize) {
                Some(it) => (Seen::At(it.hook, copy.code), Some(Arc::clone(&it.name))),
                None => (Seen::Bare(Direction::new(copy.code == OUTGOING)), None),
            });
        Copies { packets, lost: self.tap.lost(), ..Copies::default() }
    }

    fn end(&mut self) -> Result<Option<End>> {
        if self.checked.elapsed() < CHECK_INTERVAL {
            return Ok(None);
        }
        self.checked = Instant::now();
        Ok(match Interface::at(self.interface.index())? {
            Some(now) => (programs_on(&now) != self.programs).then_some(End::Changed),
            None => {
                let gone = Error::new(ErrorKind::NotFound, "the interface has gone");
                Some(End::Gone(gone.about(self.interface.name()).to_string()))
            }
        })
    }
}

impl Tap for OtherTap {
    fn subject(&self) -> String {
        let chosen = self.programs.iter().filter(|it| self.only.is_none_or(|only| only == it.hook));
        match &Vec::from_iter(chosen.map(|it| (it.hook, &*it.name)))[..] {
            [] => "no program, so every packet passes".into(),
            programs => format!("another tool's {}", subject(programs)),
        }
    }

    fn read(&mut self) -> Result<Copies> {
        Ok(Copies { end: self.end()?, ..self.take() })
    }

    fn finish(mut self: Box<Self>) -> Result<Copies> {
        self.links.clear();
        Ok(self.take())
    }
}

/// Those that give verdicts on this host's CPUs, in the order that they run.
fn programs_on(interface: &Interface) -> Vec<Program> {
    let program = |hook, id, name: Option<&str>| {
        let name = name.filter(|name| !name.is_empty());
        Program { hook, id, name: name.map_or_else(|| format!("program {id}").into(), Arc::from) }
    };
    let xdp = interface.occupants().into_iter();
    let xdp = xdp.filter(|it| it.mode() != Mode::Offloaded && !it.is_helper());
    let tc = interface.tc_programs().into_iter().filter(|it| {
        it.filter.as_ref().is_none_or(|filter| filter.is_direct_action) && !it.is_abandoned()
    });
    let tc = tc.filter_map(|it| Some(program(it.hook(), it.id()?, it.name())));
    xdp.map(|it| program(Hook::Xdp, it.id(), it.name())).chain(tc).collect()
}
