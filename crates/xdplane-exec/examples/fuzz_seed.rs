//! Writes the input from which `fuzz/run calls` starts.

fn main() -> std::io::Result<()> {
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    std::io::Write::write_all(&mut std::io::stdout(), &xdplane_exec::fuzz::example())?;
    Ok(())
}
