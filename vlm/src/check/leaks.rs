use vlm_core::{Layout, Model, Part, Rng, Selection, Visibility, Visual};
use vlm_data::Sample;
use vlm_objectives::sampling;

use super::outputs::{ENCODED_TEXT, FUSED_TEXT, Outputs, POOLED, TEXT_EMBEDDINGS, prepare, scramble};
use crate::{Error, Result};

/// Checks that no output depends on the pixels or features of hidden content tokens.
///
/// The tokens' layout says where those lie, so pictures must divide evenly into its cells.
///
/// # Errors
///
/// If an output differs, the layout does not say, or the model does not take the samples.
pub fn hidden_content<M: Model + Part>(model: &M, samples: &[Sample]) -> Result<()> {
    let (model, batch) = prepare(model, samples)?;
    let content = model.encode_vision(batch.visual(), None)?.content();
    let hidden = sampling::some_of(&content.real(), 0.3, &mut Rng::with_seed(0));
    let changed = batch.clone().with_visual(change_hidden(
        batch.visual(),
        content.layout(),
        model.profile().vision.stride,
        &hidden,
    )?)?;
    let [before, after] = [batch, changed].map(|batch| Outputs::of(&model, &batch, Some(&hidden)));
    before?.expect_same(&after?, "hidden content is changed")
}

fn change_hidden(input: &Visual, layout: &Layout, stride: Option<usize>, hidden: &Selection) -> Result<Visual> {
    let unknown = || {
        let problem =
            format!("the vision encoder's layout, {layout:?}, does not divide the input evenly among its tokens");
        Error::Check(
            problem
                + "; give its tokens a grid or regions, and use pictures of whole cells, or say `with_hiding(false)` in its profile",
        )
    };
    let divides = |pixels: usize, cells| stride.map_or(pixels.is_multiple_of(cells), |stride| pixels == cells * stride);
    // The token that a pixel of a frame belongs to.
    let cells = |clip_frames: usize, height: usize, width: usize| match *layout {
        Layout::Grid { frames, rows, cols, .. }
            if frames == clip_frames && divides(height, rows) && divides(width, cols) =>
        {
            Ok(move |frame: usize, y: usize, x: usize| (frame * rows + y * rows / height) * cols + x * cols / width)
        }
        _ => Err(unknown()),
    };
    Ok(match (input.clone(), layout) {
        (Visual::Regions(features, boxes), _) => {
            hidden.check(boxes.real().dims())?;
            Visual::Regions(scramble(features, |[row, at, _]| hidden.contains(row, at)), boxes)
        }
        (Visual::Boxed(pixels, boxes), Layout::Regions(regions)) => {
            let [_, _, height, width] = pixels.dims();
            let is_inside = |[row, _, y, x]: [usize; 4]| {
                let (y, x) = ((y as f32 + 0.5) / height as f32, (x as f32 + 0.5) / width as f32);
                let mut chosen = hidden.in_row(row).map(|at| regions.row(row)[at]);
                chosen.any(|[left, top, right, bottom]| (left..right).contains(&x) && (top..bottom).contains(&y))
            };
            Visual::Boxed(scramble(pixels, is_inside), boxes)
        }
        (Visual::Frames(clips, padding), _) => {
            let [_, frames, _, height, width] = clips.dims();
            let cell = cells(frames, height, width)?;
            Visual::Frames(scramble(clips, |[row, frame, _, y, x]| hidden.contains(row, cell(frame, y, x))), padding)
        }
        (other, _) => {
            let [_, _, height, width] = other.pixels()?.dims();
            let cell = cells(1, height, width)?;
            let pixels = scramble(other.pixels()?, |[row, _, y, x]| hidden.contains(row, cell(0, y, x)));
            if let Visual::Boxed(_, boxes) = other { Visual::Boxed(pixels, boxes) } else { Visual::Pixels(pixels) }
        }
    })
}

/// Checks that, given a prefix, no token of a text depends on a later one, and that the picture and
/// its tags depend on nothing past the prefix, so that they cannot pass it back.
///
/// # Errors
///
/// If an output differs, or the model does not take the samples.
pub fn later_tokens<M: Model + Part>(model: &M, samples: &[Sample]) -> Result<()> {
    let (model, batch) = prepare(model, samples)?;
    let ([size, length], vocabulary) = (batch.text().dims(), model.profile().vocabulary as u32);
    let mut rng = Rng::with_seed(0);
    for kept in 1..length.min(8) {
        let prefixes = (0..size).map(|_| rng.usize(1..=kept)).collect();
        let text = batch.text().clone().with_visibility(Visibility::Prefix(prefixes))?;
        let changed = text.clone().map_ids(|_, at, id| if at < kept { id } else { (id + 1) % vocabulary });
        let [before, after] = [text, changed].map(|text| -> Result<_> {
            let Outputs(mut outputs) = Outputs::of(&model, &batch.clone().with_text(text)?, None)?;
            outputs.retain(|output| ![POOLED, TEXT_EMBEDDINGS].contains(&output.name));
            for text in outputs.iter_mut().filter(|output| [ENCODED_TEXT, FUSED_TEXT].contains(&output.name)) {
                text.rows.iter_mut().for_each(|row| row.truncate(kept));
            }
            Ok(Outputs(outputs))
        });
        before?.expect_same(&after?, "a later token, which they must not see, is changed")?;
    }
    Ok(())
}
