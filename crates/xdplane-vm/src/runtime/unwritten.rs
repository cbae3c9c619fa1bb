//! A use of stack that the program never wrote, which is zero here and anything in Linux.

use std::fmt;

/// Where unwritten bits can end up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Sink {
    /// Or a Bloom filter's item.
    Key,
    Verdict,
    /// A number that steers the packet.
    Argument,
    /// A branch that is sure to matter.
    Decision,
    /// Any other branch.
    Test,
    /// The value of an update or a push.
    Value,
    /// A store to a map value, a global or a ring-buffer record.
    Store,
    Event,
    Printed,
    Packet,
}

impl Sink {
    /// Those that decide a packet's fate, and so end it with a fault.
    pub(crate) const FAULTING: [Self; 4] =
        [Self::Key, Self::Verdict, Self::Argument, Self::Decision];

    pub(crate) fn faults(self) -> bool {
        Self::FAULTING.contains(&self)
    }

    pub(crate) fn help(self) -> &'static str {
        match self {
            Self::Key | Self::Value | Self::Store | Self::Event | Self::Packet => {
                "clear the whole variable first, padding included, with __builtin_memset"
            }
            _ => "give the variable a value on every path",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Unwritten {
    sink: Sink,
    /// The first run of bytes, and how many others there are.
    first: u16,
    last: u16,
    others: u16,
}

impl Unwritten {
    /// `shadow` has a bit set for each bit that was never written.
    pub(crate) fn find(sink: Sink, shadow: impl Iterator<Item = u64>) -> Option<Self> {
        let bytes = (0..).zip(shadow.flat_map(u64::to_le_bytes));
        let mut unwritten = bytes.filter(|&(_, bits)| bits != 0).map(|(at, _)| at);
        let first = unwritten.next()?;
        let add = |found: Self, at| match at == found.last + 1 {
            true => Self { last: at, ..found },
            false => Self { others: found.others + 1, ..found },
        };
        Some(unwritten.fold(Self { sink, first, last: first, others: 0 }, add))
    }

    /// `is_certain` is false where only some paths leave the bytes unwritten.
    pub(crate) fn problem(self, is_certain: bool) -> String {
        let Self { sink, first, last, others } = self;
        let more = if others == 0 { String::new() } else { format!(" (and {others} more)") };
        let part_of = |whole| match first == last {
            true => format!("byte {first}{more} of the {whole} holds"),
            false => format!("bytes {first} to {last}{more} of the {whole} hold"),
        };
        let subject = match sink {
            Sink::Key => part_of("key"),
            Sink::Value => part_of("value"),
            Sink::Event => part_of("event"),
            Sink::Verdict => "the verdict comes from".into(),
            Sink::Argument => "an argument comes from".into(),
            Sink::Decision | Sink::Test => "the condition depends on".into(),
            Sink::Store => "a map value or a record gets".into(),
            Sink::Printed => "a printed number comes from".into(),
            Sink::Packet => "the packet gets".into(),
        };
        let when = if is_certain { "was never written" } else { "some paths never write" };
        format!("{subject} stack that {when}, which in Linux has leftovers")
    }
}

impl fmt::Display for Unwritten {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}", self.problem(true), self.sink.help())
    }
}
