use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use vlm::Towers;
use vlm::eval::Recall;

use crate::common::Common;
use crate::progress::Tally;

/// Recall at 1, 5 and 10, from captions to pictures and back
#[derive(Args)]
#[command(after_help = "Example: vlm eval retrieval --images val2017 --captions captions_val2017.json")]
pub struct Retrieval {
    /// The folder that holds the pictures
    #[arg(long, value_name = "DIR")]
    images: PathBuf,
    /// Flickr's token file, or COCO's caption JSON
    #[arg(long, value_name = "FILE")]
    captions: PathBuf,
    /// A file that lists the pictures to use, one a line [default: every captioned picture]
    #[arg(long, value_name = "FILE")]
    split: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
}

impl Retrieval {
    pub fn run(&self, out: &mut impl Write) -> anyhow::Result<()> {
        let data = vlm::data::read_captions(&self.captions, self.split.as_deref())?;
        let model = self.common.load(Towers::All)?;
        let mut tally = Tally::new(Some(data.iter().map(|item| 1 + item.captions.len()).sum()));
        let report = vlm::eval::retrieval(&model, &self.images, &data, |outcome| {
            drop(tally.record(outcome.map_err(Into::into)))
        })?;
        tally.finish("nothing was embedded")?;
        if self.common.json {
            return Ok(writeln!(out, "{}", serde_json::to_string(&report)?)?);
        }
        writeln!(out, "{} pictures, {} captions; recall in percent", report.images, report.captions)?;
        writeln!(out, "{:13} {:>6} {:>6} {:>6}", "", "R@1", "R@5", "R@10")?;
        for (name, Recall { r1, r5, r10 }) in
            [("text to image", report.text_to_image), ("image to text", report.image_to_text)]
        {
            writeln!(out, "{name} {r1:6.1} {r5:6.1} {r10:6.1}")?;
        }
        Ok(())
    }
}
