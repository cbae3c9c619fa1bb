//! CO-RE, weak symbols, and kernel functions that the engine lacks.

use xdplane::ErrorKind;

use super::Probe;
use crate::common::{assert_says, marked_line, refusal};

#[test]
fn reordered_structs_are_read_as_linux_lays_them_out() {
    let types =
        "#pragma clang attribute push (__attribute__((preserve_access_index)), apply_to = record)
        struct xdp_md___mine { __u32 gone, ingress_ifindex, data_end, data; };
        struct udphdr { __u16 check, len, dest, source; };
        #pragma clang attribute pop";
    let body = "struct xdp_md___mine *mine = (void *)ctx;
        struct udphdr *udp = (void *)(long)mine->data;
        if ((void *)udp + 8 > (void *)(long)mine->data_end) return -1;
        if (__builtin_preserve_field_info(mine->gone, 2 /* exists */)) return mine->gone;
        return mine->ingress_ifindex * 1000 + udp->source * 100 + udp->dest * 10 + udp->check;";
    let Some(probe) = Probe::new(types, body) else { return };
    probe.check(&[([0x0005_0004_0003_0002], 1235)]);
}

#[test]
fn a_weak_kernel_function_is_null_only_if_it_is_missing() {
    let externs = "extern int bpf_no_such_thing(void) __ksym __weak;
        extern int bpf_xdp_metadata_rx_timestamp(const struct xdp_md *, __u64 *) __ksym __weak;
        __weak __noinline int overridable(int number) { return number + 1; }";
    let body = "if (bpf_no_such_thing) return bpf_no_such_thing();
        return overridable(a) + (bpf_xdp_metadata_rx_timestamp ? 100 : 0);";
    let Some(probe) = Probe::new(externs, body) else { return };
    probe.check_without_linux(&[([1], 102)]);
}

#[test]
fn what_the_engine_lacks_is_refused_by_name() {
    let body = "bpf_get_current_task();
        return bpf_xdp_flow_lookup(ctx); // here";
    let Some(probe) = Probe::new("extern long bpf_xdp_flow_lookup(void *) __ksym;", body) else {
        return;
    };
    let (error, place) =
        (refusal(&probe.builder()), format!("test.c:{}", marked_line(&probe.source)));
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert_says(error, &[&place, "bpf_xdp_flow_lookup", "bpf_get_current_task"]);
}
