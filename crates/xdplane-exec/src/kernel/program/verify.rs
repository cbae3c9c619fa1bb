//! Asks the verifier, and writes its log.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Instant;

use xdplane_abi::Errno;
use xdplane_maps::Definition;
use xdplane_object::LinkedProgram;
use xdplane_object::btf::TypeId;
use xdplane_verifier::{Finding, INSN_LIMIT, Label, Outcome, Verdict, verify};

use super::Program;
use super::code::Refusal;
use crate::kernel::Kernel;
use crate::kernel::map::Map;
use crate::kernel::types::Types;

impl Kernel {
    /// Adds the statistics that end Linux's log to `log`.
    pub(super) fn verify(
        &mut self,
        program: &mut Program,
        license: &str,
        log: &mut String,
    ) -> Result<(), Refusal> {
        if self.settings.skips_verifier {
            return Ok(());
        }
        let (start, linux) = (Instant::now(), self.settings.linux());
        let constant =
            |map: &Arc<Map>| map.is_constant().then(|| map.store.read(&[0; 4])).flatten();
        let constants = Vec::from_iter(program.maps.iter().map(constant));
        let maps = Vec::from_iter(program.maps.iter().zip(&constants).map(|(map, frozen)| {
            let inner = map.definition.inner.as_deref();
            let inner_types = map.inner_types.as_ref().map(|(types, value)| (&**types, *value));
            xdplane_verifier::Map {
                frozen: frozen.as_deref(),
                inner: inner.map(|inner| Box::new(shape(inner, inner_types))),
                ..shape(
                    &map.definition,
                    map.types.as_ref().map(|(types, _, value)| (&**types, *value)),
                )
            }
        }));
        let btf = program.types.as_ref().map(|types| &types.btf);
        let mut input = xdplane_verifier::Program::linked(
            &program.code,
            program.load_type,
            license,
            btf,
            &maps,
        );
        input.cpus = Some(self.engine.cpus);
        let mut outcome = verify(&input, linux);
        // Reading the kernel's types takes longer than most programs do.
        if matches!(outcome.verdict, Verdict::Undecided(_)) {
            let kernel = xdplane_kernel::types_with("nf_conn");
            outcome =
                verify(&xdplane_verifier::Program { kernel_btf: kernel.as_ref(), ..input }, linux);
        }
        let Outcome { verdict, verified_insns, states, stack_depth } = outcome;
        program.verified_insns = verified_insns;
        *log = format!(
            "verification time {} usec\nstack depth {stack_depth}\nprocessed {verified_insns} insns \
             (limit {INSN_LIMIT}) max_states_per_insn 0 total_states {states} peak_states {states} mark_read 0\n",
            start.elapsed().as_micros()
        );
        match verdict {
            Verdict::Accepted => Ok(()),
            Verdict::Refused(finding) => {
                Err(Refusal(finding.errno, explain(&program.code, &finding)))
            }
            Verdict::Undecided(finding) => {
                let name = &program.code.name;
                self.report.fail(format!(
                    "`{name}` is refused, since only Linux can verify it: {finding}"
                ));
                Err(Refusal(Errno::EOPNOTSUPP, explain(&program.code, &finding)))
            }
        }
    }
}

fn shape<'a>(map: &'a Definition, value: Option<(&'a Types, TypeId)>) -> xdplane_verifier::Map<'a> {
    let Definition { kind, key_size, value_size, max_entries, flags, .. } = *map;
    let (name, value_type) = (&map.name, value.map(|(types, id)| (&types.btf, id)));
    xdplane_verifier::Map {
        name,
        kind,
        key_size,
        value_size,
        max_entries,
        flags,
        value_type,
        frozen: None,
        inner: None,
    }
}

/// The message comes last, where loaders look for it.
fn explain(
    code: &LinkedProgram,
    Finding { code: name, message, help, at, cause, .. }: &Finding,
) -> String {
    let mut text = String::new();
    for Label { insn, text: label } in cause.iter().chain([at]) {
        if let Some(line) = code.line_at(*insn) {
            _ = writeln!(text, "; {} @ {}:{}", line.text.trim(), line.file, line.line);
        }
        // A loader recognises this line, and replaces it with the relocation that has failed.
        match code.insns.get(*insn).and_then(|it| it.helper()).filter(|&number| number > 1 << 20) {
            Some(number) => {
                _ = writeln!(
                    text,
                    "{insn}: (85) call unknown#{number}\ninvalid func unknown#{number}"
                )
            }
            None => _ = writeln!(text, "{insn}: {label}"),
        }
    }
    format!("{text}error[{name}]: {message}; {help}")
}
