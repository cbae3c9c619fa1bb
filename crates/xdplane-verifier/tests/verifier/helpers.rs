//! Which helpers each type of program has, against the running kernel.

use xdplane_abi::asm::{Imm, assemble};
use xdplane_abi::helper::name_of;
use xdplane_abi::{Insn, program_type};
use xdplane_object::{LinkedProgram, ProgramKind, XdpAttach};
use xdplane_verifier::Verdict;

use crate::subject::{load_linked, running_linux, verify_linked};

/// Whether a kernel has these depends on how it was built and locked down.
const OPTIONAL: &str =
    "adjust_meta skb_get_xfrm_state get_route_realm cgroup_classid probe_read_kernel";

#[test]
fn a_type_has_the_helpers_that_the_kernel_gives_it() {
    let Some(linux) = running_linux() else { return };
    let cgroup = ProgramKind::Skb { program_type: &program_type::CGROUP_SKB, egress: false };
    let mut wrong = Vec::new();
    for kind in
        [ProgramKind::Xdp { frags: false, attach: XdpAttach::Device }, ProgramKind::TC, cgroup]
    {
        for (number, name) in (1..).map_while(|number| Some((number, name_of(number)?))) {
            let insns = assemble(|asm| {
                asm.raw(Insn::CALL, 0, 0, 0, number as i32);
                asm.mov(0, Imm(0));
                asm.exit();
            });
            let program = LinkedProgram { kind, insns, ..LinkedProgram::default() };
            let is_missing = matches!(verify_linked(&program, &[], linux).verdict, Verdict::Refused(it) if it.code == "helper");
            let message = load_linked(&program, &[]).err().unwrap_or_default();
            let lacks = ["unknown func", "cannot use helper", "sleep"]
                .iter()
                .any(|words| message.contains(words));
            if is_missing != lacks
                && !(lacks && OPTIONAL.split(' ').any(|part| name.contains(part)))
            {
                wrong.push(format!("{name} in {}: {message}", kind.program_type().name));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
