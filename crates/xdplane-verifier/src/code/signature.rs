//! What the BTF of a global function promises about its arguments.

use xdplane_object::btf::{Btf, Kind, TypeId};

use crate::outcome::{Finding, Step};
use crate::rules::{Rule, Rules};
use crate::tables::Hook;

#[derive(Clone, Debug)]
pub struct Signature {
    /// One for each register.
    pub params: Vec<Param>,
    /// The registers, from r0, that hold its result.
    pub results: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Param {
    Number,
    Context,
    Memory {
        size: u32,
        nullable: bool,
    },
    Dynptr,
    /// A register that the function does not read.
    Unused,
}

impl Signature {
    /// The signature of the global function `id`, which starts at `pc`.
    pub fn read(btf: &Btf, id: TypeId, pc: usize, hook: Hook, rules: &Rules) -> Step<Signature> {
        let name = &btf.get(id).name;
        let refuse = |what: String| {
            let help = "make the function static, so that it is verified with its callers' values";
            Finding::new(pc, "function", format!("the global function `{}` {what}", &**name), help)
        };
        let prototype = match btf.get(id).kind {
            Kind::Function { prototype, .. } => btf.kind_of(prototype),
            _ => &Kind::Void,
        };
        let Kind::Prototype { returns, params } = prototype else {
            return Err(refuse("has no prototype".into()));
        };
        let results = match registers(btf, *returns, rules) {
            Some(1) => 1,
            Some(_) => {
                return Err(Finding::unknown(
                    pc,
                    "the function returns a structure in two registers",
                ));
            }
            None if *btf.kind_of(*returns) == Kind::Void && rules.has(Rule::VoidGlobals) => 0,
            None => {
                return Err(refuse(format!(
                    "returns {}, and not an integer",
                    btf.type_name(*returns)
                )));
            }
        };
        let mut signature = Signature { params: Vec::new(), results };
        for (index, param) in (0..).zip(params) {
            let unsupported = || {
                refuse(format!(
                    "cannot take {} as argument {}",
                    btf.type_name(param.type_id),
                    index + 1
                ))
            };
            if signature.params.len() == 5 {
                return Err(refuse("has more than five arguments".into()));
            }
            let Some(target) = btf.pointee(param.type_id) else {
                let count = registers(btf, param.type_id, rules).ok_or_else(unsupported)?;
                signature.params.extend((0..count).map(|_| Param::Number));
                continue;
            };
            let has_tag = |tag: &str| {
                btf.find(tag).any(|(_, ty)| {
                    matches!(ty.kind, Kind::DeclTag { target, component, .. } if (target, component) == (id, index))
                })
            };
            if ["arg:trusted", "arg:untrusted", "arg:arena"].into_iter().any(has_tag) {
                return Err(Finding::unknown(
                    pc,
                    "the function takes a pointer into the kernel or an arena",
                ));
            }
            let structure = &*btf.get(btf.resolve(target)).name;
            // For a kernel that does not know the tag, libbpf changes the argument's type.
            signature.params.push(
                if [hook.context(), hook.kernel_context()].contains(&structure)
                    || has_tag("arg:ctx")
                {
                    Param::Context
                } else if structure == "bpf_dynptr" && rules.has(Rule::ArgumentTags) {
                    Param::Dynptr
                } else {
                    let nullable = !(has_tag("arg:nonnull") && rules.has(Rule::ArgumentTags));
                    Param::Memory { size: btf.size_of(target).ok_or_else(unsupported)?, nullable }
                },
            );
        }
        signature.params.truncate(5);
        Ok(signature)
    }
}

/// The registers that a value of this type is passed in, if it counts as plain numbers.
fn registers(btf: &Btf, id: TypeId, rules: &Rules) -> Option<u32> {
    match *btf.kind_of(id) {
        Kind::Int { .. } | Kind::Enum { .. } => Some(1),
        Kind::Struct { size: size @ 1..=16, .. } | Kind::Union { size: size @ 1..=16, .. } => {
            rules.has(Rule::LargeCalls).then(|| size.div_ceil(8))
        }
        _ => None,
    }
}
