//! The memory that xdplane's programs can address.
