//! Any bytes as a snapshot: parse it, and read all that it says it holds.

#![no_main]

use xdplane_abi::map_type::Class;
use xdplane_object::value::Layout;
use xdplane_object::{Object, compat, snapshot};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    read(bytes);
    // Hardly any change keeps the lengths and the checksum right, so they are made anew. JSON has
    // no zero byte, so the first one can end the header.
    let (header, data) =
        bytes.split_at(bytes.iter().position(|&it| it == 0).unwrap_or(bytes.len()));
    read(&snapshot::frame(header, data.get(1..).unwrap_or_default()));
});

fn read(file: &[u8]) {
    let Ok(parsed) = snapshot::parse(file) else { return };
    let data = &file[parsed.data_start..];
    for saved in &parsed.header.objects {
        let _ = Object::parse(&data[saved.bytes.clone()]);
    }
    for (set, object) in parsed.header.map_sets.iter().zip(&parsed.outlines) {
        for (index, (spec, contents)) in object.maps.iter().zip(&set.contents).enumerate() {
            let Some(contents) = contents else { continue };
            let (data, size) = (&data[contents.data.clone()], spec.value_size as usize);
            compat::change(object.typed_map(index), object.typed_map(0));
            if matches!(spec.kind.class(), Class::Array | Class::Keyed) && !data.is_empty() {
                let row = spec.key_size as usize + size * contents.copies as usize;
                assert_eq!(data.len() % row, 0);
                let layout = Layout::new(object.btf.as_ref(), spec.value_type, size, "");
                assert_eq!(layout.fit(&data[spec.key_size as usize..row], 1).len(), size);
            }
        }
        for global in object.globals.iter().filter(|global| global.size < 1 << 16).take(4) {
            object.global_layout(global).text(&global.bytes_in(&[]));
        }
        for slot in &set.slots {
            assert_eq!(slot.key.len(), object.maps[slot.map].key_size as usize);
        }
    }
}
