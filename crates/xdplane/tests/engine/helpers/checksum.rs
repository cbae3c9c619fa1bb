//! `bpf_csum_diff`.

use super::Probe;

/// Takes away the first `from` bytes of `a`, and adds the first `to` bytes of `b` to `c`.
fn difference(from: usize, to: usize) -> Option<Probe> {
    let body = format!("return bpf_csum_diff((void *)&a, {from}, (void *)&b, {to}, c);");
    Probe::new("", &body)
}

#[test]
fn words_are_added_and_taken_away() {
    let Some(probe) = difference(4, 8) else { return };
    probe.check(&[
        ([1, 0x0004_0003_0002_0001, 0], 9),
        ([0, 0xffff_0002, 0x10], 0x12),
        ([5, 3, 0], 0xfffd),
        ([0, 1, 0x1234_0000], 0x1235),
    ]);
}

#[test]
fn which_zero_comes_out() {
    const ONES: i64 = 0xffff_ffff;
    let inputs = [[0, 0, 0], [ONES, ONES, 0], [0, 0, ONES], [ONES, 0, 0], [7, 7, 0]];
    let expected = [
        ((0, 0), [0, 0, 0xffff, 0, 0]),
        ((0, 4), [0, 0xffff, 0xffff, 0, 7]),
        ((4, 0), [0, 0, 0xffff, 0, 0xfff8]),
        ((4, 4), [0xffff, 0xffff, 0xffff, 0, 0xffff]),
    ];
    for ((from, to), results) in expected {
        let Some(probe) = difference(from, to) else { return };
        probe.check(&inputs.into_iter().zip(results).collect::<Vec<_>>());
    }
}

#[test]
fn odd_lengths_are_padded_with_zeroes() {
    for ((from, to), sum) in [((0, 1), 0x01), ((0, 3), 0x0204), ((1, 7), 0x0c0f), ((3, 2), 0xfffc)]
    {
        let Some(probe) = difference(from, to) else { return };
        probe.check(&[([0x0807_0605_0403_0201, 0x0807_0605_0403_0201, 0], sum)]);
    }
}

#[test]
fn a_whole_packet_at_an_odd_address() {
    let body = "if (DATA + 1001 > DATA_END) return -1;
        return bpf_csum_diff(0, 0, DATA + 25, 976, 0);";
    let Some(probe) = Probe::new("", body) else { return };
    let frame = super::input(&[], 1001);
    let pairs = frame[25..].as_chunks().0.iter().map(|&pair| i64::from(u16::from_le_bytes(pair)));
    probe.check_sized(1001, &[([], pairs.sum::<i64>() % 0xffff)]);
}
