use rayon::prelude::*;

use crate::buffer::Pages;
use crate::format::Encoding;
use crate::isa::dispatch;
use crate::pack::{self, Rows};
use crate::simd::Simd;
use crate::{Format, Isa};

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
    pub(crate) panels: Pages,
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
        let panels = dispatch!(isa, storage, |simd, E| pack_panels::<_, E>(simd, rows));
        Self { isa, format, storage, outputs: rows.count, inputs, panels }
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

fn pack_panels<S: Simd, E: Encoding>(simd: S, rows: Rows) -> Pages {
    let width = 2 * S::LANES;
    let panel_length = width * E::words::<S>(rows.width);
    let mut panels = Pages::new(rows.count.div_ceil(width) * panel_length);
    panels.par_chunks_mut(panel_length).enumerate().for_each(|(panel, out)| {
        simd.vectorize(
            #[inline(always)]
            || pack::panel_from_columns::<S, E>(simd, rows.slice(panel * width, width), out),
        );
    });
    panels
}
