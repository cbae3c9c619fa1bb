//! The ratios that xdplane should reach.

use xdplane::unstable::bench::{Check, Target};

use super::row::{Row, rounded};
use super::workloads::{Goal, WORKLOADS};

/// Checks each target whose figures have all been measured.
pub fn check(rows: &[Row]) -> Vec<Check> {
    let speedup = |name, peer| rows.iter().find(|row| row.workload == name)?.speedup_over(peer);
    let mut all = Vec::new();
    let mut add = |what: String, figure: Option<f64>, target| {
        all.extend(figure.map(|figure| Check { what, figure: rounded(figure), target }));
    };
    let mut over_kernel = Vec::new();
    for spec in &WORKLOADS {
        let name = spec.name;
        match spec.goal {
            Goal::Speedup(times) => {
                let least = speedup(name, "dpdk").zip(speedup(name, "rbpf")).map(|(a, b)| a.min(b));
                add(format!("{name}: speed over DPDK and rbpf"), least, Target::AtLeast(times));
                let time = speedup(name, "native").map(f64::recip);
                add(format!("{name}: time over native"), time, Target::AtMost(1.3));
            }
            Goal::Kernel => {
                let figure = speedup(name, "kernel");
                add(format!("{name}: speed over the kernel"), figure, Target::AtLeast(1.0));
                over_kernel.push(figure);
            }
            Goal::None => {}
        }
    }
    let product = over_kernel.iter().copied().product::<Option<f64>>();
    let mean = product.map(|product| product.powf((over_kernel.len() as f64).recip()));
    add("geometric mean over the kernel".into(), mean, Target::AtLeast(1.5));
    add(
        "replay: time over cat".into(),
        speedup("replay", "cat").map(f64::recip),
        Target::AtMost(2.0),
    );
    add(
        "workers: speed of two over one".into(),
        speedup("workers", "one-worker"),
        Target::AtLeast(1.85),
    );
    all
}

#[cfg(test)]
mod tests {
    use xdplane::unstable::bench::Samples;

    use super::*;

    fn row(workload: &'static str, times: &[(&str, f64)]) -> Row {
        let exactly = |&(_, time): &(_, f64)| Samples::exactly(time);
        Row::new(workload).with(times.iter().map(|it| it.0), times.iter().map(exactly).collect())
    }

    fn verdicts(rows: &[Row]) -> Vec<(f64, bool)> {
        check(rows).iter().map(|it| (it.figure, it.json()["met"] == true)).collect()
    }

    #[test]
    fn the_faster_peer_counts_and_both_must_have_run() {
        let times = [("xdplane", 2.0), ("native", 1.6), ("rbpf", 9.0), ("dpdk", 4.0)];
        assert_eq!(verdicts(&[row("count", &times)]), [(2.0, false), (1.25, true)]);
        assert_eq!(verdicts(&[row("count", &times[..3])]), [(1.25, true)]);
    }

    #[test]
    fn the_mean_over_the_kernel_needs_all_five() {
        let kernel = [("block", 64.0), ("tunnel", 0.5), ("balancer", 1.0), ("firewall", 1.0)];
        let mut rows =
            Vec::from(kernel.map(|(it, time)| row(it, &[("xdplane", 1.0), ("kernel", time)])));
        assert_eq!(verdicts(&rows), [(64.0, true), (0.5, false), (1.0, true), (1.0, true)]);
        rows.push(row("xdp-filter", &[("xdplane", 3.0), ("kernel", 3.0)]));
        assert_eq!(verdicts(&rows).last(), Some(&(2.0, true)));
    }
}
