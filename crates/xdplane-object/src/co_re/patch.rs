//! Puts the answer to a CO-RE relocation into its instruction.

use xdplane_abi::opcode::{FROM_REGISTER, class, size};

use crate::Insn;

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
            if matches!(insn.class(), class::ALU32 | class::ALU64)
                && insn.code & FROM_REGISTER == 0 =>
        {
            insn.imm = i32::try_from(value as i64).map_err(too_large)?;
        }
        [insn, ..] if matches!(insn.class(), class::LDX | class::STX | class::ST) => {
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
    match to {
        1 | 2 | 4 | 8 if keeps_value && from == size::bytes(code) => {
            Ok(code ^ size::bits(from) | size::bits(to))
        }
        _ => Err(format!(
            "the field has {to} bytes in Linux but {from} in the program; declare it as Linux does"
        )),
    }
}
