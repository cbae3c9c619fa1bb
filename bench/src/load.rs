//! The time from an object's bytes to an engine that is ready, as programs grow.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use xdplane::unstable::bench::{Report, Sampling, Section, Target, timed};
use xdplane::{Engine, Object};

use crate::binary::output;

/// Rules that come to a little over 10,000, 30,000 and 100,000 instructions.
const RULES: [usize; 3] = [130, 390, 1300];
const SHAPES: [(&str, &str); 2] =
    [("one function", "__always_inline"), ("a function for each rule", "__noinline")];

pub fn measure(report: &mut Report) -> Result<()> {
    let sampling = Sampling { rounds: report.sampling.rounds.min(5), ..report.sampling };
    for (shape, attribute) in SHAPES {
        let programs = RULES.iter().map(|&rules| program(rules, attribute));
        let (mut objects, insns): (Vec<_>, Vec<_>) = programs.collect::<Result<_>>()?;
        let times = sampling.interleave(&mut objects, |object| {
            let (engine, time) = timed(|| Engine::builder(&Object::from_bytes(object)?).build());
            Ok(engine.map(|_| time.as_secs_f64() * 1e3)?)
        })?;
        let title = format!("Parsing, analysing and compiling a program of {shape}");
        let section = Section::new(title, "ms", &["Instructions", "time"]);
        let mut section = section.with_rows(&insns, &times);
        let each = |index: usize| times[index].median() / insns[index] as f64;
        section.check("Smallest", times[0].median(), Target::AtMost(500.0));
        section.check("Growth in time an instruction", each(2) / each(0), Target::AtMost(2.0));
        report.add(&section)?;
    }
    Ok(())
}

/// Returns the object, and its number of instructions.
fn program(rules: usize, attribute: &str) -> Result<(Vec<u8>, usize)> {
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
    Ok((object, insns))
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
