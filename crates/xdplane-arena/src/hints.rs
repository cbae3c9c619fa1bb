//! Advice to the processor and the system, which changes speed and never a result.

use std::ops::Range;

use crate::{Addr, Arena};

/// The size of a huge page where ordinary ones have 4 KiB.
pub const HUGE_PAGE: u32 = 2 << 20;

/// Starts to bring the cache line at `address` in. Any address will do.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    cfg_select! {
        target_arch = "x86_64" => {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            // SAFETY: every x86-64 has the instruction, which never faults.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
        }
        target_arch = "aarch64" => {
            // SAFETY: the instruction never faults, and changes nothing.
            unsafe {
                std::arch::asm!(
                    "prfm pldl1keep, [{}]",
                    in(reg) address,
                    options(nostack, readonly, preserves_flags),
                );
            }
        }
        _ => { let _ = address; }
    }
}

impl Arena {
    /// See [`prefetch`].
    #[inline]
    pub fn prefetch(&self, addr: Addr) {
        prefetch(self.at(addr));
    }
}

/// Asks for huge pages within `range`, which starts a page of an anonymous mapping of ours.
#[cfg(target_os = "linux")]
pub(crate) fn use_huge_pages(range: Range<*mut u8>, touched: impl Iterator<Item = Range<*mut u8>>) {
    /// From Linux 6.1 on. An older one leaves the touched part to its background thread.
    const COLLAPSE: libc::c_int = 25;
    let advise = |Range { start, end }: Range<*mut u8>, advice| {
        // SAFETY: neither advice changes what the memory holds. A refusal only costs speed.
        unsafe { libc::madvise(start.cast(), end.addr().saturating_sub(start.addr()), advice) };
    };
    // Collapsing would override the administrator's choice.
    let setting = std::fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled");
    if !setting.is_ok_and(|setting| !setting.contains("[never]")) {
        return;
    }
    advise(range.clone(), libc::MADV_HUGEPAGE);
    let page = HUGE_PAGE as usize;
    for part in touched {
        let start = part.start.map_addr(|start| start / page * page);
        let end = part.end.map_addr(|end| end.next_multiple_of(page));
        advise(start.max(range.start)..end.min(range.end), COLLAPSE);
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn use_huge_pages(_: Range<*mut u8>, _: impl Iterator<Item = Range<*mut u8>>) {}
