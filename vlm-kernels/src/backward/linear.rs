use crate::left::Left;
use crate::linear::multiply;
use crate::pack::Rows;
use crate::{Activation, Buffer, Epilogue, Format, Isa, PackedMatrix};

/// `activation(input)·weightᵀ`, with a weight that is packed anew for each product.
///
/// The activation belongs to the layer that reads it, and is applied while packing. So its result is never stored, and
/// its derivative joins the product for the input's gradient.
#[derive(Debug, Clone, Copy)]
pub struct Layer<'a> {
    /// The instructions to use.
    pub isa: Isa,
    /// The numbers that all three products multiply.
    pub format: Format,
    /// `[rows, inputs]`.
    pub input: &'a [f32],
    /// Applied to the input.
    pub activation: Option<Activation>,
    /// `[outputs, inputs]`.
    pub weight: &'a [f32],
    /// The width of both.
    pub inputs: usize,
}

impl Layer<'_> {
    /// `[rows, outputs]`.
    ///
    /// # Panics
    ///
    /// If the lengths do not fit; and so for the calls below.
    pub fn forward(&self, epilogue: Epilogue) -> Buffer {
        let weight = PackedMatrix::for_one_use(self.isa, self.format, Rows::contiguous(self.weight, self.inputs));
        multiply(Left::Rows(Rows::contiguous(self.input, self.inputs), self.activation), &[(&weight, epilogue)])
    }

    /// The input's gradient, from the output's.
    pub fn input_gradient(&self, gradient: &[f32]) -> Buffer {
        let weight = PackedMatrix::transposing(self.isa, self.format, Rows::contiguous(self.weight, self.inputs), None);
        let slope = self.activation.map(|activation| (activation, self.input));
        multiply(Left::Rows(self.rows_of(gradient), None), &[(&weight, Epilogue { slope, ..Epilogue::default() })])
    }

    /// The weight's gradient, from the output's.
    pub fn weight_gradient(&self, gradient: &[f32]) -> Buffer {
        let input = Rows::contiguous(self.input, self.inputs);
        let input = PackedMatrix::transposing(self.isa, self.format, input, self.activation);
        multiply(Left::Columns(self.rows_of(gradient)), &[(&input, Epilogue::default())])
    }

    fn rows_of<'a>(&self, gradient: &'a [f32]) -> Rows<'a> {
        Rows::contiguous(gradient, self.weight.len() / self.inputs)
    }
}
