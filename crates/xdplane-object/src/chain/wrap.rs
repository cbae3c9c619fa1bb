//! Generates the program that runs an object's members. In C a segment of it would be:
//!
//! ```c
//! verdict = first(ctx);
//! count(1, verdict);
//! if (verdict != XDP_PASS) return verdict;  /* the member's chain-call actions */
//! verdict = second(ctx);
//! ...
//! return XDP_PASS;                          /* or a tail call to the next segment */
//! ```
//!
//! A segment keeps nothing on the stack, which leaves all of that to its members.
//!
//! Each tc hook gets such a program too, which goes on after `TC_ACT_UNSPEC`. Its codes are counted
//! as the XDP verdicts that have the same effect.

use std::collections::HashMap;
use std::ops::Range;

use xdplane_abi::asm::{Assembler, Imm, Label, Operand, Reg};
use xdplane_abi::opcode::FRAME_POINTER;
use xdplane_abi::opcode::alu::{MOV, SUB};
use xdplane_abi::opcode::jump::{JEQ, JGE, JNE};
use xdplane_abi::program_type::layout::sk_buff;
use xdplane_abi::verdict::{tc, xdp};
use xdplane_abi::{Hook, MapType, helper};

use super::code::{CONTEXT, FunctionCode, VERDICT, load_packet_len};
use super::segments::{Plan, TAIL_CALLS};
use super::tap_point::{DECIDER, TapPoint};
use super::taps::{PointKind, SEATS};
use super::types::Types;
use super::{Counts, Member, Packing};
use crate::btf::TypeId;
use crate::object::Wrapper;
use crate::parse::code::{Address, Body, CodeSection, Visibility};
use crate::{Error, MapSpec, Object, ProgramKind, ProgramSpec, Slot};

impl Object {
    /// Adds the program that runs the [`chain`](Object::chain) and counts its members' verdicts,
    /// and gives its index. If every member chains on the result is `XDP_PASS`, but a lone member
    /// keeps its verdict.
    ///
    /// With `totals` each tc hook gets a program too, and the index is that of the first of the
    /// [`entry_points`](Self::entry_points). Each packet's final verdict and its bytes then count
    /// under [`Counts::TOTALS`].
    pub fn wrap(&mut self, packing: Packing, totals: bool) -> Result<usize, Error> {
        let members = if totals { &self.members[..] } else { self.chain() }.to_vec();
        let plan = Plan::new(self, &members, packing)?;
        let (types, counters) = (Types::after(self.btf.take()), self.maps.len());
        self.maps.push(types.map_of_counters());
        if let (Packing::Inline, [only]) = (packing, &members[..]) {
            self.btf = Some(types.finish());
            self.wrapper = Some(Wrapper { counters, segments: Vec::new() });
            return Ok(only.program);
        }
        let mut writer =
            Writer { object: self, types, plan: &plan, counters, totals, hook: 0..0, array: 0 };
        let (add, mut segments) = (writer.adder(), Vec::new());
        for hook in members.chunk_by(|a, b| a.hook == b.hook) {
            segments.extend(writer.next_hook(hook.len(), add));
        }
        let mut types = writer.types;
        for body in &mut self.code.bodies {
            types.complete(body, &mut self.code.sections[body.start.section]);
        }
        self.btf = Some(types.finish());
        self.wrapper = Some(Wrapper { counters, segments });
        Ok(self.entry_points()[0].1)
    }

    /// The program that runs first on each hook, in the order of the hooks.
    pub fn entry_points(&self) -> Vec<(Hook, usize)> {
        let segments = || self.wrapper.iter().flat_map(|wrapper| &wrapper.segments);
        let mut firsts = Vec::from_iter(self.members.iter().enumerate());
        firsts.dedup_by_key(|(_, member)| member.hook);
        let entry = |(index, member): (usize, &Member)| {
            let segment = segments().find(|(_, first)| *first == index);
            (member.hook, segment.map_or(member.program, |(program, _)| *program))
        };
        firsts.into_iter().map(entry).collect()
    }

    /// The index of the per-CPU array of [`Counts`], once there is a wrapper.
    pub fn counters(&self) -> Option<usize> {
        self.wrapper.as_ref().map(|wrapper| wrapper.counters)
    }

