//! A detector's arithmetic on boxes, which are left, top, right and bottom, in pixels.

use vlm_core::Boxes;

/// Heights over widths.
pub(super) const ANCHOR_SHAPES: [f32; 3] = [0.5, 1.0, 2.0];

/// A box that competes with those of its own group.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub corners: [f32; 4],
    pub score: f32,
    pub group: usize,
    /// The number of what it was made from.
    pub source: usize,
}

/// One with the area of a square of `side`, around `[x, y]`.
pub(super) fn anchor([x, y]: [f32; 2], side: f32, shape: f32) -> [f32; 4] {
    let [across, down] = [shape.sqrt().recip(), shape.sqrt()].map(|factor| (factor * side / 2.0).round_ties_even());
    [x - across, y - down, x + across, y + down]
}

/// Moves a box by shares of its sides, and scales those by exponentials, within a picture of `size`; `None` if a side is then below `least`.
pub(super) fn refine(corners: [f32; 4], changes: [f32; 4], size: [f32; 2], least: f32) -> Option<[f32; 4]> {
    let most_growth = (1000.0f32 / 16.0).ln();
    let [[left, right], [top, bottom]] = [0, 1].map(|axis| {
        let side = corners[axis + 2] - corners[axis];
        let centre = changes[axis] * side + (corners[axis] + 0.5 * side);
        let half = 0.5 * changes[axis + 2].min(most_growth).exp() * side;
        [centre - half, centre + half].map(|edge| edge.clamp(0.0, size[axis]))
    });
    (right - left >= least && bottom - top >= least).then_some([left, top, right, bottom])
}

/// The `most` best, leaving out each that overlaps a better one of its group by more than `overlap`.
pub(super) fn suppress(mut candidates: Vec<Candidate>, overlap: f32, most: usize) -> Vec<Candidate> {
    candidates.sort_by(|a, b| b.score.total_cmp(&a.score));
    let mut kept = Vec::<Candidate>::new();
    for next in candidates {
        if kept.len() == most {
            break;
        }
        if !kept.iter().any(|it| it.group == next.group && Boxes::overlap(it.corners, next.corners) > overlap) {
            kept.push(next);
        }
    }
    kept
}
