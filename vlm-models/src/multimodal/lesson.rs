//! Teaching a multimodal language model its answers.

use burn::tensor::Tensor;
use vlm_core::{
    FrozenOutputs, FrozenPart, Loss, Losses, Rng, Selection, Term, Text, Tokens, Trainable, VisionEncoder,
    VisionProfile, Visual, device_of, indices,
};
use vlm_data::dataset::{Example, Seen, Words};
use vlm_data::picture::Pixels;
use vlm_data::text::{Message, Piece};
use vlm_objectives::losses::classification;

use super::{Montage, Multimodal, MultimodalProcessor};

/// A dialogue about a picture or a video, of which the model is to learn the answers.
#[derive(Debug, Clone)]
pub struct Lesson {
    /// What each placeholder stands for: a picture, a tile, or a video's frames.
    sights: Vec<Vec<Pixels>>,
    /// The whole dialogue, or the dialogue up to each answer, for a model that reads the past anew with each question.
    passages: Vec<Passage>,
}

/// One row of a batch.
#[derive(Debug, Clone)]
struct Passage {
    pieces: Vec<Piece>,
    /// Which pieces belong to an answer, or end one.
    is_taught: Vec<bool>,
    question: Option<Text>,
}

/// How [`Example`]s become [`Lesson`]s.
#[derive(Debug, Clone, Copy)]
pub struct LessonSettings<'a> {
    /// The question that a caption answers.
    pub prompt: &'a str,
    /// Whether a model that can split pictures into tiles does so.
    pub tiles: bool,
    /// The frames of a video.
    pub frames: usize,
}

impl Lesson {
    /// The ids that it teaches.
    pub fn taught(&self) -> impl Iterator<Item = u32> {
        self.passages
            .iter()
            .flat_map(|passage| passage.pieces.iter().zip(&passage.is_taught))
            .filter(|&(_, &is_taught)| is_taught)
            .filter_map(|(piece, _)| piece.word())
    }

    /// The most tokens that `model` reads of it at once.
    pub fn length(&self, model: &Multimodal) -> usize {
        let length = |passage: &Passage| passage.pieces.iter().map(|&piece| self.length_of(piece, model)).sum();
        self.passages.iter().map(length).max().unwrap_or(0)
    }

    fn length_of(&self, piece: Piece, model: &Multimodal) -> usize {
        if let Piece::Visual(sight) = piece { model.length(self.sights[sight].len(), Montage::default()) } else { 1 }
    }
}

impl MultimodalProcessor {
    /// Writes an example as the model's own template does when it is asked.
    ///
    /// # Errors
    ///
    /// If the example cannot be read, or has no answer.
    pub fn lesson(&self, example: &Example, settings: LessonSettings) -> vlm_data::Result<Lesson> {
        let mut turns = match &example.words {
            Some(Words::Caption(caption)) => vec![[settings.prompt.into(), caption.clone()]],
            Some(Words::Question(question, answers)) => {
                answers.iter().take(1).map(|(it, _)| [question.clone(), it.clone()]).collect()
            }
            Some(Words::Dialogue(turns)) => turns.clone(),
            _ => Vec::new(),
        };
        if turns.is_empty() || turns.iter().any(|[_, answer]| answer.trim().is_empty()) {
            return Err(example.fault("has no answer to learn; write one"));
        }
        example.subtitles.iter().for_each(|subtitles| turns[0][0].insert_str(0, &format!("{subtitles}\n")));
        let (writing, sights) = self.sights(example, settings.frames, settings.tiles)?;

        let say = |is_answer, text: &str| Message { is_answer, pictures: Vec::new(), text: text.trim().into() };
        let mut messages: Vec<_> =
            turns.iter().flat_map(|[question, answer]| [say(false, question), say(true, answer)]).collect();
        messages[0].pictures.push(writing);
        Ok(Lesson { sights, passages: self.passages(&messages).map_err(|error| example.fault(error))? })
    }

