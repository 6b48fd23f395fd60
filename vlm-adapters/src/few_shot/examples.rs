use burn::tensor::{Device, IndexingUpdateOp, Tensor, TensorData};
use vlm_core::ops::unit_length;
use vlm_core::{Error, Result, indices};

/// What a method learns from: each class's prompts and a few of its pictures.
///
/// Vectors are as the encoders give them, not scaled to length 1, because several methods depend on their lengths.
#[derive(Debug, Clone)]
pub struct Examples {
    prompts: Labelled,
    pictures: Labelled,
    views: usize,
    scale: f32,
}

#[derive(Debug, Clone)]
struct Labelled {
    vectors: Tensor<2>,
    labels: Vec<usize>,
    counts: Vec<usize>,
}

impl Examples {
    /// One list of vectors for each class, in both arguments; the lists may differ in length.
    /// `scale` is the model's factor on a cosine, which is 100 for CLIP.
    ///
    /// # Errors
    ///
    /// If there are not two classes, one has no prompt or no picture, or a vector is zero, not finite, or of another width.
    pub fn new<V: AsRef<[f32]>>(prompts: &[Vec<V>], pictures: &[Vec<V>], scale: f32, device: &Device) -> Result<Self> {
        if prompts.len() < 2 || pictures.len() != prompts.len() {
            let (prompts, pictures) = (prompts.len(), pictures.len());
            return Err(Error::Input(format!(
                "there are prompts for {prompts} classes and pictures for {pictures}; give both for each of at least two"
            )));
        }
        Error::check_range("scale", scale, 1e-3..=1e6)?;
        let width = prompts[0].first().map_or(0, |vector| vector.as_ref().len());
        let prompts = Labelled::new("prompt", prompts, width, device)?;
        Ok(Self { prompts, pictures: Labelled::new("picture", pictures, width, device)?, views: 1, scale })
    }

    /// Adds one more view of every picture, such as a crop of it, in lists like those of [`new`](Self::new).
    ///
    /// # Errors
    ///
    /// As [`new`](Self::new), and if the lists have other lengths.
    pub fn with_view<V: AsRef<[f32]>>(mut self, pictures: &[Vec<V>]) -> Result<Self> {
        if !pictures.iter().map(|class| class.len() * self.views).eq(self.pictures.counts.iter().copied()) {
            return Err(Error::Input("a view must have one vector for each picture of each class".into()));
        }
        let view = Labelled::new("view", pictures, self.dims()[1], &self.pictures.vectors.device())?;
        self.pictures.vectors = Tensor::cat(vec![self.pictures.vectors, view.vectors], 0);
        self.pictures.labels.extend(view.labels);
        self.pictures.counts.iter_mut().zip(view.counts).for_each(|(count, added)| *count += added);
        Ok(Self { views: self.views + 1, ..self })
    }

    /// How many views each picture has, counting itself.
    pub fn views(&self) -> usize {
        self.views
    }

    /// The examples without their added views.
    #[must_use]
    pub fn first_view(&self) -> Self {
        let Labelled { vectors, labels, counts } = &self.pictures;
        let count = labels.len() / self.views;
        let counts = counts.iter().map(|count| count / self.views).collect();
        let pictures =
            Labelled { vectors: vectors.clone().narrow(0, 0, count), labels: labels[..count].into(), counts };
        Self { prompts: self.prompts.clone(), pictures, views: 1, scale: self.scale }
    }

    /// `[classes, width]`.
    pub fn dims(&self) -> [usize; 2] {
        [self.prompts.counts.len(), self.prompts.vectors.dims()[1]]
    }

    /// The model's factor on a cosine.
    pub fn scale(&self) -> f32 {
        self.scale
    }

    /// Every picture, class by class, `[pictures, width]`. Each added view follows as that many pictures more.
    pub fn pictures(&self) -> Tensor<2> {
        self.pictures.vectors.clone()
    }

    /// Each picture's class.
    pub fn labels(&self) -> &[usize] {
        &self.pictures.labels
    }

    /// For each picture, the factor that makes every class count alike. They are all 1 where the shots are equal.
    pub fn balance(&self) -> Tensor<1> {
        let Labelled { vectors, labels, counts } = &self.pictures;
        let even_share = labels.len() as f32 / counts.len() as f32;
        let factors: Vec<f32> = labels.iter().map(|&label| even_share / counts[label] as f32).collect();
        Tensor::from_floats(&factors[..], &vectors.device())
    }

    /// Each class's mean prompt, `[classes, width]`.
    pub fn mean_prompts(&self) -> Tensor<2> {
        self.prompts.means(self.prompts.vectors.clone())
    }

    /// Each class's prompt ensemble: the direction of the mean of its prompts' directions.
    pub fn ensembles(&self) -> Tensor<2> {
        unit_length(self.prompts.means(unit_length(self.prompts.vectors.clone())))
    }

    /// Each class's mean of `rows`, which has one for each picture.
    pub fn class_means(&self, rows: Tensor<2>) -> Tensor<2> {
        self.pictures.means(rows)
    }
}

impl Labelled {
    fn new<V: AsRef<[f32]>>(kind: &str, classes: &[Vec<V>], width: usize, device: &Device) -> Result<Self> {
        let is_usable =
            |vector: &[f32]| vector.len() == width && vector.iter().map(|value| value * value).sum::<f32>().is_normal();
        for (class, vectors) in classes.iter().enumerate() {
            if vectors.is_empty() {
                return Err(Error::Input(format!("class {class} has no {kind}; give it one, or leave it out")));
            }
            if let Some(index) = vectors.iter().position(|vector| !is_usable(vector.as_ref())) {
                return Err(Error::Input(format!(
                    "{kind} {index} of class {class} must be {width} finite numbers, not all zero; embed all with one model"
                )));
            }
        }
        let counts: Vec<usize> = classes.iter().map(Vec::len).collect();
        let labels: Vec<usize> = counts.iter().enumerate().flat_map(|(class, &count)| vec![class; count]).collect();
        let values = classes.iter().flatten().map(AsRef::as_ref).collect::<Vec<_>>().concat();
        let vectors = Tensor::<2>::from_data(TensorData::new(values, [labels.len(), width]), device).without_autodiff();
        Ok(Self { vectors, labels, counts })
    }

    fn means(&self, rows: Tensor<2>) -> Tensor<2> {
        let (device, [_, width]) = (rows.device(), rows.dims());
        let sums = Tensor::<2>::zeros([self.counts.len(), width], &device);
        let sums = sums.select_assign(0, indices(self.labels.iter().copied(), &device), rows, IndexingUpdateOp::Add);
        sums / indices(self.counts.iter().copied(), &device).float().unsqueeze_dim(1)
    }
}
