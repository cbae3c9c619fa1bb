//! Joins a program and the functions that it can reach into one run of instructions.

use std::collections::HashMap;
use std::sync::Arc;

use xdplane_abi::remedy::Remedy;

use crate::btf::ext::LineNote;
use crate::co_re::Relocator;
use crate::limits::{self, MAX_INSNS, MAX_POISONED};
use crate::parse::code::{Address, Body, Reference, Visibility};
use crate::{Error, Function, Insn, KconfigState, Line, LinkedProgram, Object, Poisoned, pseudo};

impl Object {
    /// Links one of [`Object::programs`] for [`Object::target`]. Set any `__kconfig` variables
    /// first.
    pub fn link(&self, program: usize) -> Result<LinkedProgram, Error> {
        Linker::new(self).link(program)
    }
}

struct Linker<'a> {
    object: &'a Object,
    relocator: Option<Relocator<'a>>,
    out: LinkedProgram,
    /// The body of each of `out.functions`.
    bodies: Vec<&'a Body>,
    starts: HashMap<Address, usize>,
    /// From an index among the object's kfuncs to one among the program's.
    kfuncs: HashMap<usize, usize>,
    strings: HashMap<u32, Arc<str>>,
}

impl<'a> Linker<'a> {
    fn new(object: &'a Object) -> Self {
        Linker {
            object,
            relocator: object.btf.as_ref().map(|btf| Relocator::new(btf, &object.target)),
            out: LinkedProgram::default(),
            bodies: Vec::new(),
            starts: HashMap::new(),
            kfuncs: HashMap::new(),
            strings: HashMap::new(),
        }
    }

    fn link(mut self, program: usize) -> Result<LinkedProgram, Error> {
        let code = &self.object.code;
        let entry = code.entries.get(program).map(|&index| &code.bodies[index]);
        let entry =
            entry.ok_or_else(|| Error::NotFound(format!("there is no program {program}")))?;
        self.out.name = entry.name.clone();
        self.out.kind = self.object.programs[program].kind;
        self.place(entry.start)?;
        // Relocating a function appends those that it calls.
        let mut done = 0;
        while let Some(&body) = self.bodies.get(done) {
            self.relocate(body, self.out.functions[done].start)?;
            done += 1;
        }
        self.out.poisoned.sort_by_key(|poisoned| poisoned.insn);
        Ok(self.out)
    }

    /// Where a function starts in the program; it is appended on first use.
    fn place(&mut self, address: Address) -> Result<usize, Error> {
        if let Some(&start) = self.starts.get(&address) {
            return Ok(start);
        }
        let code = &self.object.code;
        let body = code.body_at(address).map(|index| &code.bodies[index]);
        let body = body.ok_or_else(|| Error::damaged("a call leads to no function"))?;
        let start = self.out.insns.len();
        let what = format!("instructions in program `{}`", self.out.name);
        limits::check(start + body.len, MAX_INSNS, &what)?;
        let section = &code.sections[address.section];
        self.out.insns.extend(&section.insns[address.insn..][..body.len]);
        for (offset, note) in body.own(&section.notes.lines) {
            let line = self.line(start + offset, note);
            self.out.lines.push(line);
        }
        self.out.functions.push(Function {
            name: body.name.clone(),
            start,
            len: body.len,
            global: body.visibility == Visibility::Global,
            type_id: body.type_id,
        });
        self.bodies.push(body);
        self.starts.insert(address, start);
        Ok(start)
    }

    fn line(&mut self, insn: usize, note: &LineNote) -> Line {
        let LineNote { file_offset, text_offset, line, column } = *note;
        let btf = self.object.btf.as_ref();
        let mut string = |offset| {
            let read = || btf.and_then(|btf| btf.string(offset)).unwrap_or_default().into();
            self.strings.entry(offset).or_insert_with(read).clone()
        };
        let (file, text) = (string(file_offset), string(text_offset));
        Line { insn, file, line, column, text, file_offset, text_offset }
    }

