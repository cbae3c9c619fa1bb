//! What holds for any packets, any chunking and any damage.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use xdplane_io::{CHUNK_LEN, MAX_FRAME_LEN, MIN_CHUNK_LEN, MIN_FRAME_LEN, Precision, flow_hash};

use crate::support::{FORMATS, Packet, read_in_pieces, seeded, write};
use crate::synthesis::{BIG, LITTLE, frame, gzip, pcap};

fn packets() -> impl Strategy<Value = Vec<Packet>> {
    let len =
        prop_oneof![6 => MIN_FRAME_LEN..200, 3 => 200..9000_usize, 1 => 9000..=MAX_FRAME_LEN / 6];
    let packet = (0..4_000_000_000_000_000_000_u64, len, prop_oneof![Just(0), 0..2000_u32]);
    vec(packet, 0..80).prop_map(|packets| {
        let numbered = packets.into_iter().zip(1..);
        let packets = numbered.map(|((timestamp, len, lost), number)| Packet {
            number,
            timestamp,
            data: frame(len),
            original_len: len as u32 + lost,
            snapped: lost > 0,
            skip: None,
        });
        packets.collect()
    })
}

/// The last limit is large, so that reading makes progress.
fn read_limits() -> impl Strategy<Value = Vec<usize>> {
    (vec(0..100_usize, 0..3), 1000..400_000_usize)
        .prop_map(|(small, large)| [small, vec![large]].concat())
}

/// Small files that are mostly headers, so that damage lands where it matters.
fn specimens() -> Vec<Vec<u8>> {
    let clock = [BIG.option(9, &[0x88]), BIG.option(14, &[1; 8]), BIG.option(13, &[4])].concat();
    let pcapng = [
        BIG.pcapng(&[BIG.interface(276, 0, &clock), BIG.enhanced(1, 5, &frame(30), &clock)]),
        LITTLE.section(),
        LITTLE.interface(228, 20, &[]),
        LITTLE.simple(&frame(20), 50),
        LITTLE.block(2, &[0; 20]),
        LITTLE.block(0xbad, &[0; 4]),
    ];
    let mut files = Vec::from([0, 1, 101, 113, 276].map(|link| pcap(link, &vec![frame(22); 4])));
    files.extend([pcapng.concat(), pcapng.concat(), pcapng.concat(), gzip(&pcapng.concat())]);
    files
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn what_is_written_is_read_back(
        packets in packets(),
        format in select(&FORMATS[..]),
        limits in read_limits(),
        chunk_len in MIN_CHUNK_LEN..2 * CHUNK_LEN,
    ) {
        let file = write(&packets, format, Precision::Nano);
        let (read, error) = read_in_pieces(&file, &limits, chunk_len);
        prop_assert!(error.is_none(), "{error:?}");
        prop_assert!(read == packets);
    }
}

proptest! {
    #![proptest_config(seeded(5000))]

    #[test]
    fn damage_never_yields_an_unsound_record(
        mut file in select(specimens()),
        changes in vec((any::<Index>(), prop_oneof![0..32_u8, any::<u8>(), Just(255)]), 1..6),
        limit in 20..400_usize,
    ) {
        for (place, byte) in changes {
            *place.get_mut(&mut file) = byte;
        }
        let (packets, _) = read_in_pieces(&file, &[limit], MIN_CHUNK_LEN);
        prop_assert!(packets.is_sorted_by(|a, b| a.number < b.number));
        for packet in packets {
            let sound = match packet.skip {
                Some(_) => 0..=0,
                None => MIN_FRAME_LEN..=packet.original_len as usize,
            };
            prop_assert!(sound.contains(&packet.data.len()));
        }
    }

    #[test]
    fn any_ip_packet_hashes_alike_with_a_vlan_tag(
        ether_type in select(&[[0x08, 0x00], [0x86, 0xdd]][..]),
        packet in vec(prop_oneof![Just(0), any::<u8>()], 0..80),
    ) {
        let plain = [&[7; 12][..], &ether_type, &packet].concat();
        let tagged = [&[7; 12][..], &[0x81, 0, 0, 5], &ether_type, &packet].concat();
        prop_assert_eq!(flow_hash(&plain), flow_hash(&tagged));
    }
}
