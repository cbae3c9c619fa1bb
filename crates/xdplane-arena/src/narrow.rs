//! Atomic loads and stores of 1, 2 or 4 bytes within an atomic word.
//!
//! Rust leaves a race between atomics of different sizes undefined, and programs may access a value
//! at any size. So to Rust every access is one of the whole word: a narrow load is a word's load
//! and a shift, and a narrow store is a read-modify-write that keeps the other bytes. On x86-64 and
//! aarch64 one narrow instruction has that effect, and inline assembly stands in for the slow form.
//!
//! Each function takes the offset of the part in its word, and rounds that down to the part's size.

use std::sync::atomic::Ordering::{self, Relaxed};

use crate::sync::AtomicU64;

/// Atomically changes `size` bytes of a word, and returns their old value.
#[inline]
pub(crate) fn update(
    word: &AtomicU64,
    offset: u32,
    size: u32,
    order: Ordering,
    change: impl Fn(u64) -> u64,
) -> u64 {
    let (shift, mask) = (8 * (offset & (8 - size)), u64::MAX >> (64 - 8 * size));
    let mut seen = word.load(Relaxed);
    loop {
        let old = seen >> shift & mask;
        let new = seen & !(mask << shift) | (change(old) & mask) << shift;
        match word.compare_exchange(seen, new, order, Relaxed) {
            Ok(_) => return old,
            Err(now) => seen = now,
        }
    }
}

#[cfg(all(not(loom), any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(crate) use native::{load, store};
#[cfg(not(all(not(loom), any(target_arch = "x86_64", target_arch = "aarch64"))))]
pub(crate) use portable::{load, store};

#[cfg(any(test, not(all(not(loom), any(target_arch = "x86_64", target_arch = "aarch64")))))]
mod portable {
    use super::*;

    #[inline]
    pub(crate) fn load<const SIZE: u32>(word: &AtomicU64, offset: u32) -> u64 {
        word.load(Relaxed) >> (8 * (offset & (8 - SIZE))) & u64::MAX >> (64 - 8 * SIZE)
    }

    #[inline]
    pub(crate) fn store<const SIZE: u32>(word: &AtomicU64, offset: u32, number: u64) {
        update(word, offset, SIZE, Relaxed, |_| number);
    }
}

#[cfg(all(not(loom), any(target_arch = "x86_64", target_arch = "aarch64")))]
mod native {
    use super::AtomicU64;

    /// One instruction, as it is written for x86-64 and for aarch64.
    macro_rules! instruction {
        ($x86:literal, $arm:literal, $($operands:tt)*) => {
            cfg_select! {
                target_arch = "x86_64" => { std::arch::asm!($x86, $($operands)*) }
                _ => { std::arch::asm!($arm, $($operands)*) }
            }
        };
    }

    #[inline(always)]
    pub(crate) fn load<const SIZE: u32>(word: &AtomicU64, offset: u32) -> u64 {
        let at = word.as_ptr().wrapping_byte_add((offset & (8 - SIZE)) as usize);
        let number;
        macro_rules! load {
            ($x86:literal, $arm:literal) => {
                instruction!($x86, $arm, lateout(reg) number, in(reg) at, options(readonly, nostack, preserves_flags))
            };
        }
        // SAFETY: the part is aligned and inside the word, and this acts as `portable::load`.
        unsafe {
            match SIZE {
                1 => load!("movzx {:e}, byte ptr [{}]", "ldrb {:w}, [{}]"),
                2 => load!("movzx {:e}, word ptr [{}]", "ldrh {:w}, [{}]"),
                _ => load!("mov {:e}, dword ptr [{}]", "ldr {:w}, [{}]"),
            }
        }
        number
    }

    #[inline(always)]
    pub(crate) fn store<const SIZE: u32>(word: &AtomicU64, offset: u32, number: u64) {
        let at = word.as_ptr().wrapping_byte_add((offset & (8 - SIZE)) as usize);
        macro_rules! store {
            ($x86:literal, $arm:literal) => {
                instruction!($x86, $arm, in(reg) number, in(reg) at, options(nostack, preserves_flags))
            };
        }
        // SAFETY: the part is aligned and inside the word, and this acts as `portable::store`.
        unsafe {
            match SIZE {
                1 => store!("mov byte ptr [{1}], {0:l}", "strb {:w}, [{}]"),
                2 => store!("mov word ptr [{1}], {0:x}", "strh {:w}, [{}]"),
                _ => store!("mov dword ptr [{1}], {0:e}", "str {:w}, [{}]"),
            }
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    fn agree<const SIZE: u32>() {
        for offset in 0..16 {
            let [ours, plain] = [(); 2].map(|()| AtomicU64::new(0x8887_8685_8483_8281));
            assert_eq!(load::<SIZE>(&ours, offset), portable::load::<SIZE>(&plain, offset));
            store::<SIZE>(&ours, offset, 0xf8f7_f6f5_f4f3_f2f1);
            portable::store::<SIZE>(&plain, offset, 0xf8f7_f6f5_f4f3_f2f1);
            assert_eq!(ours.into_inner(), plain.into_inner(), "{SIZE} bytes at {offset}");
        }
    }

    #[test]
    fn the_instructions_do_what_the_portable_code_does() {
        agree::<1>();
        agree::<2>();
        agree::<4>();
    }
}