    fn relocate(&mut self, body: &'a Body, start: usize) -> Result<(), Error> {
        let section = &self.object.code.sections[body.start.section];
        let end = start + body.len;
        for (offset, note) in body.own(&section.notes.co_re) {
            let insns = &mut self.out.insns[start + offset..end];
            if let Some(Err(reason)) = self.relocator.as_mut().map(|core| core.apply(note, insns)) {
                self.poison(start + offset, end, reason)?;
            }
        }
        for (offset, reference) in body.own(&section.references) {
            self.refer(start + offset, end, reference)?;
        }
        Ok(())
    }

    /// Makes the instruction `at`, in a function that stops before `end`, name its target.
    fn refer(&mut self, at: usize, end: usize, reference: &Reference) -> Result<(), Error> {
        let insn = self.out.insns[at];
        let is_call = insn.code == Insn::CALL;
        if insn == Insn::POISON {
            return Ok(());
        }
        if insn.code == Insn::LDDW && (at + 1 == end || self.out.insns[at + 1].code != 0) {
            return self.poison(at, end, "the instruction lacks its second half".into());
        }
        let (src, imm, next_imm) = match *reference {
            Reference::Function(address) => {
                let distance = self.place(address)? as i32 - (at as i32 + 1);
                (if is_call { pseudo::CALL_LOCAL } else { pseudo::LOAD_FUNCTION }, distance, 0)
            }
            Reference::Kfunc(index) => {
                let src = if is_call { pseudo::CALL_KFUNC } else { pseudo::LOAD_EXTERN };
                (src, self.kfunc(index) as i32, 0)
            }
            Reference::Map(map) => (pseudo::LOAD_MAP, map as i32, 0),
            Reference::Data { map, offset } => (pseudo::LOAD_MAP_VALUE, map as i32, offset as i32),
            Reference::Kconfig { variable, map, offset } => match self.missing_kconfig(variable) {
                Some(reason) => return self.poison(at, end, reason),
                None => (pseudo::LOAD_MAP_VALUE, map as i32, offset as i32),
            },
            Reference::Broken(ref reason) => return self.poison(at, end, reason.clone()),
        };
        self.out.insns[at] = Insn { src, imm, off: 0, ..insn };
        if !is_call {
            self.out.insns[at + 1].imm = next_imm;
        }
        Ok(())
    }

    fn kfunc(&mut self, index: usize) -> usize {
        *self.kfuncs.entry(index).or_insert_with(|| {
            self.out.kfuncs.push(self.object.externs.kfuncs[index].clone());
            self.out.kfuncs.len() - 1
        })
    }

    fn missing_kconfig(&self, index: usize) -> Option<String> {
        let variable = &self.object.kconfig()[index];
        let name = &variable.name;
        let why = match variable.state {
            KconfigState::Set => return None,
            KconfigState::Absent if variable.weak => return None,
            KconfigState::Absent => "which this kernel does not have",
            KconfigState::Unknown => "whose value cannot be read on this host",
        };
        Some(format!(
            "the kernel option `{name}`, {why}; give it a value with {}",
            Remedy::Set.with(name).with("VALUE")
        ))
    }

    fn poison(&mut self, at: usize, end: usize, reason: String) -> Result<(), Error> {
        let is_second_half = matches!(
            self.out.insns[..=at],
            [.., Insn { code: Insn::LDDW, .. }, Insn { code: 0, .. }]
        );
        let at = at - usize::from(is_second_half);
        let slots = if self.out.insns[at].code == Insn::LDDW { 2 } else { 1 };
        self.out.insns[at..end.min(at + slots)].fill(Insn::POISON);
        self.out.poisoned.push(Poisoned { insn: at, reason });
        limits::check(self.out.poisoned.len(), MAX_POISONED, "relocations that fail")
    }
}
