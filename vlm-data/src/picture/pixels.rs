use burn::tensor::{Device, Tensor, TensorData};
use vlm_core::{Error, Result};

use super::Size;

/// One prepared picture.
#[derive(Debug, Clone, PartialEq)]
pub struct Pixels {
    pub(super) values: Vec<f32>,
    pub(super) size: Size,
    pub(super) original_size: Size,
}

impl Pixels {
    /// A picture whose normalised levels are `level(channel, y, x)`.
    pub fn from_fn(size: Size, mut level: impl FnMut(usize, usize, usize) -> f32) -> Self {
        let [_, height, width] = dims(size);
        let values = (0..3 * height * width).map(|at| level(at / (height * width), at / width % height, at % width));
        Self { values: values.collect(), size, original_size: size }
    }

    /// The normalised levels, `[3, height, width]`.
    pub fn values(&self) -> &[f32] {
        &self.values
    }

    /// Its size.
    pub fn size(&self) -> Size {
        self.size
    }

    /// Its upright size before it was scaled and cropped.
    pub fn original_size(&self) -> Size {
        self.original_size
    }

    /// Pictures as one tensor, `[batch, 3, height, width]`.
    ///
    /// # Errors
    ///
    /// If there is none, or they differ in size.
    pub fn stack<'a>(pictures: impl IntoIterator<Item = &'a Self>, device: &Device) -> Result<Tensor<4>> {
        let pictures: Vec<_> = pictures.into_iter().collect();
        let size = pictures.first().ok_or_else(|| Error::Shape("a batch needs at least one picture".into()))?.size;
        if let Some(other) = pictures.iter().find(|picture| picture.size != size) {
            let problem =
                format!("pictures of {size} and {} cannot share a batch; see `ImageProcessor::with_size`", other.size);
            return Err(Error::Shape(problem));
        }
        let (values, [channels, height, width]) =
            (pictures.iter().map(|it| it.values()).collect::<Vec<_>>().concat(), dims(size));
        Ok(Tensor::from_data(TensorData::new(values, [pictures.len(), channels, height, width]), device))
    }
}

fn dims(size: Size) -> [usize; 3] {
    [3, size.height as usize, size.width as usize]
}
