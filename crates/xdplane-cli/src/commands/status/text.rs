//! The status as text.

use indicatif::DecimalBytes;
use xdplane::unstable::supervisor::status::{
    CgroupHook, CgroupStatus, HookStatus, HookedProgram, Owner, RunStatus, RunTime, Status,
    TargetStatus, Totals,
};
use xdplane::{Direction, Hook};

use crate::format::Table;
use crate::format::numbers::counted;
use crate::process::console::escape;
use crate::report::{builtins, programs};

pub fn render(status: &Status) -> String {
    if status.attachments.is_empty() {
        return "Nothing is attached.".into();
    }
    status.attachments.iter().map(attachment).collect::<Vec<_>>().join("\n\n")
}

fn attachment(attached: &TargetStatus) -> String {
    let TargetStatus { totals, programs, maps, kept, settings, interfaces, notes, pins, .. } =
        attached;
    let mut facts = Vec::from_iter(totals.iter().flat_map(totals_lines));
    facts.extend(hook_lines(attached));
    facts.extend(attached.run_times.iter().map(run_time_line));
    facts.extend(attached.cgroup.iter().flat_map(cgroup_lines));
    facts.extend(attached.run.iter().flat_map(run_lines));
    facts.extend(other_sockets(attached));
    facts.extend(pins.iter().map(|path| format!("Pinned at {path}")));
    facts.extend(
        (interfaces.len() > 1)
            .then(|| format!("The maps and counters cover {}", interfaces.join(", "))),
    );
    facts.extend(map_line("Maps", maps));
    facts.extend(map_line("Kept for later programs", kept));
    for (label, active) in [("Settings", true), ("Settings kept for later programs", false)] {
        let texts: Vec<_> =
            settings.iter().filter(|it| it.active == active).map(|it| &*it.text).collect();
        facts.extend((!texts.is_empty()).then(|| format!("{label}: {}", texts.join(" "))));
    }
    facts.extend(notes.iter().map(|note| format!("Note: {note}")));
    let mut lines: Vec<_> = facts.iter().map(|fact| escape(fact)).collect();
    let verdicts = totals.as_ref().map(|Totals { verdicts, packets, .. }| {
        Table::of_shares("Verdict", verdicts.iter().map(|(name, n)| (name.into(), n)), *packets)
    });
    let tables = verdicts.into_iter().chain([programs::table(programs)]);
    let traffic =
        |it: &CgroupStatus| Some(builtins::traffic_table(it.traffic.as_ref()?, Some(&it.cgroup)));
    let tables = tables.chain(attached.cgroup.as_ref().and_then(traffic));
    for table in tables.filter_map(|table| table.render()) {
        lines.extend([""].into_iter().chain(table.lines()).map(String::from));
    }
    let indented = lines.iter().map(|line| format!("\n  {line}").trim_end_matches(' ').to_owned());
    escape(&heading(attached)) + &indented.collect::<String>()
}

