//! Any bytes as BTF: parse them, and ask every kind of question of the types.

#![no_main]

use std::hint::black_box;

use xdplane_object::btf::Btf;
use xdplane_object::value;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(btf) = Btf::parse(bytes) else { return };
    for (id, _) in btf.iter().take(200) {
        black_box((btf.type_name(id), btf.fields(id).len(), btf.spin_lock_offset(id)));
        if let Some(size @ ..4096) = btf.size_of(id) {
            for text in ["1", "1,2", "10.0.0.1", "{a=1}"] {
                let _ = value::encode(&btf, id, text, &mut vec![0; size as usize]);
            }
        }
    }
    black_box(btf.kernel_bytes());
});
