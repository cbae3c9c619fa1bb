//! `xdplane status`

mod text;
mod watch;

use std::net::SocketAddr;

use anyhow::{Context, Result, anyhow, ensure};
use xdplane::unstable::supervisor::POLL_INTERVAL;
use xdplane::unstable::supervisor::metrics::{self, Endpoint};
use xdplane::unstable::supervisor::query::Query;
use xdplane::unstable::supervisor::server::Server;
use xdplane::unstable::supervisor::status::Status;

use crate::args::{StatusArgs, Target};
use crate::process::{Exit, console, signals};

pub fn status(args: &StatusArgs) -> Result<Exit> {
    let target = &args.target;
    let cgroup = if let Some(Target::Cgroup(it)) = target.given() { Some(it) } else { None };
    ensure!(
        cgroup.is_none_or(|it| it.only.is_none() && it.direction.is_none()),
        "status shows all of a cgroup's programs; leave out --only and --direction"
    );
    args.watch.then(signals::install).transpose()?;
    let path = cgroup.map(|it| it.path);
    let query = Query::new(target.interfaces(), path, target.pin_dir(), console::warn_line)?;
    let first = query.gather()?;
    match args.metrics {
        None if args.watch => {
            (!args.json).then(|| show(&first, false)).transpose()?;
            watch::watch(args, first, &query)?;
            let last = query.gather()?;
            args.json.then(|| show(&last, true)).transpose()?;
        }
        None => show(&first, args.json)?,
        Some(None) => {
            console::print(&metrics::render(&first))?;
            first.unresponsive.iter().for_each(|(_, why)| console::error(&anyhow!("{why}")));
            return Ok(if first.unresponsive.is_empty() { Exit::Done } else { Exit::Failed });
        }
        Some(address) => {
            signals::install()?;
            let _server = serve_metrics(bind_metrics(address)?, move || query.gather())?;
            while !signals::wants_stop() {
                std::thread::sleep(POLL_INTERVAL);
            }
        }
    }
    Ok(Exit::Done)
}

pub fn show(status: &Status, as_json: bool) -> Result<()> {
    if as_json {
        console::print_json(status)
    } else {
        console::print(&(text::render(status) + "\n"))
    }
}

/// Binds the address of `--metrics`, if there is one.
pub fn bind_metrics(address: Option<SocketAddr>) -> Result<Option<Endpoint>> {
    let bind = |at| Endpoint::bind(at).with_context(|| format!("--metrics: cannot listen on {at}"));
    address.map(bind).transpose()
}

pub fn serve_metrics(
    endpoint: Option<Endpoint>,
    status: impl Fn() -> xdplane::Result<Status> + Send + Sync + 'static,
) -> Result<Option<Server>> {
    let Some(endpoint) = endpoint else { return Ok(None) };
    console::say(format_args!("metrics: http://{}/metrics", endpoint.address()?));
    Ok(Some(endpoint.serve(status)?))
}