fn heading(attached: &TargetStatus) -> String {
    const MAX_NAMED: usize = 4;
    if let Some(status) = &attached.cgroup {
        return format!("{}: cgroup id {}", status.cgroup, status.cgroup_id);
    }
    let TargetStatus { owner, mode, id, name, link, programs, up, run, .. } = attached;
    let mut objects = Vec::new();
    for program in programs {
        // An object's tc programs come after its XDP program, which has named it already.
        let is_tc = program.hook.as_ref().is_some_and(|hook| hook.parse().is_ok_and(Hook::is_tc));
        objects
            .extend((!is_tc || !objects.contains(&&*program.object)).then_some(&*program.object));
    }
    let tc = attached.hooks.first().filter(|first| first.is_tc() && *owner == Owner::Other);
    let filter = tc.and_then(|tc| tc.filter.as_ref());
    let what = match (objects.len(), name, filter) {
        (0, ..) if run.is_some() => "no program".into(),
        (0, Some(name), _) => name.clone(),
        (0, None, Some(filter)) => format!("a {} filter", filter.classifier),
        (0, None, None) if attached.place.is_some() => "maps".into(),
        (0, None, None) => "a program".into(),
        (1..=MAX_NAMED, ..) => {
            let quoted =
                |it: &&str| if it.contains(' ') { format!("'{it}'") } else { (*it).into() };
            Vec::from_iter(objects.iter().map(quoted)).join(" ")
        }
        _ => format!("a chain of {} programs", programs.len()),
    };
    let whose = match (owner, link) {
        (Owner::Attach, _) => "attached by xdplane".into(),
        (Owner::Run, _) => run.iter().map(run_phrase).collect(),
        (Owner::Direct, _) => "feeding direct sockets".into(),
        (Owner::Engine, _) => "feeding an xdplane engine".into(),
        (Owner::Output, _) => "passing everything, so that redirects can leave here".into(),
        (Owner::Other, Some(link)) => {
            format!("held by another process or tool through link {link}")
        }
        (Owner::Other, None) if attached.place.is_some() => {
            "on no interface of this namespace".into()
        }
        (Owner::Other, None) => "attached by another tool".into(),
    };
    let parts = [
        Some(what),
        Some(whose),
        tc.map(|tc| format!("at {}", tc.hook)),
        mode.as_ref().map(|mode| format!("{mode} mode")),
        filter.filter(|it| it.chain != 0).map(|filter| format!("chain {}", filter.chain)),
        filter.map(|filter| format!("priority {}", filter.priority)),
        id.map(|id| format!("program id {id}")),
        (*up == Some(false)).then(|| "link down".into()),
    ];
    format!("{}: {}", attached.target(), parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
}

/// The heading says all there is to say of XDP alone, and of another tool's program.
fn hook_lines(TargetStatus { owner, hooks, .. }: &TargetStatus) -> Vec<String> {
    let line = |HookStatus { hook, mode, id, filter, .. }: &HookStatus| {
        let priority = filter.as_ref().map(|it| format!(", priority {}", it.priority));
        let (priority, id) = (priority.unwrap_or_default(), id.unwrap_or_default());
        format!("At {hook}: {mode} mode{priority}, program id {id}")
    };
    let is_shown = *owner != Owner::Other && hooks.iter().any(HookStatus::is_tc);
    hooks.iter().filter(|_| is_shown).map(line).collect()
}

fn run_time_line(RunTime { hook, runs, nanoseconds }: &RunTime) -> String {
    let (each, at) = (nanoseconds / runs.max(&1), if hook.is_empty() { "" } else { " at " });
    format!("Run time{at}{hook}: {each} ns on average, over {}", counted(*runs, "run"))
}

fn map_line(label: &str, maps: &[String]) -> Option<String> {
    const MAX_MAPS: usize = 16;
    match maps.split_at(maps.len().min(MAX_MAPS)) {
        ([], _) => None,
        (all, []) => Some(format!("{label}: {}", all.join(", "))),
        (first, rest) => Some(format!("{label}: {} and {} more", first.join(", "), rest.len())),
    }
}

/// A run reports its own sockets separately, and its engine has one on every queue.
fn other_sockets(TargetStatus { sockets, run, programs, .. }: &TargetStatus) -> Option<String> {
    let is_own = |queue: &&u32| {
        run.as_ref().is_some_and(|run| !programs.is_empty() || run.sockets.contains(queue))
    };
    let queues = list(sockets.iter().flatten().filter(|queue| !is_own(queue)));
    let whose = if run.is_some() { "Other processes' sockets" } else { "Sockets" };
    (!queues.is_empty()).then(|| format!("{whose} on queues {queues}"))
}

fn list<'a>(queues: impl Iterator<Item = &'a u32>) -> String {
    queues.map(u32::to_string).collect::<Vec<_>>().join(", ")
}

fn run_phrase(RunStatus { pid, backend, .. }: &RunStatus) -> String {
    format!("run by xdplane in process {pid}, {backend} backend")
}

fn run_lines(run: &RunStatus) -> impl Iterator<Item = String> {
    let queues = list(run.sockets.iter());
    let receive = run.receive.as_ref().filter(|_| !queues.is_empty());
    let shared = if run.backend == "kernel" { "All counters" } else { "The programs' counters" };
    let lines = [
        run.faults.filter(|&faults| faults > 0).map(|faults| counted(faults, "fault")),
        run.sent.filter(|&sent| sent > 0).map(|sent| format!("Sent: {}", counted(sent, "packet"))),
        receive.map(|receive| format!("Sockets on queues {queues}: {receive}")),
        (run.interfaces.len() > 1).then(|| format!("{shared} cover {}", run.interfaces.join(", "))),
    ];
    lines.into_iter().flatten()
}

fn totals_lines(totals: &Totals) -> Vec<String> {
    let lost = totals.lost.iter().filter(|&(_, packets)| packets > 0);
    let lost =
        lost.map(|(cause, packets)| format!("Lost: {}, {cause}", counted(packets, "packet")));
    let all = format!("{}, {}", counted(totals.packets, "packet"), DecimalBytes(totals.bytes));
    [all].into_iter().chain(lost).collect()
}

fn cgroup_lines(status: &CgroupStatus) -> Vec<String> {
    let describe = |HookedProgram { id, name, cgroup, object, .. }: &HookedProgram| {
        let name = name.as_deref().unwrap_or("a program");
        let whose = object.as_ref().map_or("another tool's".into(), |it| format!("of {it}"));
        let origin = match cgroup.as_deref() {
            Some(path) if path == status.cgroup => String::new(),
            path => format!(", from {}", path.unwrap_or("a cgroup outside this namespace")),
        };
        format!("  {name}, {whose}, program id {id}{origin}")
    };
    let mut lines = Vec::new();
    for (direction, hook) in Direction::BOTH.iter().zip([&status.ingress, &status.egress]) {
        let CgroupHook { sharing, attached, effective } = hook;
        let title = sharing.as_ref().map_or("Attached".into(), |it| format!("Attached as {it}"));
        for (title, programs) in [(&*title, attached), ("Effective", effective)] {
            lines.push(format!(
                "{title}, {direction}:{}",
                if programs.is_empty() { " none" } else { "" }
            ));
            lines.extend(programs.iter().map(describe));
        }
    }
    lines
}
