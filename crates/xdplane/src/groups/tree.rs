//! The groups of one root. Changes take the tree's lock; packets see only a [`Node`], and take
//! none.

use crate::types::bail;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arc_swap::ArcSwap;
use xdplane_vm::skb::ROOT_CGROUP;

use super::Filter;
use super::filter::Storage;
use super::rules::{self, Attached};
use crate::{Direction, Error, ErrorKind, Result};

/// What a group's sockets know of it.
#[derive(Debug)]
pub(super) struct Node {
    pub path: String,
    /// The ids from the root's down to its own.
    pub ancestry: Vec<u64>,
    /// By direction: whether `effective` holds anything.
    pub is_filtered: [AtomicBool; 2],
    /// By direction: each filter in the order of running, with the id of the group that it is on.
    pub effective: [ArcSwap<Vec<(u64, Filter)>>; 2],
}

impl Node {
    pub fn id(&self) -> u64 {
        self.ancestry[self.ancestry.len() - 1]
    }
}

#[derive(Debug)]
pub(super) struct GroupState {
    pub node: Arc<Node>,
    pub children: BTreeMap<String, u64>,
    pub attached: [Attached; 2],
    pub sockets: usize,
    /// As in Linux, a group's storage outlasts the attachment, and goes with the group.
    storage: Vec<Storage>,
}

#[derive(Debug, Default)]
pub(super) struct Tree {
    groups: HashMap<u64, GroupState>,
    groups_made: u64,
    /// Every socket makes the filter call, for a benchmark to show what that would cost.
    pub lacks_fast_path: bool,
}

impl Tree {
    pub fn add(&mut self, path: String, mut ancestry: Vec<u64>) -> Arc<Node> {
        let id = ROOT_CGROUP + self.groups_made;
        self.groups_made += 1;
        ancestry.push(id);
        let (is_filtered, effective, children, attached, storage) = Default::default();
        let node = Arc::new(Node { path, ancestry, is_filtered, effective });
        let state = GroupState { node: Arc::clone(&node), children, attached, sockets: 0, storage };
        self.groups.insert(id, state);
        Direction::BOTH.into_iter().for_each(|direction| self.recompute(id, direction));
        node
    }

    pub fn get(&self, id: u64) -> Result<&GroupState> {
        self.groups.get(&id).ok_or_else(removed)
    }

    pub fn get_mut(&mut self, id: u64) -> Result<&mut GroupState> {
        self.groups.get_mut(&id).ok_or_else(removed)
    }

    pub fn remove(&mut self, id: u64) -> Result<()> {
        let GroupState { node, children, sockets, .. } = self.get(id)?;
        let problem = match (&node.ancestry[..], children.keys().next(), sockets) {
            (_, Some(child), _) => format!("it still has the group `{child}`; remove that first"),
            (_, _, 1..) => "it still has a socket; drop that first".into(),
            (&[.., parent, _], ..) => {
                self.get_mut(parent)?.children.retain(|_, &mut child| child != id);
                let state = self.groups.remove(&id).ok_or_else(removed)?;
                state.storage.iter().for_each(|storage| storage.release(id));
                state.node.effective.iter().for_each(|effective| effective.store(Arc::default()));
                return Ok(());
            }
            _ => "the root cannot be removed".into(),
        };
        bail!(BadArgument, "{problem}")
    }

    /// A group and those above it, nearest first, with their own filters.
    fn ancestors(&self, id: u64, direction: Direction) -> impl Iterator<Item = (&Node, &Attached)> {
        let groups = self.groups[&id].node.ancestry.iter().rev().map(|id| &self.groups[id]);
        groups.map(move |state| (&*state.node, &state.attached[direction as usize]))
    }

    pub fn check_ancestors(&self, id: u64, direction: Direction) -> Result<()> {
        self.get(id)?;
        let Some((above, filter)) = rules::blocking_ancestor(self.ancestors(id, direction).skip(1))
        else {
            return Ok(());
        };
        bail!(
            Forbidden,
            "group {} above it has `{}` attached as exclusive; attach that as override or multi",
            above.path,
            filter.name()
        )
    }

    /// Gives a filter that is about to be attached its storage for the group.
    pub fn provide_storage(
        &mut self,
        id: u64,
        direction: Direction,
        filter: &Filter,
    ) -> Result<()> {
        let kept = &mut self.get_mut(id)?.storage;
        kept.retain(Storage::exists);
        for storage in filter.create_storage(id, direction)? {
            kept.extend((!kept.contains(&storage)).then_some(storage));
        }
        Ok(())
    }

    pub fn set(&mut self, id: u64, direction: Direction, attached: Attached) -> Result<()> {
        self.get_mut(id)?.attached[direction as usize] = attached;
        self.recompute(id, direction);
        Ok(())
    }

    /// Gives a group and all below it a new array. A batch that is under way keeps the old one.
    pub fn recompute(&self, id: u64, direction: Direction) {
        let mut pending = vec![id];
        while let Some(id) = pending.pop() {
            let GroupState { node, children, .. } = &self.groups[&id];
            let ancestors =
                self.ancestors(id, direction).map(|(node, attached)| (node.id(), attached));
            let effective = rules::effective(ancestors);
            let is_filtered = !effective.is_empty() || self.lacks_fast_path;
            node.effective[direction as usize].store(Arc::new(effective));
            node.is_filtered[direction as usize].store(is_filtered, Ordering::Release);
            pending.extend(children.values());
        }
    }
}

fn removed() -> Error {
    Error::new(ErrorKind::NotFound, "it has been removed")
}
