//! A replay gives frames of every length the verdicts that they get on a live interface.

use xdplane::replay::Replay;

use super::*;

/// The verdict depends on the frame's length, on a byte near its end, and on its room to grow.
const SOURCE: &str = r#"SEC("SECTION") int judge(struct xdp_md *ctx) {
    PACKET(__u8, bytes, 34);
    __u32 len = bpf_xdp_get_buff_len(ctx);
    __u8 last = 0;
    if ((bytes[16] << 8 | bytes[17]) + 14 != len)
        return XDP_ABORTED;
    if (WHOLE && DATA_END - DATA != len)
        return XDP_ABORTED;
    if (bpf_xdp_load_bytes(ctx, len - 15, &last, 1) || WHOLE && bpf_xdp_adjust_tail(ctx, 16))
        return XDP_ABORTED;
    return last & 1 ? XDP_DROP : XDP_PASS;
}"#;

/// Up to veth's greatest MTU and an Ethernet header.
const LENGTHS: [usize; 14] =
    [60, 61, 1514, 3400, 3521, 4096, 7000, 9000, 9015, 16_384, 32_768, 40_001, 65_535, 65_549];

#[test]
fn frames_up_to_the_largest_that_veth_carries_get_their_live_verdicts() {
    on(quiet().mtu(65_535), |net| {
        let frames = LENGTHS.map(|len| Udp::default().carrying(&vec![len as u8; len - 42]));
        for (section, whole, mode) in
            [("xdp", "1", Mode::Generic), ("xdp.frags", "0", Mode::Native)]
        {
            let source = SOURCE.replace("SECTION", section).replace("WHOLE", whole);
            let Some(builder) = program(&source) else { return };
            let engine = attachable(builder.clone());
            let attachment = Attachment::new(&engine, ["v0"], Some(mode)).unwrap();
            let mut before = attachment.counters().unwrap();
            let live = frames.each_ref().map(|frame| {
                net.peer.sender("p0").send(frame);
                let now = after(before.packets() + 1, || attachment.counters());
                let mut all = [Verdict::Aborted, Verdict::Drop, Verdict::Pass].into_iter();
                let verdict = all.find(|&it| now.verdict(it) > before.verdict(it));
                before = now;
                verdict
            });
            let expected = LENGTHS.map(|len| [Verdict::Pass, Verdict::Drop][len % 2]);
            assert_eq!(live, expected.map(Some), "{section}");

            for mut engine in crate::common::engines(&builder) {
                let mut replayed = Vec::new();
                let replay =
                    Replay::new(crate::common::kernel::input(&frames)).on_packet(|packet| {
                        replayed.push(packet.verdict());
                        Ok(())
                    });
                replay.run(&mut engine).unwrap();
                assert_eq!(replayed, live, "{section}");
            }
        }
    });
}
