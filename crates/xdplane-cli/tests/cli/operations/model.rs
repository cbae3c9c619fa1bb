//! Random sequences of commands, signals and failing outputs, under load and against a model.
//!
//! One source is on every list, and floods the interface for as long as `block` is attached.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};

use super::*;

const FLOODER: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 255);
const STEPS: usize = 30;
const MOST_PACKETS: u64 = 200_000;

#[derive(Clone, Debug, PartialEq)]
struct Model {
    /// The last bytes of the blocked sources, besides the flooder.
    blocked: BTreeSet<u8>,
    rate: Option<u32>,
}

struct World<'a> {
    host: &'a Host,
    place: Place,
    /// For a pinned attachment, a `run --persist` beside it.
    run: Option<Started>,
    model: Model,
    random: Rng,
    /// The flood runs except while this is held.
    pause: &'a Mutex<()>,
    log: Vec<String>,
}

#[test]
fn no_blocked_packet_gets_in_and_no_entry_or_setting_is_lost() {
    for seed in xdplane_testkit::seeds(0..3) {
        let Some(host) = Host::new() else { return };
        let (stack, sender) = (host.net.host.receiver("v0"), host.net.peer.sender("p0"));
        let (pause, is_over, sent) = (Mutex::new(()), AtomicBool::new(false), AtomicU64::new(0));
        let (place, model) =
            (PLACES[seed as usize % 3], Model { blocked: BTreeSet::new(), rate: None });
        let (random, log) = (Rng::with_seed(seed), Vec::new());
        let mut world = World { host: &host, place, run: None, model, random, pause: &pause, log };
        world.attach();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while !is_over.load(Relaxed) && sent.fetch_add(16, Relaxed) < MOST_PACKETS {
                    let burst = pause.lock();
                    (0..16).for_each(|_| _ = sender.try_send(&from(FLOODER)));
                    drop(burst);
                    std::thread::sleep(Duration::from_millis(2));
                }
            });
            let steps = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                for _ in 0..STEPS {
                    world.step();
                    assert_eq!(world.observed(), world.model);
                    assert_eq!(stack.drain().len(), 0, "a blocked packet got in");
                }
            }));
            is_over.store(true, Relaxed);
            assert!(steps.is_ok(), "seed {seed}, {place:?}: {:#?}", world.log);
        });
        assert!(sent.into_inner() > 0 && host.status()["verdicts"]["DROP"].is_u64());
        sender.send(&from([198, 51, 100, 1].into()));
        assert_eq!(stack.take(1).len(), 1);
    }
}

