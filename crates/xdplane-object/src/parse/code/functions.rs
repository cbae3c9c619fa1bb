//! Cuts sections into functions.
//!
//! Old compilers and assemblers give symbols no type and no size. So a function starts at any
//! function symbol, global label or target of a call, and runs to the next unless its symbol says
//! that it is shorter. Functions therefore never overlap, whatever the symbols claim.

use std::collections::{BTreeMap, HashSet};

use super::{Address, Body, CodeSection, Reference, Visibility};
use crate::elf::{Elf, Symbol, SymbolKind};
use crate::limits::{self, MAX_FUNCTIONS};
use crate::{Error, Insn};

/// Every address that is called, or taken as a callback.
pub fn called(sections: &[CodeSection]) -> HashSet<Address> {
    let references = sections.iter().flat_map(|section| &section.references);
    let targets = references.filter_map(|(_, reference)| match reference {
        Reference::Function(address) => Some(*address),
        _ => None,
    });
    targets.collect()
}

/// All the functions, by address.
pub fn find(
    elf: &Elf,
    sections: &[CodeSection],
    called: &HashSet<Address>,
) -> Result<Vec<Body>, Error> {
    let starts = starts(elf, sections, called);
    limits::check(starts.len(), MAX_FUNCTIONS, "functions")?;
    let mut bodies = Vec::with_capacity(starts.len());
    let mut starts = starts.into_iter().peekable();
    while let Some((start, symbol)) = starts.next() {
        let section = &sections[start.section];
        let next = starts.peek().map(|(next, _)| next).filter(|next| next.section == start.section);
        let room = next.map_or(section.insns.len(), |next| next.insn) - start.insn;
        let claimed = symbol.map_or(0, |symbol| symbol.size / Insn::SIZE as u64);
        let types = &section.notes.functions;
        let noted = types.binary_search_by_key(&start.insn, |(insn, _)| *insn).ok();
        bodies.push(Body {
            name: name(elf, start, symbol),
            start,
            len: if claimed == 0 { room } else { claimed.min(room as u64) as usize },
            visibility: visibility(symbol),
            type_id: noted.map(|index| types[index].1),
        });
    }
    Ok(bodies)
}

/// Where functions start, each with the symbol that names it best.
fn starts<'a>(
    elf: &'a Elf,
    sections: &[CodeSection],
    called: &HashSet<Address>,
) -> BTreeMap<Address, Option<&'a Symbol<'a>>> {
    let mut starts: BTreeMap<_, _> = called.iter().map(|&address| (address, None)).collect();
    let rank = |symbol: &Symbol| (symbol.kind == SymbolKind::Function, !symbol.local, !symbol.weak);
    for (section, code) in sections.iter().enumerate().filter(|(_, code)| !code.insns.is_empty()) {
        starts.entry(Address { section, insn: 0 }).or_default();
        let mut sized_until = 0;
        for symbol in elf.symbols_in(section) {
            let address = Address::of_byte(section, symbol.value);
            let Some(address) = address.filter(|at| at.insn < code.insns.len()) else { continue };
            let is_function = symbol.kind == SymbolKind::Function;
            let is_entry_label = !symbol.local && symbol.value >= sized_until;
            if is_function {
                sized_until = symbol.value.saturating_add(symbol.size);
            }
            if is_function || is_entry_label || starts.contains_key(&address) {
                let best = starts.entry(address).or_default();
                if best.is_none_or(|best| rank(best) < rank(symbol)) {
                    *best = Some(symbol);
                }
            }
        }
    }
    starts
}

fn name(elf: &Elf, start: Address, symbol: Option<&Symbol>) -> String {
    let section = elf.sections[start.section].name;
    match symbol {
        Some(symbol) if !symbol.name.is_empty() => symbol.name.into(),
        _ if start.insn == 0 => section.into(),
        _ => format!("{section}+{}", start.insn),
    }
}

fn visibility(symbol: Option<&Symbol>) -> Visibility {
    match symbol {
        None | Some(Symbol { local: true, .. }) => Visibility::Static,
        Some(Symbol { hidden: true, .. }) => Visibility::Hidden,
        Some(_) => Visibility::Global,
    }
}
