//! Resizing, metadata, and frames of several buffers.

use xdplane::{Backend, Outcome};

use super::{EACCES, EFAULT, EINVAL, Probe, assert_results, input};
use crate::common::{BACKENDS, column, kernel, run_on_both};

fn lengths(outcomes: &[Outcome]) -> Vec<usize> {
    outcomes.iter().map(|outcome| outcome.data().len()).collect()
}

#[test]
fn the_tail_grows_with_zeroes_and_shrinks_to_a_header() {
    let Some(probe) = Probe::new("", "return bpf_xdp_adjust_tail(ctx, a);") else { return };
    let far = [i32::MAX, i32::MIN].map(|by| ([by.into()], EINVAL));
    let near = [([10], 0), ([3460], 0), ([3461], EINVAL), ([-46], 0), ([-47], EINVAL), ([0], 0)];
    let outcomes = probe.check_sized(60, &[&near[..], &far].concat());
    assert_eq!(lengths(&outcomes), [70, 3520, 60, 14, 60, 60, 60, 60]);
    assert_eq!(outcomes[0].data()[59..], [60, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]);
}

#[test]
fn bytes_that_were_cut_off_do_not_come_back() {
    let body = "return bpf_xdp_adjust_tail(ctx, -a) | bpf_xdp_adjust_tail(ctx, a);";
    let Some(probe) = Probe::new("", body) else { return };
    assert_eq!(probe.check(&[([4], 0)])[0].data()[59..], [60, 0, 0, 0, 0]);
}

#[test]
fn the_head_moves_within_the_headroom() {
    let Some(probe) = Probe::new("", "return bpf_xdp_adjust_head(ctx, a);") else { return };
    let near = [([-20], 0), ([-216], 0), ([-217], EINVAL), ([50], 0), ([51], EINVAL)];
    let far = [i32::MAX, i32::MIN].map(|by| ([by.into()], EINVAL));
    let outcomes = probe.check(&[&near[..], &far].concat());
    assert_eq!(lengths(&outcomes), [84, 280, 64, 14, 64, 64, 64]);
    assert_eq!(outcomes[0].data()[20..], input(&[-20], 64));
    assert_eq!(outcomes[1].data()[8..216], [0; 208], "no earlier packet shows in the headroom");
}

#[test]
fn metadata_comes_in_words_and_takes_headroom() {
    let body = "return bpf_xdp_adjust_head(ctx, b) ?: bpf_xdp_adjust_meta(ctx, a)
        ?: bpf_xdp_adjust_head(ctx, c) ?: ctx->data - ctx->data_meta;";
    let Some(probe) = Probe::new("", body) else { return };
    probe.check_without_linux(&[
        ([0, 0, 0], 0),
        ([-4, 0, 0], 4),
        ([-216, 0, 0], 216),
        ([-220, 0, 0], EINVAL),
        ([-3, 0, 0], EACCES),
        ([4, 0, 0], EINVAL),
        ([-252, 40, 0], 252),
        ([-256, 40, 0], EACCES),
        ([-8, 0, -208], 8),
        ([-8, 0, -209], EINVAL),
    ]);
}

#[test]
fn metadata_follows_the_head() {
    let body = "bpf_xdp_adjust_meta(ctx, -4);
        __u32 *mark = (void *)(long)ctx->data_meta;
        if ((void *)(mark + 1) > DATA) return -1;
        *mark = 0xfeed;
        bpf_xdp_adjust_head(ctx, a);
        mark = (void *)(long)ctx->data_meta;
        return (void *)(mark + 1) > DATA ? -2 : *mark;";
    let Some(probe) = Probe::new("", body) else { return };
    let outcomes = probe.check_without_linux(&[0, -2, -30, 14].map(|by| ([by], 0xfeed)));
    assert_eq!(lengths(&outcomes), [64, 66, 94, 50]);
}

