mod retrieval;
mod video_qa;

use std::io::Write;

use clap::Subcommand;

#[derive(Subcommand)]
pub enum Eval {
    Retrieval(retrieval::Retrieval),
    VideoQa(Box<video_qa::Comparison>),
}

impl Eval {
    pub fn run(&self, out: &mut impl Write) -> anyhow::Result<()> {
        match self {
            Self::Retrieval(task) => task.run(out),
            Self::VideoQa(task) => task.run(out),
        }
    }
}
