//! The conformance suite as one program, which can be carried to another machine.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;

use clap::Parser;
use vlm::{DeviceChoice, Precision};

/// Run every part on a device, forward and backward, and compare it with the CPU
#[derive(Parser)]
struct Arguments {
    /// Run only the cases whose names contain one of these
    filters: Vec<String>,
    /// auto, cpu, ndarray, wgpu[:N] or cuda[:N]
    #[arg(long, default_value = "auto")]
    device: DeviceChoice,
}

fn main() -> ExitCode {
    let Arguments { filters, device } = Arguments::parse();
    let Ok(device) = device.open().inspect_err(|error| eprintln!("error: {error}")) else { return ExitCode::FAILURE };
    let (name, half) = (DeviceChoice::of(&device).unwrap_or_default(), Precision::Auto.resolve(&device));
    println!("{name}: the largest relative difference from the CPU's ordinary operations, in f32 and in {half}");

    let (mut passed, mut failed) = (0, 0);
    for case in vlm_conformance::cases() {
        if !filters.is_empty() && !filters.iter().any(|filter| case.name.contains(filter)) {
            continue;
        }
        let verdict = match catch_unwind(AssertUnwindSafe(|| case.compare(&device))) {
            Ok(Ok(deviation)) if deviation.passes() => Ok(deviation.to_string()),
            Ok(Ok(deviation)) => Err(deviation.to_string()),
            Ok(Err(error)) => Err(error.to_string()),
            Err(_) => Err("it panicked".into()),
        };
        let (word, count) = if verdict.is_ok() { ("ok", &mut passed) } else { ("FAILED", &mut failed) };
        *count += 1;
        println!("{word:6} {:28} {}", case.name, verdict.unwrap_or_else(|problem| problem));
    }
    println!("{passed} passed, {failed} failed");
    ExitCode::from(u8::from(failed > 0 || passed == 0))
}
