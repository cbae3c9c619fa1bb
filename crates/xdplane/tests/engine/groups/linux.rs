//! The same random changes to a tree of groups and to real cgroups.

use std::collections::BTreeSet;

use xdplane::groups::{Filter, Group, Sharing};
use xdplane::{Direction, ErrorKind};
use xdplane_kernel::{self as linux, Cgroup, Errno, Loaded, ProgramHandle};

use super::meter;
use crate::common::kernel;

const SHARINGS: [(Sharing, linux::Sharing); 3] = [
    (Sharing::Exclusive, linux::Sharing::Exclusive),
    (Sharing::Override, linux::Sharing::Override),
    (Sharing::Multi, linux::Sharing::Multi),
];

/// A filter on each side, and the kernel's id for it.
struct Program(Filter, ProgramHandle, u32);

fn programs(count: usize) -> Vec<Program> {
    let object =
        xdplane_object::Object::parse(include_bytes!("../../../programs/meter.o")).unwrap();
    let load = |_| {
        let mut object = object.clone();
        object.maps[0].max_entries = 1;
        let handle = Loaded::new(&object, 0, Default::default()).unwrap().entry();
        let id = handle.info().unwrap().id;
        Program(meter(), handle, id)
    };
    (0..count).map(load).collect()
}

/// Asserts that both sides refuse for the same reason or neither does, and gives the reason.
#[track_caller]
fn same(ours: xdplane::Result<()>, theirs: linux::Result<()>, what: &str) -> Option<ErrorKind> {
    let kind = |error| match error {
        linux::Error::System { errno: Errno::EPERM, .. } => ErrorKind::Forbidden,
        linux::Error::System { errno: Errno::EINVAL, .. } => ErrorKind::BadArgument,
        linux::Error::System { errno: Errno::ENOENT, .. } => ErrorKind::NotFound,
        linux::Error::System { errno: Errno::E2BIG, .. } => ErrorKind::Limit,
        other => panic!("{what}: {other}"),
    };
    let refusal = theirs.err().map(kind);
    assert_eq!(ours.as_ref().err().map(xdplane::Error::kind), refusal, "{what}: {ours:?}");
    refusal
}

struct Trees<'a> {
    top: xdplane_testkit::Cgroup,
    groups: Vec<(Group, Cgroup)>,
    programs: &'a [Program],
    random: fastrand::Rng,
}

impl Trees<'_> {
    fn change(&mut self, step: usize, what: &str) -> Option<ErrorKind> {
        let Self { top, groups, programs, random } = self;
        let at = random.usize(..groups.len());
        let (group, cgroup) = &groups[at];
        let [new, old] = [(); 2].map(|()| &programs[random.usize(..programs.len())]);
        let egress = random.u8(..4) == 0;
        let direction = Direction::BOTH[usize::from(egress)];
        let is_multi = group.sharing(direction) == Some(Sharing::Multi);
        match random.u8(..20) {
            0..4 => {
                let child = group.create(&format!("g{step}")).unwrap();
                let cgroup = Cgroup::open(&top.child(&child.path()[1..])).unwrap();
                groups.push((child, cgroup));
                None
            }
            4 if at > 0 => {
                let removed = std::fs::remove_dir(cgroup.path()).is_ok();
                assert_eq!(group.remove().is_ok(), removed, "{what}");
                removed.then(|| groups.remove(at));
                None
            }
            // Linux detaches a lone program whichever is named; the engine wants the right one.
            5..9 => {
                let lone = group.attached(direction).pop().filter(|_| !is_multi);
                let old = programs.iter().find(|it| Some(&it.0) == lone.as_ref()).unwrap_or(old);
                same(group.detach(&old.0, direction), cgroup.detach(&old.1, egress), what)
            }
            9..12 if is_multi && group.attached(direction).contains(&old.0) => {
                let theirs = cgroup.attach(&new.1, egress, linux::Sharing::Multi, Some(&old.1));
                same(group.replace(&old.0, &new.0, direction), theirs, what)
            }
            _ => {
                let (ours, theirs) = SHARINGS[random.usize(..5).min(2)];
                let theirs = cgroup.attach(&new.1, egress, theirs, None);
                same(group.attach(&new.0, direction, ours), theirs, what)
            }
        }
    }

    /// Gives the length of the longest effective array.
    fn compare(&self, what: &str) -> usize {
        let ids = |filters: Vec<Filter>| -> Vec<u32> {
            let program = |filter| self.programs.iter().find(|it| it.0 == filter).unwrap().2;
            filters.into_iter().map(program).collect()
        };
        let mut longest = 0;
        for (group, cgroup) in &self.groups {
            for (direction, egress) in Direction::BOTH.into_iter().zip([false, true]) {
                let what = format!("{what}, {}, {direction}", group.path());
                // Whatever the machine has above the test's cgroup is not the test's.
                let mut effective = cgroup.effective(egress).unwrap();
                effective.retain(|&id| self.programs.iter().any(|program| program.2 == id));
                assert_eq!(ids(group.effective(direction)), effective, "{what}");
                let (attached, sharing) = cgroup.attached(egress).unwrap();
                let sharing = SHARINGS.iter().find(|it| it.1 == sharing && !attached.is_empty());
                assert_eq!(group.sharing(direction), sharing.map(|it| it.0), "{what}");
                assert_eq!(ids(group.attached(direction)), attached, "{what}");
                longest = longest.max(effective.len());
            }
        }
        longest
    }
}

#[test]
fn random_trees_have_the_effective_filters_and_refusals_of_real_cgroups() {
    let Some(()) = kernel::available() else { return };
    let (programs, mut refusals, mut longest) = (programs(5), BTreeSet::new(), 0);
    for seed in xdplane_testkit::seeds(0..30) {
        let Some(top) = xdplane_testkit::Cgroup::new() else { return };
        let groups = vec![(Group::root(), Cgroup::open(top.path()).unwrap())];
        let random = fastrand::Rng::with_seed(seed);
        let mut trees = Trees { top, groups, programs: &programs, random };
        for step in 0..120 {
            let what = format!("seed {seed}, step {step}");
            refusals.extend(trees.change(step, &what).map(|kind| format!("{kind:?}")));
            longest = longest.max(trees.compare(&what));
        }
    }
    assert_eq!(Vec::from_iter(refusals), ["BadArgument", "Forbidden", "NotFound"]);
    assert!(longest >= 6, "{longest}");
}

#[test]
fn a_group_takes_as_many_filters_as_a_cgroup() {
    let (Some(()), Some(top)) = (kernel::available(), xdplane_testkit::Cgroup::new()) else {
        return;
    };
    let (group, cgroup) = (Group::root(), Cgroup::open(top.path()).unwrap());
    let attach = |Program(filter, handle, _): &Program| {
        let theirs = cgroup.attach(handle, false, linux::Sharing::Multi, None);
        same(group.attach(filter, Direction::Ingress, Sharing::Multi), theirs, "attach")
    };
    let programs = programs(65);
    assert!(programs[..64].iter().all(|program| attach(program).is_none()));
    assert_eq!(attach(&programs[64]), Some(ErrorKind::Limit));
}
