//! Where a table's parts are and what their words mean, for the table and for generated code.

/// The host addresses and constants that generated code needs.
///
/// The low half of a bucket or a node is a *link* to the next entry of its chain, or zero. The high
/// half of a bucket is its lock and its version. That of a node says whether the slot holds an
/// entry, and has the highest bits of the key's hash.
#[derive(Clone, Copy, Debug)]
pub struct HashLayout {
    /// The address of the [`Control`] words.
    pub control: usize,
    /// The address of the buckets.
    pub buckets: usize,
    /// The table's [`Control::Shift`], if it has its full size from the start.
    pub fixed_shift: Option<u32>,
    /// The address of the first slot's node.
    pub nodes: usize,
    /// Bytes from one node to the next.
    pub node_size: u32,
    /// The link to each slot.
    pub links: Links,
    /// Whether a key ends where its value starts, and a link is the value's arena address. If not,
    /// a key follows its node.
    pub keys_are_beside_values: bool,
    /// How many pools there are. With more than one, a writer must lock its bucket.
    pub workers: u32,
    /// The first pool's [`PoolWord::Lease`].
    pub first_lease: usize,
}

impl HashLayout {
    /// In a node: the slot holds an entry.
    pub const LIVE: u64 = 1 << 32;
    /// The bits of a hash that a node keeps, which are enough to choose among the most buckets.
    pub const HASH: u64 = u64::MAX << 33;
    /// In a bucket: a writer holds it.
    pub const LOCKED: u64 = 1 << 32;
    /// What each change adds to a bucket.
    pub const VERSION: u64 = 1 << 33;
    /// Words from one worker's pool to the next: two cache lines, which processors fetch together.
    pub const POOL_WORDS: usize = 16;
}

/// The link to a slot is `first + (slot << shift)`.
#[derive(Clone, Copy, Debug)]
pub struct Links {
    /// The link to slot 0, which is at least `1 << shift`.
    pub first: u32,
    /// The logarithm of the step from one link to the next.
    pub shift: u32,
}

impl Links {
    /// Where an array of `size` bytes for each slot would start if `link >> shift` were its index.
    pub fn bias(self, array: usize, size: u32) -> usize {
        array.wrapping_sub((self.first >> self.shift) as usize * size as usize)
    }

    #[inline]
    pub(super) fn to(self, slot: u32) -> u32 {
        self.first + (slot << self.shift)
    }

    /// The slot plus one, or zero for the end of a chain.
    #[inline]
    pub(super) fn number(self, link: u32) -> u32 {
        link.saturating_sub(self.first - (1 << self.shift)) >> self.shift
    }

    #[inline]
    pub(super) fn slot(self, link: u32) -> u32 {
        (link - self.first) >> self.shift
    }
}

/// The indices of a table's control words. Words that change at different rates are on different
/// cache lines.
#[derive(Clone, Copy, Debug)]
pub enum Control {
    /// A hash that is shifted right by this is its bucket's index.
    Shift = 0,
    /// Equals `Shift`, except while the table doubles.
    SettledShift = 1,
    /// How many pools have room, plus one while some room is in no pool. Zero if the map is full.
    Sources = 16,
    /// How much room the pools have been given, above the number of slots that they have been given.
    Given = 32,
    /// The slot after the last that any worker has taken to sweep.
    Hand = 33,
    /// Where the first worker's pool starts.
    Pools = 48,
}

/// The indices of a pool's words.
#[derive(Clone, Copy, Debug)]
pub enum PoolWord {
    /// The [state address](xdplane_arena::BatchMutex::state_address) of the pool's lock.
    Lease,
    /// The first link of the chain of free slots.
    Free,
    /// How many entries may be added. The chain has that many slots, and perhaps a spare.
    Room,
    /// The link to the next slot that the worker considers for eviction.
    Hand,
    /// The link after the last one that it has taken to sweep.
    HandEnd,
    /// How many entries it has evicted.
    Evictions,
    /// `Free` and `Hand` as they were when the worker last prefetched.
    Prefetched,
}
