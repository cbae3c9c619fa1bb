//! `BPF_PROG_LOAD`

use rustix::time::ClockId;
use xdplane_abi::Errno;
use xdplane_abi::program_type::{CGROUP_SKB, LoadType};
use xdplane_object::{Insn, LinkedProgram};

use super::code::{self, Refusal};
use super::{DEVICE_BOUND, Program, SOCKET_FILTER, kind_of, probes};
use crate::caller::Caller;
use crate::kernel::attr::{Attr, Log, require, require_or};
use crate::kernel::engine::clock;
use crate::kernel::objects::{Access, Object};
use crate::kernel::{Answer, Kernel};

const MOST_INSNS: u32 = 1_000_000;
const KNOWN_FLAGS: u32 = 0xff;
const GPL_LICENSES: [&str; 6] =
    ["GPL", "GPL v2", "GPL and additional rights", "Dual BSD/GPL", "Dual MIT/GPL", "Dual MPL/GPL"];

/// As bpftool names them, by number.
const TYPE_NAMES: &str = "unspec socket_filter kprobe sched_cls sched_act tracepoint xdp \
    perf_event cgroup_skb cgroup_sock lwt_in lwt_out lwt_xmit sock_ops sk_skb cgroup_device sk_msg \
    raw_tracepoint cgroup_sock_addr lwt_seg6local lirc_mode2 sk_reuseport flow_dissector \
    cgroup_sysctl raw_tracepoint_writable cgroup_sockopt tracing struct_ops ext lsm sk_lookup \
    syscall netfilter";

impl Kernel {
    pub(in crate::kernel) fn load_program(
        &mut self,
        caller: &mut dyn Caller,
        attr: &Attr,
    ) -> Answer {
        attr.ends_at(148)?;
        let load_type =
            LoadType { number: attr.u32(0), attach_type: attr.u32(68), flags: attr.u32(44) };
        require(load_type.flags & !KNOWN_FLAGS == 0)?;
        require_or((1..=MOST_INSNS).contains(&attr.u32(4)), Errno::E2BIG)?;
        require(load_type.number != CGROUP_SKB.number || load_type.attach_type <= 1)?;
        let bytes = caller.read(attr.u64(8), u64::from(attr.u32(4)) * Insn::SIZE as u64)?;
        let insns = Vec::from_iter(bytes.as_chunks().0.iter().copied().map(Insn::from_bytes));
        let license = String::from_utf8_lossy(&caller.read_string(attr.u64(16), 127)?).into_owned();
        let name = attr.name(48)?;
        self.check_type(load_type, &name, &insns, attr)?;
        let log = Log::new(attr.u64(32), attr.u32(28), attr.u32(24), 140)?;

        let (tag, kind) = (code::tag(&insns), kind_of(load_type).unwrap_or_default());
        let mut program = Program {
            id: self.programs.unused(),
            code: LinkedProgram { name: name.clone(), kind, insns, ..LinkedProgram::default() },
            maps: Vec::new(),
            bound: Default::default(),
            types: None,
            is_gpl: GPL_LICENSES.contains(&license.as_str()),
            user: caller.user(),
            loaded_at: clock(ClockId::Boottime),
            verified_insns: 0,
            name,
            load_type,
            tag,
        };
        let mut text = String::new();
        let checked = self.link(&mut program, caller, attr).and_then(|()| {
            let is_verified = kind_of(load_type).is_some() || load_type.number == SOCKET_FILTER;
            if is_verified { self.verify(&mut program, &license, &mut text) } else { Ok(()) }
        });
        if let Err(Refusal(_, reason)) = &checked {
            text = format!("{}\n{text}", reason.trim_end());
        }
        log.finish(caller, attr, &text)?;
        checked.map_err(|Refusal(errno, _)| errno)?;
        let mut arrays = program.maps.iter().filter(|map| map.kind().holds_programs());
        require(arrays.all(|array| array.accepts(&program)))?;

        let program = self.programs.add(program);
        // A program that never runs counts towards the coverage too.
        if self.settings.counts_lines && !program.code.lines.is_empty() {
            _ = self.engine.program(&mut self.report, &program);
        }
        self.descriptors.open(caller, Object::Program(program), Access::ALL)
    }

    /// Refuses what the engine lacks.
    fn check_type(
        &mut self,
        own: LoadType,
        name: &str,
        insns: &[Insn],
        attr: &Attr,
    ) -> Result<(), Errno> {
        let type_name = TYPE_NAMES.split(' ').nth(own.number as usize).filter(|_| own.number != 0);
        let type_name = type_name.ok_or(Errno::EINVAL)?;
        let lacking = match kind_of(own) {
            None if probes::is_for_feature(own, name, insns) => return Ok(()),
            None if probes::may_be_probe(own, name, insns) => return Err(Errno::EINVAL),
            None => format!("programs of type {type_name}"),
            _ if attr.u32(64) != 0 && own.flags & DEVICE_BOUND == 0 => "offloading".into(),
            _ if attr.u32(116) != 0 => "CO-RE relocations that are left to the kernel".into(),
            _ => return require(attr.u32(108) == 0 && attr.u32(112) == 0),
        };
        Err(self.report.lacks(&lacking, Errno::EINVAL))
    }

    fn link(
        &self,
        program: &mut Program,
        caller: &mut dyn Caller,
        attr: &Attr,
    ) -> Result<(), Refusal> {
        if attr.u32(88) != 0 || attr.u32(104) != 0 {
            program.types = Some(self.descriptors.types(caller, attr.u32(72))?);
        }
        code::annotate(&mut program.code, program.types.as_ref().map(|it| &it.btf), caller, attr)?;
        program.maps = code::resolve(&mut program.code, &self.descriptors, caller, attr)?;
        Ok(())
    }
}
