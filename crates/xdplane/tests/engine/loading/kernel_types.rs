//! CO-RE and `__kconfig`, against the host and against `--btf`.

use std::time::Duration;

use xdplane::{Backend, KernelTypes, Verdict};

use super::assert_verdict;
use crate::common::kernel::{all_backends, available};
use crate::common::{
    assert_says, builder, column, compile, packet, refusal, run_everywhere, run_on_both, words,
};

const TYPES: &str = r#"
    #include <bpf/bpf_core_read.h>
    #pragma clang attribute push (__attribute__((preserve_access_index)), apply_to = record)
    struct invented { int member; };
    struct net_device { int invented; int ifindex; };
    #pragma clang attribute pop
    enum bpf_func_id___new { BPF_FUNC_invented___new };
    enum netdev_tx { NETDEV_TX_INVENTED, NETDEV_TX_BUSY };
    extern unsigned LINUX_KERNEL_VERSION __kconfig, CONFIG_HZ __kconfig, CONFIG_NEEDED __kconfig;
    extern int CONFIG_INVENTED __kconfig __weak;
"#;

/// A program that writes the value of each expression into its packet.
fn asking(questions: &[&str]) -> Option<Vec<u8>> {
    let lines = questions.iter().enumerate().map(|(at, text)| format!("out[{at}] = {text};"));
    let body = format!("PACKET(__u64, out, 8); {} return XDP_TX;", lines.collect::<String>());
    compile(&format!("{TYPES} SEC(\"xdp\") int test(struct xdp_md *ctx) {{ {body} }}"))
}

fn host_has(path: &str) -> Option<()> {
    let exists = std::path::Path::new(path).exists();
    exists.then_some(()).or_else(|| xdplane_testkit::skip(&format!("there is no {path}")))
}

#[test]
fn the_host_answers_as_it_does_for_libbpf() {
    let questions = [
        "bpf_core_type_exists(struct invented)",
        "bpf_core_type_exists(struct net_device)",
        "bpf_core_field_exists(struct net_device, invented)",
        "bpf_core_enum_value_exists(enum netdev_tx, NETDEV_TX_INVENTED)",
        "bpf_core_enum_value(enum netdev_tx, NETDEV_TX_BUSY)",
        "bpf_core_type_size(struct net_device)",
        "bpf_core_field_offset(struct net_device, ifindex)",
        "bpf_core_type_id_kernel(struct net_device)",
    ];
    let (Some(object), Some(())) = (asking(&questions), host_has("/sys/kernel/btf/vmlinux")) else {
        return;
    };
    let answers = words(run_everywhere(&object, &[packet(&[])])[0].data());
    assert_eq!(answers[..5], [0, 1, 0, 0, 16]);
    assert!(answers[5] > 1000 && answers[6] > 4, "{answers:?}");
    let absent = asking(&["bpf_core_field_offset(struct invented, member)"]).unwrap();
    assert_says(refusal(&builder(&absent)), &["no `struct invented`", "`EngineBuilder::btf("]);
}

#[test]
fn given_types_replace_the_hosts() {
    let source = format!(
        r#"{TYPES} SEC("xdp") int test(struct xdp_md *ctx) {{
            return bpf_core_type_exists(struct net_device) ? XDP_DROP : bpf_core_field_offset(struct invented, member);
        }}"#
    );
    let kernel = compile("struct invented { char first[3], member; } instance;");
    let (Some(object), Some(kernel)) = (compile(&source), kernel) else { return };
    assert_verdict(&builder(&object).btf(&KernelTypes::from_bytes(&kernel).unwrap()), Verdict::Tx);
    assert_says(KernelTypes::from_bytes(b"text").unwrap_err(), &["neither raw BTF"]);
}

#[test]
fn a_helper_or_map_type_exists_if_the_back_end_has_it() {
    let questions = [
        "bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_loop)",
        "bpf_core_enum_value_exists(enum bpf_func_id___new, BPF_FUNC_invented___new)",
        "bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_get_current_task)",
        "bpf_core_enum_value_exists(enum bpf_map_type, BPF_MAP_TYPE_RINGBUF)",
        "bpf_core_enum_value_exists(enum bpf_map_type, BPF_MAP_TYPE_SOCKMAP)",
    ];
    let Some(object) = asking(&questions) else { return };
    let ours = run_on_both(&builder(&object), &[packet(&[])]);
    assert_eq!(words(ours[0].data())[..5], [1, 0, 0, 1, 0]);
    let Some(()) = available().and(host_has("/sys/kernel/btf/vmlinux")) else { return };
    let mut linux = builder(&object).backend(Backend::Kernel).build().unwrap();
    assert_eq!(words(linux.run(packet(&[])).unwrap().data())[..5], [1, 0, 1, 1, 1]);
}

#[test]
fn options_are_the_hosts_as_for_libbpf() {
    let object = asking(&["LINUX_KERNEL_VERSION >> 8", "CONFIG_HZ", "CONFIG_INVENTED"]);
    let (Some(object), Some(())) = (object, host_has("/proc/config.gz")) else { return };
    assert_eq!(column(&run_everywhere(&object, &[packet(&[])]), 2), [0]);
    let needy = asking(&["CONFIG_NEEDED"]).unwrap();
    assert_says(refusal(&builder(&needy)), &["`EngineBuilder::set(CONFIG_NEEDED, "]);
}

#[test]
fn jiffies_go_at_the_rate_that_the_program_sees() {
    let Some(object) = asking(&["bpf_jiffies64()", "CONFIG_HZ"]) else { return };
    for backend in all_backends() {
        let mut engine = builder(&object).set("CONFIG_HZ", 300).backend(backend).build().unwrap();
        engine.workers()[0].set_time(Duration::from_millis(7_500));
        assert_eq!(words(engine.run(packet(&[])).unwrap().data())[..2], [2_250, 300], "{backend}");
    }
}
