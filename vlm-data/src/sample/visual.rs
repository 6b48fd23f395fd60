use std::hash::{DefaultHasher, Hasher};

use burn::tensor::{Device, Tensor, TensorData};
use vlm_core::{Boxes, Error, Padding, Result, Selection, Visual};

use crate::picture::Pixels;

/// One item of a [`Visual`]. Boxes are `[left, top, right, bottom]`, as fractions of the prepared picture;
/// [`ImageProcessor::with_size`](crate::picture::ImageProcessor::with_size) keeps those of the original.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum VisualSample {
    /// A picture.
    Pixels(Pixels),
    /// A picture with boxes on it.
    Boxed(Pixels, Vec<[f32; 4]>),
    /// What a detector found in a picture.
    Regions(Regions),
    /// A clip's frames, in order.
    Frames(Vec<Pixels>),
}

/// Boxes with a feature each. There may be none.
#[derive(Debug, Clone, PartialEq)]
pub struct Regions {
    /// The length of a feature.
    pub width: usize,
    /// One feature after another.
    pub features: Vec<f32>,
    /// The boxes.
    pub boxes: Vec<[f32; 4]>,
}

impl From<Pixels> for VisualSample {
    fn from(pixels: Pixels) -> Self {
        Self::Pixels(pixels)
    }
}

impl From<Regions> for VisualSample {
    fn from(regions: Regions) -> Self {
        Self::Regions(regions)
    }
}

impl VisualSample {
    /// Items as one batch.
    ///
    /// # Errors
    ///
    /// If there is none, they differ in kind or size, a clip is empty, or a box is not one.
    pub fn stack<'a>(items: impl IntoIterator<Item = &'a Self>, device: &Device) -> Result<Visual> {
        let items: Vec<_> = items.into_iter().collect();
        let first = *items.first().ok_or_else(|| Error::Shape("a batch needs at least one sample".into()))?;
        if items.iter().any(|item| std::mem::discriminant(*item) != std::mem::discriminant(first)) {
            return Err(Error::Input("a batch cannot mix pictures, boxed pictures, regions and clips".into()));
        }
        let pictures = || Pixels::stack(items.iter().flat_map(|item| item.pictures()), device);
        let boxes = || Boxes::new(&items.iter().map(|item| item.boxes()).collect::<Vec<_>>());
        match first {
            Self::Pixels(_) => Ok(Visual::Pixels(pictures()?)),
            Self::Boxed(..) => Ok(Visual::Boxed(pictures()?, boxes()?)),
            Self::Regions(regions) => stack_regions(&items, regions.width, boxes()?, device),
            Self::Frames(_) => stack_clips(&items.iter().map(|item| item.pictures()).collect::<Vec<_>>(), device),
        }
    }

    pub(super) fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        for values in self.pictures().iter().map(Pixels::values).chain([self.features()]) {
            hasher.write(bytemuck::cast_slice(values));
        }
        hasher.finish()
    }

    fn pictures(&self) -> &[Pixels] {
        match self {
            Self::Pixels(pixels) | Self::Boxed(pixels, _) => std::slice::from_ref(pixels),
            Self::Frames(frames) => frames,
            Self::Regions(_) => &[],
        }
    }

    fn boxes(&self) -> &[[f32; 4]] {
        match self {
            Self::Boxed(_, boxes) | Self::Regions(Regions { boxes, .. }) => boxes,
            Self::Pixels(_) | Self::Frames(_) => &[],
        }
    }

    fn features(&self) -> &[f32] {
        if let Self::Regions(regions) = self { &regions.features } else { &[] }
    }
}

fn stack_regions(items: &[&VisualSample], width: usize, boxes: Boxes, device: &Device) -> Result<Visual> {
    Error::check_sizes(&[("width", width)])?;
    let [batch, most] = boxes.real().dims();
    let mut values = vec![0.0; batch * most * width];
    for (item, row) in items.iter().zip(values.chunks_mut(most * width)) {
        let (features, count) = (item.features(), item.boxes().len());
        if features.len() != count * width {
            return Err(Error::Shape(format!(
                "{} values are not features of width {width} for {count} boxes",
                features.len()
            )));
        }
        row[..features.len()].copy_from_slice(features);
    }
    Ok(Visual::Regions(Tensor::from_data(TensorData::new(values, [batch, most, width]), device), boxes))
}

fn stack_clips(clips: &[&[Pixels]], device: &Device) -> Result<Visual> {
    if clips.iter().any(|clip| clip.is_empty()) {
        return Err(Error::Input("a clip has no frames".into()));
    }
    let most = clips.iter().map(|clip| clip.len()).fold(0, usize::max);
    let frames = Pixels::stack(clips.iter().flat_map(|clip| clip.iter().cycle().take(most)), device)?;
    let [_, channels, height, width] = frames.dims();
    let real = Selection::from_fn([clips.len(), most], |clip, frame| frame < clips[clip].len());
    Ok(Visual::Frames(frames.reshape([clips.len(), most, channels, height, width]), Padding::around(real)))
}
