//! A loader on Aya, which makes the same test runs as `skeleton.c`.

use aya::EbpfLoader;
use aya::maps::perf::PerfEvent;
use aya::maps::{Array, PerfEventArray, RingBuf};
use aya::programs::{TestRun, TestRunOptions, Xdp};

fn number(bytes: &[u8]) -> u64 {
    u64::from_le_bytes(*bytes.first_chunk().unwrap())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args().nth(1).unwrap();
    let mut object = EbpfLoader::new().override_global("banned", &7_u32, true).load_file(path)?;
    let mut drops = RingBuf::try_from(object.take_map("drops").unwrap())?;
    let mut passes = PerfEventArray::try_from(object.take_map("passes").unwrap())?;
    let cpus = aya::util::online_cpus().map_err(|(_, error)| error)?;
    let mut buffers = cpus.iter().map(|&cpu| passes.open(cpu, None)).collect::<Result<Vec<_>, _>>()?;
    let globals = Array::<_, u64>::try_from(object.take_map(".bss").unwrap())?;
    let filter: &mut Xdp = object.program_mut("filter").unwrap().try_into()?;
    filter.load()?;

    for last in 6..9 {
        let mut packet = [0; 64];
        packet[5] = last;
        let run = filter.test_run(TestRunOptions { data_in: Some(&packet), ..Default::default() })?;
        println!("verdict {}", run.return_value);
        while let Some(record) = drops.next() {
            println!("dropped {}", number(&record));
        }
        for buffer in &mut buffers {
            buffer.for_each(|event| {
                if let PerfEvent::Sample { head, .. } = event {
                    println!("passed {}", number(head));
                }
            });
        }
    }
    println!("seen {}", globals.get(&0, 0)?);
    Ok(())
}
