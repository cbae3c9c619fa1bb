//! Arrays and hash maps as a program sees them: random requests, against a model and Linux.

use std::collections::HashMap;

use xdplane_abi::Errno;
use xdplane_abi::map_type::update::{EXIST, NO_EXIST};

use crate::common::{column, compile, compile_with, packet, run_everywhere, words};

/// Carries out the request in each packet, with the key and value on the stack or in the packet.
const SERVER: &str = r#"
    struct key { __u8 bytes[KEY_SIZE]; };
    struct request { __u64 operation, flags, value, result; struct key key; };
    MAP(map, KIND, KEY, __u64, ENTRIES);

    SEC("xdp") int test(struct xdp_md *ctx) {
        PACKET(struct request, request, 1);
        struct key key_copy = request->key;
        __u64 value_copy = request->value;
        void *key = IN_PACKET ? &request->key : &key_copy;
        void *value = IN_PACKET ? &request->value : &value_copy;
        if (request->operation == 0) {
            __u64 *found = bpf_map_lookup_elem(&map, key);
            request->result = found ? ++*found : 0;
        } else if (request->operation == 1) {
            request->result = (int)bpf_map_update_elem(&map, key, value, request->flags);
        } else {
            request->result = (int)bpf_map_delete_elem(&map, key);
        }
        return XDP_PASS;
    }"#;

const ENTRIES: usize = 5;
const LOOKUP: u64 = 0;
const UPDATE: u64 = 1;
const DELETE: u64 = 2;
const ENOENT: i64 = Errno::ENOENT.negated() as i64;
const E2BIG: i64 = Errno::E2BIG.negated() as i64;
const EEXIST: i64 = Errno::EEXIST.negated() as i64;
const EINVAL: i64 = Errno::EINVAL.negated() as i64;

struct Request {
    operation: u64,
    flags: u64,
    value: u64,
    key: Vec<u8>,
}

/// What Linux documents.
struct Model {
    is_array: bool,
    entries: HashMap<Vec<u8>, u64>,
}

impl Model {
    fn new(is_array: bool) -> Self {
        let indices = (0..ENTRIES as u32).filter(|_| is_array);
        Self { is_array, entries: indices.map(|index| (index.to_le_bytes().into(), 0)).collect() }
    }

    fn answer(&mut self, request: &Request) -> i64 {
        match request.operation {
            LOOKUP => self.entries.get_mut(&request.key).map_or(0, |value| {
                *value += 1;
                *value as i64
            }),
            UPDATE => self.update(request),
            _ if self.is_array => EINVAL,
            _ => self.entries.remove(&request.key).map_or(ENOENT, |_| 0),
        }
    }

    fn update(&mut self, Request { key, value, flags, .. }: &Request) -> i64 {
        match (self.entries.contains_key(key), *flags) {
            (_, 3..) => EINVAL,
            (true, NO_EXIST) => EEXIST,
            (false, EXIST) if !self.is_array => ENOENT,
            (false, _) if self.entries.len() == ENTRIES => E2BIG,
            _ => {
                self.entries.insert(key.clone(), *value);
                0
            }
        }
    }
}

/// More keys than fit. Those of a hash map differ in one byte, which may be any.
fn keys(is_array: bool, size: usize) -> Vec<Vec<u8>> {
    if is_array {
        return [0, 1, 4, 5, 1 << 29, u32::MAX].map(|index| index.to_le_bytes().into()).into();
    }
    let key = |number: usize| {
        let mut key = vec![0xa5; size];
        key[number * (size - 1) / 11] = number as u8;
        key
    };
    (0..12).map(key).collect()
}

fn requests(keys: &[Vec<u8>]) -> Vec<Request> {
    let mut random = fastrand::Rng::with_seed(1);
    let request = |_| Request {
        operation: random.choice([LOOKUP, LOOKUP, UPDATE, UPDATE, UPDATE, DELETE]).unwrap(),
        flags: random.u64(..4),
        value: random.u64(..1 << 62),
        key: random.choice(keys).unwrap().clone(),
    };
    (0..500).map(request).collect()
}

