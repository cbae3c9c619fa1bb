//! Groups, their filters and their sockets.

mod linux;
#[cfg(target_os = "linux")]
mod sockets;

use xdplane::Direction::{Egress, Ingress};
use xdplane::groups::Sharing::{Exclusive, Multi, Override};
use xdplane::groups::{Filter, Group};
use xdplane::{Backend, ErrorKind};

use crate::common::{assert_says, builder, builtin, kernel};
use crate::filters::filter_after;

fn meter() -> Filter {
    let builder = builtin("meter").program("meter_ingress").backend(Backend::Interpreter);
    Filter::new(builder.build().unwrap()).unwrap()
}

#[test]
fn a_refusal_names_its_cause_and_changes_nothing() {
    let (root, first) = (Group::root(), meter());
    let second = first.sibling("meter_egress").unwrap();
    let low = root.create("a").unwrap().create("b").unwrap();
    root.attach(&first, Ingress, Exclusive).unwrap();

    let error = low.attach(&second, Ingress, Multi).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Forbidden);
    assert_says(error, &["group /a/b: group / above it has `meter_ingress` attached as exclusive"]);
    assert_says(root.attach(&second, Ingress, Override).unwrap_err(), &["detach `meter_ingress`"]);
    assert_says(root.detach(&second, Ingress).unwrap_err(), &["`meter_egress` is not attached"]);
    assert_says(root.replace(&second, &first, Ingress).unwrap_err(), &["is not attached"]);
    assert_eq!((low.effective(Ingress), low.attached(Ingress)), (vec![first.clone()], vec![]));

    root.replace(&first, &second, Ingress).unwrap();
    assert_eq!((low.effective(Ingress), root.sharing(Ingress)), (vec![second], Some(Exclusive)));
}

#[test]
fn only_an_empty_group_can_be_removed() {
    let root = Group::root();
    let child = root.create("a").unwrap();
    for name in ["a", "", "b/c"] {
        assert_eq!(root.create(name).unwrap_err().kind(), ErrorKind::BadArgument);
    }
    assert_says(root.remove().unwrap_err(), &["still has the group `a`"]);
    assert_eq!(root.children(), std::slice::from_ref(&child));
    child.remove().unwrap();
    assert_says(child.attach(&meter(), Egress, Multi).unwrap_err(), &["/a", "has been removed"]);
    assert_says(root.remove().unwrap_err(), &["the root"]);
    assert_ne!(root.create("a").unwrap().id(), child.id());
}

#[test]
fn a_filter_is_a_cgroup_program_in_the_engine() {
    assert_says(Filter::new(builtin("pass").build().unwrap()).unwrap_err(), &["an XDP program"]);
    let Some(()) = kernel::available() else { return };
    let engine = builtin("meter").program("meter_egress").backend(Backend::Kernel).build().unwrap();
    assert_says(Filter::new(engine).unwrap_err(), &["in the kernel"]);
}

#[test]
fn storage_comes_with_an_attachment_and_goes_with_the_group() {
    let declared = "MAP(kept, CGROUP_STORAGE, struct bpf_cgroup_storage_key, __u64, 0);";
    let body = "return !!bpf_get_local_storage(&kept, 0);";
    let Some(object) = filter_after(declared, "egress", body) else { return };
    let filter = Filter::new(builder(&object).build().unwrap()).unwrap();
    let keys = || filter.map("kept").unwrap().keys().unwrap();
    let group = Group::root().create("a").unwrap();
    assert!(keys().is_empty());
    group.attach(&filter, Egress, Multi).unwrap();
    group.detach(&filter, Egress).unwrap();
    assert_eq!(keys(), [[group.id(), 1].map(u64::to_le_bytes).concat()]);
    group.remove().unwrap();
    assert!(keys().is_empty());
}
