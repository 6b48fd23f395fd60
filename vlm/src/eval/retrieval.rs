use std::path::Path;

use serde::Serialize;
use vlm_data::CaptionedImage;

use super::Recall;
use crate::{Embedder, Error, Result};

/// How well a model matches pictures with their captions.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RetrievalReport {
    /// Pictures that were searched.
    pub images: usize,
    /// Captions that were searched.
    pub captions: usize,
    /// Pictures left out, with their captions, because they could not be read.
    pub skipped: usize,
    /// Each caption as a query for its picture.
    pub text_to_image: Recall,
    /// Each picture as a query for any of its captions.
    pub image_to_text: Recall,
}

/// Measures retrieval in both directions on `data`, whose pictures are in `folder`.
///
/// `report` hears of each picture and caption as it is done, and of why a picture is skipped.
///
/// # Errors
///
/// If a tower is not loaded, no picture can be read, or a caption cannot be embedded.
pub fn retrieval(
    model: &Embedder,
    folder: &Path,
    data: &[CaptionedImage],
    mut report: impl FnMut(vlm_data::Result<()>),
) -> Result<RetrievalReport> {
    model.require_both()?;
    folder.read_dir().map_err(vlm_data::Error::reading(folder))?;
    let no_pictures =
        || vlm_data::Error::content(folder, "holds no readable picture that has a caption; give the folder that does");
    if !data.iter().any(|item| folder.join(&item.file).exists()) {
        return Err(no_pictures().into());
    }
    let mut images = Vec::new();
    for (id, result) in model.embed_images(data.iter().map(|item| folder.join(&item.file))).enumerate() {
        match result {
            Ok(vector) => {
                images.push((id, vector));
                report(Ok(()));
            }
            Err(Error::Data(unreadable)) => report(Err(unreadable)),
            Err(error) => return Err(error),
        }
    }

    let (ids, texts): (Vec<usize>, Vec<&String>) =
        images.iter().flat_map(|&(id, _)| data[id].captions.iter().map(move |text| (id, text))).unzip();
    if texts.is_empty() {
        return Err(no_pictures().into());
    }
    let vectors = model.embed_texts(texts).inspect(|_| report(Ok(())));
    let captions = ids.into_iter().zip(vectors).map(|(id, vector)| Ok((id, vector?))).collect::<Result<Vec<_>>>()?;

    let (text_to_image, image_to_text) =
        model.engine.workers.run(|| (Recall::measure(&captions, &images), Recall::measure(&images, &captions)));
    Ok(RetrievalReport {
        images: images.len(),
        captions: captions.len(),
        skipped: data.len() - images.len(),
        text_to_image,
        image_to_text,
    })
}
