//! `ringbuf` and `perf_event_array`. Their records leave the engine as events the moment a
//! program submits them, so the map itself holds nothing.

use crate::store::Store;

#[derive(Debug)]
pub(crate) struct Events;

impl Store for Events {}
