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

use std::collections::HashMap;
use std::ops::Range;

use xdplane_abi::asm::{Assembler, Imm, Operand, Reg};
use xdplane_abi::opcode::FRAME_POINTER;
use xdplane_abi::opcode::alu::{ADD, LSH, MOV, SUB};
use xdplane_abi::opcode::jump::{JEQ, JGE, JLE};
use xdplane_abi::opcode::pseudo::CALL_LOCAL;
use xdplane_abi::program_type::layout::xdp_md;
use xdplane_abi::verdict::xdp;
use xdplane_abi::{Insn, MapType, helper};

use super::segments::Plan;
use super::types::Types;
use super::{Counts, Packing};
use crate::btf::TypeId;
use crate::object::Wrapper;
use crate::parse::code::{Address, Body, CodeSection, Reference, Visibility};
use crate::{Error, MapSpec, Object, ProgramKind, ProgramSpec, Slot};

/// The registers that a segment keeps over calls.
const CONTEXT: u8 = 6;
const VERDICT: u8 = 7;

impl Object {
    /// Adds the program that runs the [`members`](Object::members) and counts their verdicts, and
    /// gives its index. If every member chains on the result is `XDP_PASS`, but a lone member
    /// keeps its verdict. With `totals` the result and the bytes count under [`Counts::TOTALS`].
    pub fn wrap(&mut self, packing: Packing, totals: bool) -> Result<usize, Error> {
        let plan = Plan::new(self, packing)?;
        let (types, counters) = (Types::after(self.btf.take()), self.maps.len());
        self.maps.push(types.map_of_counters());
        if let (Packing::Inline, [only]) = (packing, &self.members[..]) {
            self.btf = Some(types.finish());
            self.wrapper = Some(Wrapper { counters, segments: Vec::new() });
            return Ok(only.program);
        }
        if plan.tail_calls() > 0 {
            self.maps.push(program_array(plan.tail_calls()));
        }
        let mut writer = Writer { object: self, types, plan: &plan, counters, totals };
        let add = writer.adder();
        // The last comes first, so that each knows the program after it.
        let mut segments: Vec<(usize, usize)> = Vec::new();
        for members in plan.segments.iter().rev() {
            let next = segments.last().map(|&(program, _)| program);
            segments.push((writer.segment(members.clone(), next, add), members.start));
        }
        let mut types = writer.types;
        for body in &mut self.code.bodies {
            types.complete(body, &mut self.code.sections[body.start.section]);
        }
        self.btf = Some(types.finish());
        self.wrapper = Some(Wrapper { counters, segments });
        Ok(self.programs.len() - 1)
    }

    /// The index of the per-CPU array of [`Counts`], once there is a wrapper.
    pub fn counters(&self) -> Option<usize> {
        self.wrapper.as_ref().map(|wrapper| wrapper.counters)
    }

    /// Whether the programs themselves are to count, as after [`Packing::Inline`].
    pub fn counts_inline(&self) -> bool {
        self.wrapper.as_ref().is_some_and(|wrapper| wrapper.segments.is_empty())
    }

    /// Whether a map is the wrapper's, and so hidden from the user. The one after the
    /// counters is a program array, which Linux empties unless it is kept open or pinned.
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
}

