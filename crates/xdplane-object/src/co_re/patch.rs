//! Puts the answer to a CO-RE relocation into its instruction.

use crate::Insn;

const CLASS: u8 = 0x07;
const LOAD: u8 = 0x01;
const STORE_IMMEDIATE: u8 = 0x02;
const STORE: u8 = 0x03;
const ALU32: u8 = 0x04;
const ALU64: u8 = 0x07;
const FROM_REGISTER: u8 = 0x08;
const WIDTH: u8 = 0x18;
/// The bytes of a memory access, with the bits that stand for them in an opcode.
const WIDTHS: [(u32, u8); 4] = [(4, 0x00), (2, 0x08), (1, 0x10), (8, 0x18)];

#[derive(Copy, Clone)]
pub struct Answer {
    pub value: u64,
    pub resize: Option<Resize>,
}

/// A field has `from` bytes in the object and `to` in the target.
#[derive(Copy, Clone)]
pub struct Resize {
    pub from: u32,
    pub to: u32,
    /// An access of the other width still gives the field's value.
    pub keeps_value: bool,
}

impl From<u64> for Answer {
    fn from(value: u64) -> Answer {
        Answer { value, resize: None }
    }
}

/// Rewrites the first of `insns`; on an error it is unchanged.
pub fn patch(insns: &mut [Insn], answer: Answer) -> Result<(), String> {
    let Answer { value, resize } = answer;
    let too_large = |_| format!("the CO-RE value {value} does not fit in its instruction");
    match insns {
        [low, high, ..] if low.code == Insn::LDDW && low.src == 0 => {
            (low.imm, high.imm) = (value as i32, (value >> 32) as i32);
        }
        [insn, ..]
            if matches!(insn.code & CLASS, ALU32 | ALU64) && insn.code & FROM_REGISTER == 0 =>
        {
            insn.imm = i32::try_from(value as i64).map_err(too_large)?;
        }
        [insn, ..] if matches!(insn.code & CLASS, LOAD | STORE | STORE_IMMEDIATE) => {
            let off = i16::try_from(value).map_err(too_large)?;
            let code = resize.map_or(Ok(insn.code), |resize| resized(insn.code, resize))?;
            *insn = Insn { code, off, ..*insn };
        }
        _ => {
            return Err(
                "this instruction cannot take a CO-RE relocation; rebuild the object".into()
            );
        }
    }
    Ok(())
}

fn resized(code: u8, Resize { from, to, keeps_value }: Resize) -> Result<u8, String> {
    let bits = |bytes| WIDTHS.iter().find(|(width, _)| *width == bytes).map(|(_, bits)| *bits);
    match bits(to) {
        Some(new) if keeps_value && bits(from) == Some(code & WIDTH) => Ok(code & !WIDTH | new),
        _ => Err(format!(
            "the field has {to} bytes in Linux but {from} in the program; declare it as Linux does"
        )),
    }
}
