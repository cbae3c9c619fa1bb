//! Calls of helpers and kfuncs: their arguments, then their effects, then their results.

mod arguments;
mod buffers;
mod formats;
mod functions;
mod objects;
mod resources;

use xdplane_abi::MapType;
use xdplane_abi::map_type::flags;
use xdplane_object::btf::TypeId;

use super::stack::locate;
use super::{Flow, Walker};
use crate::code::MapId;
use crate::number::Range;
use crate::outcome::Step;
use crate::rules::Rule;
use crate::state::{Byte, Kind, Memory, Resource, Source, Structure, Value};
use crate::tables::{Dynptr, Effect, Hook, Prototype, Returns, Socket};

/// The most CPUs that Linux can be built for.
const MAX_CPUS: u32 = 8192;
const MAX_ERRNO: i64 = 4095;
/// `BPF_F_XDP_DEV_BOUND_ONLY`.
const BOUND_TO_DEVICE: u32 = 1 << 6;

/// What the arguments of a call have shown so far.
struct Call {
    function: &'static Prototype,
    map: Option<MapId>,
    /// The key is sure to be in the array.
    has_entry: bool,
    /// The greatest size of the last buffer, or the last constant.
    size: u64,
    /// The first dynptr, iterator or set of flags.
    object: Option<Value>,
}

