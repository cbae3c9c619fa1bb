//! ELF and BTF to plain data, for xdplane.
