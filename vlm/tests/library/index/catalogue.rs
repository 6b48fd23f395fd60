use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;
use tempfile::TempDir;
use vlm::index::{Item, Search};

use super::{create, drawn};
use crate::common::*;

#[test]
fn an_item_scores_as_its_best_picture_and_a_filter_comes_before_the_top() {
    let folder = TempDir::new().unwrap();
    let index = create(folder.path());
    index.upsert("boots", [1, 2, 3].map(drawn), json!({"price": 80})).unwrap();
    index.upsert("hat", [drawn(4)], json!({"price": 20})).unwrap();
    let found = |search| {
        let hits = index.search_image(drawn(2), search).unwrap();
        hits.into_iter()
            .map(|hit| format!("{} {} {}", hit.item.id, hit.part, hit.item.metadata["price"]))
            .collect::<Vec<_>>()
    };
    assert_eq!(found(Search::top(9)), ["boots 1 80", "hat 0 20"]);
    assert_eq!(found(Search::top(1).among(&|item: &Item| item.metadata["price"].as_u64() < Some(50))), ["hat 0 20"]);

    assert_mentions(index.upsert("hat", [&b"no picture"[..]], json!(null)), &["10 bytes"]);
    index.upsert("boots", [drawn(2)], json!({"price": 60})).unwrap();
    assert_eq!(found(Search::top(9)), ["boots 0 60", "hat 0 20"]);
    assert_eq!([index.delete("boots").unwrap(), index.delete("boots").unwrap()], [true, false]);
    assert_eq!(found(Search::top(9)), ["hat 0 20"]);
}

#[test]
fn an_item_that_is_being_replaced_is_always_found_once() {
    let (folder, is_done) = (TempDir::new().unwrap(), AtomicBool::new(false));
    let index = create(folder.path());
    index.upsert("only", [drawn(0)], json!(0)).unwrap();
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                let mut latest = 0;
                while !is_done.load(Ordering::Relaxed) {
                    let hits = index.search("a cat", Search::top(5)).unwrap();
                    assert!(hits.len() == 1 && hits[0].item.metadata.as_u64() >= Some(latest));
                    latest = hits[0].item.metadata.as_u64().unwrap();
                }
            });
        }
        let written = (1..60).try_for_each(|version| index.upsert("only", [version, 0].map(drawn), json!(version)));
        is_done.store(true, Ordering::Relaxed);
        written.unwrap();
    });
}

#[test]
fn an_index_finds_its_model_at_any_precision_and_refuses_another() {
    let (folder, copy) = (TempDir::new().unwrap(), copy_of("clip"));
    let late = exact().create_index(folder.path()).unwrap().with_model(fixture("siglip"));
    late.image_model().unwrap();
    assert_eq!(exact().open_index(folder.path()).unwrap().search("a cat", Search::top(1)).unwrap(), []);
    create(folder.path()).with_model(copy.path()).upsert("a", [drawn(0)], json!(null)).unwrap();
    let open = || exact().precision(vlm::Precision::Bf16).open_index(folder.path()).unwrap();
    let index = open();
    assert_eq!(index.search("a cat", Search::top(1)).unwrap().len(), 1);
    assert!(index.text_model().unwrap().embed_image(drawn(0)).is_err(), "only the tower for texts is loaded");

    assert_mentions(late.search("a cat", Search::top(1)), &["was built with", "siglip", "other weights"]);
    assert_mentions(late.upsert("b", [drawn(1)], json!(null)), &["other weights"]);
    assert_mentions(late.update([folder.path()], |_| {}), &["other weights"]);

    let settings = copy.path().join("processor_config.json");
    let settings = if settings.exists() { settings } else { copy.path().join("preprocessor_config.json") };
    std::fs::write(&settings, std::fs::read_to_string(&settings).unwrap().replace("0.48145466", "0.5")).unwrap();
    assert_mentions(open().search_image(drawn(0), Search::top(1)), &["other preprocessing"]);
    drop(copy);
    assert_mentions(open().search("a cat", Search::top(1)), &["if that model has moved"]);
    open().with_model(fixture("clip")).upsert("b", [drawn(1)], json!(null)).unwrap();
    assert_eq!(open().search("a cat", Search::top(9)).unwrap().len(), 2);
}
