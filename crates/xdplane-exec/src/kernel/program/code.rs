//! From what a loader hands over to a linked program.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use sha2::{Digest, Sha256};
use xdplane_abi::Errno;
use xdplane_object::btf::{Btf, Kind, Linkage, TypeId};
use xdplane_object::{Function, Insn, Kfunc, Line, LinkedProgram, pseudo};

use super::names_map;
use crate::caller::Caller;
use crate::kernel::attr::Attr;
use crate::kernel::map::Map;
use crate::kernel::objects::Descriptors;

const FD_ARRAY: usize = 120;

/// Why a program is refused: the error, and the last lines of the log.
pub(super) struct Refusal(pub Errno, pub String);

impl From<Errno> for Refusal {
    fn from(errno: Errno) -> Self {
        Self(errno, String::new())
    }
}

fn invalid<T>(text: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal(Errno::EINVAL, text.into()))
}

/// Replaces each map's descriptor by an index into the maps that it returns, and each id of a kernel
/// symbol by an index into the code's `kfuncs`.
pub(super) fn resolve(
    code: &mut LinkedProgram,
    descriptors: &Descriptors,
    caller: &mut dyn Caller,
    attr: &Attr,
) -> Result<Vec<Arc<Map>>, Refusal> {
    let (mut maps, mut indices) = (Vec::<Arc<Map>>::new(), HashMap::new());
    for insn in &mut code.insns {
        let (src, descriptor) = match (insn.code, insn.src) {
            (Insn::LDDW, pseudo::LOAD_MAP_FD) => (pseudo::LOAD_MAP, insn.imm as u32),
            (Insn::LDDW, pseudo::LOAD_MAP_FD_VALUE) => (pseudo::LOAD_MAP_VALUE, insn.imm as u32),
            _ if names_map(insn) && attr.u64(FD_ARRAY) == 0 => {
                return Err(Refusal(
                    Errno::EPROTO,
                    "a map is named by index, without fd_array".into(),
                ));
            }
            _ if names_map(insn) => {
                let at = attr.u64(FD_ARRAY).wrapping_add_signed(4 * i64::from(insn.imm));
                (insn.src, caller.read_u32(at)?)
            }
            (Insn::LDDW, pseudo::LOAD_EXTERN) | (Insn::CALL, pseudo::CALL_KFUNC) => {
                let name = kernel_symbol(*insn)?;
                let known = code.kfuncs.iter().position(|it| it.name == name);
                insn.imm = known.unwrap_or(code.kfuncs.len()) as i32;
                code.kfuncs.extend(known.is_none().then_some(Kfunc { name, weak: false }));
                continue;
            }
            _ => continue,
        };
        if let Entry::Vacant(entry) = indices.entry(descriptor) {
            let (map, _) = descriptors.map(caller, descriptor).map_err(|errno| {
                Refusal(errno, format!("fd {} is not a map", descriptor as i32))
            })?;
            let known = maps.iter().position(|it| it.id == map.id);
            entry.insert(known.unwrap_or(maps.len()));
            maps.extend(known.is_none().then_some(map));
        }
        *insn = Insn { src, imm: indices[&descriptor] as i32, ..*insn };
    }
    Ok(maps)
}

/// The loader has looked the symbol up among the running kernel's types.
fn kernel_symbol(insn: Insn) -> Result<String, Refusal> {
    let types = xdplane_kernel::types_with("int").filter(|_| insn.off == 0);
    match types.as_ref().map(|types| types.get(TypeId(insn.imm as u32))) {
        Some(it) if matches!(it.kind, Kind::Function { .. } | Kind::Variable { .. }) => {
            Ok(it.name.as_str().into())
        }
        _ => invalid(format!("type {} is no symbol in /sys/kernel/btf/vmlinux", insn.imm)),
    }
}

