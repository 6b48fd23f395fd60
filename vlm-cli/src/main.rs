//! The `vlm` command: arguments, progress and printing. The work is the `vlm` library's.

mod commands;
mod common;
mod progress;

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use clap::Parser;

/// Embed, search, classify, adapt, ask, train and evaluate with vision-language models.
#[derive(Parser)]
#[command(name = "vlm", version)]
enum Command {
    Embed(commands::Embed),
    Index(commands::Index),
    Search(commands::Search),
    Classify(commands::Classify),
    Adapt(commands::Adapt),
    Ask(commands::Ask),
    Regions(commands::Regions),
    Train(commands::Train),
    /// Measure a model on labelled data
    #[command(subcommand)]
    Eval(commands::Eval),
    Bench(commands::Bench),
    Devices(commands::Devices),
}

fn main() -> ExitCode {
    let out = &mut io::stdout();
    let outcome = match Command::parse() {
        Command::Embed(command) => command.run(out),
        Command::Index(command) => command.run(out),
        Command::Search(command) => command.run(out),
        Command::Classify(command) => command.run(out),
        Command::Adapt(command) => command.run(out),
        Command::Ask(command) => command.run(out),
        Command::Regions(command) => command.run(out),
        Command::Train(command) => command.run(out),
        Command::Eval(command) => command.run(out),
        Command::Bench(command) => command.run(out),
        Command::Devices(command) => command.run(out),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // A reader such as `head` has all that it wants.
        Err(error) if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            writeln!(io::stderr(), "error: {error}").ok();
            ExitCode::from(if matches!(error.downcast_ref(), Some(vlm::Error::Argument(_))) { 2 } else { 1 })
        }
    }
}
