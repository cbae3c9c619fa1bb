//! A saved map has the size that it was saved with, unless the builder gives it another.

use xdplane_abi::remedy::Remedy;
use xdplane_maps::Definition;
use xdplane_object::{MapSpec, Sizing};

use super::parse::{Content, SavedMap, SavedSlot, mismatch};
use crate::Result;
use crate::map::sizes::default_size;

/// Gives a map the file's size, before it is created.
pub(super) fn restore(spec: &mut MapSpec, saved: &SavedMap, is_offline: bool) {
    if let Some(template) = spec.inner.as_deref_mut().filter(|it| it.max_entries == 0) {
        // An array's template must be of the size of its maps.
        let first = inner_maps(saved).find_map(|inner| size(template, inner));
        template.max_entries = first.filter(|_| template.kind.is_array()).unwrap_or(0);
    }
    match size(spec, saved) {
        Some(size) if size > spec.max_entries => spec.max_entries = size,
        // Either an option made the saved map smaller, or the object's has grown since. The two
        // give the same results until the smaller is full.
        Some(size) if size < spec.max_entries && is_offline && spec.slots.is_empty() => {
            (spec.max_entries, spec.sizing) = (size, Sizing::Guessed);
        }
        _ => {}
    }
}

fn inner_maps(saved: &SavedMap) -> impl Iterator<Item = &SavedMap> {
    (0..saved.entries.len()).filter_map(|index| match saved.entries.get(index).2 {
        Content::Slot(held) if let SavedSlot::Inner(inner) = &**held => Some(&**inner),
        _ => None,
    })
}

/// The size that the file gives a map. It is ignored if it is only the saved default, or too small
/// for the file's own entries.
fn size(spec: &MapSpec, saved: &SavedMap) -> Option<u32> {
    let default = default_size(&MapSpec { kind: spec.kind, ..MapSpec::default() })?;
    let has_none =
        spec.max_entries == 0 || (spec.sizing, spec.max_entries) == (Sizing::Guessed, default);
    let is_free = spec.sizing != Sizing::Given && spec.data.is_none();
    let count = saved.entries.len() + saved.items.len();
    let fits = |&size: &u32| size as usize >= count.max(1) && !(has_none && size == default);
    saved.max_entries.filter(|size| is_free && fits(size))
}

/// The size for an inner map of `outer`, where that is not simply the template's.
pub(super) fn inner_size(
    outer: &Definition,
    template: &MapSpec,
    saved: &SavedMap,
) -> Result<Option<u32>> {
    let is_fixed = outer.inner.as_deref().is_some_and(Definition::fixes_size);
    match size(template, saved) {
        Some(size) if is_fixed && size != template.max_entries => Err(mismatch(format!(
            "its inner map has max_entries {size} and the template {}, and without BPF_F_INNER_MAP \
             Linux wants the two equal; {} changes the template",
            template.max_entries,
            Remedy::InnerSize.with(&outer.name).with(size)
        ))),
        size => Ok(size),
    }
}