impl Walker<'_> {
    pub(super) fn call_kernel(&mut self, function: &'static Prototype) -> Step<Flow> {
        self.check_allowed(function)?;
        let mut call = Call { function, map: None, has_entry: false, size: 0, object: None };
        for (reg, &arg) in (1..).zip(function.args) {
            self.argument(&mut call, reg, arg)?;
        }
        let first = *self.state.reg(1);
        match function.effect {
            Effect::MovesPacket => self.move_packet(),
            Effect::WritesDynptr
                if matches!(call.dynptr(), Some(Dynptr::Skb | Dynptr::SkbMetadata)) =>
            {
                self.move_packet()
            }
            Effect::TailCall => self.tail_call()?,
            Effect::Releases | Effect::Exchanges => {
                self.release(&call.object.unwrap_or(first), function)?
            }
            Effect::Enters(section) => self.enter(section, &call)?,
            Effect::Leaves(section) => self.leave(section, &call)?,
            Effect::Calls(callback) if self.call_back(callback, &call)? == Flow::Jumped => {
                return Ok(Flow::Jumped);
            }
            Effect::Formats => self.check_format()?,
            _ => {}
        }
        let mut result = self.result(&call)?;
        match (function.effect, result.kind) {
            (Effect::Casts, _) => result.owner = first.owner,
            (Effect::Acquires | Effect::Exchanges, Kind::Memory(_)) => {
                self.acquire(Resource::Record, &mut result)
            }
            (Effect::Acquires | Effect::Exchanges, Kind::Structure(Structure::Named(name))) => {
                let what = if name.starts_with("nf_conn") {
                    Resource::Connection
                } else {
                    Resource::Reference
                };
                self.acquire(what, &mut result);
            }
            (_, Kind::Socket(Socket::Full | Socket::Common))
                if function.effect == Effect::Acquires || call.map.is_some() =>
            {
                self.acquire(Resource::Socket, &mut result);
            }
            _ => {}
        }
        self.finish_call(result);
        Ok(Flow::Next)
    }

    fn check_allowed(&self, function: &Prototype) -> Step {
        let name = function.name;
        if function.gpl_only && !self.code.is_gpl() {
            return Err(self.code.unlicensed(self.state.pc, name));
        }
        let is_harmless = function.effect == Effect::Leaves(crate::tables::Section::Lock)
            || name.starts_with("bpf_iter_num_")
                && self.lock().is_some()
                && self.rules.has(Rule::IteratorsUnderLock);
        if !is_harmless {
            self.require_no_lock(name)?;
        }
        match function.effect {
            Effect::Unknown => Err(self.unknown(format!("the rules for {name} are not known"))),
            Effect::Traps => Err(self.refuse(
                "unset",
                "the program reaches code that the compiler found to be undefined",
                "look for a variable that is used before it has a value; clang -Wall may name it",
            )),
            Effect::ReadsMetadata if self.code.program.load_type.flags & BOUND_TO_DEVICE == 0 => {
                Err(self.refuse(
                    "helper",
                    format!("{name} is only for a program that is bound to one device"),
                    "load it with BPF_F_XDP_DEV_BOUND_ONLY and the interface's index",
                ))
            }
            _ => Ok(()),
        }
    }

    /// Leaves a result, and nothing in the registers of the arguments.
    pub(super) fn finish_call(&mut self, result: Value) {
        let regs = &mut self.state.frame_mut().regs;
        regs[0] = result;
        regs[1..=5].fill(Value::UNSET);
    }

    fn result(&mut self, call: &Call) -> Step<Value> {
        let size = u32::try_from(call.size).unwrap_or(u32::MAX);
        let structure = |structure| Value::new(Kind::Structure(structure));
        let pointer = match call.function.returns {
            Returns::Nothing => return Ok(Value::UNSET),
            Returns::Cpu if self.rules.has(Rule::BoundedCpu) => {
                let cpus = self.code.program.cpus.unwrap_or(MAX_CPUS).max(1);
                return Ok(Value::number(Range::signed(0, i64::from(cpus) - 1)));
            }
            Returns::Number | Returns::Cpu => return Ok(Value::ANY),
            Returns::Length => return Ok(Value::number(Range::signed(-MAX_ERRNO, size.into()))),
            Returns::Item(size) => return self.next_item(size),
            Returns::Present(name) => return Ok(structure(Structure::Named(name))),
            Returns::KernelContext => {
                return Ok(structure(Structure::Named(self.code.hook.kernel_context())));
            }
            Returns::NumberedType if size == 0 => {
                return Err(self.unknown("the rules for a cast to `void` are not known"));
            }
            Returns::NumberedType => return Ok(structure(Structure::Reached(TypeId(size)))),
            Returns::Entry | Returns::Storage => self.entry(call.map.unwrap_or_default()),
            Returns::Record => Value::memory(size, true, Source::Record),
            Returns::Data => self.slice(call, size, true, false)?,
            Returns::Slice { writable } => self.slice(call, size, writable, true)?,
            Returns::Socket(view) => Value::new(Kind::Socket(view)),
            Returns::Structure(name) => structure(Structure::Named(name)),
        };
        let pointer = self.or_null(pointer);
        Ok(Value {
            nullable: !call.has_entry && call.function.returns != Returns::Storage,
            ..pointer
        })
    }

    /// What a lookup in a map finds.
    fn entry(&self, id: MapId) -> Value {
        let map = self.code.map(id);
        Value::new(match (map.kind, map.inner) {
            (MapType::XSKMAP, _) => Kind::Socket(Socket::Xdp),
            (MapType::SOCKMAP | MapType::SOCKHASH, _) => Kind::Socket(Socket::Full),
            (_, Some(inner)) => Kind::Map(inner),
            (_, None) => Kind::MapValue(id),
        })
    }

    /// Whether a lookup with this key is sure to find an entry.
    fn is_sure_key(&mut self, map: MapId, key: &Value) -> bool {
        let map = self.code.map(map);
        let is_array = matches!(map.kind, MapType::ARRAY | MapType::PERCPU_ARRAY)
            && map.flags & flags::INNER_MAP == 0;
        let Some((Kind::Stack(frame), offset)) = Some(key.kind).zip(key.fixed_offset()) else {
            return false;
        };
        if !is_array || offset % 4 != 0 || !self.rules.has(Rule::ConstantKeys) {
            return false;
        }
        let (index, place) = locate(offset);
        let slot = *self.slot_mut(frame.into(), index);
        if slot.bytes[place..place + 4] == [Byte::Zero; 4] {
            return true;
        }
        let is_sure = slot.value.is_number()
            && slot.spilled() as usize == place + 4
            && slot.value.range.whole.umax < map.max_entries.into()
            && (slot.value.constant().is_some() || self.rules.has(Rule::StackDetail));
        if is_sure {
            self.depend_on(&slot.value);
        }
        is_sure
    }

    fn slice(&self, call: &Call, size: u32, is_writable: bool, is_of_packet: bool) -> Step<Value> {
        let is_packet = is_of_packet
            && matches!(call.dynptr(), Some(Dynptr::Xdp | Dynptr::Skb | Dynptr::SkbMetadata));
        if is_packet
            && is_writable
            && matches!(self.code.hook, Hook::CgroupSkb | Hook::SocketFilter)
        {
            let message = format!("{} cannot write to the packet", self.code.hook.program());
            return Err(self.refuse("read-only", message, "use bpf_dynptr_slice"));
        }
        let (dynptr, owner) = call.object.map_or((0, 0), |object| (object.id, object.owner));
        let source = if is_packet { Source::PacketSlice } else { Source::Slice };
        Ok(Value {
            owner,
            ..Value::new(Kind::Memory(Memory { size, is_writable, source, dynptr }))
        })
    }
}