    /// How a prompt writes what `example` shows, and what each placeholder there stands for: a picture, a tile, or a video's `frames`.
    ///
    /// # Errors
    ///
    /// If it cannot be read.
    pub fn sights(
        &self,
        example: &Example,
        frames: usize,
        tiles: bool,
    ) -> vlm_data::Result<(String, Vec<Vec<Pixels>>)> {
        let is_video = matches!(example.seen, Some(Seen::Video(..)));
        let views = example.pictures(frames, |picture| self.prepare(picture, tiles && !is_video))?;
        let (writing, pixels) = (self.writing(views[0].grid), views.into_iter().flat_map(|tiles| tiles.pixels));
        Ok((writing, if is_video { vec![pixels.collect()] } else { pixels.map(|tile| vec![tile]).collect() }))
    }

    fn passages(&self, messages: &[Message]) -> vlm_data::Result<Vec<Passage>> {
        let (answers, whole) =
            ((1..messages.len()).step_by(2), self.template.prompt(&messages[..messages.len() - 1], "")?);
        let mut reads_anew = self.question(&messages[0].text)?.is_some();
        for asked in answers.clone() {
            reads_anew |= !begins_with(&whole, &self.template.prompt(&messages[..asked], "")?);
        }
        if reads_anew {
            return answers.map(|asked| self.passage(messages[..=asked].into(), asked)).collect();
        }
        Ok(vec![self.passage(messages.into(), 1)?])
    }

    /// Teaches the answers from the message `first` on. Each runs from where its prompt ends, through the first token that would stop generation.
    fn passage(&self, mut messages: Vec<Message>, first: usize) -> vlm_data::Result<Passage> {
        // A further question makes the template close the last answer.
        messages.push(Message { is_answer: false, pictures: Vec::new(), text: "?".into() });
        let (mut pieces, mut is_taught) = (self.template.prompt(&messages, "")?, Vec::new());
        for asked in (first..messages.len()).step_by(2) {
            let prompt = self.template.prompt(&messages[..asked], "")?;
            let answered = self.template.prompt(&messages[..asked], &messages[asked].text)?;
            // Some templates write a question otherwise once it is in the past.
            if !begins_with(&pieces, &prompt) {
                pieces = answered.clone();
            }
            let (start, is_last) = (shared(&pieces, &prompt), asked + 2 == messages.len());
            let mut end = shared(&pieces, &answered).max(start);
            let is_stop = |piece: &Piece| piece.word().is_some_and(|id| self.stops.contains(&id));
            let next = self.template.prompt(&messages[..asked + 2], "")?.len().min(pieces.len());
            match pieces[end..next.max(end)].iter().take(3).position(is_stop) {
                Some(distance) => end += distance + 1,
                // Some templates end an answer with plain white space, and the model must still learn to stop.
                None if is_last => {
                    if answered.starts_with(&pieces[..start]) {
                        pieces = answered;
                    } else {
                        pieces.truncate(end);
                    }
                    pieces.extend(self.stops.first().map(|&id| Piece::Word(id)));
                    end = pieces.len();
                }
                // Its last token has merged with what follows.
                None => end += usize::from(end < answered.len()),
            }
            is_taught.resize(start, false);
            is_taught.resize(end, true);
        }
        pieces.truncate(is_taught.len());
        Ok(Passage { pieces, is_taught, question: self.question(&messages[first - 1].text)? })
    }
}

/// How many pieces are the same at the start of both.
fn shared(own: &[Piece], other: &[Piece]) -> usize {
    own.iter().zip(other).take_while(|(a, b)| a == b).count()
}

/// The prompt's last piece is left out, since it may merge with what follows.
fn begins_with(pieces: &[Piece], prompt: &[Piece]) -> bool {
    shared(pieces, prompt) + 1 >= prompt.len()
}

