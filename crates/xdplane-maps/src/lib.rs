//! eBPF map types for xdplane.
