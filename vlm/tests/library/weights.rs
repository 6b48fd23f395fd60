//! Checkpoints that are damaged, and saving.

use std::fs;
use std::path::Path;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde_json::{Value, json};
use vlm::Towers;

use crate::common::*;

type Tensors = Vec<(String, TensorView<'static>)>;

fn tensors_of(folder: &Path) -> Tensors {
    let mut tensors =
        SafeTensors::deserialize(fs::read(folder.join("model.safetensors")).unwrap().leak()).unwrap().tensors();
    tensors.sort_by(|a, b| a.0.cmp(&b.0));
    tensors
}

fn with_tensors(metadata: &[(&str, &str)], change: impl FnOnce(&mut Tensors)) -> vlm::Result<vlm::Embedder> {
    let folder = copy_of("clip");
    let mut tensors = tensors_of(folder.path());
    change(&mut tensors);
    let metadata = metadata.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    fs::write(folder.path().join("model.safetensors"), safetensors::serialize(tensors, Some(metadata)).unwrap())
        .unwrap();
    exact().load(folder.path())
}

fn with_projection(dtype: Dtype, shape: [usize; 2], byte: u8) -> vlm::Result<vlm::Embedder> {
    let data = vec![byte; shape[0] * shape[1] * dtype.bitsize() / 8].leak();
    with_tensors(&[], |tensors| {
        let projection = tensors.iter_mut().find(|(name, _)| name == "text_projection.weight").unwrap();
        projection.1 = TensorView::new(dtype, shape.into(), data).unwrap();
    })
}

fn with_setting(model: &str, file: &str, keys: &[&str], value: Value) -> vlm::Result<vlm::Embedder> {
    let folder = copy_of(model);
    let path = folder.path().join(file);
    let mut settings: Value = vlm::data::files::read_json(&path).unwrap();
    *keys.iter().fold(&mut settings, |section, key| &mut section[key]) = value;
    fs::write(path, settings.to_string()).unwrap();
    exact().load(folder.path())
}

#[test]
fn every_missing_or_corrupt_file_is_named() {
    for model in ["clip", "clip-early", "siglip", "siglip2"] {
        let names = fixture(model).read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
        for name in names.filter(|name| name != "tokenizer_config.json") {
            let folder = copy_of(model);
            let (path, whole) = (folder.path().join(&name), fs::read(fixture(model).join(&name)).unwrap());
            for content in [&whole[..whole.len() / 2], b"", b"<html>Sign in to this network</html>"] {
                fs::write(&path, content).unwrap();
                assert_mentions(exact().load(folder.path()), &[&name]);
            }
            fs::remove_file(&path).unwrap();
            assert_mentions(exact().load(folder.path()), &[&name]);
        }
    }
}

#[test]
fn a_name_that_is_no_folder_and_no_hub_name_is_an_error() {
    for name in ["./no/such/folder", "../x", "a/b/c", "a/b@../c", ""] {
        assert_mentions(exact().load(name), &[name, "not a folder"]);
    }
    assert_mentions(exact().load(fixture("clip/config.json")), &["config.json", "not a folder"]);
}

#[test]
fn unsupported_and_invalid_settings_are_named() {
    let config = |keys: &[&str], value| with_setting("clip", "config.json", keys, value);
    assert_mentions(config(&["model_type"], json!("bert")), &["config.json", "\"bert\"", "not supported"]);
    assert_mentions(config(&["model_type"], json!("siglip2")), &["\"siglip2\"", "fixed-resolution"]);
    assert_mentions(config(&["text_config", "hidden_act"], json!("mish")), &["config.json", "hidden_act", "mish"]);
    assert_mentions(config(&["text_config", "num_hidden_layers"], json!(1u64 << 40)), &["num_hidden_layers"]);
    assert_mentions(config(&["vision_config", "patch_size"], json!(0)), &["patch_size"]);
    assert_mentions(config(&["vision_config", "num_attention_heads"], json!(5)), &["config.json", "heads"]);
    assert_mentions(config(&["vision_config"], json!([1])), &["config.json", "[1]"]);

    let pictures = |key, value| with_setting("clip", "preprocessor_config.json", &[key], value);
    assert_mentions(pictures("crop_size", json!(16)), &["preprocessor_config.json", "16×16", "image_size"]);
    assert_mentions(pictures("size", json!(20)), &["preprocessor_config.json", "crop"]);
    assert_mentions(pictures("image_std", json!([1, 0, 1])), &["preprocessor_config.json", "zero"]);
    assert_mentions(pictures("resample", json!(9)), &["resample"]);
}

#[test]
fn clip_gets_its_markers_from_a_tokenizer_file_that_adds_none() {
    let model = with_setting("clip", "tokenizer.json", &["post_processor"], Value::Null).unwrap();
    let row = &expected("clip").texts[0];
    assert_eq!(ids(&model, &row.text), row.ids);
}

#[test]
fn corrupt_tokenizer_settings_are_named() {
    assert_mentions(
        with_setting("siglip", "tokenizer_config.json", &["do_lower_case"], json!("yes")),
        &["tokenizer_config.json"],
    );
}

#[test]
fn a_shard_outside_the_folder_is_refused() {
    let loaded = with_setting(
        "siglip2",
        "model.safetensors.index.json",
        &["weight_map", "logit_bias"],
        json!("../other.safetensors"),
    );
    assert_mentions(loaded, &["model.safetensors.index.json", "../other.safetensors"]);
}

#[test]
fn a_missing_tensor_is_named() {
    let name = "vision_model.encoder.layers.1.mlp.fc2.bias";
    assert_mentions(
        with_tensors(&[], |tensors| tensors.retain(|tensor| tensor.0 != name)),
        &["model.safetensors", name, "missing"],
    );
}

#[test]
fn an_unused_tensor_is_named_unless_it_is_listed_as_ignored() {
    let adding = |name: &str| with_tensors(&[], |tensors| tensors.push((name.into(), tensors[0].1.clone())));
    assert_mentions(adding("text_model.adapter.weight"), &["model.safetensors", "text_model.adapter.weight"]);
    adding("vision_model.embeddings.position_ids").unwrap();
    let shallow = with_setting("clip", "config.json", &["text_config", "num_hidden_layers"], json!(1));
    assert_mentions(shallow, &["text_model.encoder.layers.1.", "12 more"]);
}

#[test]
fn a_transposed_or_quantised_tensor_is_named() {
    assert_mentions(with_projection(Dtype::F32, [20, 13], 0), &["text_projection.weight", "[20, 13]", "[13, 20]"]);
    assert_mentions(with_projection(Dtype::I8, [13, 20], 0), &["text_projection.weight", "quantised"]);
}

#[test]
fn weights_that_are_not_numbers_give_an_error_and_no_vector() {
    assert_mentions(with_projection(Dtype::F32, [13, 20], 0xFF).unwrap().embed_text("a cat"), &["not finite"]);
}

#[test]
fn a_saved_model_has_the_same_tensors_settings_and_vectors() {
    for name in ["clip", "clip-early", "siglip", "siglip2"] {
        let (model, scratch) = (load(name), tempfile::tempdir().unwrap());
        let folder = scratch.path().join("models/saved");
        model.save(&folder).unwrap();
        let saved = exact().load(&folder).unwrap();
        assert_eq!(saved.embed_text("A cat!").unwrap(), model.embed_text("A cat!").unwrap());
        assert_eq!(
            saved.embed_image(picture("45x131.png")).unwrap(),
            model.embed_image(picture("45x131.png")).unwrap()
        );
        if fixture(name).join("model.safetensors").exists() {
            assert!(tensors_of(&folder) == tensors_of(&fixture(name)), "{name} is not saved as transformers saved it");
        }
        let permissions = |name| folder.join(name).metadata().unwrap().permissions();
        assert_eq!(permissions("model.safetensors"), permissions("config.json"));
        assert_mentions(model.save(&folder), &["saved", "not empty"]);
    }
}

#[test]
fn siglips_sentencepiece_file_is_saved_even_where_another_tokenizer_is_read() {
    let (copy, scratch) = (copy_of("siglip"), tempfile::tempdir().unwrap());
    let converted = serde_json::to_value(&load("siglip").pretrained().text_processor().unwrap().tokenizer).unwrap();
    std::fs::write(copy.path().join("tokenizer.json"), converted["tokenizer"].to_string()).unwrap();
    exact().load(copy.path()).unwrap().save(scratch.path()).unwrap();
    assert!(["spiece.model", "tokenizer.json"].iter().all(|name| scratch.path().join(name).is_file()));
}

#[test]
fn half_a_model_is_not_saved() {
    let model = exact().towers(Towers::Image).load(fixture("clip")).unwrap();
    assert_mentions(model.save(tempfile::tempdir().unwrap()), &["tower"]);
}

#[test]
fn a_later_format_is_refused() {
    with_tensors(&[("vlm_format", "1")], |_| ()).unwrap();
    assert_mentions(with_tensors(&[("vlm_format", "2")], |_| ()), &["format 2", "upgrade"]);
}
