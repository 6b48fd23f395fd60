//! Published checkpoints against transformers. These download 3.8 GB, so they run only with `--ignored`.
//!
//! Those named `reference_data` also read photos and vectors that are not in the repository, from
//! the folder `VLM_REFERENCE_DATA`.

use serde::Deserialize;
use vlm::data::files::read_json;
use vlm::{DEFAULT_MODEL, Embedder, Embedding, LoadOptions};

use crate::common::*;

/// Each precision, with the least cosine to transformers in f32.
fn precisions() -> [(LoadOptions, f32); 2] {
    [(exact(), 0.99999), (Embedder::options(), 0.999)]
}

fn assert_close(name: &str, vector: vlm::Result<Embedding>, expected: &[f32], least: f32) {
    let cosine = vector.unwrap().similarity(expected);
    assert!(cosine >= least, "{name:?}: {cosine} is below {least}");
}

fn assert_matches_transformers(name: &str) {
    let expected: Expected = read_json(&in_crate(&format!("tests/published/{name}.json"))).unwrap();
    for (options, least) in precisions() {
        let model = options.load(format!("google/{name}")).unwrap();
        for ExpectedImage { file, vector } in &expected.images {
            assert_close(file, model.embed_image(in_crate("../examples/retrieval/photos").join(file)), vector, least);
        }
        for row in &expected.texts {
            assert_eq!(ids(&model, &row.text), row.ids, "{:?}", row.text);
            assert_close(&row.text, model.embed_text(&row.text), &row.vector, least);
        }
    }
}

#[test]
#[ignore = "downloads a model"]
fn siglip2_matches_transformers_in_several_languages() {
    assert_matches_transformers("siglip2-base-patch16-224");
}

#[test]
#[ignore = "downloads a model"]
fn multilingual_siglip_matches_transformers_in_several_languages() {
    assert_matches_transformers("siglip-base-patch16-256-multilingual");
}

#[test]
#[ignore = "downloads a model, and needs VLM_REFERENCE_DATA"]
fn reference_data_siglip_matches_every_row() {
    #[derive(Deserialize)]
    struct Row {
        #[serde(alias = "file")]
        text: String,
        ids: Option<String>,
    }
    fn rows(name: &str) -> Vec<(Row, Vec<f32>)> {
        let rows: Vec<Row> = read_json(&reference_data(&format!("reference/{name}.json"))).unwrap();
        let npy = std::fs::File::open(reference_data(&format!("reference/{name}.npy"))).unwrap();
        let values = npyz::NpyFile::new(npy).unwrap().into_vec::<f32>().unwrap();
        assert!(!rows.is_empty() && values.len() == 768 * rows.len());
        rows.into_iter().zip(values.chunks(768).map(Into::into)).collect()
    }

    for (options, least) in precisions() {
        let model = options.load(DEFAULT_MODEL).unwrap();
        for (row, vector) in rows("siglip_images") {
            assert_close(&row.text, model.embed_image(reference_data(&row.text)), &vector, least);
        }
        for (row, vector) in rows("siglip_texts") {
            let ids: Vec<String> = ids(&model, &row.text).iter().map(u32::to_string).collect();
            assert_eq!(Some(ids.join(" ")), row.ids, "{:?}", row.text);
            assert_close(&row.text, model.embed_text(&row.text), &vector, least);
        }
    }
}

#[test]
#[ignore = "downloads a model, and needs VLM_REFERENCE_DATA"]
fn reference_data_slow_flickr8k_recall_is_that_of_transformers() {
    let file = |name| reference_data("data/flickr8k").join(name);
    let data = vlm::data::read_captions(&file("Flickr8k.token.txt"), Some(&file("Flickr_8k.testImages.txt"))).unwrap();
    let report =
        vlm::eval::retrieval(&Embedder::load(DEFAULT_MODEL).unwrap(), &file("images"), &data, Result::unwrap).unwrap();
    assert_eq!((report.images, report.captions), (1000, 5000));
    let ours = [report.text_to_image, report.image_to_text].map(|recall| [recall.r1, recall.r5, recall.r10]).concat();
    let transformers = [72.2, 92.1, 96.4, 85.2, 97.0, 99.3];
    assert!(ours.iter().zip(transformers).all(|(ours, theirs)| (ours - theirs).abs() <= 0.5), "{ours:?}");
}
