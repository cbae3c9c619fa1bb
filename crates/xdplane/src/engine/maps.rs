//! Filling program arrays and maps of maps, as a program's own loader would.

use xdplane_abi::remedy::Remedy;
use xdplane_object::Slot;

use crate::{Engine, ErrorKind, Map, Result};

impl Engine {
    /// Puts another function of the object into a program array, for `bpf_tail_call` to find.
    /// [`Map::remove`] takes it out again. After an error the array is as it was.
    pub fn insert_program(&mut self, array: &str, index: u32, function: &str) -> Result<()> {
        let (array, map) = self.find_map(array)?;
        if !map.kind().holds_programs() {
            return Err(map.wrong_type("a prog_array"));
        }
        let size = map.definition().max_entries;
        if index >= size {
            let problem = format!(
                "index {index} is past its end: its max_entries is {size}; {} raises that",
                Remedy::MapSize
            );
            return Err(map.error(ErrorKind::Limit, problem));
        }
        let program = self.function_for(array, function)?;
        self.runtime.set_programs(&self.object, array, &[(index, program)])
    }

    /// The map that a map of maps holds under a key.
    pub fn inner_map(&self, outer: &str, key: impl AsRef<[u8]>) -> Result<Option<Map>> {
        let outer = self.find_outer_map(outer, key.as_ref())?;
        match self.runtime.slot(outer, key.as_ref())? {
            Some(Slot::Map(inner)) => self.map_at(inner).map(Some),
            _ => Ok(None),
        }
    }

    /// Puts a new, empty map under a key of a map of maps, and returns it.
    ///
    /// Its memory is freed with the engine, not when it is replaced or removed.
    pub fn insert_inner_map(&mut self, outer: &str, key: impl AsRef<[u8]>) -> Result<Map> {
        let outer = self.find_outer_map(outer, key.as_ref())?;
        let inner = self.runtime.add_inner_map(outer)?;
        self.runtime.set_slot(&self.object, outer, key.as_ref(), Slot::Map(inner))?;
        self.map_at(inner)
    }

    /// In a chain, a function of the object that declares the array comes before any other.
    pub(crate) fn function_for(&self, array: usize, name: &str) -> Result<usize> {
        let mut owners = self.object.members.iter().filter(|member| member.maps.contains(&array));
        let own = owners.find_map(|member| self.source.choose(Some(&member.qualify(name))).ok());
        own.map_or_else(|| self.source.choose(Some(name)), Ok)
    }

    fn find_outer_map(&self, name: &str, key: &[u8]) -> Result<usize> {
        let (index, map) = self.find_map(name)?;
        if !map.kind().holds_maps() {
            return Err(map.wrong_type("a map of maps"));
        }
        map.key(key).map(|_| index)
    }
}

#[cfg(test)]
mod tests {
    use crate::{Engine, ErrorKind, Object, Verdict};

    #[test]
    fn a_dispatcher_that_cannot_be_made_changes_nothing() {
        let source = r#"#include <linux/bpf.h>
            #include <bpf/bpf_helpers.h>
            struct {
                __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
                __uint(max_entries, 2);
                __type(key, __u32);
                __type(value, __u32);
            } jumps SEC(".maps");
            SEC("xdp") int entry(void *ctx) { bpf_tail_call(ctx, &jumps, 0); return XDP_PASS; }
            SEC("xdp") int old(void *ctx) { return XDP_TX; }
            SEC("xdp") int new(void *ctx) { return XDP_DROP; }"#;
        let Some(object) = xdplane_testkit::compile(source, &[]) else { return };
        let object = Object::from_bytes(&object).unwrap();
        let mut engine = Engine::builder(&object).program("entry").build().unwrap();
        let jumps = engine.map("jumps").unwrap();
        engine.insert_program("jumps", 0, "old").unwrap();

        engine.environment.limit_dispatcher(1);
        let replaced = engine.insert_program("jumps", 0, "new");
        let added = engine.insert_program("jumps", 1, "new");
        for error in [replaced, added, jumps.remove([0; 4]).map(drop)].map(Result::unwrap_err) {
            assert_eq!(error.kind(), ErrorKind::Limit, "{error}");
        }
        assert_eq!(jumps.keys().unwrap(), [[0; 4]]);
        assert_eq!(engine.run([0; 60]).unwrap().verdict(), Verdict::Tx);

        // The next generation is made from the array, so it shows what that holds.
        engine.environment.limit_dispatcher(usize::MAX);
        engine.insert_program("jumps", 1, "new").unwrap();
        assert_eq!(engine.run([0; 60]).unwrap().verdict(), Verdict::Tx);
        engine.insert_program("jumps", 0, "new").unwrap();
        assert_eq!(engine.run([0; 60]).unwrap().verdict(), Verdict::Drop);
    }
}