impl Writer<'_> {
    /// `add(key, field, amount)`, which adds to one word of the counters.
    fn adder(&mut self) -> Address {
        let (mut code, field, amount) = (FunctionCode::default(), 6, 7);
        code.asm.store(4, FRAME_POINTER, -4, Reg(1));
        code.asm.mov(field, Reg(2));
        code.asm.mov(amount, Reg(3));
        code.load_map(1, self.counters);
        code.asm.address(2, FRAME_POINTER, -4);
        code.asm.call_helper(&helper::MAP_LOOKUP_ELEM);
        code.asm.unless(JEQ, 0, Imm(0), |asm| {
            asm.alu(LSH, field, Imm(3));
            asm.alu(ADD, 0, Reg(field));
            asm.load(8, 1, 0, 0);
            asm.alu(ADD, 1, Reg(amount));
            asm.store(8, 0, 0, Reg(1));
        });
        code.exit_with(Imm(0));
        self.function("xdplane_count", code).start
    }

    /// Gives the index of its program.
    fn segment(&mut self, members: Range<usize>, next: Option<usize>, add: Address) -> usize {
        let mut code = FunctionCode::default();
        let (end, is_lone) = (code.asm.label(), self.object.members.len() == 1);
        let kind = self.object.programs[self.object.members[0].program].kind;
        code.asm.mov(CONTEXT, Reg(1));
        if self.totals && members.start == 0 {
            load_packet_len(&mut code.asm, 3, matches!(kind, ProgramKind::Xdp { frags: true, .. }));
            code.asm.mov(1, Imm(Counts::TOTALS as i32));
            code.asm.mov(2, Imm(Counts::BYTES as i32));
            code.call(add);
        }
        for index in members {
            code.asm.mov(1, Reg(CONTEXT));
            code.call(self.callee_for(index));
            code.asm.alu32(MOV, VERDICT, Reg(0));
            let member = &self.object.members[index];
            code.count_verdict(member.slot, add);
            if !is_lone {
                let (asm, actions) = (&mut code.asm, member.config.actions);
                let next_member = asm.label();
                actions
                    .codes()
                    .for_each(|it| asm.branch(JEQ, VERDICT, Imm(it as i32), next_member));
                match actions.codes().next() {
                    Some(_) => asm.jump(end),
                    // Linux refuses unreachable code, so this jump must look conditional.
                    None => asm.branch(JGE, VERDICT, Imm(0), end),
                }
                asm.bind(next_member);
            }
        }
        if let Some(next) = next {
            code.asm.mov(1, Reg(CONTEXT));
            self.tail_call(&mut code, next);
            code.asm.mov(VERDICT, Imm(xdp::ABORTED as i32));
        } else if !is_lone {
            code.asm.mov(VERDICT, Imm(xdp::PASS as i32));
        }
        code.asm.bind(end);
        if self.totals {
            code.count_verdict(Counts::TOTALS, add);
        }
        code.exit_with(Reg(VERDICT));
        self.program(code, kind)
    }

    /// The function to call for a member's verdict.
    fn callee_for(&mut self, member: usize) -> Address {
        let program = self.object.members[member].program;
        let body = if self.plan.apart[member] {
            let mut code = FunctionCode::default();
            self.tail_call(&mut code, program);
            code.exit_with(Imm(xdp::ABORTED as i32));
            self.function("xdplane_call", code);
            self.object.code.bodies.len() - 1
        } else {
            self.object.code.entries[program]
        };
        let body = &mut self.object.code.bodies[body];
        self.types.make_program(body);
        body.start
    }

    /// The context is in r1. It goes on only if the packet has used up its tail calls.
    fn tail_call(&mut self, code: &mut FunctionCode, program: usize) {
        let array = self.counters + 1;
        let slots = &mut self.object.maps[array].slots;
        code.load_map(2, array);
        code.asm.mov(3, Imm(slots.len() as i32));
        code.asm.call_helper(&helper::TAIL_CALL);
        slots.push((slots.len() as u32, Slot::Program(program)));
    }

    /// A lone program keeps its name, which is what other tools show.
    fn program(&mut self, code: FunctionCode, kind: ProgramKind) -> usize {
        let name = match &self.object.members[..] {
            [only] => only.name.clone(),
            _ => "xdplane_chain".into(),
        };
        self.function(&name, code);
        let body = self.object.code.bodies.len() - 1;
        self.types.make_program(&mut self.object.code.bodies[body]);
        self.object.code.entries.push(body);
        self.object.programs.push(ProgramSpec {
            name,
            section: "xdp".into(),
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

/// A generated function, with the relocations that the linker will apply to it.
#[derive(Default)]
struct FunctionCode {
    asm: Assembler,
    references: Vec<(usize, Reference)>,
}

impl FunctionCode {
    fn load_map(&mut self, dst: u8, map: usize) {
        self.references.push((self.asm.position(), Reference::Map(map)));
        self.asm.load_constant(dst, 0);
    }

    fn call(&mut self, function: Address) {
        self.references.push((self.asm.position(), Reference::Function(function)));
        self.asm.raw(Insn::CALL, 0, CALL_LOCAL, 0, 0);
    }

    fn exit_with(&mut self, result: Operand) {
        self.asm.mov(0, result);
        self.asm.exit();
    }

    fn count_verdict(&mut self, key: u32, add: Address) {
        let unknown = Imm(Counts::UNKNOWN as i32);
        self.asm.mov(2, Reg(VERDICT));
        self.asm.unless(JLE, 2, unknown, |asm| asm.mov(2, unknown));
        self.asm.mov(1, Imm(key as i32));
        self.asm.mov(3, Imm(1));
        self.call(add);
    }
}

/// Puts the length of the packet whose context is in r1 into `dst`, and clobbers r0 to r5.
pub fn load_packet_len(asm: &mut Assembler, dst: u8, frags: bool) {
    if frags {
        asm.call_helper(&helper::XDP_GET_BUFF_LEN);
        asm.mov(dst, Reg(0));
    } else {
        asm.load(4, dst, 1, xdp_md::DATA_END as i16);
        asm.load(4, 2, 1, xdp_md::DATA as i16);
        asm.alu(SUB, dst, Reg(2));
    }
}
