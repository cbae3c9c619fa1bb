//! Seeded random sequences of calls on dynptrs, in C, with packets that supply their arguments.
//!
//! A program leaves the result of each step in the global `results`. An XDP program also mixes those
//! into the start of its packet.

use fastrand::Rng;

const STEPS: usize = 20;
/// How many 16-bit arguments a packet has, after its first 64 bytes.
const ARGUMENTS: usize = 32;

/// What a program may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manner {
    /// Only what Linux accepts. Some kernels refuse `bpf_dynptr_slice_rdwr`, so it is left out.
    Verifiable,
    /// It also writes to slices, and now and then uses one wrongly.
    Reckless,
}

/// The source of a program named `test`, in one of the sections `xdp`, `xdp.frags`, `tc` and
/// `cgroup_skb/ingress`.
pub fn source(seed: u64, section: &str, manner: Manner) -> String {
    let mut writer = Writer { rng: Rng::with_seed(seed), section, manner };
    let steps: String =
        (0..STEPS).map(|step| format!("results[{step}] = ({{ {}; }});\n", writer.step())).collect();
    let (context, kind, finish) = match section.starts_with("xdp") {
        true => ("xdp_md", "xdp", "mix_in(ctx); return XDP_PASS"),
        false => ("__sk_buff", "skb", "return 1"),
    };
    let kfuncs = crate::KFUNCS;
    format!(
        r#"{kfuncs}
        char LICENSE[] SEC("license") = "GPL";
        struct {{ __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 1 << 18); }} ring SEC(".maps");
        __u8 memory[600];
        __u16 given[{ARGUMENTS}];
        long results[{STEPS}], start[{STEPS}];

        static __always_inline void mix_in(void *ctx) {{
            bpf_xdp_load_bytes(ctx, 0, start, sizeof(start));
            for (int i = 0; i < {STEPS}; i++)
                start[i] ^= results[i];
            bpf_xdp_store_bytes(ctx, 0, start, sizeof(start));
        }}

        SEC("{section}") int test(struct {context} *ctx) {{
            dynptr packet, local, record, twin;
            __u64 buffer[8] = {{}};
            __u8 *p;
            bpf_{kind}_load_bytes(ctx, 64, given, sizeof(given));
            bpf_dynptr_from_{kind}(ctx, 0, &packet);
            bpf_dynptr_from_mem(memory, sizeof(memory), given[0] == 1, &local);
            bpf_ringbuf_reserve_dynptr(&ring, 400, given[1] == 1, &record);
            bpf_dynptr_from_{kind}(ctx, given[2] == 1, &twin);
            {steps}
            bpf_ringbuf_submit_dynptr(&record, 0);
            {finish};
        }}"#
    )
}

/// IPv4 packets, of which some are long enough for fragments if `longest` allows.
pub fn packets(seed: u64, longest: usize) -> Vec<Vec<u8>> {
    let rng = &mut Rng::with_seed(!seed);
    let mut packet = |len: usize| {
        let mut bytes: Vec<_> = (0..len).map(|_| rng.u8(..)).collect();
        let [high, low] = (len as u16 - 14).to_be_bytes();
        bytes[12..24].copy_from_slice(&[8, 0, 0x45, 0, high, low, 0, 0, 0, 0, 64, 17]);
        for argument in bytes[64..][..2 * ARGUMENTS].chunks_mut(2) {
            // The ends of the buffers, and of the dynptrs.
            let edge = [0, 0, 0, 0, 64, 400, 600, 3520, 3520, 7616, len][rng.usize(..11)];
            argument.copy_from_slice(&((edge + rng.usize(..48)).abs_diff(24) as u16).to_le_bytes());
        }
        bytes
    };
    [400, 700, 1500, 3521, 3600, 8000]
        .repeat(5)
        .into_iter()
        .map(|len| packet(longest.min(len)))
        .collect()
}

struct Writer<'a> {
    rng: Rng,
    section: &'a str,
    manner: Manner,
}