/// The bytes after the key differ in each packet, and must not count.
fn encode(request: &Request) -> Vec<u8> {
    let header = packet(&[request.operation, request.flags, request.value, 0]);
    [&header[..32], &request.key, &request.value.to_le_bytes()].concat()
}

fn check(kind: &str, key_size: usize, in_packet: bool) {
    let is_array = kind.ends_with("ARRAY");
    let source = SERVER.replace("KIND", kind);
    let key = if is_array { "-DKEY=__u32" } else { "-DKEY=struct key" };
    let numbers = [("KEY_SIZE", key_size), ("ENTRIES", ENTRIES), ("IN_PACKET", in_packet.into())];
    let [a, b, c] = numbers.map(|(name, number)| format!("-D{name}={number}"));
    let Some(object) = compile_with(&source, &[key, &a, &b, &c]) else { return };

    let requests = requests(&keys(is_array, key_size));
    let outcomes = run_everywhere(&object, &requests.iter().map(encode).collect::<Vec<_>>());
    let mut model = Model::new(is_array);
    let expected: Vec<_> = requests.iter().map(|request| model.answer(request)).collect();
    let results: Vec<_> = column(&outcomes, 3).into_iter().map(|result| result as i64).collect();
    assert_eq!(results, expected, "{kind} with {key_size}-byte keys");
    assert!([E2BIG, EEXIST, EINVAL].iter().all(|error| expected.contains(error)));
}

#[test]
fn arrays() {
    check("ARRAY", 4, false);
    check("PERCPU_ARRAY", 4, false);
}

#[test]
fn hash_maps() {
    check("HASH", 8, false);
    check("PERCPU_HASH", 4, false);
}

#[test]
fn odd_key_sizes() {
    for size in [1, 3, 6, 13, 37, 100] {
        check("HASH", size, false);
    }
}

#[test]
fn keys_and_values_in_the_packet() {
    check("ARRAY", 4, true);
    check("HASH", 7, true);
    check("PERCPU_HASH", 16, true);
}

#[test]
fn odd_sized_values_do_not_touch_their_neighbours() {
    let source = r#"
        struct value { __u8 bytes[5]; };
        MAP(map, ARRAY, __u32, struct value, 3);
        SEC("xdp") int test(struct xdp_md *ctx) {
            PACKET(__u64, words, 5);
            __u32 written = words[0];
            bpf_map_update_elem(&map, &written, &words[1], BPF_ANY);
        #pragma unroll
            for (int i = 0; i < 3; i++) {
                __u32 key = i;
                struct value *value = bpf_map_lookup_elem(&map, &key);
                if (value)
                    *(struct value *)&words[2 + i] = *value;
            }
            return XDP_PASS;
        }"#;
    let Some(object) = compile(source) else { return };
    let outcomes = run_everywhere(&object, &[packet(&[1, u64::MAX]), packet(&[0, 7])]);
    assert_eq!(words(outcomes[1].data())[2..5], [7, 0xff_ffff_ffff, 0]);
}

#[test]
fn a_map_chosen_at_run_time_and_a_key_in_a_map_value() {
    let source = r#"
        MAP(even, HASH, __u64, __u64, 4);
        MAP(odd, HASH, __u64, __u64, 4);
        __u64 key, one = 1;
        SEC("xdp") int test(struct xdp_md *ctx) {
            PACKET(__u64, words, 1);
            void *map = words[0] & 1 ? (void *)&odd : (void *)&even;
            key = words[0] / 2;
            __u64 *count = bpf_map_lookup_elem(map, &key);
            words[0] = count ? ++*count : 1 + bpf_map_update_elem(map, &key, &one, BPF_NOEXIST);
            return XDP_PASS;
        }"#;
    let Some(object) = compile(source) else { return };
    let packets = [0, 0, 1, 2, 0, 1].map(|number| packet(&[number]));
    assert_eq!(column(&run_everywhere(&object, &packets), 0), [1, 2, 1, 1, 3, 2]);
}
