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
        self.pieces
            .iter()
            .zip(&self.is_taught)
            .filter(|&(_, &is_taught)| is_taught)
            .filter_map(|(piece, _)| piece.word())
    }

    /// Its tokens in all, for `model`.
    pub fn length(&self, model: &Multimodal) -> usize {
        self.pieces.iter().map(|&piece| self.length_of(piece, model)).sum()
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
        let (pieces, is_taught) = self.write_answers(messages).map_err(|error| example.fault(error))?;
        Ok(Lesson { sights, pieces, is_taught, question: self.question(&turns[0][0])? })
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

    /// An answer runs from where the prompt for it ends, through the first token that would stop generation.
    fn write_answers(&self, mut messages: Vec<Message>) -> vlm_data::Result<(Vec<Piece>, Vec<bool>)> {
        // A further question makes the template close the last answer.
        messages.push(Message { is_answer: false, pictures: Vec::new(), text: "?".into() });
        let (mut pieces, mut is_taught) = (self.template.prompt(&messages, "")?, Vec::new());
        for asked in (1..messages.len()).step_by(2) {
            let prompt = self.template.prompt(&messages[..asked], "")?;
            let answered = self.template.prompt(&messages[..asked], &messages[asked].text)?;
            let (mut start, is_last) = (shared(&pieces, &prompt), asked + 2 == messages.len());
            let mut end = shared(&pieces, &answered).max(start);
            // Some templates write a question otherwise once it is in the past.
            if start + 1 < prompt.len() && is_last {
                (start, end, pieces) = (shared(&answered, &prompt), answered.len(), answered.clone());
            } else if start + 1 < prompt.len() {
                let mut others = messages.clone();
                others[asked].text.clear();
                let unanswered = self.template.prompt(&others, "")?;
                start = shared(&pieces, &unanswered);
                end = pieces.len() - shared(pieces[start..].iter().rev(), unanswered[start..].iter().rev());
            }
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
        Ok((pieces, is_taught))
    }
}

/// How many pieces are the same at the start of both.
fn shared<'a>(own: impl IntoIterator<Item = &'a Piece>, other: impl IntoIterator<Item = &'a Piece>) -> usize {
    own.into_iter().zip(other).take_while(|(a, b)| a == b).count()
}

/// Its one loss is `answer`: the cross-entropy of the answers' tokens, with their `accuracy`.
impl Trainable for Multimodal {
    type Batch = Vec<Lesson>;

    fn losses(&self, lessons: &Vec<Lesson>, _: &mut Rng) -> vlm_core::Result<Losses> {
        let device = device_of(self).expect("it has parameters");
        let rows = lessons.iter().map(|lesson| self.embed_lesson(lesson)).collect::<vlm_core::Result<Vec<_>>>()?;
        let longest = rows.iter().map(|row| row.dims()[0]).max();
        let longest = longest.ok_or_else(|| vlm_core::Error::Shape("a batch needs at least one lesson".into()))?;
        // Under causal attention, padding at the end needs no mask.
        let pad = |row: Tensor<2>| match row.dims() {
            [length, _] if length == longest => row,
            [length, width] => Tensor::cat(vec![row, Tensor::zeros([longest - length, width], &device)], 0),
        };
        let states = self.language.forward(Tokens::new(Tensor::stack(rows.into_iter().map(pad).collect(), 0)), None)?;

        let flags = |lesson: &Lesson| {
            let pieces = lesson.pieces.iter().zip(&lesson.is_taught);
            pieces.flat_map(|(&piece, &is_taught)| vec![is_taught; lesson.length_of(piece, self)]).collect::<Vec<_>>()
        };
        let taught: Vec<_> = lessons.iter().map(flags).collect();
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
    fn embed_lesson(&self, lesson: &Lesson) -> vlm_core::Result<Tensor<2>> {
        let (eyes, device) =
            (Remembering(&self.vision, FrozenOutputs::of("vision")), device_of(self).expect("it has parameters"));
        let runs = lesson.pieces.chunk_by(|a, b| a.word().is_some() && b.word().is_some()).map(|run| match run[0] {
            Piece::Word(_) => self.language.embed(&run.iter().filter_map(|piece| piece.word()).collect::<Vec<_>>()),
            Piece::Visual(sight) => {
                let seen = self
                    .connector
                    .part()
                    .look(&eyes, &Visual::Pixels(Pixels::stack(&lesson.sights[sight], &device)?))?;
                self.tokens(seen, Montage::default(), lesson.question.as_ref())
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
