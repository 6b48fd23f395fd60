use std::fmt;
use std::path::Path;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::value::RawValue;
use tokenizers::{DecodeOptions, EncodeOptions, TruncationParams};

use super::character_map::CharacterMap;
use super::sentencepiece;
use crate::files::read_text;
use crate::{Error, Result};

/// Splits texts into ids. A control token that is spelled out in a text stays text.
pub struct Tokenizer {
    characters: Option<CharacterMap>,
    inner: tokenizers::Tokenizer,
    markers: [usize; 2],
}

impl Tokenizer {
    /// Reads a `tokenizer.json`.
    ///
    /// # Errors
    ///
    /// If the file is unreadable or is not a tokenizer.
    pub fn from_file(path: &Path) -> Result<Self> {
        Self::from_json(&read_text(path)?, path)
    }

    /// Reads a SentencePiece unigram model. Its end marker closes every text.
    ///
    /// # Errors
    ///
    /// If the file is unreadable or is not such a model.
    pub fn from_sentencepiece(path: &Path) -> Result<Self> {
        let (json, characters) = sentencepiece::read(path)?;
        Ok(Self { characters: Some(characters), ..Self::from_json(&json, path)? })
    }

    /// Reads a `tokenizer.json` that was converted from a SentencePiece model, to give that model's ids.
    ///
    /// If the file has SentencePiece's character map, that alone normalises. Steps that the
    /// conversion put around it, such as lowercasing, are the job of a [`Cleanup`](super::Cleanup).
    ///
    /// # Errors
    ///
    /// If the file is unreadable or is not a tokenizer.
    pub fn from_converted_sentencepiece(path: &Path) -> Result<Self> {
        let (json, characters) = sentencepiece::split_converted(path, read_text(path)?)?;
        Ok(Self { characters, ..Self::from_json(&json, path)? })
    }

    /// Parses what a `tokenizer.json` would hold. Errors name `origin`.
    ///
    /// # Errors
    ///
    /// If `json` is not a tokenizer.
    pub fn from_json(json: &str, origin: &Path) -> Result<Self> {
        let unusable =
            |cause: String| Error::content(origin, format!("is not a usable tokenizer ({cause}); get a fresh copy"));
        let inner = tokenizers::from_str(json).map_err(|cause| unusable(cause.to_string()))?;
        let tokenizer = Self { characters: None, inner, markers: [0; 2] };
        // An empty text is its markers alone, and a word shows where they part.
        let [markers, word] =
            ["", "a"].map(|text| tokenizer.encode(text, 64).map_err(|cause| unusable(cause.to_string())));
        let (markers, word) = (markers?, word?);
        let before = markers.iter().zip(&word).take_while(|(marker, id)| marker == id).count();
        Ok(Self { markers: [before, markers.len() - before], ..tokenizer })
    }

    /// The id of a token, if the vocabulary has it.
    pub fn id(&self, token: &str) -> Option<u32> {
        self.inner.token_to_id(token)
    }

    /// The text that `ids` spell, without markers.
    ///
    /// # Errors
    ///
    /// If the tokenizer cannot decode them.
    pub fn decode(&self, ids: &[u32]) -> Result<String> {
        let options = DecodeOptions::default().with_skip_special_tokens(true);
        self.inner
            .decode(ids, &options)
            .map_err(|cause| Error::Input(format!("the tokenizer refused some ids: {cause}")))
    }

    /// A decoder of ids as they come. For each it gives the text that is then complete, which may be none.
    pub fn stream(&self) -> impl FnMut(u32) -> String + Send {
        let start = || self.inner.decode_stream(Vec::new(), DecodeOptions::default().with_skip_special_tokens(true));
        let mut stream = start();
        move |id| {
            // A stray byte can turn bytes that were already given out into replacement marks, which the stream cannot take back.
            let text = stream.step(&[id]).or_else(|_| {
                stream = start();
                stream.step(&[id])
            });
            text.ok().flatten().unwrap_or_default()
        }
    }

    /// Each added token's id and text, and whether it is a control token.
    pub(super) fn added_tokens(&self) -> Vec<(u32, String, bool)> {
        self.inner
            .get_added_vocabulary()
            .get_added_tokens_decoder()
            .map(|(id, token)| (id, token.content, token.special))
            .collect()
    }

    /// The ids of `text`, in which control tokens count as such.
    pub(super) fn encode_prompt(&self, text: &str, with_markers: bool) -> Result<Vec<u32>> {
        self.encode_with(text, EncodeOptions::default().with_add_special_tokens(with_markers).without_truncation())
    }

    /// How many markers it puts before a text, and how many after.
    pub(super) fn markers(&self) -> [usize; 2] {
        self.markers
    }

    /// The ids of `text`, with the start and end markers, which truncation keeps.
    pub(super) fn encode(&self, text: &str, max_length: usize) -> Result<Vec<u32>> {
        self.encode_with(
            text,
            EncodeOptions::default()
                .with_encode_special_tokens(true)
                .with_truncation(TruncationParams::new(max_length)),
        )
    }

    fn encode_with(&self, text: &str, options: EncodeOptions) -> Result<Vec<u32>> {
        let mapped = self.characters.as_ref().map(|characters| characters.apply(text));
        let encodings = self.inner.encode(mapped.as_deref().unwrap_or(text), &options.without_padding()).wait();
        let encodings = encodings.map_err(|cause| Error::Input(format!("the tokenizer refused a text: {cause}")))?;
        Ok(encodings.iter().flat_map(|encoding| encoding.ids()).copied().collect())
    }
}

/// A tokenizer as JSON.
#[derive(Serialize, Deserialize)]
struct Stored {
    characters: Option<CharacterMap>,
    tokenizer: Box<RawValue>,
}

impl Serialize for Tokenizer {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let json = tokenizers::to_json(&self.inner).map_err(ser::Error::custom)?;
        let tokenizer = RawValue::from_string(json).map_err(ser::Error::custom)?;
        Stored { characters: self.characters.clone(), tokenizer }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Tokenizer {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Stored { characters, tokenizer } = Stored::deserialize(deserializer)?;
        Ok(Self {
            characters,
            ..Self::from_json(tokenizer.get(), Path::new("`tokenizer`")).map_err(de::Error::custom)?
        })
    }
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Tokenizer").field("vocabulary", &self.inner.get_vocab_size(true)).finish()
    }
}
