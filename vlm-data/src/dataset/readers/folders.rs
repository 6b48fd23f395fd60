//! Data that has no annotation file.

use std::path::PathBuf;

use crate::dataset::{Dataset, Example, Format, Seen, Source, SourceConfig, Words};
use crate::files::{read_lines, read_text};
use crate::picture::find_images;
use crate::{Error, Result, class_folders};

/// A list, and what makes an example of each of its items.
struct Mapped<T, F>(Vec<T>, F);

impl<T: Send + Sync, F: Fn(&T) -> Result<Example> + Send + Sync> Dataset for Mapped<T, F> {
    fn count(&self) -> usize {
        self.0.len()
    }

    fn get(&self, index: usize) -> Result<Example> {
        self.1(&self.0[index])
    }
}

pub(super) fn open(config: &SourceConfig) -> Result<Source> {
    let (path, name) = (&config.path, config.path.display().to_string());
    let empty = || Error::content(path, "has no example; check the path and the `format`");
    if config.format == Format::Texts {
        let (lines, file) =
            (Some(read_lines(path)?).filter(|lines| !lines.is_empty()).ok_or_else(empty)?, name.clone());
        let text = move |line: &String| Ok(Example::of(&file, None, Some(Words::Caption(line.trim().into()))));
        return Ok(Source::new(name, Mapped(lines, text)));
    }

    // Each picture with its class's caption, or what keeps it from being read.
    let mut pictures: Vec<Result<(PathBuf, Option<String>), String>> = Vec::new();
    let mut folders = vec![(path.clone(), None)];
    path.read_dir().map_err(Error::reading(path))?;
    if config.format == Format::Classes {
        let prompt = config.prompt.as_deref().unwrap_or("a photo of a {}.");
        let classes = class_folders(path, |fault| pictures.push(Err(fault.to_string())))?;
        folders = classes.into_iter().map(|class| (class.path, Some(prompt.replace("{}", &class.name)))).collect();
    }
    for (folder, caption) in folders {
        pictures.extend(
            find_images([folder]).map(|found| Ok((found.map_err(|fault| fault.to_string())?, caption.clone()))),
        );
    }
    if pictures.is_empty() {
        return Err(empty());
    }
    let has_sidecars = config.format == Format::Sidecars;
    let example = move |found: &Result<(PathBuf, Option<String>), String>| {
        let (path, mut caption) = found.clone().map_err(Error::Input)?;
        if has_sidecars {
            let beside = [path.with_extension("txt"), path.with_extension("TXT"), path.with_added_extension("txt")];
            let text = read_text(beside.iter().find(|it| it.is_file()).unwrap_or(&beside[0]))?;
            caption = Some(text.split_whitespace().collect::<Vec<_>>().join(" "));
        }
        Ok(Example::of(path.display().to_string(), Some(Seen::Picture(path.into())), caption.map(Words::Caption)))
    };
    Ok(Source::new(name, Mapped(pictures, example)))
}
