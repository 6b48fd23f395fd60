//! Streaming, batching and sharing.

use std::cell::Cell;

use rayon::prelude::*;
use vlm::burn::module::{Module, ModuleVisitor, Param};
use vlm::burn::tensor::{Device, Gradients, Tensor};
use vlm::{DEFAULT_PROMPT, Embedder};

use vlm::compose::{Pixels, TokenIds, Visual};

use crate::common::*;

#[test]
fn a_vector_does_not_depend_on_its_batch_or_on_the_threads() {
    for name in ["clip", "siglip"] {
        let [model, lone] = [3, 1].map(|threads| Embedder::options().threads(threads).load(fixture(name)).unwrap());
        let (image, text) = (lone.embed_image(picture("45x131.png")).unwrap(), lone.embed_text("a cat").unwrap());
        for place in [0, 6] {
            let mut images = (0..7).map(|at| picture(if at == place { "45x131.png" } else { "9x7.png" }));
            let mut texts = (0..7).map(|at| if at == place { "a cat".into() } else { "dogs ".repeat(3 * at) });
            assert_eq!(model.embed_images(&mut images).nth(place).unwrap().unwrap(), image);
            assert_eq!(model.embed_texts(&mut texts).nth(place).unwrap().unwrap(), text);
        }
    }
}

#[test]
fn an_endless_input_is_read_only_a_little_ahead() {
    let (model, pulled) = (exact().threads(2).load(fixture("clip")).unwrap(), Cell::new(0));
    let endless = std::iter::repeat_with(|| picture("9x7.png")).inspect(|_| pulled.set(pulled.get() + 1));
    // A batch is 15 of this model's pictures. Each thread starts with one, and never has more than four.
    for (done, result) in model.embed_images(endless).take(500).enumerate() {
        result.unwrap();
        let ahead = pulled.get() - done;
        assert!(ahead <= if done == 0 { 2 * 15 } else { 2 * 4 * 15 }, "{ahead} were read ahead of result {done}");
    }
    assert_eq!(model.embed_texts([""; 0]).count(), 0);
}

#[test]
fn many_threads_share_a_model_with_a_small_budget() {
    let model = Embedder::options().threads(2).load(fixture("siglip")).unwrap();
    assert_eq!(model.threads(), 2);
    let texts: Vec<String> = (0..64).map(|count| format!("{count} cats")).collect();
    let embed = |text| model.embed_text(text).unwrap();
    let alone: Vec<_> = texts.iter().map(embed).collect();
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| assert!(texts.iter().map(embed).eq(alone.iter().cloned())));
        }
    });
    // A rayon worker that waits for the model takes up further calls meanwhile.
    assert_eq!(texts.par_iter().with_max_len(1).map(embed).collect::<Vec<_>>(), alone);
}

#[test]
fn ranking_puts_the_most_similar_first() {
    let model = load("clip");
    let texts: Vec<_> = model.embed_texts(["dogs", "a cat", "boats", "a cat"]).map(Result::unwrap).collect();
    let hits = texts[1].rank(&texts);
    assert_eq!([hits[0].index, hits[1].index], [1, 3]);
    assert!((hits[0].score - 1.0).abs() < 1e-6 && hits[2].score < 0.999 && hits[3].score <= hits[2].score);
}

#[test]
fn labels_that_cannot_work_are_refused() {
    let model = load("siglip");
    assert_mentions(model.classifier([""; 0], DEFAULT_PROMPT), &["at least one"]);
    assert_mentions(model.classifier(["cat", "dog"], "a photo"), &["{}"]);
    assert_mentions(model.classifier(["C++", "dog", "c"], DEFAULT_PROMPT), &["\"C++\"", "\"c\""]);
}

#[test]
fn every_parameter_of_a_loaded_model_gets_a_gradient() {
    struct Check(Gradients, usize);
    impl ModuleVisitor for Check {
        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
            let size = param.val().grad(&self.0).unwrap().abs().sum().into_scalar::<f32>();
            assert!(size.is_finite());
            self.1 += usize::from(size > 1e-5);
        }
    }

    let device = Device::flex().autodiff();
    // A key's bias shifts all of a query's scores alike, so its gradient is zero.
    for (name, parameters) in [("clip", 78 - 4), ("siglip", 92 - 5)] {
        let model = exact().burn_device(device.clone()).load(fixture(name)).unwrap();
        let model = model.pretrained();
        let (images, texts, network) =
            (model.image_processor().unwrap(), model.text_processor().unwrap(), model.network());
        let pixels =
            Visual::Pixels(Pixels::stack([&images.prepare(&picture("9x7.png").into()).unwrap()], &device).unwrap());
        let ids = TokenIds::stack(&["a cat", "many dogs running"].map(|text| texts.prepare(text).unwrap())).unwrap();
        let vectors = (
            network.vision().unwrap().embed_visual(&pixels).unwrap(),
            network.text().unwrap().embed_text(&ids).unwrap(),
        );
        let mut check = Check(network.similarity().unwrap().logits(vectors.0, vectors.1).sum().backward(), 0);
        network.visit(&mut check);
        assert_eq!(check.1, parameters);
    }
}
