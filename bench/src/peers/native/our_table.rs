//! Tells `our_table.h` where xdplane's hash table is.

use anyhow::{Result, bail, ensure};
use xdplane_maps::{Control, Inline, Map, Seeds};

/// The compiler's flags for a map whose values are in the arena at `base`.
pub fn flags(map: &Map, base: usize) -> Result<Vec<String>> {
    let Some(Inline::Hash(table, slab)) = map.inline() else { bail!("it has no hash map") };
    ensure!(table.keys_are_beside_values, "its keys are not beside its values");
    let seeds = Seeds::get().0.as_flattened().iter().map(|seed| format!("{seed}ul,"));
    Ok(vec![
        "-DOUR_TABLE".into(),
        format!("-DSEEDS={}", seeds.collect::<String>()),
        format!("-DSHIFT={}", table.control + 8 * Control::Shift as usize),
        format!("-DBUCKETS={}", table.buckets),
        format!("-DNODES={}ul", table.links.bias(table.nodes, table.node_size)),
        format!("-DARENA={base}"),
        format!("-DSTRIDE={}ul", slab.stride),
    ])
}
