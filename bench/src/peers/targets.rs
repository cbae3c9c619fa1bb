//! The figures that xdplane should reach.

use xdplane::unstable::bench::Check;
use xdplane::unstable::bench::Target::{self, AtLeast, AtMost};

use super::group::Group;
use super::row::{Row, rounded};
use super::workloads::WORKLOADS;

/// Each built-in's speed over the faster of DPDK and rbpf.
const OVER_OTHER_JITS: [(&str, f64); 4] =
    [("count", 2.5), ("bounce", 1.25), ("flows-64k", 3.0), ("flows-1m", 3.5)];

/// Checks each target whose figures have all been measured.
pub fn check(rows: &[Row]) -> Vec<Check> {
    let mut checks = Checks { rows, all: Vec::new() };
    checks.built_ins();
    checks.loops_and_helpers();
    checks.programs();
    checks.scaling();
    checks.commands();
    checks.all
}

struct Checks<'a> {
    rows: &'a [Row],
    all: Vec<Check>,
}

impl<'a> Checks<'a> {
    fn built_ins(&mut self) {
        for (name, times) in OVER_OTHER_JITS {
            let both = self.speedup(name, "dpdk").zip(self.speedup(name, "rbpf"));
            let least = both.map(|(dpdk, rbpf)| dpdk.min(rbpf));
            self.add(name, "speed over DPDK and rbpf", least, AtLeast(times));
            self.add(name, "time over native", self.slowdown(name, "native"), AtMost(1.3));
        }
    }

    fn loops_and_helpers(&mut self) {
        let both = [Group::Loops, Group::Helpers];
        for name in members(&both) {
            self.add(name, "speed over the kernel", self.speedup(name, "kernel"), AtLeast(1.0));
        }
        let mean = self.mean(&both, |row| row.speedup_over("kernel"));
        self.add("loops and helpers", "geometric mean over the kernel", mean, AtLeast(1.5));
        let mean = self.mean(&[Group::Loops], |row| row.speedup_over("llvm"));
        self.add("loops", "geometric mean over LLVM", mean, AtLeast(1.0));
        let mean = self.mean(&[Group::Loops], |row| row.compile_speedup_over("llvm"));
        self.add("loops", "geometric mean of compile speed over LLVM", mean, AtLeast(3.0));
    }

    fn programs(&mut self) {
        for name in members(&[Group::Programs]) {
            self.add(name, "speed over the kernel", self.speedup(name, "kernel"), AtLeast(2.5));
            self.add(name, "time over native", self.slowdown(name, "native"), AtMost(1.25));
        }
        let mean = self.mean(&[Group::Programs], |row| row.speedup_over("kernel"));
        self.add("programs", "geometric mean over the kernel", mean, AtLeast(5.0));
        for name in members(&[Group::Tc]) {
            self.add(name, "speed over the kernel", self.speedup(name, "kernel"), AtLeast(2.5));
        }
    }

    fn scaling(&mut self) {
        const OVER_ONE: &str = "speed of two workers over one";
        self.add("workers", OVER_ONE, self.speedup("workers", "one-worker"), AtLeast(1.85));
        // Either target is enough, so the one that is further along is shown.
        let sharing = |row: &&Row| row.group == Group::Scaling && row.workload != "workers";
        for name in self.rows.iter().filter(sharing).map(|row| row.workload) {
            let [one, engines] = ["one-worker", "two-engines"].map(|it| self.speedup(name, it));
            if one.map(|figure| figure / 1.3) >= engines.map(|figure| figure / 0.8) {
                self.add(name, OVER_ONE, one, AtLeast(1.3));
            } else {
                self.add(name, "speed of two workers over two engines", engines, AtLeast(0.8));
            }
        }
    }