    /// Whether the programs themselves are to count, as after [`Packing::Inline`].
    pub fn counts_inline(&self) -> bool {
        self.wrapper.as_ref().is_some_and(|wrapper| wrapper.segments.is_empty())
    }

    /// Whether a map is the wrapper's, and so hidden from the user. After the counters there may
    /// be program arrays, which Linux empties unless they are kept open or pinned.
    pub fn is_generated(&self, map: usize) -> bool {
        self.counters().is_some_and(|first| (first..self.maps.len()).contains(&map))
    }

    /// The functions of a wrapped chain's members, as [`Function::type_id`](crate::Function::type_id)
    /// identifies them, each with its member's [`slot`](super::Member::slot).
    pub fn slots_by_function(&self) -> HashMap<TypeId, u32> {
        let slots: HashMap<_, _> =
            self.chain().iter().map(|it| (it.programs.start, it.slot)).collect();
        let slot = |body: &Body| slots.get(self.section_owners.get(body.start.section)?).copied();
        self.code.bodies.iter().filter_map(|body| body.type_id.zip(slot(body))).collect()
    }

    /// The licence to load a program under.
    pub fn license_of(&self, program: usize) -> &str {
        let mut segments = self.wrapper.iter().flat_map(|wrapper| &wrapper.segments);
        let member = match segments.find(|(segment, _)| *segment == program) {
            Some(&(_, first)) => self.members.get(first),
            None => self.members.iter().find(|member| member.programs.contains(&program)),
        };
        member.map_or(&self.license, |member| &member.license)
    }
}

fn program_array(entries: usize) -> MapSpec {
    MapSpec {
        name: "xdplane_parts".into(),
        kind: MapType::PROG_ARRAY,
        key_size: 4,
        value_size: 4,
        max_entries: entries as u32,
        ..MapSpec::default()
    }
}

struct Writer<'a> {
    object: &'a mut Object,
    types: Types,
    plan: &'a Plan,
    counters: usize,
    totals: bool,
    /// The members of the hook that is being written, and the index of its program array.
    hook: Range<usize>,
    array: usize,
}

