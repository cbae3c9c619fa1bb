//! The options that choose what the metrics show.

use clap::Args;
use xdplane::unstable::supervisor::status::MapSelection;

use super::values;

#[derive(Args)]
pub struct MetricArgs {
    /// Export the numbers in this map's entries, with their keys as labels (repeatable)
    #[arg(long, value_name = "NAME", requires = "metrics")]
    metric_map: Vec<String>,

    /// The most series to export for each such map
    #[arg(long, value_name = "N", default_value_t = 10_000, requires = "metric_map")]
    #[arg(value_parser = values::positive::<usize>)]
    metric_limit: usize,
}

impl MetricArgs {
    pub fn selection(&self) -> MapSelection {
        MapSelection { names: self.metric_map.clone(), limit: self.metric_limit }
    }
}
