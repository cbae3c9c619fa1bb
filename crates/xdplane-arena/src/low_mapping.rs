//! Anonymous memory below 2 GiB, where the system has room there.
//!
//! On x86-64 such an address fits in an instruction's displacement, so generated code indexes a table
//! there with one instruction and no register.

use crate::Error;

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub(crate) use low::LowMapping;

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod low {
    use super::Error;

    /// Linux has 1 GiB to give, and a lookup in a larger table waits for memory anyway.
    const LARGEST: usize = 64 << 20;

    #[derive(Debug)]
    pub(crate) struct LowMapping {
        start: usize,
        len: usize,
    }

    impl LowMapping {
        pub(crate) fn new(bytes: u64) -> Result<Self, Error> {
            let len = bytes.max(1) as usize;
            let map = |place| {
                let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | place;
                let access = libc::PROT_READ | libc::PROT_WRITE;
                // SAFETY: the system chooses an address that nothing uses.
                let start = unsafe { libc::mmap(std::ptr::null_mut(), len, access, flags, -1, 0) };
                (start != libc::MAP_FAILED).then(|| Self { start: start.expose_provenance(), len })
            };
            let low = if len <= LARGEST { map(libc::MAP_32BIT) } else { None };
            low.or_else(|| map(0))
                .ok_or_else(|| Error::Reserve { bytes, cause: std::io::Error::last_os_error() })
        }

        #[inline]
        pub(crate) fn start(&self) -> *mut u8 {
            std::ptr::with_exposed_provenance_mut(self.start)
        }

        pub(crate) fn len(&self) -> usize {
            self.len
        }
    }

    impl Drop for LowMapping {
        fn drop(&mut self) {
            // SAFETY: the mapping is this value's own, and nothing borrows it any more.
            unsafe { libc::munmap(self.start().cast(), self.len) };
        }
    }
}

/// Elsewhere any address is as good as another.
#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
#[derive(Debug)]
pub(crate) struct LowMapping(memmap2::MmapRaw);

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
impl LowMapping {
    pub(crate) fn new(bytes: u64) -> Result<Self, Error> {
        crate::reserve(bytes).map(Self)
    }

    #[inline]
    pub(crate) fn start(&self) -> *mut u8 {
        self.0.as_mut_ptr()
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_go_elsewhere_once_the_low_addresses_are_taken() {
        let all: Vec<_> = (0..40).map(|_| LowMapping::new(60 << 20).unwrap()).collect();
        let mut starts: Vec<_> = all.iter().map(|mapping| mapping.start().addr()).collect();
        starts.sort_unstable();
        assert!(starts.is_sorted_by(|low, high| high - low >= 60 << 20));
        assert!(starts[39] > i32::MAX as usize);
    }
}