impl Writer<'_> {
    /// Writes the hook of the next `count` members. Gives each segment's program and first member.
    fn next_hook(&mut self, count: usize, add: Address) -> Vec<(usize, usize)> {
        (self.hook, self.array) = (self.hook.end..self.hook.end + count, self.object.maps.len());
        let (plan, hook) = (self.plan, self.hook.clone());
        let tail_calls = plan.tail_calls(hook.clone());
        self.object.maps.extend((tail_calls > 0).then(|| program_array(tail_calls)));
        let tap = self.tap_point(tail_calls, add);
        // The last comes first, so that each knows the program after it.
        let mut segments: Vec<(usize, usize)> = Vec::new();
        for members in plan.segments.iter().rev().filter(|it| hook.contains(&it.start)) {
            let next = segments.last().map(|&(program, _)| program);
            segments.push((self.segment(members.clone(), next, add, tap), members.start));
        }
        segments
    }

    /// Adds the hook's tap point, unless its own tail calls leave too few for every seat.
    fn tap_point(&mut self, tail_calls: usize, add: Address) -> Option<TapPoint> {
        let has_room = self.totals && tail_calls + 2 * SEATS < TAIL_CALLS;
        let (hook, maps) = (self.current_hook(), self.object.maps.len());
        let tapping = self.object.tapping.as_ref().filter(|_| has_room)?;
        let changes_packets = tapping.changed_at.contains(&hook);
        let frags = matches!(self.current_kind(), ProgramKind::Xdp { frags: true, .. });
        let kind = PointKind { hook, frags };
        self.object.maps.extend(kind.maps());
        let call = self.function("xdplane_tap", TapPoint::caller(maps, self.counters)).start;
        Some(TapPoint { kind, maps, changes_packets, add, call })
    }

    fn current_kind(&self) -> ProgramKind {
        self.object.programs[self.object.members[self.hook.start].program].kind
    }

    fn current_hook(&self) -> Hook {
        self.object.members[self.hook.start].hook
    }

    fn has(&self, hook: Hook) -> bool {
        self.object.members.iter().any(|member| member.hook == hook)
    }

    /// The code for a packet that has used up its tail calls.
    fn failure(&self) -> Operand {
        Imm(if self.current_hook().is_tc() { tc::SHOT } else { xdp::ABORTED as i32 })
    }

    /// `add(key, field, amount)`, which adds to one word of the counters.
    fn adder(&mut self) -> Address {
        let mut code = FunctionCode::default();
        code.asm.store(4, FRAME_POINTER, -4, Reg(1));
        code.add_to_counters(self.counters);
        code.exit_with(Imm(0));
        self.function("xdplane_count", code).start
    }

    /// Gives the index of its program.
    fn segment(
        &mut self,
        members: Range<usize>,
        next: Option<usize>,
        add: Address,
        tap: Option<TapPoint>,
    ) -> usize {
        let mut code = FunctionCode::default();
        let (end, hook) = (code.asm.label(), self.current_hook());
        let kind = self.current_kind();
        code.asm.mov(CONTEXT, Reg(1));
        if self.totals && members.start == self.hook.start {
            self.count_bytes(&mut code, kind, add, tap);
        }
        if tap.is_some() && self.object.members[members.start].until().is_some() {
            // Every member may have expired.
            code.asm.mov(VERDICT, self.failure());
        }
        members.for_each(|index| self.member(&mut code, index, end, add));
        if let Some(next) = next {
            code.asm.mov(1, Reg(CONTEXT));
            self.tail_call(&mut code, next);
            code.asm.mov(VERDICT, self.failure());
            self.set_decider(&mut code.asm, 0);
        } else if self.obeys_actions(self.hook.end - 1) {
            if tap.is_some() {
                code.asm.unless(JEQ, VERDICT, Imm(xdp::PASS as i32), |it| self.set_decider(it, 0));
            }
            code.asm.mov(VERDICT, Imm(xdp::PASS as i32));
        }
        code.asm.bind(end);
        if self.totals {
            self.count_final_verdict(&mut code, add, tap);
        }
        // A clsact qdisc ends a packet's way at these codes, but tcx would let it go on.
        for consumed in [tc::STOLEN, tc::TRAP].into_iter().filter(|_| hook.is_tc()) {
            code.asm.unless(JNE, VERDICT, Imm(consumed), |asm| asm.mov(VERDICT, Imm(tc::SHOT)));
        }
        code.exit_with(Reg(VERDICT));
        self.program(code, kind)
    }

    /// Runs one member, and jumps to `end` if its verdict is final.
    fn member(&mut self, code: &mut FunctionCode, index: usize, end: Label, add: Address) {
        let (callee, next_member) = (self.callee_for(index), code.asm.label());
        let member @ &Member { hook, slot, config, .. } = &self.object.members[index];
        if let Some(until) = member.until() {
            code.asm.call_helper(&helper::KTIME_GET_NS);
            code.asm.load_constant(1, until);
            code.asm.branch(JGE, 0, Reg(1), next_member);
        }
        code.asm.mov(1, Reg(CONTEXT));
        code.call(callee);
        code.asm.alu32(MOV, VERDICT, Reg(0));
        self.set_decider(&mut code.asm, member.tap_id());
        if member.is_allow {
            code.end_if_allowed(slot, end, add);
        }
        code.count_verdict(hook, slot, add);
        if hook.is_tc() {
            code.asm.mov(1, Reg(VERDICT));
            code.asm.alu32(SUB, 1, Imm(tc::UNSPEC));
            code.asm.branch(JNE, 1, Imm(0), end);
        } else if self.obeys_actions(index) {
            let (asm, actions) = (&mut code.asm, config.actions);
            actions.codes().for_each(|it| asm.branch(JEQ, VERDICT, Imm(it as i32), next_member));
            match actions.codes().next() {
                Some(_) => asm.jump(end),
                // Linux refuses unreachable code, so this jump must look conditional.
                None => asm.branch(JGE, VERDICT, Imm(0), end),
            }
        }
        code.asm.bind(next_member);
    }

    /// Notes for taps which member has given the verdict.
    fn set_decider(&self, asm: &mut Assembler, id: u32) {
        if self.totals && self.object.tapping.is_some() {
            asm.mov(DECIDER, Imm(id as i32));
        }
    }

    /// A lone XDP program keeps its own verdict, even after others have been added in front of it.
    fn obeys_actions(&self, index: usize) -> bool {
        let member = &self.object.members[index];
        let mut original = self.object.chain().iter().filter(|member| member.added.is_none());
        member.hook == Hook::Xdp && (member.added.is_some() || original.nth(1).is_some())
    }

    /// A packet's bytes count at the first hook that it meets. The context is in r1.
    fn count_bytes(
        &self,
        code: &mut FunctionCode,
        kind: ProgramKind,
        add: Address,
        tap: Option<TapPoint>,
    ) {
        let frags = matches!(kind, ProgramKind::Xdp { frags: true, .. });
        match self.current_hook() {
            Hook::Xdp => load_packet_len(&mut code.asm, 3, frags),
            Hook::TcIngress if self.has(Hook::Xdp) => code.asm.mov(3, Imm(0)),
            _ => code.asm.load(4, 3, 1, sk_buff::LEN as i16),
        }
        code.asm.mov(2, Imm(Counts::BYTES as i32));
        match tap {
            Some(tap) => tap.enter(code),
            None => code.add_to_totals(add),
        }
    }

    /// A packet's verdict counts at the last hook that it meets.
    fn count_final_verdict(&self, code: &mut FunctionCode, add: Address, tap: Option<TapPoint>) {
        let hook = self.current_hook();
        code.verdict_field(hook);
        code.asm.mov(3, Imm(1));
        if hook == Hook::Xdp && self.has(Hook::TcIngress) {
            code.asm.unless(JNE, VERDICT, Imm(xdp::PASS as i32), |asm| asm.mov(3, Imm(0)));
        }
        match tap {
            Some(tap) => tap.leave(code),
            None => code.add_to_totals(add),
        }
    }

    /// The function to call for a member's verdict.
    fn callee_for(&mut self, member: usize) -> Address {
        let program = self.object.members[member].program;
        let body = if self.plan.apart[member] {
            let mut code = FunctionCode::default();
            self.tail_call(&mut code, program);
            code.exit_with(self.failure());
            self.function("xdplane_call", code);
            self.object.code.bodies.len() - 1
        } else {
            self.object.code.entries[program]
        };
        let hook = self.current_hook();
        let body = &mut self.object.code.bodies[body];
        self.types.make_program(body, hook);
        body.start
    }

    /// The context is in r1. It goes on only if the packet has used up its tail calls.
    fn tail_call(&mut self, code: &mut FunctionCode, program: usize) {
        let slots = &mut self.object.maps[self.array].slots;
        code.load_map(2, self.array);
        code.asm.mov(3, Imm(slots.len() as i32));
        code.asm.call_helper(&helper::TAIL_CALL);
        slots.push((slots.len() as u32, Slot::Program(program)));
    }

    /// A lone program keeps its name, which is what other tools show.
    fn program(&mut self, code: FunctionCode, kind: ProgramKind) -> usize {
        let hook = self.current_hook();
        let name = match &self.object.members[self.hook.clone()] {
            [only] => only.name.clone(),
            _ => "xdplane_chain".into(),
        };
        self.function(&name, code);
        let body = self.object.code.bodies.len() - 1;
        self.types.make_program(&mut self.object.code.bodies[body], hook);
        self.object.code.entries.push(body);
        self.object.programs.push(ProgramSpec {
            name,
            section: if hook.is_tc() { "tc" } else { "xdp" }.into(),
            kind,
            is_static: false,
        });
        self.object.programs.len() - 1
    }

    fn function(&mut self, name: &str, function: FunctionCode) -> &Body {
        let FunctionCode { asm, references } = function;
        let section = CodeSection { insns: asm.finish(), references, ..CodeSection::default() };
        let code = &mut self.object.code;
        let (start, len) = (Address { section: code.sections.len(), insn: 0 }, section.insns.len());
        code.sections.push(section);
        let visibility = Visibility::Static;
        code.bodies.push(Body { name: name.into(), start, len, visibility, type_id: None });
        &code.bodies[code.bodies.len() - 1]
    }
}
