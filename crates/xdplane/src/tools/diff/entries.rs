//! Pairs the entries of two maps by their keys, whose layout may have changed.

use std::borrow::Cow;
use std::cmp::Ordering;

use super::values::Types;
use crate::map::compare_keys;

/// What one side has for a key: the key in that side's layout, and what it leads to.
pub(super) type KeyedValue<'k, T> = Option<(&'k [u8], T)>;

/// Each key of two lists, with what each has for it. `None` if some keys of one side differ only
/// in what the other side's lack.
pub(super) fn pair<'k, T>(
    key: &Types<'_>,
    lists: [impl Iterator<Item = (&'k [u8], T)>; 2],
) -> Option<impl Iterator<Item = [KeyedValue<'k, T>; 2]>> {
    let [left, right] = lists;
    let [mut left, mut right] =
        [sorted(key, 0, left)?, sorted(key, 1, right)?].map(|side| side.into_iter().peekable());
    Some(std::iter::from_fn(move || {
        let order = match (left.peek(), right.peek()) {
            (Some((a, _)), Some((b, _))) => compare_keys(a, b),
            (Some(_), None) => Ordering::Less,
            (None, Some(_)) => Ordering::Greater,
            (None, None) => return None,
        };
        let pair = [left.next_if(|_| order.is_le()), right.next_if(|_| order.is_ge())];
        Some(pair.map(|entry| entry?.1))
    }))
}

/// Each entry with its key in a form that both sides share.
type Sorted<'k, T> = Vec<(Cow<'k, [u8]>, KeyedValue<'k, T>)>;

fn sorted<'k, T>(
    key: &Types<'_>,
    side: usize,
    entries: impl Iterator<Item = (&'k [u8], T)>,
) -> Option<Sorted<'k, T>> {
    let shared = |bytes: &'k [u8]| match key.is_unchanged {
        true => Some(Cow::from(bytes)),
        false if key.fields.extra_in_use(side, bytes).is_some() => None,
        false => Some(key.fields.common_bytes(side, bytes).into()),
    };
    let mut all: Sorted<'k, T> =
        entries.map(|it| Some((shared(it.0)?, Some(it)))).collect::<Option<_>>()?;
    all.sort_by(|(a, _), (b, _)| compare_keys(a, b));
    all.windows(2).all(|pair| pair[0].0 != pair[1].0).then_some(all)
}
