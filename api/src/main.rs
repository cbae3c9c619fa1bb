//! Prints one line for each public item in a rustdoc JSON file, in an order that does not depend on
//! where the items are defined.

use std::collections::BTreeSet;

/// Auto traits other than `Send` and `Sync`, which the API makes no promise about.
const AUTO_TRAITS: [&str; 3] = ["Freeze for", "Unpin for", "UnwindSafe for"];
/// Methods of standard traits, which the line of the trait's `impl` already implies.
const IMPLIED: [&str; 7] =
    ["::clone(", "::fmt(", "::eq(", "cmp(", "::hash<", "::default(", "::drop("];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args().nth(1).ok_or("usage: xdplane-api RUSTDOC_JSON")?;
    let api = public_api::Builder::from_rustdoc_json(path).omit_blanket_impls(true).build()?;
    for line in BTreeSet::from_iter(api.items().map(ToString::to_string)) {
        let is_inherent_impl = line.starts_with("impl") && !line.contains(" for ");
        if !is_inherent_impl && !AUTO_TRAITS.iter().chain(&IMPLIED).any(|it| line.contains(it)) {
            println!("{line}");
        }
    }
    Ok(())
}
