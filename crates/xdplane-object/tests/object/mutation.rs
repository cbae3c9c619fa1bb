//! Damaged objects are refused, or give results that are safe to use.
//! `XDPLANE_MUTATIONS` sets the number of rounds.

use xdplane_object::{Insn, LinkedProgram, MapSpec, Object, Slot, pseudo};

use crate::btf::EVERY_KIND;
use crate::support::*;

const MORE: &str = r#"
    struct inner { __uint(type, 2); __type(key, int); __type(value, value_t); } a SEC(".maps");
    struct { __uint(type, 12); __array(values, struct inner); } outer SEC(".maps") = { .values = { &a } };
    struct { __uint(type, 3); __array(values, int (struct xdp_md *)); } jumps SEC(".maps") = { .values = { prog } };
    unsigned old[9] SEC("maps") = { 12, 4, 4, 1, 0, 1, 0, 1 };
    struct tcphdr { __u16 syn: 1; __u64 seq; } __attribute__((preserve_access_index));
    static long step(__u32 index, void *c) { return bpf_map_delete_elem(&old, c); }
    int zeros[4];
    SEC("xdp") int more(struct tcphdr *c) {
        bpf_map_delete_elem(&outer, zeros);
        return BPF_CORE_READ_BITFIELD(c, syn) + c->seq + bpf_core_type_matches(struct tcphdr)
            + bpf_core_enum_value(enum xdp_action, XDP_TX) + bpf_loop(2, step, c, 0);
    }"#;

const TARGETS: [&str; 8] =
    [".BTF", ".BTF.ext", ".symtab", "xdp", ".relxdp", ".rel.maps", ".maps", "maps"];
const EDGES: [u32; 8] = [0, 1, 8, 0xff, 0xffff, 0x7fff_ffff, 0x8000_0000, u32::MAX];

#[test]
fn damage_never_panics() {
    let Some(sound) = compile(&format!("{EVERY_KIND}{MORE}"), &[]) else { return };
    let mut regions = TARGETS.map(|name| section_range(&sound, name)).to_vec();
    regions.extend([section_header(&sound, ".text")..sound.len(), 0..sound.len()]);
    let rounds = std::env::var("XDPLANE_MUTATIONS").map_or(10_000, |text| text.parse().unwrap());
    let mut accepted = 0;
    for seed in 0..rounds {
        let (mut random, mut bytes) = (fastrand::Rng::with_seed(seed), sound.clone());
        for _ in 0..random.usize(1..5) {
            let region = random.choice(&regions).unwrap();
            damage(&mut bytes[region.clone()], &mut random);
        }
        let outcome = std::panic::catch_unwind(|| Object::parse(&bytes).map(exercise).is_ok());
        accepted += u64::from(outcome.unwrap_or_else(|_| panic!("with seed {seed}")));
    }
    assert!((rounds / 10..rounds).contains(&accepted), "{accepted} of {rounds} were accepted");
}

fn damage(bytes: &mut [u8], random: &mut fastrand::Rng) {
    let word = random.usize(..bytes.len() / 4) * 4;
    match random.u8(..3) {
        0 => bytes[word + random.usize(..4)] ^= 1 << random.u8(..8),
        1 => bytes[word] = random.u8(..64),
        _ => bytes[word..][..4].copy_from_slice(&random.choice(EDGES).unwrap().to_le_bytes()),
    }
}

fn exercise(mut object: Object) {
    for program in (0..object.programs.len()).filter_map(|index| object.link(index).ok()) {
        check_program(&object, &program);
    }
    object.maps.iter().for_each(|map| check_map(&object, map));
    if let Some(btf) = &object.btf {
        assert!(!btf.kernel_bytes().is_empty());
    }
    let settings =
        [("instance", "{high=1, grid=[[1]], l=MORE}"), ("instance.low", "1"), ("before", "1")];
    for (name, text) in settings {
        if object.set_global(name, text).is_ok() {
            object.maps.iter().for_each(|map| check_map(&object, map));
        }
    }
}

fn check_map(object: &Object, map: &MapSpec) {
    assert!(map.data.as_ref().is_none_or(|data| data.len() <= map.value_size as usize));
    assert!(map.slots.iter().all(|&(_, slot)| match slot {
        Slot::Map(index) => index < object.maps.len(),
        Slot::Program(index) => index < object.programs.len(),
    }));
}

/// Every index in a linked instruction can be followed without a check.
fn check_program(object: &Object, program: &LinkedProgram) {
    for (at, insn) in program.insns.iter().enumerate() {
        assert!(program.function_at(at).is_some());
        let index = insn.imm as usize;
        match (insn.code, insn.src) {
            (Insn::LDDW, pseudo::LOAD_MAP) => assert!(index < object.maps.len()),
            (Insn::LDDW, pseudo::LOAD_MAP_VALUE) => {
                assert!(program.insns[at + 1].imm as u32 <= object.maps[index].value_size);
            }
            (Insn::LDDW, pseudo::LOAD_EXTERN) | (Insn::CALL, pseudo::CALL_KFUNC) => {
                assert!(index < program.kfuncs.len());
            }
            (Insn::LDDW, pseudo::LOAD_FUNCTION) | (Insn::CALL, pseudo::CALL_LOCAL) => {
                let target = (at as i32 + insn.imm + 1) as usize;
                assert_eq!(program.function_at(target).unwrap().start, target);
            }
            _ => {}
        }
    }
}
