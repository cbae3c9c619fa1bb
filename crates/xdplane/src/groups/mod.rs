//! Linux's model of cgroups: a tree of groups that own sockets, with `cgroup_skb` programs
//! attached to them.
//!
//! A packet that a socket receives or sends passes through the filters of the socket's own
//! [`Group`], then those that it inherits. All of them run, and any one can refuse it. A socket
//! whose group has no such filter pays for one test per batch, however many other groups have one.
//!
//! ```
//! use xdplane::groups::{Filter, Group, Sharing};
//! use xdplane::{Direction, Engine, Object};
//!
//! let root = Group::root();
//! let tenant = root.create("tenant")?;
//!
//! let meter = Object::builtin("meter")?;
//! let meter = Filter::new(Engine::builder(&meter).program("meter_egress").build()?)?;
//! root.attach(&meter, Direction::Egress, Sharing::Multi)?;
//!
//! assert_eq!(tenant.effective(Direction::Egress), [meter]);
//! assert_eq!(tenant.effective(Direction::Ingress), []);
//! # Ok::<(), xdplane::Error>(())
//! ```
//!
//! [`SocketBuilder::group`](crate::live::SocketBuilder::group) puts a socket into a group.

mod filter;
mod group;
mod member;
mod rules;
mod tree;

pub use filter::Filter;
pub use group::Group;
pub(crate) use member::Member;
pub use rules::Sharing;