/// The first `N` words of each record in one of the loader's arrays, whose fields start at `offset`.
fn records<const N: usize>(
    caller: &mut dyn Caller,
    attr: &Attr,
    offset: usize,
    most: usize,
) -> Result<Vec<[u32; N]>, Refusal> {
    let (size, address, count) =
        (attr.u32(offset) as usize, attr.u64(offset + 4), attr.u32(offset + 12));
    if count == 0 {
        return Ok(Vec::new());
    } else if size < 4 * N || size > 252 || size % 4 != 0 || count as usize > most {
        return invalid(format!("{count} records of {size} bytes cannot describe the program"));
    }
    let bytes = caller.read(address, u64::from(count) * size as u64)?;
    let record = |bytes: &[u8]| match bytes[4 * N..].iter().all(|&byte| byte == 0) {
        true => Ok(std::array::from_fn(|at| u32::from_ne_bytes(bytes.as_chunks().0[at]))),
        false => Err(Refusal(Errno::E2BIG, "a record has fields that are not known".into())),
    };
    bytes.chunks(size).map(record).collect()
}

/// Finds the functions, and gives them and the lines what the loader knows of them.
pub(super) fn annotate(
    code: &mut LinkedProgram,
    btf: Option<&Btf>,
    caller: &mut dyn Caller,
    attr: &Attr,
) -> Result<(), Refusal> {
    let len = code.insns.len();
    let (functions, lines) =
        (records::<2>(caller, attr, 76, len)?, records(caller, attr, 92, len)?);
    code.functions = split(&code.insns)?;
    code.functions[0].name.clone_from(&code.name);
    let Some(btf) = btf else { return Ok(()) };

    let starts = functions.iter().map(|[start, _]| *start as usize);
    if !functions.is_empty() && !starts.eq(code.functions.iter().map(|it| it.start)) {
        return invalid("func_info does not list the program's functions");
    }
    for (function, [_, id]) in code.functions.iter_mut().zip(functions) {
        let declared = btf.get(TypeId(id));
        let Kind::Function { linkage, .. } = declared.kind else {
            return invalid(format!("type {id} in func_info is not a function"));
        };
        function.name = declared.name.as_str().into();
        (function.global, function.type_id) = (linkage == Linkage::Global, Some(TypeId(id)));
    }
    code.name.clone_from(&code.functions[0].name);

    let mut strings = HashMap::new();
    let mut string =
        |at| strings.entry(at).or_insert_with(|| btf.string(at).map(Arc::from)).clone();
    for [insn, file_offset, text_offset, place] in lines {
        let (insn, line, column) = (insn as usize, place >> 10, place & 0x3ff);
        let is_in_order = insn < len && code.lines.last().is_none_or(|last| last.insn < insn);
        let (true, Some(file), Some(text)) =
            (is_in_order, string(file_offset), string(text_offset))
        else {
            return invalid(format!("line_info for instruction {insn} is invalid"));
        };
        code.lines.push(Line { insn, file, line, column, text, file_offset, text_offset });
    }
    Ok(())
}

/// A function starts wherever a call or a function's address leads.
fn split(insns: &[Insn]) -> Result<Vec<Function>, Refusal> {
    let mut starts = BTreeSet::from([0, insns.len()]);
    for (at, insn) in insns.iter().enumerate() {
        if let (Insn::CALL, pseudo::CALL_LOCAL) | (Insn::LDDW, pseudo::LOAD_FUNCTION) =
            (insn.code, insn.src)
        {
            match (at + 1).checked_add_signed(insn.imm as isize).filter(|&to| to < insns.len()) {
                Some(start) => _ = starts.insert(start),
                None => return invalid(format!("instruction {at} leads outside the program")),
            }
        }
    }
    let function = |(&start, &end): (&usize, &usize)| Function {
        name: format!("function_{start}"),
        start,
        len: end - start,
        ..Function::default()
    };
    Ok(starts.iter().zip(starts.iter().skip(1)).map(function).collect())
}

/// As Linux computes it from 6.18 on, without the maps' descriptors.
pub(super) fn tag(insns: &[Insn]) -> [u8; 8] {
    let (mut digest, mut follows_map) = (Sha256::new(), false);
    for &insn in insns {
        let is_map = insn.code == Insn::LDDW
            && matches!(insn.src, pseudo::LOAD_MAP_FD | pseudo::LOAD_MAP_FD_VALUE);
        digest.update(
            Insn { imm: if is_map || follows_map { 0 } else { insn.imm }, ..insn }.to_bytes(),
        );
        follows_map = is_map;
    }
    let digest = digest.finalize();
    std::array::from_fn(|at| digest[at])
}
