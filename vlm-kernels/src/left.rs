use rayon::prelude::*;

use crate::format::Encoding;
use crate::pack::{self, Rows};
use crate::scratch::Scratch;
use crate::simd::Simd;
use crate::strips::strips;
use crate::tile::Split;
use crate::{Activation, Buffer, Patches};

/// Where the rows of a product's left operand come from.
#[derive(Clone, Copy)]
pub(crate) enum Left<'a> {
    Patches(Patches<'a>),
    /// A matrix's rows, through an activation.
    Rows(Rows<'a>, Option<Activation>),
    /// A matrix's columns.
    Columns(Rows<'a>),
}

impl Left<'_> {
    pub fn dims(&self) -> [usize; 2] {
        match self {
            Self::Patches(patches) => [patches.count(), patches.width()],
            Self::Rows(rows, _) => [rows.count, rows.width],
            Self::Columns(rows) => [rows.width, rows.count],
        }
    }

    /// The `tiles` of its rows from `first_row` on.
    pub fn pack<S: Simd, E: Encoding>(&self, simd: S, first_row: usize, tiles: Split) -> Buffer {
        let (length, [_, width]) = (pack::tile_length::<S, E>(self.dims()[1]), self.dims());
        // Each task reads whole stretches of memory: of a matrix's columns, that is one chunk of every tile.
        let (bands, strip_width) = match self {
            Self::Columns(_) => (1, pack::tile_length::<S, E>(1)),
            _ => (tiles.parts, length),
        };
        let mut packed = Buffer::take(tiles.parts * length);
        let cuts = (0..=bands).map(|band| band * tiles.parts / bands);
        strips(&mut packed, length, cuts, strip_width).for_each(|mut strip| {
            Scratch::with(|scratch| {
                simd.vectorize(
                    #[inline(always)]
                    || {
                        for tile in strip.rows() {
                            let (first, count) = (first_row + tiles.start(tile), tiles.range(tile).len());
                            let (chunk, out) = (strip.number() * E::chunk::<S>(), strip.row(tile));
                            match *self {
                                Self::Patches(patches) => patches.pack::<S, E>(simd, first, count, scratch, out),
                                Self::Rows(rows, None) => pack::tile::<S, E>(simd, rows.slice(first, count), out),
                                Self::Rows(rows, Some(activation)) => {
                                    let [room] = scratch.carve([width.next_multiple_of(S::LANES)]);
                                    for row in 0..count {
                                        let values =
                                            rows.slice(first + row, 1).activated(simd, activation, 0..width, room);
                                        pack::tile_row::<S, E>(simd, values.tail(0, 0), row, out);
                                    }
                                }
                                Self::Columns(rows) => {
                                    let rows = rows.slice(chunk, E::chunk::<S>());
                                    pack::tile_from_columns::<S, E>(simd, rows, first..first + count, out);
                                }
                            }
                        }
                    },
                );
            });
        });
        packed
    }
}
