//! `tap` as one of Wireshark's external capture programs.
//!
//! Wireshark runs each program in its `extcap` folder with options of its own, and with no
//! subcommand. So a link to this binary is all that it needs.

use std::ffi::OsString;
use std::io;
use std::io::ErrorKind::BrokenPipe;

use anyhow::{Context, Result};
use clap::Parser;
use xdplane::Expression;
use xdplane::attach::{Interface, PinDir};

use crate::args::Cli;
use crate::process::{Exit, console, signals};

/// Wireshark needs names that differ from those of the interfaces themselves.
const PREFIX: &str = "xdplane-";

const LINK_TYPES: &str = "dlt {number=1}{name=EN10MB}{display=Ethernet}\n";

const OPTIONS: &str = "\
arg {number=0}{call=--verdict}{display=Verdicts}{type=string}{default=all}\
{tooltip=Any of aborted,drop,pass,tx,redirect, or all}
arg {number=1}{call=--after}{display=After the programs}{type=boolflag}{default=false}\
{tooltip=Copy packets as the programs left them, and not as they arrived}
arg {number=2}{call=--hook}{display=Hook}{type=string}\
{tooltip=xdp, tc-ingress or tc-egress; if empty, the last hook that each packet meets}
arg {number=3}{call=--snaplen}{display=Snap length}{type=unsigned}{default=0}\
{tooltip=The most bytes of each packet; 0 is the whole packet}
arg {number=4}{call=--sample}{display=Sampling}{type=unsigned}{default=1}\
{tooltip=Copy one in this many packets}
arg {number=5}{call=--pin-dir}{display=Pin directory}{type=string}{default=";

/// What Wireshark asks.
#[derive(Parser)]
#[command(name = "xdplane")]
struct Call {
    /// `tap`, if a script runs the command.
    #[arg(value_parser = ["tap"])]
    _command: Option<String>,
    #[arg(long, num_args = 0..=1, require_equals = true)]
    extcap_version: Option<Option<String>>,
    #[arg(long)]
    extcap_interfaces: bool,
    #[arg(long)]
    extcap_interface: Option<String>,
    #[arg(long)]
    extcap_dlts: bool,
    #[arg(long)]
    extcap_config: bool,
    #[arg(long, allow_hyphen_values = true)]
    extcap_capture_filter: Option<String>,
    #[arg(long, requires_all = ["extcap_interface", "fifo"])]
    capture: bool,
    #[arg(long)]
    fifo: Option<OsString>,

    #[arg(long)]
    verdict: Option<OsString>,
    #[arg(long)]
    after: bool,
    #[arg(long)]
    hook: Option<OsString>,
    #[arg(long)]
    snaplen: Option<OsString>,
    #[arg(long)]
    sample: Option<OsString>,
    #[arg(long)]
    pin_dir: Option<OsString>,
}

pub fn is_called() -> bool {
    let mut args = std::env::args_os().skip(1).map(OsString::into_encoded_bytes).peekable();
    let is_ours = args.peek().is_some_and(|first| first == b"tap" || first.starts_with(b"--"));
    is_ours && args.any(|arg| arg.starts_with(b"--extcap-"))
}

pub fn answer() -> Result<Exit> {
    let call = Call::try_parse().map_err(usage)?;
    let text = match &call.extcap_capture_filter {
        _ if call.capture => return capture(call),
        _ if call.extcap_interfaces => version() + &interfaces()?,
        _ if call.extcap_dlts => LINK_TYPES.into(),
        _ if call.extcap_config => format!("{OPTIONS}{}}}\n", PinDir::DEFAULT),
        // Wireshark takes any output as the reason why the expression is wrong.
        Some(filter) => {
            Expression::new(filter).err().map(|it| format!("{it}\n")).unwrap_or_default()
        }
        None => version(),
    };
    console::print(&console::escape_lines(&text)).map(|()| Exit::Done)
}

fn version() -> String {
    format!("extcap {{version={}}}\n", env!("CARGO_PKG_VERSION"))
}

fn interfaces() -> Result<String> {
    let line =
        |name: &str| format!("interface {{value={PREFIX}{name}}}{{display=xdplane tap: {name}}}\n");
    let all = Interface::all()?;
    // The protocol has no way to write a brace.
    Ok(all
        .iter()
        .map(Interface::name)
        .filter(|name| !name.contains(['{', '}']))
        .map(line)
        .collect())
}

fn capture(call: Call) -> Result<Exit> {
    let name = call.extcap_interface.unwrap_or_default();
    let interface = name.strip_prefix(PREFIX);
    let interface = interface.with_context(|| format!("{name} does not start with {PREFIX}"))?;
    let options = [
        ("--interface=", Some(interface.into())),
        ("--write=", call.fifo),
        ("--filter=", call.extcap_capture_filter.map(OsString::from)),
        ("--verdict=", call.verdict),
        ("--hook=", call.hook),
        ("--snaplen=", call.snaplen),
        ("--sample=", call.sample),
        ("--pin-dir=", call.pin_dir),
    ];
    let given = options.into_iter().filter_map(|(option, value)| {
        Some(OsString::from_iter([option.into(), value.filter(|value| !value.is_empty())?]))
    });
    let words = ["xdplane", "tap"].into_iter().chain(call.after.then_some("--after"));
    let cli = Cli::try_parse_from(words.map(OsString::from).chain(given)).map_err(usage)?;
    // Wireshark shows anything on standard error as a failure. The capture itself has the losses.
    console::capture(|| crate::commands::execute(cli.command)).0.or_else(|error| {
        // It may end a capture by closing the pipe.
        let is_closed = error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == BrokenPipe);
        if is_closed || signals::wants_stop() { Ok(Exit::Done) } else { Err(error) }
    })
}

fn usage(error: clap::Error) -> anyhow::Error {
    let text = error.to_string();
    let first = text.split("\n\n").next().unwrap_or_default();
    anyhow::anyhow!("{}", first.trim_start_matches("error: "))
}
