//! Bob Jenkins' public-domain hash lookup3, in its little-endian form.

pub(super) const BLOCK: usize = 12;

/// The hash of `len` bytes, which are padded with zeroes to whole blocks.
#[inline]
pub(super) fn hash(padded: &[u8], len: usize, seed: u32) -> u32 {
    let mut state = [0xdead_beef_u32.wrapping_add(len as u32).wrapping_add(seed); 3];
    let Some((last, blocks)) = padded.as_chunks().0.split_last() else { return state[2] };
    for block in blocks {
        absorb(&mut state, block);
        mix(&mut state);
    }
    absorb(&mut state, last);
    finish(state)
}

#[inline]
fn absorb(state: &mut [u32; 3], block: &[u8; BLOCK]) {
    for (word, &bytes) in state.iter_mut().zip(block.as_chunks().0) {
        *word = word.wrapping_add(u32::from_le_bytes(bytes));
    }
}

/// Each round changes one word by the one before it, and the next round moves on a word.
#[inline]
fn mix(state: &mut [u32; 3]) {
    for rotation in [4, 6, 8, 16, 19, 4] {
        let [word, after, before] = *state;
        let word = word.wrapping_sub(before) ^ before.rotate_left(rotation);
        *state = [after, before.wrapping_add(after), word];
    }
}

#[inline]
fn finish([mut after, mut before, mut word]: [u32; 3]) -> u32 {
    for rotation in [14, 11, 25, 16, 4, 14, 24] {
        let changed = (word ^ before).wrapping_sub(before.rotate_left(rotation));
        [word, after, before] = [after, before, changed];
    }
    before
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_published_vectors_hold() {
        assert_eq!(hash(b"", 0, 0), 0xdead_beef);
        let padded = b"Four score and seven years ago\0\0\0\0\0\0";
        assert_eq!(hash(padded, 30, 0), 0x1777_0551);
        assert_eq!(hash(padded, 30, 1), 0xcd62_8161);
    }
}
