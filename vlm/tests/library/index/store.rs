use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;
use tempfile::TempDir;
use vlm::core::Rng;
use vlm::index::{Entry, Id, Item, Part, Search, Store};

use crate::common::*;

/// Small whole numbers, so that scores are exact, and often tie.
fn vector(rng: &mut Rng) -> Vec<f32> {
    (0..70).map(|_| rng.i8(-2..=2).into()).collect()
}

fn entry(number: usize, rng: &mut Rng) -> Entry {
    let parts = (0..rng.usize(0..4)).map(|_| vector(rng).into()).collect();
    Entry { id: format!("item {number}").into(), metadata: json!({"group": rng.u32(..200)}), parts }
}

#[test]
fn every_search_equals_brute_force_as_items_come_and_go() {
    let (folder, rng) = (TempDir::new().unwrap(), &mut Rng::with_seed(0));
    let [writer, reader] = [(); 2].map(|()| Store::create(folder.path()).unwrap());
    let mut held = std::collections::BTreeMap::<Id, Entry>::new();
    for (added, removed) in [(0, 0), (2500, 0), (30, 30), (0, 1500), (900, 10)] {
        let changes = writer.write(|transaction| {
            for entry in (0..added).map(|_| entry(rng.usize(..3000), rng)) {
                transaction.upsert(&entry)?;
                held.insert(entry.id.clone(), entry);
            }
            (0..removed).map(|_| Id::from(format!("item {}", rng.usize(..3000)))).try_for_each(|id| {
                transaction.delete(&id).map(|was_there| assert_eq!(was_there, held.remove(&id).is_some()))
            })
        });
        changes.unwrap();
        assert_eq!(reader.count().unwrap(), held.len());

        for (top, groups) in [(0, 200), (1, 200), (10, 200), (10, 1), (40, 100), (usize::MAX, 200), (5, 0)] {
            let (query, accepts) =
                (vector(rng), |metadata: &serde_json::Value| metadata["group"].as_u64() < Some(groups));
            let best = |Entry { id, parts, .. }: &Entry| {
                let scores =
                    parts.iter().map(|part| part.vector.iter().zip(&query).map(|(a, b)| a * b).sum::<f32>() as i32);
                scores.enumerate().map(|(part, score)| (-score, id.clone(), part)).min()
            };
            let mut expected: Vec<_> =
                held.values().filter(|entry| accepts(&entry.metadata)).filter_map(best).collect();
            expected.sort();
            expected.truncate(top);
            let hits = reader.search(&query, Search::top(top).among(&|item: &Item| accepts(&item.metadata))).unwrap();
            assert_eq!(
                hits.into_iter().map(|hit| (-hit.score as i32, hit.item.id, hit.part)).collect::<Vec<_>>(),
                expected
            );
        }
    }
}

#[test]
fn a_bad_vector_is_refused_with_all_its_transaction() {
    let folder = TempDir::new().unwrap();
    let store = Store::create(folder.path()).unwrap();
    let upsert = |vectors: &[&[f32]]| {
        let entry = |(number, vector): (usize, &&[f32])| Entry {
            id: number.to_string().into(),
            metadata: json!(null),
            parts: vec![Part::from(*vector)],
        };
        store.write(|transaction| vectors.iter().enumerate().try_for_each(|it| transaction.upsert(&entry(it))))
    };
    assert_mentions(upsert(&[&[]]), &["finite values"]);
    upsert(&[&[1.0, 0.0]]).unwrap();
    for bad in [&[1.0][..], &[f32::NAN, 0.0]] {
        assert_mentions(upsert(&[&[0.0, 1.0], bad]), &["\"1\"", "not 2 finite values"]);
        assert_mentions(store.search(bad, Search::top(1)), &["not 2 finite values"]);
    }
    assert_eq!(
        store.search(&[1.0, 0.0], Search::top(9)).unwrap().iter().map(|hit| hit.score).collect::<Vec<_>>(),
        [1.0]
    );
}

#[test]
fn other_folders_and_files_are_kept_and_a_later_or_damaged_index_is_named() {
    let folder = TempDir::new().unwrap();
    let (index, notes) = (folder.path().join("index"), folder.path().join("notes.txt"));
    std::fs::write(&notes, "mine").unwrap();
    assert_mentions(Store::open(&index), &["is not an index"]);
    for taken in [folder.path(), &notes] {
        assert_mentions(Store::create(taken), &["is kept"]);
    }
    Store::create(&index).unwrap().tidy();
    let database = index.join("index.sqlite");
    let mut bytes = std::fs::read(&database).unwrap();
    // The last bytes of the header's user_version and application_id, and the first of its signature.
    for (at, mention) in [(63, "later version"), (71, "another program's"), (0, "damaged")] {
        bytes[at] += 1;
        std::fs::write(&database, &bytes).unwrap();
        assert_mentions(Store::create(&index), &[mention]);
    }
}

