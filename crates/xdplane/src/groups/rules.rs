//! Linux's rules for attaching filters to a group, and for which of them are effective.

use crate::types::bail;
use std::fmt;

use super::Filter;
use crate::{Error, ErrorKind, Result};

/// In each direction, as in Linux.
const MOST_FILTERS: usize = 64;

/// Whether other filters may be attached beside or below a filter. Linux's flags for these are
/// none, `BPF_F_ALLOW_OVERRIDE` and `BPF_F_ALLOW_MULTI`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Sharing {
    /// It is the group's only filter, and no group below may attach one.
    Exclusive,
    /// It is the group's only filter. A group below that attaches one no longer inherits it.
    Override,
    /// The group may have more. They run after those of the groups below.
    Multi,
}

impl fmt::Display for Sharing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Exclusive => "exclusive",
            Self::Override => "override",
            Self::Multi => "multi",
        })
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Attached {
    pub filters: Vec<Filter>,
    /// `None` just when there are no filters.
    pub sharing: Option<Sharing>,
}

impl Attached {
    /// The list with another filter: after the others, or in place of a lone or `replaced` one.
    pub fn with(
        &self,
        filter: &Filter,
        sharing: Sharing,
        replaced: Option<&Filter>,
    ) -> Result<Self> {
        let (name, mut filters) = (filter.name(), self.filters.clone());
        if let Some(present) = self.sharing.filter(|&present| present != sharing) {
            let first = filters[0].name();
            bail!(
                Forbidden,
                "`{first}` is attached as {present}, so `{name}` cannot be attached as {sharing}; \
                 detach `{first}` first"
            );
        }
        if sharing != Sharing::Multi {
            filters.clear();
        }
        if filters.contains(filter) && replaced != Some(filter) {
            bail!(BadArgument, "`{name}` is attached already");
        }
        match replaced.filter(|_| sharing == Sharing::Multi) {
            Some(old) => filters[self.position(old)?] = filter.clone(),
            None if filters.len() < MOST_FILTERS => filters.push(filter.clone()),
            None => {
                bail!(Limit, "it has {MOST_FILTERS} filters, which is the most");
            }
        }
        Ok(Self { filters, sharing: Some(sharing) })
    }

    pub fn without(&self, filter: &Filter) -> Result<Self> {
        let mut filters = self.filters.clone();
        filters.remove(self.position(filter)?);
        Ok(Self { sharing: self.sharing.filter(|_| !filters.is_empty()), filters })
    }

    pub fn position(&self, filter: &Filter) -> Result<usize> {
        self.filters.iter().position(|other| other == filter).ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("`{}` is not attached", filter.name()))
        })
    }
}

/// The ancestor that forbids an attachment, if any. Only the nearest with a filter matters.
pub(super) fn blocking_ancestor<'a, G>(
    mut above: impl Iterator<Item = (G, &'a Attached)>,
) -> Option<(G, &'a Filter)> {
    let (group, attached) = above.find(|(_, attached)| attached.sharing.is_some())?;
    (attached.sharing == Some(Sharing::Exclusive)).then(|| (group, &attached.filters[0]))
}

/// A group's effective filters, given the group and its ancestors, nearest first. They are those of
/// the nearest group that has any, then those of each further one that is [`Sharing::Multi`].
pub(super) fn effective<'a, G: Copy>(
    ancestors: impl Iterator<Item = (G, &'a Attached)>,
) -> Vec<(G, Filter)> {
    let mut effective = Vec::new();
    for (group, attached) in ancestors {
        if effective.is_empty() || attached.sharing == Some(Sharing::Multi) {
            effective.extend(attached.filters.iter().map(|filter| (group, filter.clone())));
        }
    }
    effective
}
