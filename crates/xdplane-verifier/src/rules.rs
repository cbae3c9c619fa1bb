//! What changed from one version of Linux to the next. Helpers and kfuncs are dated in `tables`.

use std::cell::Cell;

use crate::linux::Linux;

macro_rules! rules {
    ($($(#[$doc:meta])* $name:ident = $major:literal, $minor:literal;)*) => {
        /// Something that Linux does from some version on.
        #[derive(Clone, Copy, Debug)]
        pub enum Rule {
            $($(#[$doc])* $name,)*
        }

        impl Rule {
            /// The oldest series whose latest stable update has it.
            pub const fn since(self) -> Linux {
                match self {
                    $(Rule::$name => Linux::new($major, $minor),)*
                }
            }
        }
    };
}

rules! {
    /// A number keeps its range when it is stored in fewer than 8 bytes of stack.
    NarrowSpills = 5, 16;
    /// A helper's optional buffer may be a pointer that was not tested for NULL.
    UntestedBuffers = 5, 17;
    /// An XDP program may take frames of several buffers.
    Fragments = 5, 18;
    /// A connection's mark may be written.
    ConnectionMarks = 6, 1;
    /// Stack that was never written may be read.
    UnwrittenStack = 6, 1;
    /// A constant that is stored straight to the stack is remembered.
    ImmediateSpills = 6, 1;
    /// A pointer that equals one that is not NULL is not NULL either.
    EqualPointers = 6, 2;
    /// Writing over a dynptr destroys it and its slices.
    DynptrOverwrites = 6, 3;
    /// A constant may be stored straight to the context.
    ImmediateContextStores = 6, 4;
    /// A 32-bit copy of a number that fits is linked to it.
    NarrowCopies = 6, 4;
    /// Maps and memory of known size are known not to be NULL.
    MoreNonNull = 6, 4;
    /// A slice's buffer may be NULL.
    OptionalSliceBuffers = 6, 5;
    /// The instructions of `-mcpu=v4`.
    Version4 = 6, 6;
    /// A callback is verified for any number of rounds, and not just for one.
    CallbackRounds = 6, 6;
    /// A tail call or a global function can make packet pointers stale.
    CallsMovePackets = 6, 6;
    /// Two ranges can decide a comparison, and `!=` trims the end of a range.
    RangeComparisons = 6, 8;
    /// Only the global functions that can be reached are verified.
    LazyGlobals = 6, 8;
    /// Tags such as `__arg_nonnull` count, and a global function can take a dynptr.
    ArgumentTags = 6, 8;
    /// A stored zero is a spill like any other.
    ZeroSpills = 6, 8;
    /// A spill is linked to its register, and can be filled in part.
    LinkedSpills = 6, 9;
    /// The `may_goto` instruction.
    MayGoto = 6, 9;
    /// A static function may be called while a lock is held.
    CallsUnderLock = 6, 9;
    /// A function's stack is rounded up to 16 bytes, and not to 32.
    FineStack = 6, 9;
    /// The range of `|`, `^` and `*` is worked out when the right side varies.
    VariableOperands = 6, 10;
    /// A copy stays linked when a positive constant is added to it once.
    OffsetCopies = 6, 11;
    /// A lock or a timer may be in a structure within a map's value.
    NestedFields = 6, 11;
    /// The number of the current CPU is below the number of CPUs.
    BoundedCpu = 6, 11;
    /// Masking a number that is 0 or -1 is followed as two paths.
    SignMasks = 6, 12;
    /// A lookup in an array with a constant key that is in range cannot fail.
    ConstantKeys = 6, 14;
    /// A helper that only reads the stack leaves what is known of it.
    ReadsKeepStack = 6, 14;
    /// The range of a product is worked out when a factor may be negative.
    SignedProducts = 6, 14;
    /// Load-acquire and store-release.
    OrderedAccess = 6, 15;
    /// A global function may be called with preemption or interrupts off.
    GlobalsInSections = 6, 15;
    /// Kfuncs for numeric iterators may be called while a lock is held.
    IteratorsUnderLock = 6, 15;
    /// The range of a negation is worked out.
    Negation = 6, 17;
    /// A jump to an address in a register.
    IndirectJumps = 6, 19;
    /// RCU read sections may nest.
    NestedRcu = 6, 19;
    /// A tail call is taken as a return from its function, and leaves the caller's own pointers.
    TailCallsReturn = 6, 19;
    /// Known bits survive a byte swap, and division by a constant has a range.
    SwapsAndDivision = 7, 0;
    /// A copy stays linked when any constant is added or subtracted, also in 32 bits.
    AnyOffsetCopies = 7, 0;
    /// A global function may return nothing.
    VoidGlobals = 7, 1;
    /// Paths are merged, loops are bounded at run time, and there is no limit on instructions.
    Merging = 7, 3;
    /// Values that were computed from one another stay related.
    Relations = 7, 3;
    /// A pointer's fixed and variable offsets count as one, and a packet check outlasts an index.
    WholeOffsets = 7, 3;
    /// Any operation that makes no sense for a pointer gives a number.
    PointersAsNumbers = 7, 3;
    /// More is remembered about stack slots that are written in part or read by an index.
    StackDetail = 7, 3;
    /// Larger and more frames, recursion, and small structures as arguments.
    LargeCalls = 7, 3;
    /// A register that holds zero serves for a test for NULL.
    NullInRegister = 7, 3;
    /// A call through a pointer to a function.
    IndirectCalls = 7, 3;
    /// A callback may not make a tail call, and a function that returns nothing may.
    TailCallers = 7, 3;
    /// An iterator's item is read-only.
    ReadOnlyItems = 7, 3;
}

/// The rules of one version, which notes which of them were asked for.
#[derive(Debug)]
pub struct Rules {
    pub linux: Linux,
    newest_used: Cell<Linux>,
}

impl Rules {
    pub fn of(linux: Linux) -> Rules {
        Rules { linux, newest_used: Cell::new(Linux::OLDEST) }
    }

    pub fn has(&self, rule: Rule) -> bool {
        self.is_at_least(rule.since())
    }

    pub fn is_at_least(&self, since: Linux) -> bool {
        let holds = self.linux >= since;
        if holds && since > self.newest_used.get() {
            self.newest_used.set(since);
        }
        holds
    }

    /// The oldest version that would have answered every question so far in the same way.
    pub fn oldest_alike(&self) -> Linux {
        self.newest_used.get()
    }

    /// The bytes of stack that one function may use.
    pub fn frame_bytes(&self) -> i64 {
        if self.has(Rule::LargeCalls) { 2048 } else { 512 }
    }

    /// How many functions may be running at once.
    pub fn frames(&self) -> usize {
        if self.has(Rule::LargeCalls) { 32 } else { 8 }
    }
}