/// Some kernels refuse the helper, so this runs on the stock ones.
#[test]
#[ignore = "scripts/test-kernels runs it"]
fn metadata_is_as_in_linux() {
    let body = "long result = bpf_xdp_adjust_head(ctx, b) * 100 + bpf_xdp_adjust_meta(ctx, a);
        __u32 *mark = (void *)(long)ctx->data_meta;
        if ((void *)(mark + 1) <= DATA) *mark = 0xfeed;
        result = result * 100 + bpf_xdp_adjust_head(ctx, c);
        result = result * 100 + bpf_xdp_adjust_meta(ctx, c & 4);
        long len = ctx->data - ctx->data_meta;
        asm volatile(\"\" : \"+r\"(len));
        return result * 1000 + len;";
    let Some((probe, ())) = Probe::new("", body).zip(kernel::available()) else { return };
    let is_long_allowed = xdplane_testkit::linux_is_at_least(6, 8);
    let long = [-36, -212, -216, -220, -252, -255, -256].into_iter().filter(|_| is_long_allowed);
    let mut packets = Vec::new();
    for by in (-33..=4).chain([i32::MIN, i32::MAX]).chain(long) {
        for before in [0, 1, 40, -184, -185, -216] {
            let after = [0, -4, 4, 7, 50, 51, -184, -185, -212, -213];
            packets.extend(after.map(|after| input(&[by.into(), before, after], 64)));
        }
    }
    for backend in BACKENDS {
        let mut engines = kernel::pair(&probe.builder().backend(backend));
        kernel::assert_same(&kernel::compare(&mut engines, &packets));
    }

    // The one difference, which docs/reference/helpers.md gives.
    let mut linux = probe.builder().backend(Backend::Kernel).build().unwrap();
    let result = column(&linux.run_batch(&[input(&[-36, 0, 0], 64)]).unwrap(), 0)[0] as i64;
    assert_eq!(result, if is_long_allowed { 36 } else { EACCES * 10_000_000 });
}

#[test]
fn a_long_frame_is_only_partly_linear() {
    let body = "return a ? DATA_END - DATA : bpf_xdp_get_buff_len(ctx);";
    let Some(probe) = Probe::for_fragments(body) else { return };
    for len in [3520, 3521, 9000, 73_152] {
        probe.check_sized(len, &[([0], len as i64), ([1], 3520)]);
    }
}

#[test]
fn an_offset_past_65535_is_refused_even_within_a_larger_packet() {
    let body = "long word = 0;
        return bpf_xdp_load_bytes(ctx, a, &word, 8) ?: bpf_xdp_store_bytes(ctx, b, &word, 8);";
    let Some(probe) = Probe::new("", body) else { return };
    let cases = [([0xffff, 0xffff], 0), ([0x10000, 100], EFAULT), ([100, 0x10000], EFAULT)];
    let packets = cases.map(|(arguments, _)| input(&arguments, 70_000));
    assert_results(&run_on_both(&probe.builder(), &packets), &cases);
}

#[test]
fn bytes_are_loaded_and_stored_across_fragments() {
    let body = "long word = 0;
        return bpf_xdp_load_bytes(ctx, a, &word, 8) ?: bpf_xdp_store_bytes(ctx, b, &word, 8) ?: word;";
    let Some(probe) = Probe::for_fragments(body) else { return };
    let frame = input(&[], 9000);
    let word = |at: usize| i64::from_le_bytes(frame[at..at + 8].try_into().unwrap());
    let outcomes = probe.check_sized(
        9000,
        &[
            ([3516, 7612], word(3516)),
            ([7612, 3516], word(7612)),
            ([8992, 100], word(8992)),
            ([8993, 100], EINVAL),
            ([100, 8993], EINVAL),
            ([0xffff, 0], EINVAL),
            ([0x10000, 0], EFAULT),
            ([100, -1], EFAULT),
        ],
    );
    assert_eq!(outcomes[0].data()[7612..7620], frame[3516..3524]);
}

#[test]
fn a_frame_in_fragments_grows_only_within_its_last() {
    let body = "return bpf_xdp_adjust_tail(ctx, a) ?: bpf_xdp_adjust_tail(ctx, b)
        ?: (DATA_END - DATA) * 100000 + bpf_xdp_get_buff_len(ctx);";
    let Some(probe) = Probe::for_fragments(body) else { return };
    let sizes = |linear: i64, all: i64| linear * 100_000 + all;
    probe.check_sized(
        9000,
        &[
            ([2712, 0], sizes(3520, 11_712)),
            ([2713, 0], EINVAL),
            ([-1384, 0], sizes(3520, 7616)),
            ([-1384, 1], EINVAL),
            ([-2000, 616], sizes(3520, 7616)),
            ([-5480, 0], sizes(3520, 3520)),
            ([-6000, 0], sizes(3000, 3000)),
            ([-6000, 520], sizes(3520, 3520)),
            ([-8986, 0], sizes(14, 14)),
            ([-8987, 0], EINVAL),
        ],
    );
}

#[test]
fn the_head_of_a_frame_in_fragments_stays_in_the_linear_part() {
    let body = "return bpf_xdp_adjust_head(ctx, a) ?: bpf_xdp_get_buff_len(ctx);";
    let Some(probe) = Probe::for_fragments(body) else { return };
    probe.check_sized(5000, &[([-20], 5020), ([3506], 1494), ([3507], EINVAL)]);
}