impl World<'_> {
    fn step(&mut self) {
        let source = self.random.u8(..20);
        match self.random.u8(..11) {
            0 => {
                self.ok(&format!("map set blocked 192.0.2.{source}"));
                self.model.blocked.insert(source);
            }
            1 => {
                let was_there = self.model.blocked.remove(&source);
                self.ask(&format!("map delete blocked 192.0.2.{source}"))
                    .exits((!was_there).into());
            }
            2 => {
                self.model.blocked = self.list();
                self.ok("map load blocked list.txt --replace");
            }
            3 | 4 => {
                let (options, model) = self.replacement();
                self.ok(&format!("replace {options}"));
                self.model = model;
            }
            5 => {
                let (options, _) = self.replacement();
                let flaw =
                    ["--dry-run", "--set nothing=1", "--map allowed=absent", "--discard nothing"];
                let flaw = flaw[self.random.usize(..4)];
                self.ask(&format!("replace {options} {flaw}")).exits(if flaw == "--dry-run" {
                    0
                } else {
                    2
                });
            }
            6 | 7 => self.interrupted_replacement(),
            8 => {
                let _quiet = self.quiet();
                self.ok("replace pass");
                self.ok("replace block");
            }
            9 => self.restart(),
            _ => {
                let _quiet = self.quiet();
                self.run.take_if(|_| self.place == Place::Pinned).map(|run| run.stop(Signal::KILL));
                self.ok("detach");
                // A run keeps its maps and settings.
                if self.place == Place::Pinned {
                    self.attach()
                } else {
                    _ = self.ok("attach block")
                }
            }
        }
    }

    fn attach(&mut self) {
        self.model = Model { blocked: self.list(), rate: Some(self.random.u32(1000..9000)) };
        let programs =
            format!("block --map blocked=list.txt --set rate={}", self.model.rate.unwrap());
        match self.place {
            Place::Pinned => _ = self.ok(&format!("attach {programs}")),
            place => self.start(&run_of(place, &programs)),
        }
    }

    /// Its events go to a full disk or to a pipe that nobody reads, and its messages nowhere.
    fn start(&mut self, arguments: &str) {
        let arguments =
            format!("{arguments} --events {}", ["/dev/full", "-"][self.random.usize(..2)]);
        self.log.push(arguments.clone());
        let run = self.run.insert(self.host.start(&arguments));
        drop(run.0.as_mut().unwrap().stderr.take_if(|_| self.random.bool()));
    }

    /// Only a pinned attachment outlives its process. A run gets a client that stalls and dies.
    fn restart(&mut self) {
        let signal = [Signal::KILL, Signal::TERM, Signal::HUP][self.random.usize(..3)];
        self.log.push(format!("{signal:?}"));
        if self.place != Place::Pinned {
            let follower = self.host.start("events");
            self.run.iter().for_each(|run| run.signal(Signal::TSTP));
            return follower.signal(Signal::STOP);
        }
        if let Some(mut run) = self.run.take() {
            run.signal(signal);
            run.0.as_mut().unwrap().wait().unwrap();
        }
        self.start("run block --persist");
    }

    /// Waits until a run has finished every request that it has been sent.
    fn wait_for_requests(&self) {
        let Some(Started(Some(run), _)) = &self.run else { return };
        // Connections are accepted in order, so after this each earlier one has had a thread.
        self.host.status();
        let serving = || {
            let threads = std::fs::read_dir(format!("/proc/{}/task", run.id())).unwrap();
            let names = threads.flatten().flat_map(|it| std::fs::read(it.path().join("comm")));
            names.filter(|name| name == b"control\n").count()
        };
        // The listener's thread stays.
        assert!(wait_until(PATIENCE, || serving() <= 1));
    }

    fn interrupted_replacement(&mut self) {
        let (options, new) = self.replacement();
        let signal = [Signal::INT, Signal::TERM, Signal::HUP, Signal::KILL][self.random.usize(..4)];
        self.log.push(format!("replace {options}, {signal:?}"));
        let child = self.host.spawn(&format!("replace {options}"));
        std::thread::sleep(Duration::from_millis(self.random.u64(..120)));
        kill_process(Pid::from_child(&child), signal).unwrap();
        let succeeded = Run::finish(child).code == Some(0);
        // A run completes a request even if its client has gone.
        self.wait_for_requests();
        self.ok("replace block --dry-run");
        let (old, now) = (&self.model, self.observed());
        if signal == Signal::KILL && self.place == Place::Pinned {
            assert!(old.blocked.intersection(&new.blocked).all(|key| now.blocked.contains(key)));
            assert!([old.rate, new.rate].contains(&now.rate));
        } else {
            assert!(
                now == new || now == *old && !succeeded,
                "{now:?} is neither {old:?} nor {new:?}"
            );
        }
        self.model = now;
    }

    /// The arguments of a replacement, and what it leaves.
    fn replacement(&mut self) -> (String, Model) {
        let mut model = self.model.clone();
        let mut options =
            String::from(["block", "block flows", "pass block"][self.random.usize(..3)]);
        if self.random.bool() {
            model.blocked = self.list();
            options += " --map blocked=list.txt";
        }
        match self.random.u8(..4) {
            0 => {
                options +=
                    &format!(" --set rate={}", model.rate.insert(self.random.u32(1000..9000)))
            }
            1 => (options, model.rate) = (options + " --reset rate", None),
            2 => options += &format!(" --map-size blocked={}", self.random.u32(64..4096)),
            _ => {}
        }
        (options, model)
    }

    fn list(&mut self) -> BTreeSet<u8> {
        let sources: BTreeSet<_> =
            (0..self.random.u8(..10)).map(|_| self.random.u8(..20)).collect();
        let lines: String = sources.iter().map(|source| format!("192.0.2.{source}\n")).collect();
        self.host.folder.write("list.txt", format!("{lines}{FLOODER}\n"));
        sources
    }

    fn observed(&self) -> Model {
        let address = |line: &String| line.split('/').next().unwrap().parse::<Ipv4Addr>().unwrap();
        let mut blocked: BTreeSet<_> =
            self.host.dump("blocked").iter().map(|it| address(it).octets()[3]).collect();
        assert!(blocked.remove(&FLOODER.octets()[3]));
        let status = self.host.status();
        let shown = status["settings"].as_array().unwrap().iter().find(|it| it["name"] == "rate");
        let rate = shown.map(|it| it["value"].as_str().unwrap().parse().unwrap());
        let in_force =
            self.host.ok("map get block:.rodata 0 --json").json()["value"]["rate"].take();
        assert_eq!(in_force, rate.unwrap_or(0));
        Model { blocked, rate }
    }

    fn ask(&mut self, arguments: &str) -> Run {
        self.log.push(arguments.into());
        self.host.ask(arguments)
    }

    fn ok(&mut self, arguments: &str) -> Run {
        self.ask(arguments).exits(0)
    }
}

impl<'a> World<'a> {
    /// Stops the flood, and waits for what is under way.
    fn quiet(&self) -> parking_lot::MutexGuard<'a, ()> {
        let pause = self.pause.lock();
        let mut last = Value::Null;
        assert!(wait_until(PATIENCE, || {
            let now = self.host.status()["packets"].take();
            std::mem::replace(&mut last, now.clone()) == now
        }));
        pause
    }
}
