//! The helpers and kernel functions (kfuncs) that the engine provides, and their properties.
//!
//! Other crates ask a [`Helper`] for a property, and never test its name or number. So a new helper
//! needs only its entry in `table.rs` and its function in `xdplane-vm/src/runtime/helpers/`.

pub mod checksum_flag;
mod names;
mod properties;
mod table;

pub use names::{name_of, number_of};
pub use properties::*;
pub use table::*;

use crate::Insn;

impl Helper {
    /// The helper that programs call by this number, if the engine has it.
    pub fn by_number(number: u32) -> Option<&'static Self> {
        Self::callable().find(|helper| helper.number == Some(number))
    }

    /// The helper that an instruction calls, if it calls one that the engine has.
    pub fn called_by(insn: Insn) -> Option<&'static Self> {
        Self::by_number(insn.helper()?)
    }

    /// The kernel function with this name, if the engine has it.
    pub fn kfunc(name: &str) -> Option<&'static Self> {
        Self::callable().find(|helper| helper.number.is_none() && helper.name == name)
    }

    /// Every helper and kernel function that programs can call.
    pub fn callable() -> impl Iterator<Item = &'static Self> {
        ALL.iter().copied().filter(|helper| !helper.is_internal)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_those_of_linux() {
        let helpers = [&MAP_LOOKUP_ELEM, &REDIRECT, &REDIRECT_MAP, &LOOP, &KTIME_GET_TAI_NS];
        assert_eq!(helpers.map(|helper| helper.number), [1, 23, 51, 181, 208].map(Some));
        for helper in Helper::callable() {
            let name = helper.number.map_or(Some(helper.name.into()), name_of);
            assert_eq!(name.as_deref(), Some(helper.name));
            let found = helper.number.map_or(Helper::kfunc(helper.name), Helper::by_number);
            assert_eq!(found, Some(helper));
        }
    }
}
