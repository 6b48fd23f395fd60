use std::sync::mpsc;
use std::thread::Scope;

use rayon::ThreadPool;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use vlm_core::{Content, Rng, draw_by_weight, keyed_rng};

use super::cursor::{Cursor, Place};
use super::{Example, Source};
use crate::{Error, Result};

/// A source is given up once some stretch of it has this many more bad examples than good ones. Chance does not do that to one that is mostly good.
const MOST_EXCESS: usize = 100;

/// Draws examples from sources by their weights, without end. All that it does follows from its seed and its position.
pub struct Loader {
    cursors: Vec<Cursor>,
    position: LoaderPosition,
    seed: u64,
}

/// Where a [`Loader`] is. Keep it with a checkpoint.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoaderPosition {
    draws: u64,
    places: Vec<Place>,
    /// For each source, the most by which bad examples outnumber good ones in a stretch that ends here.
    excesses: Vec<usize>,
    /// How often an example has been skipped.
    pub skipped: usize,
}

/// One step's samples.
#[derive(Debug)]
#[non_exhaustive]
pub struct Drawn<T> {
    /// What they all have.
    pub content: Content,
    /// As many as were asked for.
    pub samples: Vec<T>,
    /// The examples that were passed over on the way.
    pub skipped: Vec<Error>,
    /// Where the loader was afterwards.
    pub position: LoaderPosition,
}

impl Loader {
    /// Starts at the beginning.
    ///
    /// # Errors
    ///
    /// If there is no source, or a weight is not above zero.
    pub fn new(sources: Vec<Source>, seed: u64) -> Result<Self> {
        if let Some(source) = sources.iter().find(|source| !(source.weight > 0.0 && source.weight.is_finite())) {
            return Err(Error::Input(format!(
                "{} has the weight {}; give it one above zero",
                source.name, source.weight
            )));
        }
        if sources.is_empty() {
            return Err(Error::Input("there is no data to train on; add a source".into()));
        }
        let position = LoaderPosition { excesses: vec![0; sources.len()], ..LoaderPosition::default() };
        let cursors =
            (0..).zip(sources).map(|(number, source)| Cursor::new(source, keyed_rng(seed, [0, number, 0]).u64(..)));
        Ok(Self { cursors: cursors.collect(), position, seed })
    }

    /// Goes to where a loader with the same sources and seed was.
    ///
    /// # Errors
    ///
    /// If the sources are seen to have changed.
    pub fn seek(&mut self, position: LoaderPosition) -> Result<()> {
        if position.draws == 0 {
            return Ok(());
        }
        if [position.places.len(), position.excesses.len()] != [self.cursors.len(); 2] {
            return Err(Error::Input(
                "the run was saved with another number of sources; give those that it had".into(),
            ));
        }
        self.cursors.iter_mut().zip(&position.places).try_for_each(|(cursor, &place)| cursor.seek(place))?;
        self.position = position;
        Ok(())
    }

    /// The next `count` good samples, all of one content, prepared on the current rayon pool. `prepare` gets a generator for its augmentation.
    ///
    /// # Errors
    ///
    /// If a source has no example, or most of its examples are bad.
    pub fn draw<T: Send>(
        &mut self,
        count: usize,
        prepare: &(impl Fn(Example, &mut Rng) -> Result<T> + Sync),
    ) -> Result<Drawn<T>> {
        let rng = &mut keyed_rng(self.seed, [self.position.draws]);
        let sources = || self.cursors.iter().map(|cursor| &cursor.source);
        let content = self.cursors[draw_by_weight(sources().map(|it| it.weight), rng)].source.content;
        let weights: Vec<_> = sources().map(|it| if it.content == content { it.weight } else { 0.0 }).collect();

        let (mut samples, mut skipped) = (Vec::new(), Vec::new());
        while samples.len() < count {
            let mut pick = |_| {
                let source = draw_by_weight(weights.iter().copied(), rng);
                Ok((source, self.cursors[source].next()?, rng.fork()))
            };
            let picks = (samples.len()..count).map(&mut pick).collect::<Result<Vec<_>>>()?;
            let outcomes = picks.into_par_iter().map(|(source, pick, mut rng)| {
                (source, pick.read().and_then(|example| prepare(only(content, example)?, &mut rng)))
            });
            for (source, outcome) in outcomes.collect::<Vec<_>>() {
                let excess = &mut self.position.excesses[source];
                *excess = if outcome.is_err() { *excess + 1 } else { excess.saturating_sub(1) };
                match outcome {
                    Ok(sample) => samples.push(sample),
                    Err(last) if *excess >= MOST_EXCESS => {
                        let name = &self.cursors[source].source.name;
                        return Err(Error::Input(format!("most examples of {name} are bad; the last: {last}")));
                    }
                    Err(fault) => skipped.push(fault),
                }
            }
        }
        self.position.draws += 1;
        self.position.skipped += skipped.len();
        self.position.places = self.cursors.iter().map(|cursor| cursor.place).collect();
        Ok(Drawn { content, samples, skipped, position: self.position.clone() })
    }

    /// [`draw`](Self::draw) again and again, one step ahead of the caller, on `workers`. It ends after an error, or when the result is dropped.
    pub fn prefetch<'scope, T: Send + 'scope>(
        mut self,
        scope: &'scope Scope<'scope, '_>,
        workers: &'scope ThreadPool,
        count: usize,
        prepare: impl Fn(Example, &mut Rng) -> Result<T> + Send + Sync + 'scope,
    ) -> mpsc::IntoIter<Result<Drawn<T>>> {
        let (sender, receiver) = mpsc::sync_channel(0);
        scope.spawn(move || {
            loop {
                let drawn = workers.install(|| self.draw(count, &prepare));
                if drawn.is_err() | sender.send(drawn).is_err() {
                    break;
                }
            }
        });
        receiver.into_iter()
    }
}

/// The example with just the halves that `content` has.
pub(super) fn only(content: Content, mut example: Example) -> Result<Example> {
    match content {
        Content::Pictures => example.words = None,
        Content::Texts => example.seen = None,
        Content::Pairs => {}
    }
    match (&example.seen, &example.words) {
        (None, _) if content != Content::Texts => Err(example.fault("has no picture; give it one")),
        (_, None) if content != Content::Pictures => Err(example.fault("has no text; give it one")),
        _ => Ok(example),
    }
}

impl std::fmt::Debug for Loader {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Loader").field("position", &self.position).finish_non_exhaustive()
    }
}
