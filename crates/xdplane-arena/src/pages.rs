//! Prefetching and huge pages. Both affect only speed.

use std::ops::Range;
use std::sync::LazyLock;

use crate::{Addr, Arena};

/// The size of a huge page where ordinary ones have 4 KiB.
pub(crate) const HUGE_PAGE: u32 = 2 << 20;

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

/// As [`prefetch`], and takes the line away from other processors' caches.
#[inline(always)]
pub fn prefetch_to_write<T>(address: *const T) {
    macro_rules! hint {
        ($instruction:literal) => {
            // SAFETY: the instruction never faults, and changes nothing.
            unsafe {
                std::arch::asm!($instruction, in(reg) address, options(nostack, readonly, preserves_flags))
            }
        };
    }
    cfg_select! {
        target_arch = "x86_64" => { hint!("prefetchw [{}]") }
        target_arch = "aarch64" => { hint!("prfm pstl1keep, [{}]") }
        _ => { let _ = address; }
    }
}

impl Arena {
    /// See [`prefetch_to_write`].
    #[inline]
    pub fn prefetch_to_write(&self, addr: Addr) {
        prefetch_to_write(self.at(addr));
    }

    /// See [`prefetch`].
    #[inline]
    pub fn prefetch(&self, addr: Addr) {
        prefetch(self.at(addr));
    }
}

/// Whether this many bytes in use are worth a huge page.
pub fn is_worth_huge_pages(bytes: u64) -> bool {
    bytes >= u64::from(HUGE_PAGE / 4)
}

/// Moves `all`, of which `touched` are in use, to huge pages, unless the system has them off.
pub(crate) fn use_huge_pages(all: Range<*mut u8>, touched: impl Iterator<Item = Range<*mut u8>>) {
    // Collapsing would override the administrator's choice.
    static ARE_ON: LazyLock<bool> = LazyLock::new(|| {
        let setting = std::fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled");
        setting.is_ok_and(|setting| !setting.contains("[never]"))
    });
    if !*ARE_ON {
        return;
    }
    advise(all.clone(), Pages::Huge);
    let page = HUGE_PAGE as usize;
    // A longer part has been here before, and has grown on huge pages since.
    for part in touched.filter(|part| part.end.addr() - part.start.addr() < 2 * page) {
        let start = part.start.map_addr(|start| start / page * page);
        let end = part.end.map_addr(|end| end.next_multiple_of(page));
        advise(start.max(all.start)..end.min(all.end), Pages::HugeAtOnce);
    }
}

pub(crate) enum Pages {
    /// Even where the system would give a huge page for the first byte.
    Small,
    Huge,
    /// From Linux 6.1 on. An older one leaves touched pages to its background thread.
    HugeAtOnce,
}

/// `range` starts a page of an anonymous mapping of ours.
#[cfg(target_os = "linux")]
pub(crate) fn advise(Range { start, end }: Range<*mut u8>, pages: Pages) {
    const COLLAPSE: libc::c_int = 25;
    let advice = match pages {
        Pages::Small => libc::MADV_NOHUGEPAGE,
        Pages::Huge => libc::MADV_HUGEPAGE,
        Pages::HugeAtOnce => COLLAPSE,
    };
    // SAFETY: none of these changes what the memory holds. A refusal only costs speed.
    unsafe { libc::madvise(start.cast(), end.addr().saturating_sub(start.addr()), advice) };
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn advise(_: Range<*mut u8>, _: Pages) {}
