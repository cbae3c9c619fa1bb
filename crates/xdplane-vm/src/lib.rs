//! The eBPF analysis, interpreter and JIT of xdplane.
