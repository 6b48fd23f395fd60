use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use vlm::core::{Content, Rng};
use vlm::data::dataset::{Dataset, Example, Loader, Source};

use crate::common::*;

/// A user's own data set, whose every `bad`th example fails. It counts how many of its kind are open.
struct Numbers {
    first: usize,
    count: usize,
    bad: usize,
    _open: Arc<()>,
}

impl Dataset for Numbers {
    fn count(&self) -> usize {
        self.count
    }

    fn get(&self, index: usize) -> vlm::data::Result<Example> {
        let example = Example::new((self.first + index).to_string(), "unread.png", "a number");
        if (index + 1).is_multiple_of(self.bad) { Err(example.fault("is bad")) } else { Ok(example) }
    }
}

fn numbers(first: usize, count: usize, bad: usize) -> Source {
    Source::new(format!("from {first}"), Numbers { first, count, bad, _open: Arc::default() })
}

fn number(example: Example, rng: &mut Rng) -> vlm::data::Result<(usize, u32)> {
    Ok((example.name.parse().unwrap(), rng.u32(..)))
}

#[test]
fn an_epoch_has_each_example_once_and_few_shards_are_open() {
    let (open, most) = (Arc::new(()), Arc::new(AtomicUsize::new(0)));
    let watched = most.clone();
    let source = Source::sharded("shards", 30, move |shard| {
        watched.fetch_max(Arc::strong_count(&open), Ordering::Relaxed);
        Ok(Numbers { first: 10 * shard, count: 10, bad: 99, _open: open.clone() })
    });
    let mut loader = Loader::new(vec![source], 0).unwrap();
    let epochs = [(); 2]
        .map(|()| (0..60).flat_map(|_| loader.draw(5, &number).unwrap().samples).map(|it| it.0).collect::<Vec<_>>());
    assert_ne!(epochs[0], epochs[1]);
    for mut epoch in epochs {
        assert!(epoch.windows(2).filter(|pair| pair[0] / 10 == pair[1] / 10).count() < 80);
        epoch.sort();
        assert!(epoch.into_iter().eq(0..300));
    }
    assert!(most.load(Ordering::Relaxed) <= 13);
}

#[test]
fn sources_mix_by_weight_and_a_loader_resumes_anywhere() {
    let sharded = Source::sharded("shards", 11, |shard| {
        Ok(Numbers { first: 1000 + 10 * shard, count: shard % 4, bad: 3, _open: Arc::default() })
    });
    let sources = vec![
        numbers(0, 500, 7),
        sharded.with_weight(3.0),
        numbers(2000, 3, 9).with_content(Content::Texts).with_weight(4.0),
    ];
    let mut loader = Loader::new(sources.clone(), 1).unwrap();
    let draws: Vec<_> = (0..200).map(|_| loader.draw(6, &number).unwrap()).collect();
    assert!(draws.iter().all(|it| it.samples.len() == 6
        && it.samples.iter().all(|&(number, _)| (number >= 2000) == (it.content == Content::Texts))));
    let count = |source| draws.iter().flat_map(|it| &it.samples).filter(|it| it.0 / 1000 == source).count();
    assert!((110..200).contains(&count(0)) && (380..520).contains(&count(1)) && (500..700).contains(&count(2)));
    assert_eq!(draws[199].position.skipped, draws.iter().map(|it| it.skipped.len()).sum::<usize>());
    assert!(draws[199].position.skipped > 50);

    for step in [0, 1, 17, 120] {
        let mut resumed = Loader::new(sources.clone(), 1).unwrap();
        resumed.seek(serde_json::from_str(&serde_json::to_string(&draws[step].position).unwrap()).unwrap()).unwrap();
        assert!(draws[step + 1..].iter().all(|it| it.samples == resumed.draw(6, &number).unwrap().samples));
    }
    assert_ne!(Loader::new(sources.clone(), 2).unwrap().draw(6, &number).unwrap().samples, draws[0].samples);
    let grown = [&[numbers(0, 501, 7)], &sources[1..]].concat();
    assert_mentions(Loader::new(grown, 1).unwrap().seek(draws[120].position.clone()), &["from 0", "other examples"]);
}

#[test]
fn a_source_that_is_mostly_bad_or_empty_stops_the_run() {
    let draw = |source| Loader::new(vec![numbers(0, 9, 99), source], 0)?.draw(500, &number).map(drop);
    assert_mentions(draw(numbers(50, 9, 1)), &["most examples of from 50 are bad", "is bad"]);
    assert_mentions(draw(numbers(50, 0, 1)), &["from 50 has no example"]);
    assert_mentions(draw(numbers(50, 9, 9).with_weight(0.0)), &["above zero"]);
    draw(numbers(50, 9, 3)).unwrap();

    let shards = |good| {
        Source::sharded("shards", 20, move |shard| {
            let numbers = Numbers { first: 0, count: 30, bad: 99, _open: Arc::default() };
            if shard < good { Ok(numbers) } else { Err(vlm::data::Error::Input("is no tar file".into())) }
        })
    };
    assert_mentions(draw(shards(3)), &["most shards of shards are bad", "is no tar file"]);
    draw(shards(10)).unwrap();
}

#[test]
fn a_source_with_many_dead_links_goes_on_while_most_are_good() {
    let fails_at = |share| {
        let prepare = |it: Example, rng: &mut Rng| if rng.f32() < share { Err(it.fault("is gone")) } else { Ok(()) };
        Loader::new(vec![numbers(0, 1000, 9999)], 0).unwrap().draw(100_000, &prepare).is_err()
    };
    assert_eq!([0.4, 0.55].map(fails_at), [false, true]);
}
