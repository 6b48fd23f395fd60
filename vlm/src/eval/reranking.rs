//! Retrieval by a fused model: by its embeddings first, and then by its matching head.

use std::collections::HashMap;

use burn::tensor::Tensor;
use vlm_core::ops::cosines;
use vlm_core::{Model, Pass, Streams};
use vlm_data::Sample;
use vlm_data::dataset::{Example, Source, Words};
use vlm_data::text::TokenIds;
use vlm_objectives::{Matching, MatchingConfig};

use super::metrics::rank;
use super::{Recall, RetrievalReport};
use crate::engine::read_finite;
use crate::{Error, Predictor, Result};

/// The texts that go through the model at once.
const TEXTS: usize = 32;

/// The pictures or videos that could be read, and their captions.
#[derive(Default)]
struct Gallery {
    shown: Vec<Example>,
    /// Each with the number of what it describes.
    captions: Vec<(usize, TokenIds)>,
    /// Each one's embedding, if the model has them.
    vectors: Vec<Tensor<2>>,
    skipped: usize,
}

/// Measures retrieval in both directions on the captioned pictures or videos of `source`.
///
/// Each query's `rerank` nearest are put in order by the matching head. A model with no trained embeddings, such as ViLT, matches every pair.
/// `hear` is told of each picture as it is embedded and again as it is matched, or of why it is skipped.
///
/// # Errors
///
/// If the model lacks a head that it needs or fails, or nothing can be read.
pub fn reranked_retrieval(
    model: &Predictor,
    source: &Source,
    rerank: usize,
    mut hear: impl FnMut(vlm_data::Result<()>),
) -> Result<RetrievalReport> {
    let embeds = model.task.similarity().is_some();
    let (rerank, matching) = (if embeds { rerank } else { usize::MAX }, model.task.objective::<MatchingConfig>());
    if rerank > 0 && matching.is_none() {
        let remedy = if embeds { "`matching`, or do not rerank" } else { "`contrastive` or `matching`" };
        return Err(Error::Argument(format!("the model has no head for this; train it with {remedy}")));
    }
    let gallery = Gallery::read(model, source, embeds, &mut hear)?;
    let (images, texts) = (gallery.shown.len(), gallery.captions.len());
    let near = if embeds { gallery.cosines(model)? } else { vec![0.0; images * texts] };

    // For each direction, each query's pairs, by their places in `near`.
    let of_picture = |picture: usize| (picture * texts..(picture + 1) * texts).step_by(1);
    let of_text = |text: usize| (text..images * texts).step_by(texts);
    let directions: [Vec<_>; 2] = [(0..texts).map(of_text).collect(), (0..images).map(of_picture).collect()];
    let shortlist = |pairs: &std::iter::StepBy<std::ops::Range<usize>>| {
        let mut pairs: Vec<_> = pairs.clone().collect();
        if rerank < pairs.len() {
            pairs.select_nth_unstable_by(rerank, |&a, &b| near[b].total_cmp(&near[a]).then(a.cmp(&b)));
        }
        let mut best = pairs[..rerank.min(pairs.len())].to_vec();
        best.sort_unstable();
        best
    };
    let shortlists = directions.each_ref().map(|queries| queries.iter().map(shortlist).collect::<Vec<_>>());
    let mut wanted = shortlists.iter().flatten().flatten().copied().collect::<Vec<_>>();
    wanted.sort_unstable();
    wanted.dedup();
    let mut odds = HashMap::new();
    for (pairs, head) in wanted.chunk_by(|a, b| a / texts == b / texts).zip(matching.into_iter().cycle()) {
        let captions: Vec<_> = pairs.iter().map(|pair| &gallery.captions[pair % texts].1).collect();
        odds.extend(pairs.iter().copied().zip(matches(model, head, &gallery.shown[pairs[0] / texts], &captions)?));
        hear(Ok(()));
    }

    let [text_to_image, image_to_text] = [0, 1].map(|direction| {
        let ranks = directions[direction].iter().zip(&shortlists[direction]).filter_map(|(pairs, shortlist)| {
            let score =
                |pair| if shortlist.binary_search(&pair).is_ok() { (true, odds[&pair]) } else { (false, near[pair]) };
            rank(pairs.clone().map(|pair| (score(pair), gallery.captions[pair % texts].0 == pair / texts)))
        });
        Recall::of_ranks(&ranks.collect::<Vec<_>>(), directions[direction].len())
    });
    Ok(RetrievalReport { images, captions: texts, skipped: gallery.skipped, text_to_image, image_to_text })
}