#[test]
fn a_large_index_keeps_a_graph_that_follows_changes_and_can_be_lost() {
    let (folder, rng) = (TempDir::new().unwrap(), &mut Rng::with_seed(1));
    let writer = Store::create(folder.path()).unwrap().with_graph_from(2000);
    let graphs = || {
        let files = folder.path().read_dir().unwrap().map(|file| file.unwrap().path());
        files.filter(|path| path.extension().is_some_and(|it| it == "usearch")).collect::<Vec<_>>()
    };
    // Like a model's, these share a large mean, and the queries lie elsewhere.
    let point = |mean: f32, rng: &mut Rng| (0..24).map(|_| mean + rng.f32()).collect::<Vec<_>>();
    let mut held = std::collections::BTreeMap::<usize, Vec<f32>>::new();
    let (reader, mut before) = (Store::open(folder.path()).unwrap(), Vec::new());
    // What is added and removed, and whether the graph's file is then a new one.
    let rounds = [
        (0..1900, 0..0, false),
        (1900..4000, 0..0, true),
        (4000..4150, 0..99, false),
        (4150..4400, 0..0, true),
        (0..0, 99..1500, true),
    ];
    for (added, removed, is_replaced) in rounds {
        let changes = writer.write(|transaction| {
            for number in added {
                let parts = vec![held.entry(number).or_insert(point(9.0, rng)).clone().into()];
                transaction.upsert(&Entry { id: number.to_string().into(), metadata: number.into(), parts })?;
            }
            held.retain(|number, _| !removed.contains(number));
            removed.into_iter().try_for_each(|number| transaction.delete(&number.to_string().into()).map(drop))
        });
        changes.unwrap();
        assert_eq!((graphs().len(), graphs() != before), ((held.len() > 2000).into(), is_replaced));
        before = graphs();
        assert_eq!(reader.is_approximate().unwrap(), held.len() > 2000);
        // Where the walk fails, the filter is asked about every item.
        let asked = AtomicUsize::new(0);
        let counts = |_: &Item| asked.fetch_add(1, Ordering::Relaxed) < usize::MAX;
        reader.search(&point(-0.5, rng), Search::top(10).among(&counts)).unwrap();
        assert!(asked.into_inner() < 200);

        for one_in in [1, 7, 500] {
            let (mut found, mut due) = (0, 0);
            for query in (0..20).map(|_| point(-0.5, rng)) {
                let score = |number: &usize| held[number].iter().zip(&query).map(|(a, b)| a * b).sum::<f32>();
                let mut best: Vec<_> = held.keys().filter(|it| *it % one_in == 0).map(|it| (score(it), *it)).collect();
                best.sort_by(|a, b| b.0.total_cmp(&a.0));
                let best: Vec<_> = best.into_iter().take(10).map(|(_, number)| number).collect();
                let number = |item: &Item| item.metadata.as_u64().unwrap() as usize;
                let accepts = |item: &Item| number(item).is_multiple_of(one_in);
                let [approximate, exact] = [Search::top(10), Search::top(10).exact()].map(|search| {
                    reader
                        .search(&query, search.among(&accepts))
                        .unwrap()
                        .iter()
                        .map(|hit| number(&hit.item))
                        .collect::<Vec<_>>()
                });
                assert_eq!((&exact, approximate.len()), (&best, best.len()));
                (found, due) = (found + approximate.iter().filter(|it| best.contains(it)).count(), due + best.len());
            }
            assert!(found * 100 >= due * 97, "{found} of {due}, among one in {one_in}");
        }
    }

    let query = point(-0.5, rng);
    let best = reader.search(&query, Search::top(5).exact()).unwrap();
    std::thread::scope(|scope| {
        (0..16).for_each(|_| drop(scope.spawn(|| assert_eq!(reader.search(&query, Search::top(5)).unwrap(), best))))
    });
    drop(reader);
    let mut bytes = std::fs::read(&before[0]).unwrap();
    bytes[100..].fill(0xff);
    std::fs::write(&before[0], bytes).unwrap();
    assert_eq!(Store::open(folder.path()).unwrap().search(&query, Search::top(5)).unwrap(), best);
    assert_eq!(graphs().len(), 0);
    let delete = |numbers: std::ops::Range<usize>| {
        writer.write(|it| numbers.into_iter().try_for_each(|number| it.delete(&number.to_string().into()).map(drop)))
    };
    delete(0..0).unwrap();
    assert_eq!(graphs().len(), 1);
    delete(0..4000).unwrap();
    assert_eq!(graphs().len(), 0);
}
