//! The examples' recipes, on published models and real data.

use std::path::Path;

use tempfile::TempDir;
use vlm::LoadOptions;
use vlm::compose::*;
use vlm::recipe::{Event, Recipe};

use crate::common::*;

/// Runs one of them, which must lower its held-out loss.
fn train(name: &str, from: Option<&Path>) -> TempDir {
    let (mut recipe, out) =
        (Recipe::read(in_crate(&format!("../examples/recipes/{name}.toml"))).unwrap(), TempDir::new().unwrap());
    recipe.data_folder = reference_data("data");
    recipe.model.pretrained = from.map(Into::into).or(recipe.model.pretrained);
    let (mut losses, began) = (Vec::new(), std::time::Instant::now());
    let outcome = recipe.train(recipe.run(out.path()).unwrap(), &LoadOptions::default(), |event| {
        if let Event::Validated(step, report) = event {
            println!("{name}, step {step}, at {:.0?}: {report}", began.elapsed());
            losses.push(report.total());
        }
    });
    assert!(outcome.unwrap().validation_loss.unwrap() < 0.8 * losses[0]);
    out
}

#[test]
#[ignore = "needs published checkpoints and VLM_REFERENCE_DATA"]
fn slow_lora_lifts_siglip_on_satellite_tiles() {
    let out = train("lora", None);
    let (model, classes) = (
        LoadOptions::default().load(out.path()).unwrap(),
        vlm::data::class_folders(&reference_data("data/eurosat/test"), drop).unwrap(),
    );
    let prompts: Vec<_> = classes
        .iter()
        .map(|it| model.embed_text(format!("a centered satellite photo of {}.", it.name)).unwrap())
        .collect();
    let mut right = Vec::new();
    for (class, folder) in classes.iter().enumerate() {
        let tiles = model
            .embed_images(vlm::data::picture::find_images([&folder.path]).map(|it| it.unwrap()))
            .map(|it| it.unwrap());
        right.extend(
            tiles.map(|tile| prompts.iter().all(|other| tile.similarity(other) <= tile.similarity(&prompts[class]))),
        );
    }
    let accuracy = right.iter().filter(|&&it| it).count() as f32 / right.len() as f32;
    println!("accuracy {accuracy} on {} tiles", right.len());
    assert!(right.len() == 1000 && accuracy > 0.85);
}

#[test]
#[ignore = "needs published checkpoints and VLM_REFERENCE_DATA"]
fn slow_a_fusion_over_frozen_encoders_retrieves_matches_and_reads_the_picture() {
    let (out, data) = (train("fusion", None), reference_data("data/flickr8k"));
    let test = vlm::data::read_captions(&data.join("Flickr8k.token.txt"), Some(&data.join("Flickr_8k.testImages.txt")))
        .unwrap();
    let task = pack(Registry::default().load(out.path(), &host()).unwrap(), Precision::Auto);
    let Preprocessing { images: Some(images), texts: Some(texts), .. } = Preprocessing::load(out.path()).unwrap()
    else {
        panic!()
    };
    let sample = |it: &vlm::data::CaptionedImage| {
        Sample::new(
            images.prepare(&data.join("images").join(&it.file).into()).unwrap(),
            texts.prepare(&it.captions[0]).unwrap(),
        )
    };
    let mut samples: Vec<_> = test.iter().map(sample).collect();
    Rng::with_seed(0).shuffle(&mut samples);
    let true_pairs = evaluate(&task, batches(&samples, 50, &host())).unwrap();
    (1..samples.len()).for_each(|at| {
        let [before, after] = samples.get_disjoint_mut([at - 1, at]).unwrap();
        std::mem::swap(&mut before.visual, &mut after.visual);
    });
    let shuffled = evaluate(&task, batches(&samples, 50, &host())).unwrap();

    let model = LoadOptions::default().load(out.path()).unwrap();
    let photos: Vec<_> =
        model.embed_images(test.iter().map(|it| data.join("images").join(&it.file))).map(|it| it.unwrap()).collect();
    let is_found = |(own, caption): (usize, &String)| {
        let text = model.embed_text(caption).unwrap();
        photos.iter().filter(|photo| photo.similarity(&text) >= photos[own].similarity(&text)).count() <= 10
    };
    let found = test
        .iter()
        .enumerate()
        .flat_map(|(own, it)| it.captions.iter().map(move |it| (own, it)))
        .filter(|&it| is_found(it))
        .count();
    println!("recall at 10: {found} of 5000\ntrue pairs: {true_pairs}\nshuffled: {shuffled}");
    let [with, without] = [&true_pairs, &shuffled].map(|report| report.get("masked-language").unwrap());
    assert!(found >= 3000 && true_pairs.get("matching.accuracy").unwrap() >= 0.8 && with < without - 0.2);
}

#[test]
#[ignore = "needs published checkpoints and VLM_REFERENCE_DATA"]
fn slow_alignment_and_then_instruction_tuning_lower_their_losses() {
    train("instruct", Some(train("align", None).path()));
}
