use std::io::{self, BufRead, IsTerminal, Write};
use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use vlm::data::files::numbered_lines;
use vlm::index::{self, Hit, Page};

use super::{one_line, path_text};
use crate::common::{Common, positive};

/// Search an index by a text or by a picture
#[derive(Args)]
#[command(after_help = "Example: vlm search \"a dog on a beach\" --index pictures.index --html dogs.html")]
pub struct Search {
    /// What to look for; without it, each line of stdin is a query, and the model stays loaded
    query: Option<String>,
    /// Look for what is like this picture
    #[arg(long, value_name = "FILE", conflicts_with = "query")]
    image: Option<PathBuf>,
    /// What `vlm index` wrote; it names its own model
    #[arg(long, value_name = "PATH")]
    index: PathBuf,
    /// How many results to give
    #[arg(long, value_name = "K", default_value_t = 10, value_parser = positive())]
    top: usize,
    /// Score every vector, even in an index so large that it is searched through a graph
    #[arg(long)]
    exact: bool,
    /// Also write one self-contained page of thumbnails and scores
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
}

impl Search {
    pub fn run(&self, out: &mut impl Write) -> anyhow::Result<()> {
        let (index, top) =
            (self.common.name_model(self.common.options().open_index(&self.index)?), index::Search::top(self.top));
        let top = if self.exact { top.exact() } else { top };
        self.html.as_deref().map(Page::check_destination).transpose()?;
        if index.store().is_empty()? {
            writeln!(io::stderr(), "{} is empty so far", self.index.display()).ok();
        }
        let page = &mut Page::default();
        match (&self.query, &self.image) {
            (Some(query), _) => return self.show(query, &index.search(query, top)?, page, out),
            (_, Some(image)) => return self.show(&path_text(image), &index.search_image(image, top)?, page, out),
            _ => {}
        }

        index.warm_up()?;
        if io::stdin().is_terminal() {
            writeln!(io::stderr(), "Type a query on each line, and Ctrl-D to end.").ok();
        }
        for (number, line) in (1..).zip(io::stdin().lock().lines()) {
            let line =
                line.map_err(|cause| anyhow::anyhow!("cannot read line {number} of stdin ({cause}); give UTF-8 text"))?;
            for query in numbered_lines(line.trim_start_matches('\u{feff}')).map(|(_, query)| query.trim()) {
                self.show(query, &index.search(query, top)?, page, out)?;
                (!self.common.json).then(|| writeln!(out)).transpose()?;
            }
        }
        Ok(())
    }

    fn show(&self, query: &str, hits: &[Hit], page: &mut Page, out: &mut impl Write) -> anyhow::Result<()> {
        // The page comes first, since a reader such as `head` may end the command.
        if let Some(path) = &self.html {
            page.add(query, self.image.as_deref(), hits);
            page.save(path)?;
        }
        if self.common.json {
            let row = |hit: &Hit| {
                let mut row = json!({"path": hit.item.id.to_string(), "score": hit.score});
                hit.time.into_iter().for_each(|time| row["time_s"] = time.into());
                if !hit.item.metadata.is_null() {
                    row["metadata"] = hit.item.metadata.clone();
                }
                row
            };
            return Ok(writeln!(out, "{}", json!({"query": query, "hits": hits.iter().map(row).collect::<Vec<_>>()}))?);
        }
        for Hit { item, score, time, .. } in hits {
            writeln!(
                out,
                "{score:.3}\t{}{}",
                one_line(&item.id.to_string()),
                time.map(|time| format!("\t{time:.1} s")).unwrap_or_default()
            )?;
        }
        Ok(())
    }
}
