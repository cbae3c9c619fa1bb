//! Storage for each cgroup and each socket.

use xdplane::MapFile;

use super::{assert_linux_agrees, assorted, filter_after, ipv4, reported};
use crate::common::{assert_says, builder, kernel, refusal, run_on_both};

const ISOLATED: &str = "struct bpf_cgroup_storage_key";
const COUNTS: &str = "__u64 *count = bpf_get_local_storage(&kept, 0); report(++*count); return 1;";

fn storage(kind: &str, key: &str) -> String {
    format!("MAP(kept, {kind}, {key}, __u64, 0);")
}

#[test]
fn group_storage_lasts_from_packet_to_packet_on_every_back_end() {
    for kind in ["CGROUP_STORAGE", "PERCPU_CGROUP_STORAGE"] {
        for (key_type, key) in [("__u64", &[1_u64][..]), (ISOLATED, &[1, 1])] {
            let Some(object) = filter_after(&storage(kind, key_type), "egress", COUNTS) else {
                return;
            };
            let key: Vec<_> = key.iter().flat_map(|word| word.to_le_bytes()).collect();
            for backend in kernel::all_backends() {
                let mut engine = builder(&object).backend(backend).build().unwrap();
                let map = engine.map("kept").unwrap();
                assert_eq!(map.keys().unwrap(), [&key[..]], "{kind}, {backend}");
                map.insert(&key, 40_u64.to_le_bytes()).unwrap();
                engine.run_batch([ipv4(17, &[]), ipv4(6, &[])]).unwrap();
                assert_eq!(map.sum(&key).unwrap(), Some(42));
            }
        }
    }
}

#[test]
fn group_storage_is_saved_and_restored() {
    let Some(object) = filter_after(&storage("CGROUP_STORAGE", ISOLATED), "egress", COUNTS) else {
        return;
    };
    for backend in kernel::all_backends() {
        let builder = builder(&object).backend(backend);
        let (mut first, file) =
            (builder.clone().build().unwrap(), tempfile::NamedTempFile::new().unwrap());
        first.run(ipv4(17, &[])).unwrap();
        first.write_maps(file.as_file()).unwrap();
        let mut second = builder.maps(&MapFile::open(file.path()).unwrap()).build().unwrap();
        assert_eq!(reported(&second.run(ipv4(17, &[])).unwrap()), [2]);
    }
}

#[test]
fn each_worker_has_its_own_copy_of_per_cpu_storage() {
    let declared = storage("PERCPU_CGROUP_STORAGE", "__u64");
    let Some(object) = filter_after(&declared, "ingress", COUNTS) else { return };
    let mut engine = builder(&object).workers(2).build().unwrap();
    for worker in [0, 1, 1] {
        engine.workers()[worker].run(ipv4(17, &[])).unwrap();
    }
    let copies = engine.map("kept").unwrap().get_all(1_u64.to_le_bytes()).unwrap().unwrap();
    assert_eq!(copies, [1_u64, 2].map(u64::to_le_bytes));
}

#[test]
fn storage_is_refused_what_linux_refuses() {
    let Some(object) = filter_after(&storage("CGROUP_STORAGE", "__u32"), "egress", COUNTS) else {
        return;
    };
    assert_says(refusal(&builder(&object)), &["`kept`", "bpf_cgroup_storage_key"]);
    let body = "__u64 key = 1; return !!bpf_map_lookup_elem(&kept, &key);";
    let object = filter_after(&storage("CGROUP_STORAGE", "__u64"), "egress", body).unwrap();
    let outcomes = run_on_both(&builder(&object), &[ipv4(17, &[])]);
    assert_says(outcomes[0].fault().unwrap(), &["bpf_map_lookup_elem", "do not allow"]);
}

#[test]
fn each_flow_has_socket_storage_of_its_own() {
    let declared = r#"struct {
        __uint(type, BPF_MAP_TYPE_SK_STORAGE); __uint(map_flags, BPF_F_NO_PREALLOC);
        __type(key, int); __type(value, __u64);
    } kept SEC(".maps");"#;
    let body = "struct bpf_sock *sk = ctx->sk; if (!sk || !(sk = bpf_sk_fullsock(sk))) return 0;
        __u64 first = 10, *count = bpf_sk_storage_get(&kept, sk, 0, 0);
        if (!count) count = bpf_sk_storage_get(&kept, sk, &first, BPF_SK_STORAGE_GET_F_CREATE);
        if (count) report(++*count);
        if (ctx->len > 24) report(bpf_sk_storage_delete(&kept, sk));
        return 1;";
    let Some(object) = filter_after(declared, "egress", body) else { return };
    let packets = [ipv4(17, &[]), ipv4(6, &[]), ipv4(17, &[0]), ipv4(17, &[])];
    let counts: Vec<_> =
        run_on_both(&builder(&object), &packets).iter().flat_map(reported).collect();
    assert_eq!(counts, [11, 11, 12, 0, 11]);
    assert_linux_agrees(&object, &assorted());
}