impl Writer<'_> {
    fn pick<const COUNT: usize>(&mut self, choices: [&'static str; COUNT]) -> &'static str {
        choices[self.rng.usize(..COUNT)]
    }

    fn dynptr(&mut self) -> &'static str {
        self.pick(["&packet", "&packet", "&packet", "&twin", "&local", "&record"])
    }

    fn number(&mut self) -> String {
        match self.rng.u8(..12) {
            0 | 1 => self.rng.u8(..40).to_string(),
            2 => self.pick(["0", "70000", "0xffffffff"]).into(),
            _ => format!("given[{}]", self.rng.usize(..ARGUMENTS)),
        }
    }

    /// A pointer and a length.
    fn bytes(&mut self) -> (&'static str, String) {
        let len = match self.rng.bool() {
            true => self.rng.u8(1..=64).to_string(),
            false => format!("given[{}] & 63", self.rng.usize(..ARGUMENTS)),
        };
        (self.pick(["buffer", "buffer", "memory + 5"]), len)
    }

    fn step(&mut self) -> String {
        const SUM: &str = "(buffer[0] + buffer[1] + buffer[3] + buffer[7] + memory[9] << 16)";
        let (one, other, a, b) = (self.dynptr(), self.dynptr(), self.number(), self.number());
        let ((bytes, len), flags) = (self.bytes(), self.pick(["0", "0", "0", "0", "0", "1", "4"]));
        match self.rng.u8(..20) {
            0..3 => {
                format!("long r = bpf_dynptr_read({bytes}, {len}, {one}, {a}, {flags}); r + {SUM}")
            }
            3..5 => format!("bpf_dynptr_write({one}, {a}, {bytes}, {len}, {flags})"),
            5..12 => self.slice(one, &a),
            12 => format!("bpf_dynptr_adjust({one}, {a} & 31, {b})"),
            13 => format!("bpf_dynptr_clone({}, &twin)", self.pick(["&packet", "&local"])),
            14 => format!(
                "bpf_dynptr_size({one}) * 4 + bpf_dynptr_is_null({one}) * 2 + bpf_dynptr_is_rdonly({one})"
            ),
            15 | 16 => {
                format!("bpf_dynptr_copy({one}, {a}, {other}, {b}, {} % 700)", self.number())
            }
            17 => format!("bpf_dynptr_memset({one}, {a}, {b} % 700, {})", self.rng.u8(..)),
            _ => self.resize(&a),
        }
    }

    fn resize(&mut self, by: &str) -> String {
        match (self.section, self.rng.u8(..3)) {
            ("xdp" | "xdp.frags", 0) => format!("bpf_xdp_adjust_head(ctx, (int)({by} & 31) - 16)"),
            ("xdp" | "xdp.frags", 1) => format!("bpf_xdp_adjust_tail(ctx, (int)({by} & 63) - 40)"),
            ("xdp" | "xdp.frags", _) => format!(
                "long r = bpf_xdp_pull_data(ctx, {by}), end = *(volatile __u32 *)&ctx->data_end; \
                 r + (end - *(volatile __u32 *)&ctx->data << 16)"
            ),
            ("tc", _) => format!("bpf_skb_change_tail(ctx, 300 + ({by} & 511), 0)"),
            _ => "ctx->len".into(),
        }
    }

    fn slice(&mut self, dynptr: &str, offset: &str) -> String {
        let (size, is_reckless) = (self.rng.u8(1..=64), self.manner == Manner::Reckless);
        let buffer = self.pick(["buffer", "buffer", "buffer", "0", "memory + 100"]);
        let (call, is_writable) = match self.rng.u8(..6) {
            0 if matches!(dynptr, "&local" | "&record") => {
                (format!("data({dynptr}, {offset}, {size})"), true)
            }
            1 | 2 if is_reckless => {
                (format!("slice_rdwr({dynptr}, {offset}, {buffer}, {size})"), true)
            }
            _ => (format!("slice({dynptr}, {offset}, {buffer}, {size})"), false),
        };
        let (last, index) = (size - 1, format!("given[3] & {}", (1u32 << size.ilog2()) - 1));
        let extra = match self.rng.u8(..) {
            0..12 if is_reckless => format!("p[given[4] % {}] = 7", size + 2),
            12..24 if is_reckless => format!("start[0] = p[given[4] % {}]", size + 2),
            24..36 if is_reckless => {
                format!("if (given[5] % 4 == 0) {{ {}; }}", self.resize("given[6]"))
            }
            36..72 if is_reckless => format!("bpf_dynptr_write(&local, 9, p, {size}, 0)"),
            128.. if is_writable => format!("p[{}] += p[0]", self.rng.u8(..size)),
            _ => String::new(),
        };
        format!(
            "long r = -1; p = bpf_dynptr_{call}; \
             if (p) {{ {extra}; r = p[0] + p[{last}] * 256 + p[{index}] * 65536 + (buffer[0] << 24); }} r"
        )
    }
}