    fn commands(&mut self) {
        self.add("replay", "time over cat", self.slowdown("replay", "cat"), AtMost(2.0));
        let slowdown = self.slowdown("write", "no-output");
        self.add("write", "time over the run without -w", slowdown, AtMost(1.5));
        for name in ["events", "typed-events"] {
            self.add(name, "ns an event", self.figure(name, "xdplane"), AtMost(200.0));
        }
        self.add("packets", "ns a packet", self.figure("packets", "xdplane"), AtMost(100.0));
        let both = self.figure("meter", "send").zip(self.figure("meter", "receive"));
        let most = both.map(|(send, receive)| send.max(receive));
        self.add("meter", "instructions a packet", most, AtMost(400.0));
        for name in ["diff-array", "dump-array"] {
            let slowdown = self.slowdown(name, "small-array");
            self.add(name, "time over a small array", slowdown, AtMost(2.0));
        }
    }

    fn add(&mut self, subject: &str, what: &str, figure: Option<f64>, target: Target) {
        let what = format!("{subject}: {what}");
        self.all.extend(figure.map(|figure| Check { what, figure: rounded(figure), target }));
    }

    fn row(&self, name: &str) -> Option<&'a Row> {
        self.rows.iter().find(|row| row.workload == name)
    }

    fn figure(&self, name: &str, peer: &str) -> Option<f64> {
        self.row(name)?.median(peer)
    }

    fn speedup(&self, name: &str, peer: &str) -> Option<f64> {
        self.row(name)?.speedup_over(peer)
    }

    fn slowdown(&self, name: &str, peer: &str) -> Option<f64> {
        self.speedup(name, peer).map(f64::recip)
    }

    /// The geometric mean, if every workload of the groups has the figure.
    fn mean(&self, groups: &[Group], figure: impl Fn(&Row) -> Option<f64>) -> Option<f64> {
        let figures = members(groups).map(|name| figure(self.row(name)?));
        Some(figures.product::<Option<f64>>()?.powf((members(groups).count() as f64).recip()))
    }
}

fn members(groups: &[Group]) -> impl Iterator<Item = &'static str> {
    WORKLOADS.iter().filter(|spec| groups.contains(&spec.group)).map(|spec| spec.name)
}

#[cfg(test)]
mod tests {
    use xdplane::unstable::bench::Samples;

    use super::*;

    fn row(workload: &'static str, group: Group, times: &[(&str, f64)]) -> Row {
        let exactly = |&(_, time): &(_, f64)| Samples::exactly(time);
        let row = Row::new(workload, group);
        row.with(times.iter().map(|it| it.0), times.iter().map(exactly).collect())
    }

    fn verdicts(rows: &[Row]) -> Vec<(f64, bool)> {
        check(rows).iter().map(|it| (it.figure, it.json()["met"] == true)).collect()
    }

    #[test]
    fn the_faster_peer_counts_and_both_must_have_run() {
        let times = [("xdplane", 2.0), ("native", 1.6), ("rbpf", 9.0), ("dpdk", 4.0)];
        let count = |times| verdicts(&[row("count", Group::BuiltIns, times)]);
        assert_eq!(count(&times), [(2.0, false), (1.25, true)]);
        assert_eq!(count(&times[..3]), [(1.25, true)]);
    }

    #[test]
    fn a_mean_needs_every_workload_of_its_group() {
        let names = Vec::from_iter(members(&[Group::Programs]));
        let (last, others) = names.split_last().unwrap();
        let program =
            |name, time| row(name, Group::Programs, &[("xdplane", 1.0), ("kernel", time)]);
        let mut rows = Vec::from_iter(others.iter().map(|&name| program(name, 3.0)));
        assert_eq!(verdicts(&rows), vec![(3.0, true); others.len()]);
        rows.push(program(last, 3.0 / 2_f64.powi(names.len() as i32)));
        assert_eq!(verdicts(&rows).last(), Some(&(1.5, false)));
    }

    #[test]
    fn workers_that_share_a_map_may_meet_either_target() {
        let shared = |one, engines| {
            let times = [("xdplane", 1.0), ("one-worker", one), ("two-engines", engines)];
            verdicts(&[row("shared-lru", Group::Scaling, &times)])
        };
        assert_eq!(shared(1.4, 0.7), [(1.4, true)]);
        assert_eq!(shared(1.1, 0.9), [(0.9, true)]);
        assert_eq!(shared(0.7, 0.4), [(0.7, false)]);
    }
}
