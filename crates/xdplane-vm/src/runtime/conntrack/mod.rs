//! Connection tracking: the table that programs search and fill, and the references that they hold.

mod connection;
mod references;
mod table;

pub use connection::{Connection, Tuple, Zone};
pub(crate) use connection::{Entry, Expiry};
pub(crate) use references::References;
pub use table::ConnectionTable;
pub(crate) use table::Shared;
