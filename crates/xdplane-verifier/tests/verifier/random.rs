//! Seeded random programs: against the running kernel, and as damaged input.

use fastrand::Rng;
use xdplane_abi::asm::{Assembler, Imm, Operand, Reg, assemble};
use xdplane_abi::opcode::{alu, jump, pseudo};
use xdplane_abi::{Insn, MapType, helper};
use xdplane_object::{LinkedProgram, MapSpec, ProgramKind, XdpAttach};
use xdplane_testkit::seeds;
use xdplane_verifier::{Linux, Program, Verdict, verify};

use crate::subject::{load_linked, running_linux, verify_linked};

const OLDER: Linux = Linux::new(6, 12);
const DATA: u8 = 7;
const END: u8 = 8;
const VALUE: u8 = 9;
const POINTER: u8 = 5;
const COUNTER: u8 = 6;
const NUMBERS: [u8; 4] = [1, 2, 3, 4];

fn maps() -> [MapSpec; 1] {
    let name = "table".into();
    [MapSpec {
        name,
        kind: MapType::HASH,
        key_size: 4,
        value_size: 272,
        max_entries: 1,
        ..MapSpec::default()
    }]
}

/// Writes arithmetic, tests and spills of a few numbers, and accesses that depend on them.
struct Writer<'a> {
    asm: &'a mut Assembler,
    rng: Rng,
}

impl Writer<'_> {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn operand(&mut self) -> Operand {
        match self.rng.u8(..4) {
            0 => Reg(self.pick(&NUMBERS)),
            _ => {
                Imm(self.pick(&[1, 2, 3, 4, 7, 8, 15, 20, 60, 63, 64, 127, 200, 255, 256, -1, -4]))
            }
        }
    }

    fn arithmetic(&mut self) {
        use alu::*;
        let (op, dst) = (
            self.pick(&[
                ADD, ADD, SUB, MUL, DIV, MOD, AND, AND, AND, OR, XOR, LSH, RSH, RSH, ARSH, MOV,
            ]),
            self.pick(&NUMBERS),
        );
        let operand = match op {
            LSH | RSH | ARSH => Imm(self.pick(&[1, 2, 4, 8, 24])),
            MOV => Reg(self.pick(&NUMBERS)),
            _ => self.operand(),
        };
        if self.rng.bool() {
            self.asm.alu(op, dst, operand)
        } else {
            self.asm.alu32(op, dst, operand)
        }
    }

    fn access(&mut self) {
        let (base, index, size) = (
            self.pick(&[DATA, VALUE, VALUE, 10]),
            self.pick(&NUMBERS),
            self.pick(&[1, 1, 1, 1, 2, 4]),
        );
        self.asm.address(
            POINTER,
            base,
            if base == 10 { -320 } else { self.rng.i16(..4).rem_euclid(20) },
        );
        self.asm.alu(alu::ADD, POINTER, Reg(index));
        let skip = self.asm.label();
        if base == DATA && self.rng.u8(..5) > 0 {
            self.asm.address(0, POINTER, self.rng.i16(1..7));
            let test = self.pick(&[jump::JGT, jump::JGT, jump::JGE, jump::JLT]);
            self.asm.branch(test, 0, Reg(END), skip);
        }
        self.asm.load(size, 0, POINTER, 0);
        self.asm.bind(skip);
    }

    fn statement(&mut self, depth: u32) {
        use jump::*;
        let (reg, size, slot) =
            (self.pick(&NUMBERS), self.pick(&[8, 8, 4, 4, 2, 1]), self.pick(&[-8, -16]));
        match self.rng.u8(..13) {
            0..5 => self.arithmetic(),
            5 => self.asm.store(size, 10, slot, Reg(reg)),
            6 => self.asm.load(size, reg, 10, slot),
            7..11 if depth < 3 => {
                let test = self.pick(&[
                    JEQ, JNE, JGT, JGT, JGT, JGE, JGE, JLT, JLE, JSGT, JSGE, JSLT, JSLE, JSET,
                ]);
                let (operand, skip) = (self.operand(), self.asm.label());
                if self.rng.bool() {
                    self.asm.branch(test, reg, operand, skip)
                } else {
                    self.asm.branch32(test, reg, operand, skip)
                }
                (0..self.rng.u8(1..4)).for_each(|_| self.statement(depth + 1));
                self.asm.bind(skip);
            }
            11 if depth == 0 => {
                let (start, rounds) = (self.asm.label(), self.pick(&[2, 5, 30]));
                self.asm.mov(COUNTER, Imm(0));
                self.asm.bind(start);
                (0..self.rng.u8(1..4)).for_each(|_| self.statement(1));
                self.asm.alu(alu::ADD, COUNTER, Imm(1));
                self.asm.branch(JLT, COUNTER, Imm(rounds), start);
            }
            _ => self.access(),
        }
    }
}

