//! A handle on one group.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use super::rules::Attached;
use super::tree::{Node, Tree};
use super::{Filter, Sharing};
use crate::types::bail;
use crate::{Direction, Result};

/// The engine's counterpart of a cgroup. Clones are the same group, and any thread may use one.
///
/// A change takes effect from each socket's next batch on. One that fails changes nothing.
#[derive(Clone)]
pub struct Group {
    pub(super) tree: Arc<Mutex<Tree>>,
    pub(super) node: Arc<Node>,
}

impl Group {
    /// Starts a tree. It lasts as long as any of its groups or sockets is held.
    pub fn root() -> Self {
        let mut tree = Tree::default();
        let node = tree.add("/".into(), Vec::new());
        Self { tree: Arc::new(Mutex::new(tree)), node }
    }

    /// Makes a group below this one. It inherits filters at once.
    pub fn create(&self, name: &str) -> Result<Self> {
        self.change(|tree| {
            let problem = if name.is_empty() || name.contains('/') {
                format!("`{name}` cannot name a group, being empty or having a slash")
            } else if tree.get(self.id())?.children.contains_key(name) {
                format!("it has a group `{name}` already")
            } else {
                let path = format!("{}/{name}", self.path().trim_end_matches('/'));
                let node = tree.add(path, self.node.ancestry.clone());
                tree.get_mut(self.id())?.children.insert(name.into(), node.id());
                return Ok(Self { tree: Arc::clone(&self.tree), node });
            };
            bail!(BadArgument, "{problem}")
        })
    }

    /// Removes a group that has no sockets and no groups below it. Its filters are detached, and
    /// their storage for it is freed.
    pub fn remove(&self) -> Result<()> {
        self.change(|tree| tree.remove(self.id()))
    }

    /// What `bpf_skb_cgroup_id` gives, and the key of its storage. The root's is 1.
    pub fn id(&self) -> u64 {
        self.node.id()
    }

    /// The names from the root down, as in `/tenants/blue`.
    pub fn path(&self) -> &str {
        &self.node.path
    }

    /// The groups directly below it, by name.
    pub fn children(&self) -> Vec<Self> {
        let tree = self.tree.lock();
        let ids = tree.get(self.id()).into_iter().flat_map(|state| state.children.values());
        let nodes = ids.filter_map(|&id| Some(Arc::clone(&tree.get(id).ok()?.node)));
        nodes.map(|node| Self { tree: Arc::clone(&self.tree), node }).collect()
    }

    /// Attaches a filter, for this group and those below it.
    ///
    /// With [`Sharing::Multi`] it comes after the group's others. Otherwise it takes the place of
    /// the one that is there, as in Linux.
    ///
    /// # Errors
    /// [`Forbidden`](crate::ErrorKind::Forbidden) if the group's filters use another [`Sharing`]
    /// mode, or if the nearest ancestor that has a filter has an exclusive one. It also fails if
    /// the filter is already attached, or if the group has 64.
    pub fn attach(&self, filter: &Filter, direction: Direction, sharing: Sharing) -> Result<()> {
        self.put(filter, direction, |attached| attached.with(filter, sharing, None))
    }

    /// Puts a filter in place of an attached one, so that each packet is processed by one or the
    /// other.
    pub fn replace(&self, old: &Filter, new: &Filter, direction: Direction) -> Result<()> {
        self.put(new, direction, |attached| {
            attached.position(old)?;
            attached.with(new, attached.sharing.unwrap_or(Sharing::Multi), Some(old))
        })
    }

    /// Detaches one of the group's own filters.
    pub fn detach(&self, filter: &Filter, direction: Direction) -> Result<()> {
        self.change(|tree| {
            let attached = tree.get(self.id())?.attached[direction as usize].without(filter)?;
            tree.set(self.id(), direction, attached)
        })
    }

    /// The group's own filters, in the order that they run.
    pub fn attached(&self, direction: Direction) -> Vec<Filter> {
        self.own(direction).filters
    }

    /// The attach mode of the group's own filters, if it has any.
    pub fn sharing(&self, direction: Direction) -> Option<Sharing> {
        self.own(direction).sharing
    }

    /// The filters that its sockets' packets pass through, including inherited ones, in the order
    /// that they run.
    pub fn effective(&self, direction: Direction) -> Vec<Filter> {
        let effective = self.node.effective[direction as usize].load();
        effective.iter().map(|(_, filter)| filter.clone()).collect()
    }

    /// Sends the whole tree's sockets through the filter call, as if there were no inline test.
    #[cfg(feature = "bench-slow-path")]
    pub(crate) fn give_up_fast_path(&self) {
        let mut tree = self.tree.lock();
        tree.lacks_fast_path = true;
        for direction in Direction::BOTH {
            tree.recompute(self.node.ancestry[0], direction);
        }
    }

    fn own(&self, direction: Direction) -> Attached {
        let tree = self.tree.lock();
        tree.get(self.id())
            .map(|state| state.attached[direction as usize].clone())
            .unwrap_or_default()
    }

    fn put(
        &self,
        filter: &Filter,
        direction: Direction,
        next: impl FnOnce(&Attached) -> Result<Attached>,
    ) -> Result<()> {
        self.change(|tree| {
            tree.check_ancestors(self.id(), direction)?;
            let attached = next(&tree.get(self.id())?.attached[direction as usize])?;
            tree.provide_storage(self.id(), direction, filter)?;
            tree.set(self.id(), direction, attached)
        })
    }

    pub(super) fn change<T>(&self, change: impl FnOnce(&mut Tree) -> Result<T>) -> Result<T> {
        change(&mut self.tree.lock())
            .map_err(|error| error.about(format_args!("group {}", self.path())))
    }
}

impl PartialEq for Group {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.node, &other.node)
    }
}

impl Eq for Group {}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Group").field(&self.path()).finish()
    }
}
