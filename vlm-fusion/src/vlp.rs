use burn::module::Module;
use burn::tensor::{Int, Tensor};
use vlm_core::role::{FUSION, TEXT, VISION};
use vlm_core::{
    AnyFusion, AnyText, AnyVision, Batch, Error, Fused, Fusion, Model, Pass, Profile, Result, Selection, Streams, Text,
    TextEncoder, Tokens, Trace, VisionEncoder, Visual, Widths,
};

/// A vision-language model: a vision encoder, a text encoder, and a fusion of their tokens.
///
/// It checks what passes between them, so a part that breaks its word gives an error that names it.
#[derive(Module, Debug)]
pub struct Vlp<V, T, F> {
    vision: V,
    text: T,
    fusion: F,
}

/// A model whose parts are chosen at run time.
pub type AnyVlp = Vlp<AnyVision, AnyText, AnyFusion>;

/// A forward pass, with what happened inside each part.
#[derive(Debug, Clone)]
pub struct Inspection {
    /// The result.
    pub fused: Fused,
    /// Inside the vision encoder.
    pub vision: Trace,
    /// Inside the text encoder, on the text.
    pub text: Trace,
    /// Inside the fusion.
    pub fusion: Trace,
}

impl<V: VisionEncoder, T: TextEncoder, F: Fusion> Vlp<V, T, F> {
    /// Composes the parts.
    ///
    /// # Errors
    ///
    /// If the fusion was built for other widths than the encoders give.
    pub fn new(vision: V, text: T, fusion: F) -> Result<Self> {
        let (given, taken) = (Widths::of(&vision, &text), fusion.profile().inputs);
        match [(VISION, given.vision, taken.vision), (TEXT, given.text, taken.text)].iter().find(|it| it.1 != it.2) {
            None => Ok(Self { vision, text, fusion }),
            Some((encoder, given, taken)) => Err(Error::Refused(format!(
                "{encoder} gives tokens of width {given}, and {FUSION} takes {taken}; build it for `Widths::of` the encoders"
            ))),
        }
    }

    /// The vision encoder.
    pub fn vision(&self) -> &V {
        &self.vision
    }

    /// The text encoder.
    pub fn text(&self) -> &T {
        &self.text
    }

    /// The fusion.
    pub fn fusion(&self) -> &F {
        &self.fusion
    }

    /// The three parts, to compose in another way.
    pub fn into_parts(self) -> (V, T, F) {
        (self.vision, self.text, self.fusion)
    }

    /// Encodes each pair, and fuses it.
    ///
    /// # Errors
    ///
    /// If a part does not take the batch.
    pub fn forward(&self, batch: &Batch) -> Result<Fused> {
        Pass::new(self, batch).fused()
    }

    /// As [`forward`](Self::forward), keeping each block's output and each attention map.
    ///
    /// # Errors
    ///
    /// If a part does not take the batch.
    pub fn inspect(&self, batch: &Batch) -> Result<Inspection> {
        let (pictures, vision) = Trace::of(|| self.encode_vision(batch.visual(), None));
        let (texts, text) = Trace::of(|| self.encode_text(batch.text()));
        let streams = Streams { vision: pictures?, text: texts?, tags: Pass::new(self, batch).tags()? };
        let (fused, fusion) = Trace::of(|| self.fuse(streams));
        Ok(Inspection { fused: fused?, vision, text, fusion })
    }

    fn embedding(&self, tokens: &Tokens, embed: fn(&F, &Tokens) -> Result<Tensor<2>>) -> Result<Tensor<2>> {
        let width = self.profile().embedding_width()?;
        within(FUSION, || {
            let vectors = embed(&self.fusion, tokens)?;
            expect("embeddings", vectors.dims(), [tokens.dims()[0], width]).map(|()| vectors)
        })
    }
}

