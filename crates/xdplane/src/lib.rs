//! Run unmodified XDP programs in user space.
