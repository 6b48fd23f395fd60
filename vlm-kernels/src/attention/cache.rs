use crate::buffer::Pages;
use crate::format::Encoding;
use crate::isa::dispatch;
use crate::simd::Simd;
use crate::{Format, Isa};

/// Earlier positions' keys and values, kept as the panels that attention multiplies by, so that a step packs only its own.
///
/// All its room is reserved at once, and costs memory only as it is filled.
#[derive(Debug)]
pub struct KeyValueCache {
    pub(super) isa: Isa,
    pub(super) format: Format,
    /// `[batch, heads, head_width]`.
    pub(super) dims: [usize; 3],
    pub(super) length: usize,
    capacity: usize,
    /// For each head of each sequence, its keys' panels and then its values'.
    panels: Pages,
}

/// One head's keys, by panels of positions, and its values, by panels of columns.
#[derive(Clone, Copy)]
pub(super) struct Panels<'a> {
    pub keys: &'a [f32],
    pub values: &'a [f32],
    /// The depth of a panel of values.
    pub value_words: usize,
}

/// The words in one head's keys and in its values.
#[inline(always)]
pub(super) fn panel_lengths<S: Simd, E: Encoding>(positions: usize, head_width: usize) -> [usize; 2] {
    let panels = |columns: usize, depth| columns.next_multiple_of(2 * S::LANES) * E::words::<S>(depth);
    [panels(positions, head_width), panels(head_width, positions)]
}

impl KeyValueCache {
    /// An empty cache for `[batch, heads, head_width]`, with room for `capacity` positions.
    pub fn new(isa: Isa, format: Format, dims @ [batch, heads, head_width]: [usize; 3], capacity: usize) -> Self {
        fn words<S: Simd, E: Encoding>(_: S, capacity: usize, head_width: usize) -> usize {
            panel_lengths::<S, E>(capacity, head_width).iter().sum()
        }

        let words = dispatch!(isa, format, |simd, E| words::<_, E>(simd, capacity, head_width));
        Self { isa, format, dims, length: 0, capacity, panels: Pages::sparse(batch * heads * words) }
    }

    /// Forgets all from position `start` on, and puts these there. Both are `[batch, positions, heads × head_width]`.
    ///
    /// # Panics
    ///
    /// If `start` is past the end, the slices do not make equal whole positions, or there is no room.
    pub fn write(&mut self, start: usize, key: &[f32], value: &[f32]) {
        let position: usize = self.dims.iter().product();
        assert!(key.len() == value.len() && key.len().is_multiple_of(position), "they must make whole positions");
        assert!(start <= self.length && start + key.len() / position <= self.capacity, "they must fit in the cache");
        self.length = start + key.len() / position;
        dispatch!(self.isa, self.format, |simd, E| self.write_as::<_, E>(simd, start, key, value));
    }

    fn write_as<S: Simd, E: Encoding>(&mut self, _: S, start: usize, key: &[f32], value: &[f32]) {
        let ([_, heads, head_width], panel, added) = (self.dims, 2 * S::LANES, self.length - start);
        let [key_length, value_length] = panel_lengths::<S, E>(self.capacity, head_width);
        let (head_words, position_words) = (E::words::<S>(head_width), E::words::<S>(self.capacity));
        for (index, (key, value)) in key.chunks(head_width).zip(value.chunks(head_width)).enumerate() {
            let (sequence, position, head) = (index / heads / added, start + index / heads % added, index % heads);
            let own = &mut self.panels[(sequence * heads + head) * (key_length + value_length)..];
            let (keys, values) = own.split_at_mut(key_length);
            let column = keys[position / panel * head_words * panel + position % panel..].iter_mut().step_by(panel);
            column.zip(key.chunks(E::PER_WORD)).for_each(|(word, key)| {
                *word = key.iter().enumerate().fold(0.0, |word, (at, &key)| E::replace(word, at, key));
            });
            for (number, value) in value.chunks(panel).enumerate() {
                let row = &mut values[(number * position_words + position / E::PER_WORD) * panel..];
                row.iter_mut()
                    .zip(value)
                    .for_each(|(word, &value)| *word = E::replace(*word, position % E::PER_WORD, value));
            }
        }
    }

    #[inline(always)]
    pub(super) fn head<S: Simd, E: Encoding>(&self, sequence: usize, head: usize) -> Panels<'_> {
        let [key_length, value_length] = panel_lengths::<S, E>(self.capacity, self.dims[2]);
        let own = &self.panels[(sequence * self.dims[1] + head) * (key_length + value_length)..];
        Panels {
            keys: &own[..key_length],
            values: &own[key_length..][..value_length],
            value_words: E::words::<S>(self.capacity),
        }
    }
}
