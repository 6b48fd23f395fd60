use crate::Buffer;

/// Turns each pair of values that lie half a head apart by its position's angle.
///
/// `x` is `[positions, heads × head_width]`, and `cosines` and `sines` are `[positions, head_width / 2]`.
///
/// # Panics
///
/// If the lengths do not fit.
pub fn rotate(x: &[f32], cosines: &[f32], sines: &[f32], head_width: usize) -> Buffer {
    let (half, positions) = (head_width / 2, 2 * cosines.len() / head_width);
    assert!(
        sines.len() == cosines.len() && x.len().is_multiple_of(positions * 2 * half),
        "the angles must fit the input"
    );
    let (mut out, heads) = (Buffer::take(x.len()), x.len() / positions / head_width);
    for (index, (out, x)) in out.chunks_exact_mut(head_width).zip(x.chunks_exact(head_width)).enumerate() {
        let (cosines, sines) = (&cosines[index / heads * half..][..half], &sines[index / heads * half..][..half]);
        let ((first, second), (first_out, second_out)) = (x.split_at(half), out.split_at_mut(half));
        for at in 0..half {
            first_out[at] = first[at] * cosines[at] - second[at] * sines[at];
            second_out[at] = second[at] * cosines[at] + first[at] * sines[at];
        }
    }
    out
}
