//! The options that messages recommend, such as "raise the map's size".
//!
//! A message never spells an option out. It formats a [`Remedy`], which by default displays as the
//! library's API: `` `EngineBuilder::map_size(flows, N)` ``. A front end with other names for the
//! options, such as the command line, installs them once with [`set_spelling`]. A message is thus
//! right when it is made, and nothing ever has to search or rewrite its text.

use std::fmt;
use std::sync::OnceLock;

/// Spells a remedy with its arguments, of which there are either all or none.
pub type Spelling = fn(Remedy, &[String]) -> String;

static SPELLING: OnceLock<Spelling> = OnceLock::new();

/// Sets how this process spells remedies. Only the first call has an effect.
pub fn set_spelling(spelling: Spelling) {
    SPELLING.get_or_init(|| spelling);
}

macro_rules! remedies {
    ($($name:ident = $api:literal,)*) => {
        /// An option or operation that solves a problem.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Remedy {
            $(#[doc = concat!("`", $api, "`")] $name,)*
        }

        impl Remedy {
            /// Every remedy.
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// Its name in the API of the `xdplane` crate.
            pub fn api(self) -> &'static str {
                match self {
                    $(Self::$name => $api,)*
                }
            }
        }
    };
}

remedies! {
    BothDirections = "Input::both_directions",
    Btf = "EngineBuilder::btf",
    ChainOn = "EngineBuilder::chain_on",
    Conntrack = "EngineBuilder::conntrack",
    CopyMode = "PlaneBuilder::zero_copy(false)",
    Detach = "PinDir::detach",
    DetachFilter = "PinDir::detach_filter",
    Discard = "EngineBuilder::discard",
    DumpJson = "Map::value_json",
    DumpMaps = "Engine::write_maps",
    FrameSize = "PlaneBuilder::frame_size",
    FreshMap = "EngineBuilder::fresh_map",
    Fuel = "EngineBuilder::fuel",
    GenericMode = "Mode::Generic",
    Hook = "EngineBuilder::hook",
    Ifindex = "EngineBuilder::ifindex",
    InnerMap = "EngineBuilder::inner_map",
    InnerMapByKey = "Engine::inner_map",
    InnerSize = "EngineBuilder::inner_size",
    ListField = "List::field",
    LoadList = "Engine::load_lists",
    LoadMaps = "EngineBuilder::maps",
    Local = "Input::local",
    MapSize = "EngineBuilder::map_size",
    MapType = "Engine::set_map_type",
    MultiBuffer = "PlaneBuilder::multi_buffer",
    NativeMode = "Mode::Native",
    NoSockets = "EngineBuilder::no_sockets",
    PassDrop = "Pass::Drop",
    PassInterface = "Pass::Interface",
    PinDir = "EngineBuilder::pin_dir",
    Priority = "EngineBuilder::priority",
    Push = "Map::push",
    Queue = "EngineBuilder::queue",
    Replace = "PinDir::replace",
    ReplaceEntries = "Map::replace_with_list",
    ReplaceFilters = "PinDir::replace_filters",
    Reset = "EngineBuilder::reset",
    RingSize = "PlaneBuilder::ring_size",
    Routes = "EngineBuilder::routes",
    Seed = "EngineBuilder::seed",
    Set = "EngineBuilder::set",
    Status = "PinDir::find",
    TailCall = "Engine::insert_program",
    TransientAttachment = "Attachment::new",
    Unaligned = "PlaneBuilder::unaligned",
    Workers = "PlaneBuilder::workers",
    ZeroCopy = "PlaneBuilder::zero_copy(true)",
}

/// A remedy with its arguments.
#[derive(Clone, Debug)]
pub struct Call(Remedy, Vec<String>);

impl Remedy {
    /// Gives the remedy its first argument.
    pub fn with(self, argument: impl fmt::Display) -> Call {
        Call(self, vec![argument.to_string()])
    }
}

impl Call {
    /// Adds an argument.
    #[must_use]
    pub fn with(mut self, argument: impl fmt::Display) -> Self {
        self.1.push(argument.to_string());
        self
    }
}

impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Call(*self, Vec::new()).fmt(f)
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(remedy, arguments) = self;
        match SPELLING.get() {
            Some(spell) => f.write_str(&spell(*remedy, arguments)),
            None if arguments.is_empty() => write!(f, "`{}`", remedy.api()),
            None => write!(f, "`{}({})`", remedy.api(), arguments.join(", ")),
        }
    }
}
