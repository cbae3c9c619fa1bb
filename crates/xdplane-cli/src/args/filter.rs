//! The option that chooses packets by a tcpdump expression.

use anyhow::{Context, Result};
use clap::Args;
use xdplane::Expression;
use xdplane::replay::Input;

#[derive(Args)]
#[group(skip)]
pub struct FilterArgs {
    /// Take only the packets that match a tcpdump expression, such as 'udp port 53'
    #[arg(long, value_name = "EXPR")]
    filter: Option<String>,
}

impl FilterArgs {
    /// As in tcpdump, an empty expression is none.
    pub fn text(&self) -> Option<&str> {
        self.filter.as_deref().filter(|text| !text.trim().is_empty())
    }

    /// For live traffic.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    pub fn expression(&self) -> Result<Option<Expression>> {
        self.text().map(Expression::new).transpose().context("--filter")
    }

    pub fn apply(&self, input: Input) -> Result<Input> {
        self.text().into_iter().try_fold(input, Input::filter).context("--filter")
    }
}
