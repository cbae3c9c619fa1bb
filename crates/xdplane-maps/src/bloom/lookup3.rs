//! Bob Jenkins' public-domain hash lookup3, in its little-endian form.

const BLOCK: usize = 12;

#[inline]
pub(super) fn hash(bytes: &[u8], seed: u32) -> u32 {
    let mut state = [0xdead_beef_u32.wrapping_add(bytes.len() as u32).wrapping_add(seed); 3];
    let Some(before_last) = bytes.len().checked_sub(1) else { return state[2] };
    let (blocks, last) = bytes.split_at(before_last / BLOCK * BLOCK);
    for block in blocks.as_chunks::<BLOCK>().0 {
        absorb(&mut state, block);
        mix(&mut state);
    }
    absorb(&mut state, last);
    finish(state)
}

#[inline]
fn absorb(state: &mut [u32; 3], bytes: &[u8]) {
    for (word, bytes) in state.iter_mut().zip(bytes.chunks(4)) {
        let short = || bytes.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte));
        *word =
            word.wrapping_add(bytes.first_chunk().map_or_else(short, |&it| u32::from_le_bytes(it)));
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
        assert_eq!(hash(b"", 0), 0xdead_beef);
        assert_eq!(hash(b"Four score and seven years ago", 0), 0x1777_0551);
        assert_eq!(hash(b"Four score and seven years ago", 1), 0xcd62_8161);
    }
}
