use std::io::Write;

use clap::Args;
use serde_json::json;
use vlm::DeviceChoice;

/// List the devices that this build can use here, and the CPU instructions in use
#[derive(Args)]
#[command(after_help = "Example: vlm devices --json")]
pub struct Devices {
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Devices {
    pub fn run(&self, out: &mut impl Write) -> anyhow::Result<()> {
        let (devices, auto) = (vlm::devices(), DeviceChoice::of(&DeviceChoice::Auto.open()?).unwrap_or_default());
        if self.json {
            let rows = devices.iter().map(|it| {
                json!({
                    "device": it.choice.to_string(), "hardware": it.hardware.to_string(),
                    "precision": it.precision.to_string(), "name": it.name,
                })
            });
            let isa = vlm::core::ops::instruction_set();
            return Ok(writeln!(
                out,
                "{}",
                json!({"devices": rows.collect::<Vec<_>>(), "auto": auto.to_string(), "isa": isa})
            )?);
        }
        writeln!(out, "{:8} {:14} {:9} name", "device", "hardware", "precision")?;
        for it in devices {
            writeln!(out, "{:8} {:14} {:9} {}", it.choice, it.hardware, it.precision, it.name)?;
        }
        Ok(writeln!(out, "\nauto is {auto}")?)
    }
}