/// Its one loss is `answer`: the cross-entropy of the answers' tokens, with their `accuracy`.
impl Trainable for Multimodal {
    type Batch = Vec<Lesson>;

    fn losses(&self, lessons: &Vec<Lesson>, _: &mut Rng) -> vlm_core::Result<Losses> {
        let device = device_of(self).expect("it has parameters");
        let passages = lessons.iter().flat_map(|lesson| lesson.passages.iter().map(move |passage| (lesson, passage)));
        let rows = passages.clone().map(|(lesson, passage)| self.embed_passage(lesson, passage));
        let rows = rows.collect::<vlm_core::Result<Vec<_>>>()?;
        let longest = rows.iter().map(|row| row.dims()[0]).max();
        let longest = longest.ok_or_else(|| vlm_core::Error::Shape("a batch needs at least one lesson".into()))?;
        // Under causal attention, padding at the end needs no mask.
        let pad = |row: Tensor<2>| match row.dims() {
            [length, _] if length == longest => row,
            [length, width] => Tensor::cat(vec![row, Tensor::zeros([longest - length, width], &device)], 0),
        };
        let states = self.language.forward(Tokens::new(Tensor::stack(rows.into_iter().map(pad).collect(), 0)), None)?;

        let flags = |(lesson, passage): (&Lesson, &Passage)| {
            let pieces = passage.pieces.iter().zip(&passage.is_taught);
            pieces.flat_map(|(&piece, &is_taught)| vec![is_taught; lesson.length_of(piece, self)]).collect::<Vec<_>>()
        };
        let taught: Vec<_> = passages.map(flags).collect();
        let predictors = Selection::from_fn(states.positions(), |row, at| taught[row].get(at + 1) == Some(&true));
        let labels = indices(lessons.iter().flat_map(Lesson::taught).map(|id| id as usize), &device);
        let loss: Loss = match predictors.take(states.values())? {
            Some(states) => classification(self.language.logits(states), labels, 0.0),
            None => vlm_core::Mean::empty(&device).into(),
        };
        Ok(Losses::new(vec![Term { name: "answer".into(), weight: 1.0, loss }]).expect("there is a term"))
    }
}

impl Multimodal {
    /// `[length, width]`.
    fn embed_passage(&self, lesson: &Lesson, passage: &Passage) -> vlm_core::Result<Tensor<2>> {
        let (eyes, device) =
            (Remembering(&self.vision, FrozenOutputs::of("vision")), device_of(self).expect("it has parameters"));
        let runs = passage.pieces.chunk_by(|a, b| a.word().is_some() && b.word().is_some()).map(|run| match run[0] {
            Piece::Word(_) => self.language.embed(&run.iter().filter_map(|piece| piece.word()).collect::<Vec<_>>()),
            Piece::Visual(sight) => {
                let seen = self
                    .connector
                    .part()
                    .look(&eyes, &Visual::Pixels(Pixels::stack(&lesson.sights[sight], &device)?))?;
                self.tokens(seen, Montage::default(), passage.question.as_ref())
            }
        });
        Ok(Tensor::cat(runs.collect::<vlm_core::Result<_>>()?, 0))
    }
}

/// A vision encoder that, if it is frozen, runs once on each picture.
struct Remembering<'a>(&'a dyn VisionEncoder, Option<FrozenPart>);

impl VisionEncoder for Remembering<'_> {
    fn profile(&self) -> VisionProfile {
        self.0.profile()
    }

    fn encode(&self, input: &Visual, hide: Option<&Selection>) -> vlm_core::Result<Tokens> {
        match self.1.as_ref().filter(|_| hide.is_none()) {
            Some(frozen) => frozen.pictures(&input.pixels()?, |new| self.0.encode(&Visual::Pixels(new), None)),
            None => self.0.encode(input, hide),
        }
    }

    fn encode_layers(&self, input: &Visual) -> vlm_core::Result<Vec<Tokens>> {
        self.0.encode_layers(input)
    }
}
