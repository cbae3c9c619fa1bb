//! The program's own functions: calls, callbacks, tail calls and returns.

use super::super::findings::returned_stack;
use super::buffers::{Buffer, Use};
use super::objects::suits;
use super::{Call, Flow, Walker};
use crate::code::{Param, Reg, Signature};
use crate::outcome::Step;
use crate::rules::Rule;
use crate::state::{Frame, Kind, Note, Resource, Role, Source, Value};
use crate::tables::{Arg, Callback, Dynptr, Hook, Section};

/// The attach type of a `cgroup_skb` program for outgoing packets.
const CGROUP_EGRESS: u32 = 1;

impl Walker<'_> {
    pub(in super::super) fn call_function(&mut self, to: usize) -> Step<Flow> {
        let (index, function) = (self.code.index_at(to), self.code.function_at(to));
        if let Some(signature) = &function.global {
            let signature = signature.as_ref().map_err(|finding| {
                let mut finding = finding.clone();
                finding.at.insn = self.state.pc;
                finding
            })?;
            return self.call_alone(index, signature);
        }
        if self.lock().is_some() && !self.rules.has(Rule::CallsUnderLock) {
            self.require_no_lock(&format!("`{}`", function.name))?;
        }
        if self.is_running(index)
            && self.rules.has(Rule::LargeCalls)
            && let Some(signature) = self.plain_signature(to)
        {
            // Linux bounds the depth at run time, so it is enough that any one call is safe.
            if self.strategy.merging.is_some() {
                self.state.is_general = true;
                return self.call_alone(index, &signature);
            }
            self.is_exhausted |= self.state.frames.len() == self.rules.frames();
        }
        let args: [Value; 5] = std::array::from_fn(|index| self.state.frame().regs[index + 1]);
        self.finish_call(Value::UNSET);
        self.push_frame(to, Role::Called, &args)?;
        Ok(Flow::Jumped)
    }

    pub(in super::super) fn call_pointer(&mut self, reg: Reg) -> Step<Flow> {
        let pointer = self.read(reg)?;
        match pointer.kind {
            Kind::Function(to) if pointer.fixed_offset() == Some(0) => {
                self.call_function(to as usize)
            }
            _ => Err(self.refuse(
                "function",
                "a call through something that is not known to be a function",
                "call the function by its name",
            )),
        }
    }

    fn is_running(&self, function: usize) -> bool {
        self.state.frames.iter().any(|frame| frame.function == function)
    }

    /// A signature for the function at `to` as it is called now, unless it is given memory.
    fn plain_signature(&self, to: usize) -> Option<Signature> {
        let param = |reg: Reg| match self.state.reg(reg).kind {
            _ if self.code.points[to].live >> reg & 1 == 0 => Some(Param::Unused),
            Kind::Unset => Some(Param::Unused),
            Kind::Number => Some(Param::Number),
            Kind::Context => Some(Param::Context),
            _ => None,
        };
        Some(Signature { params: (1..=5).map(param).collect::<Option<_>>()?, results: 1 })
    }

    fn push_frame(&mut self, to: usize, role: Role, args: &[Value]) -> Step {
        let (function, depth) = (self.code.index_at(to), self.state.frames.len());
        if depth >= 8 && depth >= self.rules.frames() {
            return Err(self.code.too_deep(self.state.pc, self.is_running(function)));
        }
        let (call, held_before) = (self.state.pc, self.state.held.len());
        self.state.frames.push(Frame {
            call,
            held_before,
            ..Frame::new(function, role, depth, args)
        });
        (self.state.pc, self.state.from) = (to, None);
        Ok(())
    }

    /// Calls a function that is verified apart from its callers.
    fn call_alone(&mut self, index: usize, signature: &Signature) -> Step<Flow> {
        let function = &self.code.functions[index];
        let name = format!("`{}`", function.name);
        self.require_no_lock(&name)?;
        let is_off =
            |what| matches!(what, Resource::Section(Section::Preemption | Section::Interrupts));
        if let Some(held) = self.state.held.iter().find(|held| is_off(held.what))
            && !self.rules.has(Rule::GlobalsInSections)
        {
            let message = format!("the global function {name} is called within a critical section");
            return Err(self
                .refuse("lock", message, "make the function static")
                .because(held.at, "begun here"));
        }
        for (reg, &param) in
            (1..).zip(&signature.params).filter(|(_, param)| **param != Param::Unused)
        {
            self.check_param(&name, reg, param)?;
        }
        if function.moves_packet && self.rules.has(Rule::CallsMovePackets) {
            self.move_packet();
        }
        self.queue_alone(index, signature);
        self.finish_call(if signature.results > 0 { Value::ANY } else { Value::UNSET });
        Ok(Flow::Next)
    }

    fn check_param(&mut self, function: &str, reg: Reg, param: Param) -> Step {
        let value = self.read(reg)?;
        match param {
            Param::Number if !value.is_number() => {
                Err(self.wrong_argument(function, reg, &value, "a number"))
            }
            Param::Context if !value.is_context() => {
                Err(self.wrong_argument(function, reg, &value, "the context"))
            }
            Param::Dynptr if !suits(Arg::Dynptr, self.object_at(&value).kind) => {
                Err(self.no_object(function, reg, Arg::Dynptr))
            }
            Param::Memory { nullable: true, .. } if self.is_null(&value) => Ok(()),
            Param::Memory { size, nullable } => {
                let buffer = Buffer {
                    function,
                    takes_packet: true,
                    reg,
                    noun: "pointer",
                    usage: Use::Change,
                    is_optional: false,
                };
                self.check_buffer(
                    &buffer,
                    &Value { nullable: value.nullable && !nullable, ..value },
                    size.into()..=size.into(),
                )
            }
            _ => Ok(()),
        }
    }

    fn queue_alone(&mut self, index: usize, signature: &Signature) {
        let function = &self.code.functions[index];
        let (note, returns) = (
            Note::Argument(function.insns.start as u32),
            function.global.is_some() && signature.results > 0,
        );
        let args = signature.params.iter().map(|&param| match param {
            Param::Number => Value::ANY,
            Param::Context => Value::new(Kind::Context),
            Param::Memory { size, nullable } => Value {
                nullable,
                id: self.new_id(),
                note,
                ..Value::memory(size, true, Source::Argument)
            },
            Param::Dynptr => {
                Value { id: self.new_id(), ..Value::new(Kind::DynptrArgument(Dynptr::Memory)) }
            }
            Param::Unused => Value::UNSET,
        });
        let frame = Frame::new(index, Role::Alone { returns }, 0, &args.collect::<Vec<_>>());
        self.queue(frame);
    }

    /// Has a function verified by itself later, unless that has been arranged.
    fn queue(&mut self, frame: Frame) {
        let is_same = |other: &Frame| {
            (other.function, other.role) == (frame.function, frame.role)
                && other.regs.iter().zip(&frame.regs).all(|(a, b)| a.kind == b.kind)
        };
        self.work += self.roots.len();
        if !self.roots.iter().any(is_same) {
            self.roots.push(frame);
        }
    }

    /// Older versions verify every global function, even one that only dead code calls.
    pub(in super::super) fn queue_eager_globals(&mut self) -> Step {
        for (index, function) in self.code.functions.iter().enumerate() {
            if let Some(signature) =
                function.global.as_ref().filter(|_| !self.rules.has(Rule::LazyGlobals))
            {
                self.queue_alone(index, signature.as_ref().map_err(Clone::clone)?);
            }
        }
        Ok(())
    }

    pub(in super::super) fn function_address(&mut self, dst: Reg, to: usize) -> Step {
        let function = self.code.function_at(to);
        if function.global.is_some() {
            let message = format!("the global function `{}` cannot be a callback", function.name);
            return Err(self.refuse("function", message, "make it static"));
        } else if self.code.program.functions.iter().all(|function| function.type_id.is_none()) {
            return Err(self.refuse(
                "function",
                "a program with a callback needs BTF",
                "compile with -g",
            ));
        }
        self.write(dst, Value::new(Kind::Function(to as u32)))
    }

    /// Arranges for a helper's callback to be verified. The path goes on after the call unless this
    /// has entered the callback.
    pub(super) fn call_back(&mut self, callback: Callback, call: &Call) -> Step<Flow> {
        let [first, function, context] = [1, 2, 3].map(|reg| *self.state.reg(reg));
        let Kind::Function(to) = function.kind else { return Ok(Flow::Next) };
        let (to, map, id) = (to as usize, call.map.unwrap_or_default(), self.new_id());
        let [map, key, value] =
            [Kind::Map(map), Kind::MapKey(map), Kind::MapValue(map)].map(Value::new);
        let element = [map, key, Value { id, ..value }, context];
        let args = match callback {
            Callback::Timer => {
                self.queue(Frame::new(self.code.index_at(to), Role::Timer, 0, &element[..3]));
                return Ok(Flow::Next);
            }
            Callback::Loop => &[Value::ANY, context][..],
            Callback::Element => &element,
            Callback::Sample => {
                &[Value { id, ..Value::new(Kind::DynptrArgument(Dynptr::Memory)) }, context]
            }
        };
        if !self.rules.has(Rule::CallbackRounds) {
            self.push_frame(to, Role::Callback, args)?;
            return Ok(Flow::Jumped);
        }
        if callback == Callback::Loop {
            self.depend_on(&first);
        }
        if callback != Callback::Loop
            || u64::from(self.state.frame().rounds) < first.range.whole.umax
        {
            let before = self.state.clone();
            self.state.frame_mut().rounds += 1;
            self.state.progress += 1;
            self.push_frame(to, Role::Callback, args)?;
            let round = std::mem::replace(&mut self.state, before);
            self.defer(round)?;
        }
        self.state.frame_mut().rounds = 0;
        Ok(Flow::Next)
    }

    pub(super) fn tail_call(&mut self) -> Step {
        self.require_nothing_held("make a tail call", "the tail call is here")?;
        if self.state.frames.iter().any(|frame| frame.role == Role::Callback)
            && self.rules.has(Rule::TailCallers)
        {
            return Err(self.refuse(
                "function",
                "a tail call within a callback",
                "leave the loop first, and make it afterwards",
            ));
        }
        if !self.rules.has(Rule::TailCallsReturn) {
            if self.rules.has(Rule::CallsMovePackets) {
                self.move_packet();
            }
        } else if self.state.frame().role == Role::Called {
            // The other program's result goes to this function's caller.
            let before = self.state.clone();
            self.move_packet();
            self.return_to_caller(Value::ANY);
            let returned = std::mem::replace(&mut self.state, before);
            self.defer(returned)?;
        }
        Ok(())
    }

    fn return_to_caller(&mut self, result: Value) {
        let call = self.state.frames.pop().map_or(0, |frame| frame.call);
        self.finish_call(result);
        (self.state.pc, self.state.from) = (call + 1, Some(call));
    }

    pub(in super::super) fn exit(&mut self) -> Step<Flow> {
        let &Frame { role, call, held_before, .. } = self.state.frame();
        match role {
            Role::Called => {
                let mut result = *self.state.reg(0);
                if matches!(result.kind, Kind::Stack(_)) {
                    if !self.rules.has(Rule::LargeCalls) {
                        return Err(returned_stack(self.state.pc));
                    }
                    self.read(0)?;
                    result = Value { note: Note::Returned(self.state.pc as u32), ..Value::UNSET };
                }
                self.return_to_caller(result);
            }
            Role::Callback => {
                if let Some(held) = self.state.held.get(held_before) {
                    return Err(self.still_held(held, "return from a callback", "returns here"));
                }
                self.check_result("a callback", 1)?;
                if self.rules.has(Rule::CallbackRounds) {
                    self.state.frames.pop();
                    (self.state.pc, self.state.from) = (call, Some(call));
                } else {
                    self.return_to_caller(Value::ANY);
                }
            }
            _ => {
                self.require_nothing_held("return", "returns here")?;
                self.check_last_result(role)?;
                return Ok(Flow::Ended);
            }
        }
        Ok(Flow::Jumped)
    }

    fn check_last_result(&mut self, role: Role) -> Step {
        let is_egress = self.code.program.load_type.attach_type == CGROUP_EGRESS;
        match (role, self.code.hook) {
            (Role::Alone { returns: false }, _) => Ok(()),
            _ if (self.state.reg(0).kind, self.state.reg(0).note) == (Kind::Unset, Note::None) => {
                Err(self.refuse(
                    "unset",
                    "the program can end without a verdict",
                    "return one on every path",
                ))
            }
            (Role::Timer, _) => self.check_result("a timer's callback", 0),
            (Role::Alone { .. }, _) if !self.read(0)?.is_number() => Err(self.refuse(
                "function",
                "a global function returns a pointer",
                "make the function static",
            )),
            (Role::Program, Hook::CgroupSkb) if is_egress => {
                self.check_result("a cgroup_skb program for egress", 3)
            }
            (Role::Program, Hook::CgroupSkb) => {
                self.check_result("a cgroup_skb program for ingress", 1)
            }
            _ => self.read(0).map(drop),
        }
    }

    /// Checks that `who` returns a number from zero to `most`.
    fn check_result(&mut self, who: &str, most: u64) -> Step {
        let result = self.read(0)?;
        self.depend_on(&result);
        if result.is_number() && result.range.whole.umax <= most {
            return Ok(());
        }
        let allowed = ["0", "0 or 1", "", "0 to 3"][most as usize];
        let found = match result.constant() {
            Some(number) => format!("is {}", number as i32),
            None => "may be something else".into(),
        };
        Err(self.refuse(
            "return-code",
            format!("{who} must return {allowed}; this result {found}"),
            &format!("return {allowed} on every path"),
        ))
    }
}
