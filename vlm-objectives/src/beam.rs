use vlm_core::{Error, Result};

/// Finds likely continuations of texts, by keeping the best few of each at every token, as transformers does.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct BeamSearch {
    /// The token that ends a text.
    pub end_id: u32,
    /// The most tokens in a text, its given start included.
    pub max_length: usize,
    /// The most tokens that are added to a text.
    pub max_tokens: usize,
    /// How many continuations of each text are kept. With 1, the default, the likeliest token is taken each time.
    pub beams: usize,
    /// A finished text's log-probability is divided by the number of added tokens to this power, 1 by default.
    pub length_penalty: f32,
}

/// A text with the log-probability of its added tokens.
type Scored = (f32, Vec<u32>);

/// The search from one start.
struct Frontier {
    given: usize,
    /// The best first. None is left once the search is over.
    open: Vec<Scored>,
    /// The best first, after the length penalty.
    finished: Vec<Scored>,
}

impl BeamSearch {
    /// A greedy search.
    pub fn new(end_id: u32, max_length: usize) -> Self {
        Self { end_id, max_length, max_tokens: max_length, beams: 1, length_penalty: 1.0 }
    }

    /// Sets [`beams`](Self::beams).
    #[must_use]
    pub fn with_beams(self, beams: usize) -> Self {
        Self { beams, ..self }
    }

    /// Sets [`max_tokens`](Self::max_tokens).
    #[must_use]
    pub fn with_max_tokens(self, max_tokens: usize) -> Self {
        Self { max_tokens, ..self }
    }

    /// Sets [`length_penalty`](Self::length_penalty).
    #[must_use]
    pub fn with_length_penalty(self, length_penalty: f32) -> Self {
        Self { length_penalty, ..self }
    }

    /// Each of the `starts` with its best continuation.
    ///
    /// `predict` gets the open texts, and before them the number of each one's start. It gives their next tokens' log-probabilities, text after text.
    ///
    /// # Errors
    ///
    /// If a setting is out of range, or `predict` fails.
    pub fn run(
        &self,
        starts: &[&[u32]],
        mut predict: impl FnMut(&[usize], &[&[u32]]) -> Result<Vec<f32>>,
    ) -> Result<Vec<Vec<u32>>> {
        Error::check_range("beams", self.beams, 1..=64)?;
        Error::check_range("max_tokens", self.max_tokens, 1..=usize::MAX)?;
        let begin = |start: &&[u32]| {
            let (only, given) = (vec![(0.0, start.to_vec())], start.len());
            let (open, finished) = if given < self.max_length { (only, Vec::new()) } else { (Vec::new(), only) };
            Frontier { given, open, finished }
        };
        let mut frontiers: Vec<_> = starts.iter().map(begin).collect();
        loop {
            let open = (0..).zip(&frontiers).flat_map(|(row, it)| it.open.iter().map(move |(_, ids)| (row, &ids[..])));
            let (rows, texts): (Vec<usize>, Vec<_>) = open.unzip();
            if rows.is_empty() {
                return Ok(frontiers.into_iter().map(|mut it| it.finished.swap_remove(0).1).collect());
            }
            let predicted = predict(&rows, &texts)?;
            if predicted.is_empty() || !predicted.len().is_multiple_of(rows.len()) {
                return Err(Error::Shape(format!("{} scores do not go with {} texts", predicted.len(), rows.len())));
            }
            let mut next = predicted.chunks(predicted.len() / rows.len());
            frontiers.iter_mut().filter(|it| !it.open.is_empty()).for_each(|it| self.advance(it, &mut next));
        }
    }

    fn advance<'a>(&self, frontier: &mut Frontier, next: impl Iterator<Item = &'a [f32]>) {
        let (open, mut candidates) = (std::mem::take(&mut frontier.open), Vec::new());
        for (beam, ((score, _), tokens)) in open.iter().zip(next).enumerate() {
            candidates.extend(tokens.iter().zip(0u32..).map(|(token, id)| (score + token, beam, id)));
        }
        // Each beam ends in at most one way, so enough of twice as many go on.
        let best_first =
            |a: &(f32, usize, u32), b: &(f32, usize, u32)| b.0.total_cmp(&a.0).then((a.1, a.2).cmp(&(b.1, b.2)));
        let kept = candidates.len().min(2 * self.beams);
        candidates.select_nth_unstable_by(kept - 1, best_first);
        candidates.truncate(kept);
        candidates.sort_by(best_first);

        let length = open[0].1.len() + 1;
        let added = length - frontier.given;
        let (is_full, penalty) =
            (length >= self.max_length || added >= self.max_tokens, (added as f32).powf(self.length_penalty));
        for (rank, (score, beam, id)) in candidates.into_iter().enumerate() {
            let (text, ends) = ([&open[beam].1[..], &[id]].concat(), is_full || id == self.end_id);
            if ends && rank < self.beams {
                frontier.finished.push((score / penalty, text));
            } else if !ends && frontier.open.len() < self.beams {
                frontier.open.push((score, text));
            }
        }
        frontier.finished.sort_by(|a, b| b.0.total_cmp(&a.0));
        frontier.finished.truncate(self.beams);
        if let (Some((worst, _)), Some((best_open, _))) = (frontier.finished.get(self.beams - 1), frontier.open.first())
            && best_open / penalty <= *worst
        {
            frontier.open.clear();
        }
    }
}
