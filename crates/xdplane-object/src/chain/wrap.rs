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

use xdplane_abi::MapType;

use super::assembly::*;
use super::run_config::PASS;
use super::segments::Plan;
use super::types::Types;
use super::{Counts, Packing};
use crate::btf::TypeId;
use crate::code::{Address, Body, Visibility};
use crate::{Error, MapSpec, Object, ProgramKind, ProgramSpec, Slot};

const MAP_LOOKUP: i32 = 1;
const TAIL_CALL: i32 = 12;
const GET_BUFF_LEN: i32 = 188;

/// The registers that a segment keeps over calls.
const CONTEXT: u8 = 6;
const VERDICT: u8 = 7;

/// What [`Object::wrap`] has added.
#[derive(Clone, Debug)]
pub struct Wrapper {
    /// The index of the map of counters. Only the wrapper's maps follow it.
    counters: usize,
    /// Each segment's program, and the first member in it.
    segments: Vec<(usize, usize)>,
}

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

    /// Whether a map is the wrapper's, and so none of the user's business. The one after the
    /// counters is a program array, which Linux empties unless it is kept open or pinned.
    pub fn is_generated(&self, map: usize) -> bool {
        self.counters().is_some_and(|first| (first..self.maps.len()).contains(&map))
    }

    /// The functions of a wrapped chain's members, as [`Function::type_id`](crate::Function::type_id)
    /// identifies them, each with its member's [`slot`](super::Member::slot).
    pub fn slots_by_function(&self) -> HashMap<TypeId, u32> {
        let slots: HashMap<_, _> = self.members.iter().map(|it| (it.position, it.slot)).collect();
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
        let mut code = Assembly::default();
        let (field, amount) = (6, 7);
        code.memory(STORE_32, FRAME, 1, -4);
        code.with_register(MOVE_REGISTER, field, 2);
        code.with_register(MOVE_REGISTER, amount, 3);
        code.load_map(1, self.counters);
        code.with_register(MOVE_REGISTER, 2, FRAME);
        code.with_number(ADD, 2, -4);
        code.call_helper(MAP_LOOKUP);
        let missing = code.jump(IF_EQUAL, 0, 0);
        code.with_number(SHIFT_LEFT, field, 3);
        code.with_register(ADD_REGISTER, 0, field);
        code.memory(LOAD_64, 1, 0, 0);
        code.with_register(ADD_REGISTER, 1, amount);
        code.memory(STORE_64, 0, 1, 0);
        code.land([missing]);
        code.with_number(MOVE, 0, 0);
        code.exit();
        self.function("xdplane_count", code).start
    }

    /// Gives the index of its program.
    fn segment(&mut self, members: Range<usize>, next: Option<usize>, add: Address) -> usize {
        let (mut code, mut ends) = (Assembly::default(), Vec::new());
        let is_lone = self.object.members.len() == 1;
        let kind = self.object.programs[self.object.members[0].program].kind;
        code.with_register(MOVE_REGISTER, CONTEXT, 1);
        if self.totals && members.start == 0 {
            count_bytes(&mut code, matches!(kind, ProgramKind::Xdp { frags: true, .. }), add);
        }
        for index in members {
            code.with_register(MOVE_REGISTER, 1, CONTEXT);
            code.call(self.way_to(index));
            code.with_register(MOVE_LOW_HALF, VERDICT, 0);
            let member = &self.object.members[index];
            count_verdict(&mut code, member.slot, add);
            if !is_lone {
                let actions = member.config.actions.codes();
                let on: Vec<_> =
                    actions.map(|it| code.jump(IF_EQUAL, VERDICT, it as i32)).collect();
                // Linux refuses code that no path leads to, so even with no actions this is a test.
                ends.push(match on.is_empty() {
                    true => code.jump(IF_AT_LEAST, VERDICT, 0),
                    false => code.jump(ALWAYS, 0, 0),
                });
                code.land(on);
            }
        }
        if let Some(next) = next {
            code.with_register(MOVE_REGISTER, 1, CONTEXT);
            self.tail_call(&mut code, next);
            code.with_number(MOVE, VERDICT, 0);
        } else if !is_lone {
            code.with_number(MOVE, VERDICT, PASS as i32);
        }
        code.land(ends);
        if self.totals {
            count_verdict(&mut code, Counts::TOTALS, add);
        }
        code.with_register(MOVE_REGISTER, 0, VERDICT);
        code.exit();
        self.program(code, kind)
    }

    /// The function to call for a member's verdict.
    fn way_to(&mut self, member: usize) -> Address {
        let program = self.object.members[member].program;
        let body = if self.plan.apart[member] {
            let mut code = Assembly::default();
            self.tail_call(&mut code, program);
            code.with_number(MOVE, 0, 0);
            code.exit();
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
    fn tail_call(&mut self, code: &mut Assembly, program: usize) {
        let array = self.counters + 1;
        let slots = &mut self.object.maps[array].slots;
        code.load_map(2, array);
        code.with_number(MOVE, 3, slots.len() as i32);
        code.call_helper(TAIL_CALL);
        slots.push((slots.len() as u32, Slot::Program(program)));
    }

    /// A lone program keeps its name, which is what other tools show.
    fn program(&mut self, code: Assembly, kind: ProgramKind) -> usize {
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

    fn function(&mut self, name: &str, Assembly(section): Assembly) -> &Body {
        let code = &mut self.object.code;
        let (start, len) = (Address { section: code.sections.len(), insn: 0 }, section.insns.len());
        code.sections.push(section);
        let visibility = Visibility::Static;
        code.bodies.push(Body { name: name.into(), start, len, visibility, type_id: None });
        &code.bodies[code.bodies.len() - 1]
    }
}

fn count_verdict(code: &mut Assembly, key: u32, add: Address) {
    code.with_register(MOVE_REGISTER, 2, VERDICT);
    let known = code.jump(IF_AT_MOST, 2, Counts::UNKNOWN as i32);
    code.with_number(MOVE, 2, Counts::UNKNOWN as i32);
    code.land([known]);
    code.with_number(MOVE, 1, key as i32);
    code.with_number(MOVE, 3, 1);
    code.call(add);
}

/// The context is in r1.
fn count_bytes(code: &mut Assembly, frags: bool, add: Address) {
    if frags {
        code.call_helper(GET_BUFF_LEN);
        code.with_register(MOVE_REGISTER, 3, 0);
    } else {
        let (data, data_end) = (0, 4);
        code.memory(LOAD_32, 3, 1, data_end);
        code.memory(LOAD_32, 2, 1, data);
        code.with_register(SUBTRACT_REGISTER, 3, 2);
    }
    code.with_number(MOVE, 1, Counts::TOTALS as i32);
    code.with_number(MOVE, 2, Counts::BYTES as i32);
    code.call(add);
}
