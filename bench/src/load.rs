//! The time from an object's bytes to an engine that is ready, as programs grow.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use xdplane::{Engine, Object};

use crate::Effort;
use crate::binary::output;
use crate::measure::{in_turns, timed};
use crate::report::{self, Target};

const TEN_THOUSAND: Target = Target::Under(500.0);
/// The time for each instruction at 100,000, over that at 10,000.
const ABOUT_LINEAR: Target = Target::Under(2.0);

/// Rules that come to a little over 10,000, 30,000 and 100,000 instructions.
const RULES: [usize; 3] = [130, 390, 1300];

struct Sample {
    object: Vec<u8>,
    insns: usize,
}

pub fn measure(effort: Effort) -> Result<()> {
    for (shape, attribute) in
        [("one function", "__always_inline"), ("a function for each rule", "__noinline")]
    {
        let mut samples =
            RULES.iter().map(|&rules| sample(rules, attribute)).collect::<Result<Vec<_>>>()?;
        let times = in_turns(&mut samples, effort.rounds.min(5), |sample| {
            let (engine, nanoseconds) =
                timed(|| Engine::builder(&Object::from_bytes(&sample.object)?).build());
            Ok(engine.map(|_| nanoseconds / 1e6)?)
        })?;
        report::heading(&format!("Parsing, analysing and compiling a program of {shape}: ms"));
        for (sample, time) in samples.iter().zip(&times) {
            report::row(&format!("{} instructions", sample.insns), *time);
        }
        let each = |index: usize| times[index].median / samples[index].insns as f64;
        report::judge("smallest", times[0].median, TEN_THOUSAND);
        report::judge("growth in time an instruction", each(2) / each(0), ABOUT_LINEAR);
    }
    Ok(())
}

fn sample(rules: usize, attribute: &str) -> Result<Sample> {
    let function = |n| {
        format!(
            "static {attribute} int rule{n}(struct xdp_md *c, __u32 *s) {{ return rule(c, s, {n}); }}\n"
        )
    };
    let functions: String = (0..rules).map(function).collect();
    let calls: String =
        (0..rules).map(|n| format!("if (rule{n}(ctx, &score)) return XDP_DROP;\n")).collect();
    let main = format!(
        "SEC(\"xdp\") int rules(struct xdp_md *ctx) {{ __u32 score = 0;\n{calls}return score & 3; }}"
    );
    let source = [include_str!("rule.c"), &functions, &main].concat();
    let object = compile(&source).context("this table needs clang-19 and libbpf's headers")?;
    let insns = xdplane_object::Object::parse(&object)?.link(0)?.insns.len();
    Ok(Sample { object, insns })
}

fn compile(source: &str) -> Result<Vec<u8>> {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("rules.c"), source)?;
    let mut clang = Command::new("clang-19");
    clang.args(["-target", "bpf", "-mcpu=v4", "-O2", "-g", "-c", "rules.c"]);
    clang.arg(format!("-I/usr/include/{}-linux-gnu", std::env::consts::ARCH));
    output(clang.current_dir(&folder))?;
    Ok(fs::read(folder.path().join("rules.o"))?)
}
