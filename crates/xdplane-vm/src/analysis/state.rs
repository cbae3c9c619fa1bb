//! Everything that is known at one point, and how calls change it.

use std::rc::Rc;

use xdplane_abi::ProgramType;

use super::link::Class;
use super::stack::StackFrame;
use super::value::{Pointer, PointerId};
use super::{Backing, Region, Value};
use crate::cfg::InstanceId;
use crate::isa::{FRAME_POINTER, Operand, REGISTERS, Reg, SAVED};
use crate::limits::STACK_SIZE;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct State {
    pub regs: [Value; REGISTERS],
    /// One for each call under way, shared between states until one of them changes it.
    pub frames: Vec<Rc<StackFrame>>,
    /// The packet is proven to have this many bytes.
    pub min_len: i64,
    /// No pointer's id is above this.
    pub last_id: u32,
    /// No link's class is above this.
    pub last_class: Class,
    pub program_type: &'static ProgramType,
}

impl State {
    pub(crate) fn at_start(program_type: &'static ProgramType) -> Self {
        let regs = [Value::exactly(0); REGISTERS];
        let mut state = Self {
            regs,
            frames: vec![Rc::new(StackFrame::new(0))],
            min_len: 0,
            last_id: 0,
            last_class: Class::MIN,
            program_type,
        };
        state.regs[1] = Value::pointer(Region::Context, 0);
        state.resumed_in(0)
    }

    pub(crate) fn reg(&self, reg: Reg) -> Value {
        self.regs[usize::from(reg)]
    }

    pub(crate) fn operand(&self, operand: Operand) -> Value {
        match operand {
            Operand::Reg(reg) => self.reg(reg),
            Operand::Imm(number) => Value::exactly(number),
        }
    }

    pub(crate) fn depth(&self) -> usize {
        self.frames.len() - 1
    }

    /// The instance whose frame is at each depth, where that is certain.
    pub(crate) fn instances(&self) -> impl Iterator<Item = Option<InstanceId>> {
        self.frames.iter().map(|frame| frame.instance)
    }

    pub(super) fn frame_mut(&mut self, depth: usize) -> &mut StackFrame {
        Rc::make_mut(&mut self.frames[depth])
    }

    pub(super) fn new_id(&mut self) -> PointerId {
        self.last_id += 1;
        PointerId { number: self.last_id, delta: 0 }
    }

    /// Replaces each value, in a register or on a stack, for which `change` gives another.
    pub(super) fn rewrite(&mut self, change: impl Fn(Value) -> Option<Value>) {
        let apply = |value: &mut Value| *value = change(*value).unwrap_or(*value);
        self.regs.iter_mut().for_each(apply);
        for frame in &mut self.frames {
            if frame.values().any(|&value| change(value).is_some_and(|new| new != value)) {
                Rc::make_mut(frame).values_mut().for_each(apply);
            }
        }
    }

    pub(super) fn call(&mut self, callee: InstanceId) {
        let saved = std::array::from_fn(|i| self.regs[SAVED.start + i]);
        self.frame_mut(self.depth()).saved = saved;
        self.frames.push(Rc::new(StackFrame::new(callee)));
        self.regs[0] = Value::exactly(0);
        self.regs[SAVED].fill(Value::exactly(0));
    }

    pub(super) fn return_to_caller(&mut self) {
        self.frames.pop();
        let caller = self.depth();
        let saved = std::mem::replace(&mut self.frame_mut(caller).saved, [Value::exactly(0); 4]);
        self.regs[1..SAVED.start].fill(Value::exactly(0));
        self.regs[SAVED].copy_from_slice(&saved);
        // What pointed into the dead frame may point into the next call's.
        self.rewrite(|value| (value.stack_frame()?.1 > caller).then_some(Value::Unknown));
    }

    /// This state, with `instance` as the function that is running.
    pub(super) fn resumed_in(&self, instance: InstanceId) -> Self {
        let (mut state, depth) = (self.clone(), self.depth());
        if state.frames[depth].instance != Some(instance) {
            state.frame_mut(depth).instance = Some(instance);
            // These came back from a shared function, on a path that cannot lead here.
            state.rewrite(|value| {
                let (of, at) = value.stack_frame()?;
                (at == depth && of != instance).then_some(Value::Unknown)
            });
        }
        let top = Value::pointer(Region::Stack { instance, depth }, STACK_SIZE);
        state.regs[usize::from(FRAME_POINTER)] = top;
        state
    }

    pub(super) fn forget_stacks(&mut self, taint: bool) {
        for frame in &mut self.frames {
            Rc::make_mut(frame).forget(&(0..STACK_SIZE), taint);
        }
    }

    /// The packet's ends may have moved, so what pointed into it is now only a number.
    pub(super) fn forget_packet(&mut self) {
        self.expire_slices(Backing::may_be_packet);
        self.min_len = 0;
        self.rewrite(|value| match value {
            Value::PacketEnd | Value::Pointer(Pointer { region: Region::Packet { .. }, .. }) => {
                Some(Value::ANY)
            }
            _ => None,
        });
    }

    pub(super) fn forget_everything(&mut self) {
        let top = self.reg(FRAME_POINTER);
        self.forget_stacks(true);
        self.rewrite(|_| Some(Value::Unknown));
        self.regs[usize::from(FRAME_POINTER)] = top;
        self.min_len = 0;
    }
}