impl Gallery {
    fn read(
        model: &Predictor,
        source: &Source,
        embeds: bool,
        hear: &mut impl FnMut(vlm_data::Result<()>),
    ) -> Result<Self> {
        let fault = |problem: &str| vlm_data::Error::content(source.name().as_ref(), problem);
        let (mut gallery, mut numbers) = (Self::default(), HashMap::<String, Option<usize>>::new());
        for example in source.examples() {
            let Ok(mut example) = example.map_err(|unreadable| hear(Err(unreadable))) else {
                gallery.skipped += 1;
                continue;
            };
            let Some(Words::Caption(caption)) = example.words.take() else {
                return Err(fault("has an item that is not a picture with its text; give only those").into());
            };
            if !numbers.contains_key(&example.name) {
                let sample = model.samples(std::slice::from_ref(&example))?.remove(0);
                numbers.insert(example.name.clone(), sample.is_ok().then_some(gallery.shown.len()));
                if let Ok(sample) = &sample {
                    let embed = |pass: &Pass| Ok(pass.model().embed_vision(&pass.vision()?)?);
                    gallery.vectors.extend(embeds.then(|| within_pass(model, sample, embed)).transpose()?);
                    gallery.shown.push(example.clone());
                }
                gallery.skipped += usize::from(sample.is_err());
                hear(sample.map(drop));
            }
            let ids = model.texts().prepare(&caption)?;
            gallery.captions.extend(numbers[&example.name].map(|number| (number, ids)));
        }
        match gallery.shown.is_empty() {
            true => Err(fault("has no item that could be read; mend what was said of each").into()),
            false => Ok(gallery),
        }
    }

    /// `[pictures, texts]`.
    fn cosines(&self, predictor: &Predictor) -> Result<Vec<f32>> {
        predictor.engine.run(|| {
            let model = predictor.task.model();
            let embed = |chunk: &[(usize, TokenIds)]| {
                model.embed_text(&model.encode_text(&TokenIds::stack(chunk.iter().map(|it| &it.1))?)?)
            };
            let texts = self.captions.chunks(TEXTS).map(embed).collect::<vlm_core::Result<_>>()?;
            read_finite(cosines(Tensor::cat(self.vectors.clone(), 0), Tensor::cat(texts, 0)))
        })
    }
}

/// The picture is read and encoded again, since every one's tokens would not fit in memory.
fn matches(model: &Predictor, head: &Matching, shown: &Example, captions: &[&TokenIds]) -> Result<Vec<f32>> {
    within_pass(model, &model.samples(std::slice::from_ref(shown))?.remove(0)?, |pass| {
        let (vision, mut odds) = (pass.vision()?.remembering(), Vec::new());
        for chunk in captions.chunks(TEXTS) {
            let (rows, text) =
                (vec![0; chunk.len()], pass.model().encode_text(&TokenIds::stack(chunk.iter().copied())?)?);
            let streams = Streams { vision: vision.rows(&rows), text, tags: pass.tags()?.map(|tags| tags.rows(&rows)) };
            odds.extend(read_finite(head.log_odds(&pass.model().fuse(streams)?))?);
        }
        Ok(odds)
    })
}

fn within_pass<T: Send>(model: &Predictor, sample: &Sample, work: impl FnOnce(&Pass) -> Result<T> + Send) -> Result<T> {
    model.engine.run(|| work(&Pass::new(model.task.model(), &Sample::stack([sample], &model.engine.device)?)))
}
