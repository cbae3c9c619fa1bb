//! Bob Jenkins' public-domain hash lookup3, in its little-endian form.

const BLOCK: usize = 12;

pub(super) fn hash(bytes: &[u8], seed: u32) -> u32 {
    let mut state = [0xdead_beef_u32.wrapping_add(bytes.len() as u32).wrapping_add(seed); 3];
    let mut blocks = bytes.chunks(BLOCK);
    let Some(last) = blocks.next_back() else { return state[2] };
    for block in blocks {
        absorb(&mut state, block);
        mix(&mut state);
    }
    absorb(&mut state, last);
    finish(state)
}

#[inline]
fn absorb(state: &mut [u32; 3], bytes: &[u8]) {
    let mut block = [0; BLOCK];
    block[..bytes.len()].copy_from_slice(bytes);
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
        assert_eq!(hash(b"", 0), 0xdead_beef);
        assert_eq!(hash(b"Four score and seven years ago", 0), 0x1777_0551);
        assert_eq!(hash(b"Four score and seven years ago", 1), 0xcd62_8161);
    }
}
