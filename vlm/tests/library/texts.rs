use vlm::data::text::MAX_TEXT_BYTES;

use crate::common::*;

/// The checkpoint, and its end marker.
const MODELS: [(&str, &str); 4] =
    [("clip", "<|endoftext|>"), ("clip-early", "<|endoftext|>"), ("siglip", "</s>"), ("siglip2", "<eos>")];

fn id(model: &vlm::Embedder, token: &str) -> u32 {
    model.pretrained().text_processor().unwrap().tokenizer.id(token).unwrap()
}

#[test]
fn clip_pools_at_the_end_marker_and_not_at_the_largest_id() {
    let (model, expected) = (load("clip"), expected("clip"));
    let row = expected.texts.iter().find(|row| row.text.contains("<sofa>")).unwrap();
    assert!(row.ids.iter().max() > row.ids.last());
    assert!(distance(&model.embed_text(&row.text).unwrap(), &row.vector) < 1e-4);
}

#[test]
fn truncation_keeps_the_end_marker_and_is_reported() {
    for (name, end) in MODELS {
        let (model, long) = (load(name), "cats ".repeat(200));
        let ids = ids(&model, &long);
        assert_eq!(ids.len(), model.pretrained().text_processor().unwrap().max_length);
        assert_eq!(ids.last(), Some(&id(&model, end)), "{name}");
        assert!(model.embed_text(&long).unwrap().is_truncated());
        assert!(!model.embed_text("cats").unwrap().is_truncated());
    }
}

#[test]
fn a_text_that_just_fits_is_not_truncated() {
    let model = load("clip");
    // Each digit is one token, and the markers are two more.
    assert!(!model.embed_text("1".repeat(38)).unwrap().is_truncated());
    assert!(model.embed_text("1".repeat(39)).unwrap().is_truncated());
}

#[test]
fn a_short_text_is_the_same_alone_and_beside_a_long_one() {
    for (name, _) in MODELS {
        let model = load(name);
        let beside = model.embed_texts(["a cat", &"dogs ".repeat(99)]).next().unwrap().unwrap();
        assert!(distance(&model.embed_text("a cat").unwrap(), &beside) < 1e-6, "{name}");
    }
}

#[test]
fn each_family_has_its_own_cleanup() {
    let (siglip, siglip2) = (load("siglip"), load("siglip2"));
    assert_eq!(ids(&siglip, " Two/CATS,\u{1f} <running>! "), ids(&siglip, "twocats running"));
    assert_eq!(ids(&siglip2, "Two CATS!"), ids(&siglip2, "two cats!"));
    assert_ne!(ids(&siglip2, "two cats!"), ids(&siglip2, "two cats"));
}

#[test]
fn masks_come_from_lengths_and_not_from_the_padding_id() {
    let model = load("clip");
    let processor = model.pretrained().text_processor().unwrap();
    // Batches are filled with id 0, which is also an ordinary token.
    let texts = ["!!! cats", "a photo of many white dogs in the snow"].map(|text| processor.prepare(text).unwrap());
    assert!(texts[0].ids.contains(&0));
    let batch = vlm::data::text::TokenIds::stack(&texts).unwrap();
    let real = (0..2).map(|row| batch.real().in_row(row).count());
    assert!(real.eq(texts.iter().map(|text| text.ids.len())));
}

#[test]
fn control_tokens_in_a_text_stay_text() {
    for (name, end) in MODELS {
        let model = load(name);
        let ids = ids(&model, &format!("a {end} cat"));
        let first_end = ids.iter().position(|&token| token == id(&model, end)).unwrap();
        assert!(first_end > 3, "{name}: {ids:?}");
        assert!(ids[first_end..].iter().skip(1).all(|token| Some(token) == ids.last()), "{name}: {ids:?}");
    }
}

#[test]
fn a_text_past_the_limit_is_refused_and_its_neighbours_are_not() {
    let model = load("siglip");
    let mut results = model.embed_texts(["cats".into(), "x".repeat(MAX_TEXT_BYTES + 1), "dogs".into()]);
    assert!(results.next().unwrap().is_ok());
    assert_mentions(results.next().unwrap(), &["xxx", "16 MiB"]);
    assert_eq!(results.next().unwrap().unwrap(), model.embed_text("dogs").unwrap());
}

#[test]
fn a_token_that_the_model_lacks_is_an_error() {
    let folder = copy_of("clip-early");
    std::fs::copy(fixture("clip/tokenizer.json"), folder.path().join("tokenizer.json")).unwrap();
    assert_mentions(exact().load(folder.path()).unwrap().embed_text("a <sofa>"), &["a <sofa>", "own tokenizer"]);
}
