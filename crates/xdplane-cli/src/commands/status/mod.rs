//! `xdplane status`

mod text;
mod watch;

use std::collections::BTreeSet;
use std::net::SocketAddr;

use anyhow::{Context, Result, anyhow, bail, ensure};
use xdplane::unstable::supervisor::POLL_INTERVAL;
use xdplane::unstable::supervisor::metrics::{self, Endpoint};
use xdplane::unstable::supervisor::query::Query;
use xdplane::unstable::supervisor::server::Server;
use xdplane::unstable::supervisor::status::{MapSelection, Status, TargetStatus};
use xdplane::{Engine, Map};

use super::found;
use crate::args::{StatusArgs, Target};
use crate::process::{Exit, console, signals};

pub fn status(args: &StatusArgs) -> Result<Exit> {
    let (target, only) = found::resolve(&args.target)?;
    let cgroup = if let Some(Target::Cgroup(it)) = target.given() { Some(it) } else { None };
    ensure!(
        cgroup.is_none_or(|it| it.only.is_none() && it.direction.is_none()),
        "status shows all of a cgroup's programs; leave out --only and --direction"
    );
    args.watch.then(signals::install).transpose()?;
    let path = cgroup.map(|it| it.path);
    let query = Query::new(target.interfaces(), path, target.pin_dir(), console::warn_line)?;
    let selection = args.metrics.map(|_| args.exported.selection());
    let query = only.into_iter().fold(query, Query::only);
    let query = selection.iter().cloned().fold(query, Query::measuring);
    let first = query.gather()?;
    if let Some(selection) = selection.filter(|_| first.unresponsive.is_empty()) {
        check_exported(&selection, &first.attachments)?;
    }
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

/// Fails if a name is that of none of the maps whose entries have been exported.
fn check_exported(selection: &MapSelection, all: &[TargetStatus]) -> Result<()> {
    let exported = all.iter().flat_map(|it| &it.map_usage).filter(|it| it.exported.is_some());
    let known = all.iter().flat_map(|it| &it.maps).map(String::as_str);
    check_names(selection, &Vec::from_iter(exported.map(|it| &*it.name)), known)
}

/// The same for programs that are about to run.
pub fn check_exportable(selection: &MapSelection, engine: &Engine) -> Result<()> {
    let maps = engine.maps();
    let fit = maps.iter().filter(|map| MapSelection::can_export(map)).map(Map::name);
    check_names(selection, &Vec::from_iter(fit), maps.iter().map(Map::name))
}

fn check_names<'a>(
    selection: &MapSelection,
    fit: &[&str],
    all: impl Iterator<Item = &'a str>,
) -> Result<()> {
    let is_missing = |name: &&String| !fit.iter().any(|map| MapSelection::is_name_of(name, map));
    let Some(name) = selection.names.iter().find(is_missing) else { return Ok(()) };
    let all = Vec::from_iter(BTreeSet::from_iter(all));
    match &all[..] {
        [] => bail!("--metric-map {name}: the programs have no maps"),
        _ if all.iter().any(|map| MapSelection::is_name_of(name, map)) => {
            bail!("--metric-map {name}: that map has no keys and values that can be read")
        }
        _ => bail!("--metric-map {name}: there is no such map; choose from: {}", all.join(", ")),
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
