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
