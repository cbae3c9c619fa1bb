//! Any bytes as the `bpf(2)` calls and netlink requests of a command under `xdplane exec`.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    std::hint::black_box(xdplane_exec::fuzz::calls(bytes));
});
