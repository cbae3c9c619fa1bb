//! The arguments of `xdplane test`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, ValueHint};

use super::engine::BackendName;

pub const EXAMPLES: &str = "\
Examples:
  xdplane test filter.toml
  sudo xdplane test specs/ --backend jit,interp,kernel --junit results.xml

Exit codes: 0 all passed; 1 a test failed; 2 a mistake in a spec, or a system error.";

#[derive(Args)]
pub struct TestArgs {
    /// A TOML file of tests, or a directory of such files
    #[arg(value_name = "SPEC", required = true, value_hint = ValueHint::AnyPath)]
    pub specs: Vec<PathBuf>,

    /// Run every test on each of these backends
    #[arg(long, value_enum, value_delimiter = ',', default_value = "jit")]
    pub backend: Vec<BackendName>,

    /// Test this program instead of the one that the specs name
    #[arg(long, value_name = "PROG", value_hint = ValueHint::FilePath)]
    pub program: Option<OsString>,

    /// Run only the tests with this text in their names
    #[arg(long, value_name = "TEXT")]
    pub only: Option<String>,

    /// Fail unless this release of Linux, such as 6.1, would load the program [default: the spec's,
    /// or else the running kernel's]
    #[arg(long, value_name = "VERSION")]
    pub linux: Option<xdplane::check::Linux>,

    /// Write the results as JUnit XML; - is standard output
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,

    /// Print the results as one JSON object
    #[arg(long)]
    pub json: bool,
}
