//! Disassembles machine code for people to read.

use std::collections::BTreeSet;
use std::fmt::Write;

use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter, OpKind};

use crate::codegen::Relocation;

/// Each target of a jump gets a label.
pub(super) fn text(bytes: &[u8], relocations: &[Relocation]) -> String {
    let insts: Vec<_> = Decoder::new(64, bytes, DecoderOptions::NONE).into_iter().collect();
    let symbol = |inst: &iced_x86::Instruction| {
        relocations
            .iter()
            .find(|it| (inst.ip()..inst.next_ip()).contains(&(it.offset as u64)))
            .map(|it| it.symbol)
    };
    let is_jump = |inst: &iced_x86::Instruction| {
        inst.op0_kind() == OpKind::NearBranch64 && symbol(inst).is_none()
    };
    let targets = insts.iter().filter(|it| is_jump(it)).map(|it| it.near_branch64());
    let labels: Vec<_> = targets.chain([0]).collect::<BTreeSet<_>>().into_iter().collect();
    let (mut formatter, mut text) = (IntelFormatter::new(), String::new());
    formatter.options_mut().set_hex_prefix("0x");
    formatter.options_mut().set_hex_suffix("");
    formatter.options_mut().set_uppercase_hex(false);
    formatter.options_mut().set_space_after_operand_separator(true);
    for inst in &insts {
        if let Ok(label) = labels.binary_search(&inst.ip()) {
            let _ = writeln!(text, "block{label}:");
        }
        text += "    ";
        match labels.binary_search(&inst.near_branch64()) {
            Ok(label) if is_jump(inst) => {
                formatter.format_mnemonic(inst, &mut text);
                let _ = write!(text, " block{label}");
            }
            _ => formatter.format(inst, &mut text),
        }
        symbol(inst).inspect(|symbol| _ = write!(text, " ; {symbol}"));
        text.push('\n');
    }
    text
}
