//! Generated pictures of one coloured shape, with captions: data on which a new model shows within
//! a minute whether it learns across modalities.

use std::ops::Range;

use vlm_core::Rng;

use crate::Sample;
use crate::picture::{Pixels, Size};
use crate::text::TokenIds;

/// The pictures' side, in pixels.
pub const SIDE: usize = 32;
/// The most tokens in a caption, markers included.
pub const MAX_LENGTH: usize = 8;

/// The vocabulary. A word's id is its place here.
pub const WORDS: [&str; 18] = [
    "[START]", "[END]", "[MASK]", "red", "green", "blue", "yellow", "cyan", "magenta", "circle", "square", "triangle",
    "cross", "a", "there", "is", "picture", "of",
];
/// The id that begins a caption.
pub const START: u32 = 0;
/// The id that ends one.
pub const END: u32 = 1;
/// The id of a hidden word.
pub const MASK: u32 = 2;
/// The ids of the colours.
pub const COLOURS: Range<u32> = 3..9;
/// The ids of the shapes.
pub const SHAPES: Range<u32> = 9..13;

const LEVELS: [[f32; 3]; 6] = [[1., 0., 0.], [0., 1., 0.], [0., 0., 1.], [1., 1., 0.], [0., 1., 1.], [1., 0., 1.]];
const OPENINGS: [&str; 3] = ["a", "there is a", "a picture of a"];

/// What a generated picture shows. It is also a field of its sample.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Scene {
    /// The id of its colour.
    pub colour: u32,
    /// The id of its shape.
    pub shape: u32,
    /// The shape's left, top, right and bottom, as fractions of the picture.
    pub corners: [f32; 4],
}

/// `count` samples, each a shape of any colour, size and place on a noisy ground.
pub fn samples(count: usize, seed: u64) -> Vec<Sample> {
    let rng = &mut Rng::with_seed(seed);
    let sample = |_| {
        let side = 0.5 + 0.25 * rng.f32();
        let [left, top] = [(); 2].map(|()| rng.f32() * (1.0 - side));
        let scene =
            Scene { colour: rng.u32(COLOURS), shape: rng.u32(SHAPES), corners: [left, top, left + side, top + side] };
        let opening = OPENINGS[rng.usize(..OPENINGS.len())];
        Sample::new(scene.draw(rng), caption(opening, scene.colour, scene.shape)).with(scene)
    };
    (0..count).map(sample).collect()
}

/// The shortest caption for each colour and shape.
pub fn all_captions() -> Vec<TokenIds> {
    COLOURS.flat_map(|colour| SHAPES.map(move |shape| caption(OPENINGS[0], colour, shape))).collect()
}

fn caption(opening: &str, colour: u32, shape: u32) -> TokenIds {
    let id = |word| (0..).zip(WORDS).find_map(|(id, known)| (known == word).then_some(id));
    TokenIds::between(START, opening.split(' ').filter_map(id).chain([colour, shape]), END)
}

impl Scene {
    fn draw(&self, rng: &mut Rng) -> Pixels {
        let levels = LEVELS[(self.colour - COLOURS.start) as usize];
        let size = Size { width: SIDE as u32, height: SIDE as u32 };
        Pixels::from_fn(size, |channel, y, x| {
            f32::from(self.covers(y, x)) * levels[channel] * 2.0 + 0.2 * (rng.f32() - 0.5)
        })
    }

    fn covers(&self, y: usize, x: usize) -> bool {
        let [left, top, right, bottom] = self.corners;
        // From −1 to 1 across the box.
        let within =
            |pixel, start: f32, end: f32| ((pixel as f32 + 0.5) / SIDE as f32 - start) / (end - start) * 2.0 - 1.0;
        let (x, y) = (within(x, left, right).abs(), within(y, top, bottom));
        x.max(y.abs()) <= 1.0
            && match WORDS[self.shape as usize] {
                "circle" => x.hypot(y) <= 1.0,
                "triangle" => x <= (y + 1.0) / 2.0,
                "cross" => x.min(y.abs()) <= 0.25,
                _ => true,
            }
    }
}
