//! Tells `our_table.h` where xdplane's hash table is.

use anyhow::{Result, bail, ensure};
use xdplane_maps::{Inline, Map};

/// The compiler's flags for a map whose values are in the arena at `base`.
pub fn flags(map: &Map, base: usize) -> Result<Vec<String>> {
    let Some(Inline::Hash(table, slab)) = map.inline() else { bail!("it has no hash map") };
    ensure!(table.keys_are_beside_values, "its keys are not beside its values");
    let seeds = table.seeds.0.as_flattened().iter().map(|seed| format!("{seed}ul,"));
    let by_link = base + slab.start as usize - slab.stride as usize;
    Ok(vec![
        "-DOUR_TABLE".into(),
        format!("-DSEEDS={}", seeds.collect::<String>()),
        format!("-DMASKS={}", table.masks),
        format!("-DBUCKETS={}", table.buckets),
        format!("-DNODES={}", table.nodes),
        format!("-DVALUES={by_link}"),
        format!("-DSTRIDE={}ul", slab.stride),
    ])
}