fn program(seed: u64) -> LinkedProgram {
    let insns = assemble(|asm| {
        let (end, mut rng) = (asm.label(), Rng::with_seed(seed));
        asm.load(4, DATA, 1, 0);
        asm.load(4, END, 1, 4);
        asm.mov(0, Imm(0));
        [-8, -16].into_iter().for_each(|slot| asm.store(8, 10, slot, Reg(0)));
        asm.address(2, 10, -8);
        asm.load_pseudo(1, pseudo::LOAD_MAP, 0, 0);
        asm.call_helper(&helper::MAP_LOOKUP_ELEM);
        asm.branch(jump::JEQ, 0, Imm(0), end);
        asm.mov(VALUE, Reg(0));
        NUMBERS
            .into_iter()
            .for_each(|reg| asm.load([1, 1, 1, 1, 1, 1, 2, 4, 8][rng.usize(..9)], reg, VALUE, 0));
        let (count, mut writer) = (rng.u8(2..9), Writer { asm, rng });
        (0..count).for_each(|_| writer.statement(0));
        writer.access();
        asm.bind(end);
        asm.mov(0, Imm(0));
        asm.exit();
    });
    LinkedProgram {
        kind: ProgramKind::Xdp { frags: false, attach: XdpAttach::Device },
        insns,
        ..LinkedProgram::default()
    }
}

#[test]
fn random_programs_get_the_kernels_verdict() {
    let Some(linux) = running_linux() else { return };
    // By whether the kernel accepts: how many there are, and the seeds that get another verdict.
    let (mut totals, mut wrong) = ([0; 2], [Vec::new(), Vec::new()]);
    for seed in seeds(0..1000) {
        let program = program(seed);
        let is_loaded = load_linked(&program, &maps()).is_ok();
        totals[usize::from(is_loaded)] += 1;
        // An older version walks in another way, and accepts none of these that a newer one refuses.
        if !is_loaded
            && linux > OLDER
            && verify_linked(&program, &maps(), OLDER).verdict == Verdict::Accepted
        {
            wrong[0].push(seed);
        }
        if (verify_linked(&program, &maps(), linux).verdict == Verdict::Accepted) != is_loaded {
            wrong[usize::from(is_loaded)].push(seed);
        }
    }
    let summary = format!("of {totals:?} refused and accepted programs, these differ: {wrong:?}");
    println!("{summary}");
    assert!(totals.iter().all(|&total| total * 5 > totals[0] + totals[1]), "{summary}");
    assert!(wrong[0].len() * 100 <= totals[0] && wrong[1].len() * 100 <= totals[1], "{summary}");
}

fn damage(insns: &mut [Insn], rng: &mut Rng) {
    for _ in 0..rng.u8(1..4) {
        let other = insns[rng.usize(..insns.len())];
        let insn = &mut insns[rng.usize(..insns.len())];
        match rng.u8(..8) {
            0 => insn.code = rng.u8(..),
            1 => insn.dst = rng.u8(..12),
            2 => insn.src = rng.u8(..12),
            3 => insn.off = [rng.i16(..), rng.i16(-9..9), insn.off.wrapping_sub(8)][rng.usize(..3)],
            4 => {
                insn.imm =
                    [rng.i32(..), i32::MIN, i32::MAX, 0, insn.imm.wrapping_add(8)][rng.usize(..5)]
            }
            5 => *insn = Insn { code: Insn::CALL, imm: rng.i32(0..212), ..Insn::default() },
            6 => {
                *insn = Insn {
                    code: Insn::CALL,
                    src: rng.u8(1..3),
                    imm: rng.i32(-9..9),
                    ..Insn::default()
                }
            }
            _ => *insn = other,
        }
    }
}

#[test]
fn damaged_programs_get_a_verdict() {
    let (mut accepted, mut refused) = (0, 0);
    for file in ["calls", "functions", "memory", "packets", "resources"] {
        let Some((_, subject)) = crate::rules::compiled(file) else { return };
        let try_damaged = |program: &Program, seed| {
            let mut insns = program.insns.to_vec();
            damage(&mut insns, &mut Rng::with_seed(seed));
            [Linux::OLDEST, OLDER, Linux::LATEST]
                .map(|linux| verify(&Program { insns: &insns, ..*program }, linux).verdict)
        };
        for index in 0..subject.0.programs.len() {
            subject.with(index, |program| {
                for verdict in
                    seeds(0..10).flat_map(|seed| try_damaged(program, seed * 1000 + index as u64))
                {
                    match verdict {
                        Verdict::Accepted => accepted += 1,
                        Verdict::Refused(finding) | Verdict::Undecided(finding) => {
                            assert!(
                                finding.at.insn < program.insns.len() && !finding.help.is_empty(),
                                "{finding:?}"
                            );
                            refused += 1;
                        }
                    }
                }
            });
        }
    }
    assert!(accepted > 100 && refused > 100, "{accepted} accepted, {refused} refused");
}
