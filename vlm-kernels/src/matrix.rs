use rayon::prelude::*;

use crate::format::Encoding;
use crate::isa::dispatch;
use crate::pack::{self, Rows};
use crate::scratch::Scratch;
use crate::simd::Simd;
use crate::strips::strips;
use crate::{Activation, Buffer, Format, Isa};

/// A linear layer's weight, laid out for one instruction set and format.
#[derive(Debug)]
pub struct PackedMatrix {
    pub(crate) isa: Isa,
    pub(crate) format: Format,
    /// That of the panels: bf16 under f32 products too, where it loses nothing, so that half as much is read.
    pub(crate) storage: Format,
    pub(crate) outputs: usize,
    pub(crate) inputs: usize,
    /// One panel after another; each serves two vectors of outputs.
    pub(crate) panels: Buffer,
}

impl PackedMatrix {
    /// Packs a row-major `[outputs, inputs]` matrix.
    ///
    /// # Panics
    ///
    /// If `values` is not one or more whole rows.
    pub fn new(isa: Isa, format: Format, values: &[f32], inputs: usize) -> Self {
        assert!(!values.is_empty() && values.len().is_multiple_of(inputs), "the values must make whole rows");
        let rows = Rows::contiguous(values, inputs);
        let is_narrow = |values: &[f32]| values.iter().fold(0, |bits, value| bits | value.to_bits()) & 0xFFFF == 0;
        let storage =
            if format == Format::F32 && values.par_chunks(1 << 14).all(is_narrow) { Format::Bf16 } else { format };
        let panels = dispatch!(isa, storage, |simd, E| pack_panels::<_, E>(simd, rows, Buffer::lasting));
        Self { isa, format, storage, outputs: rows.count, inputs, panels }
    }

    pub(crate) fn for_one_use(isa: Isa, format: Format, rows: Rows) -> Self {
        let panels = dispatch!(isa, format, |simd, E| pack_panels::<_, E>(simd, rows, Buffer::take));
        Self { isa, format, storage: format, outputs: rows.count, inputs: rows.width, panels }
    }

    /// The transpose of `activation(rows)`, for one use.
    pub(crate) fn transposing(isa: Isa, format: Format, rows: Rows, activation: Option<Activation>) -> Self {
        let panels = dispatch!(isa, format, |simd, E| pack_transposed::<_, E>(simd, rows, activation));
        Self { isa, format, storage: format, outputs: rows.width, inputs: rows.count, panels }
    }

    /// `[outputs, inputs]`.
    pub fn dims(&self) -> [usize; 2] {
        [self.outputs, self.inputs]
    }

    /// The numbers that products with it multiply.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The row-major matrix again, as its format rounded it.
    pub fn unpack(&self) -> Vec<f32> {
        dispatch!(self.isa, self.storage, |simd, E| self.unpack_as::<_, E>(simd))
    }

    fn unpack_as<S: Simd, E: Encoding>(&self, _: S) -> Vec<f32> {
        let (width, words) = (2 * S::LANES, E::words::<S>(self.inputs));
        let row = |output: usize| {
            let column = &self.panels[output / width * width * words + output % width..];
            (0..self.inputs).map(move |input| E::decode(column[input / E::PER_WORD * width], input % E::PER_WORD))
        };
        (0..self.outputs).flat_map(row).collect()
    }
}

fn pack_panels<S: Simd, E: Encoding>(simd: S, rows: Rows, allocate: fn(usize) -> Buffer) -> Buffer {
    let width = 2 * S::LANES;
    let panel_length = width * E::words::<S>(rows.width);
    let mut panels = allocate(rows.count.div_ceil(width) * panel_length);
    panels.par_chunks_mut(panel_length).enumerate().for_each(|(panel, out)| {
        simd.vectorize(
            #[inline(always)]
            || pack::panel_from_columns::<S, E>(simd, rows.slice(panel * width, width), out),
        );
    });
    panels
}

/// Each task takes one chunk of every panel, and so reads whole rows.
fn pack_transposed<S: Simd, E: Encoding>(simd: S, rows: Rows, activation: Option<Activation>) -> Buffer {
    let (width, chunk) = (2 * S::LANES, E::chunk::<S>());
    let (count, panel_length) = (rows.width.div_ceil(width), width * E::words::<S>(rows.count));
    let mut panels = Buffer::take(count * panel_length);
    strips(&mut panels, panel_length, [0, count].into_iter(), width * S::LANES).for_each(|mut strip| {
        let rows = rows.slice(strip.number() * chunk, chunk);
        Scratch::with(|scratch| {
            let [room] = scratch.carve([chunk * width]);
            simd.vectorize(
                #[inline(always)]
                || {
                    for (panel, first) in (0..rows.width).step_by(width).enumerate() {
                        let (rows, first) = match activation {
                            Some(it) => (rows.activated(simd, it, first..rows.width.min(first + width), room), 0),
                            None => (rows, first),
                        };
                        pack::panel_from_rows::<S, E>(simd, rows, first, strip.row(panel));
                    }
                },
            );
        });
    });
    panels
}
