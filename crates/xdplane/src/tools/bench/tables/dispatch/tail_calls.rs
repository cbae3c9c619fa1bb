//! A tail call to a variable slot: the same caller and targets, dispatched in five ways.

use anyhow::{Result, ensure};

use super::PROGRAMS;
use super::strategy::Strategy;
use super::workload::TailCalls;
use crate::tools::bench::{Report, Samples, Sampling, Section, Target};

/// Too many for a branch predictor to learn.
const PACKETS: usize = 1 << 16;

const COLUMNS: [&str; 6] = ["Programs", "xdplane", "retpoline", "indirect call", "linear", "tree"];
const RETPOLINE: usize = 1;
const INDIRECT: usize = 2;

/// Returns the ns that a packet takes with one indirect call in its way.
pub fn measure(report: &mut Report) -> Result<f64> {
    let sampling = report.sampling;
    let has_alternatives = cfg!(target_arch = "x86_64");
    if !has_alternatives {
        report.skip("the retpoline, the linear chain and the tree", "they are x86-64 code");
    }
    let strategies = &Strategy::ALL[..if has_alternatives { Strategy::ALL.len() } else { 1 }];
    // The same code can be a fifth slower at an unlucky address, so the samples rotate among copies.
    let copies = if sampling.is_quick() { 1 } else { 3 };
    let (mut fixed, mut random) = (Vec::new(), Vec::new());
    for programs in PROGRAMS {
        let workload =
            |&strategy| (0..copies).map(|_| TailCalls::new(programs, strategy)).collect();
        let mut contenders = strategies.iter().map(workload).collect::<Result<Vec<Vec<_>>, _>>()?;
        // The middle slot costs the linear chain its average.
        let middle = vec![(programs / 2) as u8; PACKETS];
        fixed.push(compare(sampling, &mut contenders, &middle)?);
        random.push(compare(sampling, &mut contenders, &random_slots(programs))?);
    }

    let mut first = section("Tail call, the same target for every packet", &fixed);
    if has_alternatives {
        let gain = fixed.iter().map(|row| row[RETPOLINE].over(&row[0])).fold(f64::MAX, f64::min);
        first.check("Times as fast as the retpoline, at worst", gain, Target::AtLeast(3.0));
    }
    first.note("Each figure includes the batch loop, the calling program and the target.");
    report.add(&first)?;
    report.add(&section("Tail call, a random target for each packet", &random))?;
    Ok(fixed[0].get(INDIRECT).unwrap_or(&fixed[0][0]).median())
}

fn compare(
    sampling: Sampling,
    contenders: &mut [Vec<TailCalls>],
    slots: &[u8],
) -> Result<Vec<Samples>> {
    let all_right = contenders.iter_mut().flatten().all(|copy| copy.is_right_for(slots));
    ensure!(all_right, "a tail call reached the wrong program");
    let mut parts = slots.chunks(PACKETS / 8).cycle();
    sampling.interleave(contenders, |copies| {
        copies.rotate_left(1);
        sampling.time(|| {
            let part = parts.next().unwrap_or_default();
            copies[0].run(part);
            Ok(part.len())
        })
    })
}

fn section(title: &str, rows: &[Vec<Samples>]) -> Section {
    let mut section = Section::new(title, "ns a packet", &COLUMNS[..=rows[0].len()]);
    PROGRAMS.iter().zip(rows).for_each(|(programs, row)| section.row(programs, row));
    let lags = rows.iter().flat_map(|row| row[1..].iter().map(|other| row[0].over(other)));
    if let Some(lag) = lags.reduce(f64::max) {
        section.check("Time against the best of the others, at worst", lag, Target::AtMost(1.1));
    }
    section
}

/// The seed is fixed, so that runs can be compared.
fn random_slots(programs: u32) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(programs.into());
    (0..PACKETS).map(|_| random.u32(..programs) as u8).collect()
}