impl<V: VisionEncoder, T: TextEncoder, F: Fusion> Model for Vlp<V, T, F> {
    fn profile(&self) -> Profile {
        let [vocabulary, word_width] = self.text.table_dims();
        Profile { vision: self.vision.profile(), vocabulary, word_width, fusion: self.fusion.profile() }
    }

    fn encode_vision(&self, input: &Visual, hide: Option<&Selection>) -> Result<Tokens> {
        within(VISION, || {
            let tokens = self.vision.encode(input, hide)?;
            let promised = [input.batch_size(), tokens.dims()[1], self.vision.profile().width];
            expect("tokens", tokens.dims(), promised).map(|()| tokens)
        })
    }

    fn visual_features(&self, input: &Visual) -> Result<Tensor<3>> {
        within(VISION, || {
            let features = self.vision.features(input)?;
            let promised = [input.batch_size(), features.dims()[1], self.vision.profile().feature_width.unwrap_or(0)];
            expect("features", features.dims(), promised).map(|()| features)
        })
    }

    fn visual_codes(&self, input: &Visual) -> Result<Tensor<2, Int>> {
        within(VISION, || self.vision.codes(input))
    }

    fn encode_text(&self, text: &Text) -> Result<Tokens> {
        within(TEXT, || {
            let (tokens, [batch, length]) = (self.text.encode(text)?, text.dims());
            expect("tokens", tokens.dims(), [batch, length, self.text.width()])?;
            // The fusion must learn the padding and visibility even from an encoder that drops them.
            text.tokens(tokens.values())
        })
    }

    fn token_embeddings(&self) -> Tensor<2> {
        self.text.token_embeddings()
    }

    fn embed_vision(&self, vision: &Tokens) -> Result<Tensor<2>> {
        self.embedding(vision, F::embed_vision)
    }

    fn embed_text(&self, text: &Tokens) -> Result<Tensor<2>> {
        self.embedding(text, F::embed_text)
    }

    fn fuse(&self, streams: Streams) -> Result<Fused> {
        within(FUSION, || {
            let profile = self.fusion.profile();
            if profile.reads_tags && streams.tags.is_none() {
                return Err(Error::Input("it reads tags, and the batch has none; give each sample its tags".into()));
            }
            let ([_, cells], [batch, words]) = (streams.vision.positions(), streams.text.positions());
            expect("visual inputs", streams.vision.dims(), [batch, cells, profile.inputs.vision])?;
            expect("text inputs", streams.text.dims(), [batch, words, profile.inputs.text])?;
            let Fused { streams: fused, pooled } = self.fusion.fuse(streams.clone())?;
            expect("pooled vectors", pooled.dims(), [batch, profile.pooled_width])?;
            // Objectives must learn the padding and layout even from a fusion that drops them.
            let restore = |what, given: Tokens, fused: Tokens, width| {
                expect(what, fused.dims(), [batch, given.dims()[1], width]).map(|()| given.map(|_| fused.values()))
            };
            let tags = match (streams.tags.filter(|_| profile.reads_tags), fused.tags) {
                (Some(given), Some(fused)) => Some(restore("tags", given, fused, profile.outputs.text)?),
                (Some(_), None) => return Err(Error::Shape("it reads tags, and must give them back".into())),
                (None, _) => None,
            };
            let vision = restore("visual tokens", streams.vision, fused.vision, profile.outputs.vision)?;
            let text = restore("text tokens", streams.text, fused.text, profile.outputs.text)?;
            Ok(Fused { streams: Streams { vision, text, tags }, pooled })
        })
    }
}

fn within<T>(part: &str, run: impl FnOnce() -> Result<T>) -> Result<T> {
    run().map_err(Error::in_part(part))
}

fn expect<const D: usize>(what: &str, actual: [usize; D], promised: [usize; D]) -> Result<()> {
    if actual == promised {
        return Ok(());
    }
    Err(Error::Shape(format!("its {what} have shape {actual:?}, where its stated widths need {promised:?}")))
}
