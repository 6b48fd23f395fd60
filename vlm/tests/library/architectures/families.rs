//! Each family's heads against transformers; see `scripts/fixtures/fused.py`.

use vlm::compose::*;
use vlm::core::ops::cosines;
use vlm::eval::exam::Manner;
use vlm::models::VideoClassifier;

use crate::common::*;
use crate::reference::{Reference, assert_close, values};

const TEXTS: [&str; 2] = ["a cat on a sofa", "two dogs run on the boat!"];
const PICTURES: [&str; 2] = ["448x224.png", "45x131.png"];

fn sample(name: &str, row: usize, prepared: &Preprocessing, reference: &Reference) -> Sample {
    let texts = prepared.texts.as_ref().unwrap();
    let regions = || Regions {
        width: 7,
        features: reference.values(&format!("features/{row}")),
        boxes: reference.values(&format!("boxes/{row}")).as_chunks().0.into(),
    };
    let pixels = prepared.images.as_ref().map(|images| images.prepare(&picture(PICTURES[row]).into()).unwrap());
    let visual = pixels.clone().map_or_else(|| regions().into(), VisualSample::Pixels);
    let mut sample = Sample::new(visual, texts.prepare(TEXTS[row]).unwrap());
    if let ("vilt-nlvr2", Some(pixels)) = (name, pixels) {
        let [height, width] = [pixels.size().height, pixels.size().width].map(|side| side as usize);
        let flipped = Pixels::from_fn(pixels.size(), |channel, y, x| {
            pixels.values()[((channel + 1) * height - 1 - y) * width + x]
        });
        sample.views = vec![Sample::new(flipped, sample.text.clone())];
    }
    sample.choices = ["red", "a cat", "two"].map(|choice| texts.prepare_pair(TEXTS[row], choice).unwrap()).into();
    sample.with(Reply(texts.prepare(TEXTS[1 - row]).unwrap().ids[1..].into()))
}

/// What the script calls `output`, for each row.
fn outputs(output: &str, task: &Task<AnyVlp>, pass: &Pass, end_id: u32) -> Vec<Vec<f32>> {
    let (size, place) = (pass.batch().size(), |dims, place| Selection::from_fn(dims, |_, at| at == place));
    let all = match output.split_once('/').unwrap_or((output, "")) {
        ("words", _) => {
            let head = task.objective::<MaskedLanguageConfig>().unwrap();
            values(head.logits(pass, &place(pass.batch().text().dims(), 2)).unwrap().unwrap())
        }
        ("0" | "1", _) => {
            let head = task.objectives::<MaskedVisionConfig>().nth(output.parse().unwrap()).unwrap();
            values(head.predict(pass, &place(pass.vision().unwrap().content().positions(), 1)).unwrap().unwrap())
        }
        ("odds", _) => values(task.objective::<MatchingConfig>().unwrap().log_odds(&pass.fused().unwrap())),
        ("answers", _) => values(task.objective::<AnswerClassificationConfig>().unwrap().logits(pass).unwrap()),
        ("choices", _) => values(task.objective::<MultipleChoiceConfig>().unwrap().logits(pass).unwrap().0),
        ("cosine", _) => {
            let [pictures, texts] = pass.embeddings().unwrap();
            values(cosines(pictures, texts)).into_iter().step_by(size + 1).collect()
        }
        ("loss", _) if size == 1 => values(task.losses(pass.batch(), &mut Rng::with_seed(0)).unwrap().total()),
        ("loss", _) => return Vec::new(),
        (_, beams) => {
            let search = BeamSearch::new(end_id, 26).with_max_tokens(6).with_beams(beams.parse().unwrap());
            let replies = match task.objective::<CaptioningConfig>() {
                Some(head) => {
                    let texts = head.complete(pass, search).unwrap().into_iter().enumerate();
                    texts.map(|(row, mut ids)| ids.split_off(pass.batch().text().words_end(row))).collect()
                }
                None => task.objective::<ReplyDecoderConfig>().unwrap().write(pass, search).unwrap(),
            };
            return replies.iter().map(|ids| ids.iter().map(|&id| id as f32).collect()).collect();
        }
    };
    all.chunks(all.len() / size).map(Into::into).collect()
}

/// Alone and in one batch, as loaded and after saving.
fn assert_matches(names: &[&str]) {
    let (reference, scratch) = (Reference::read(&fixture("fused.safetensors")), tempfile::tempdir().unwrap());
    for &name in names {
        let (saved, wanted) = (scratch.path().join(name), reference.under(&format!("{name}/0/")));
        assert!(!wanted.is_empty());
        for folder in [fixture(name), saved.clone()] {
            let (task, prepared) =
                (Registry::default().load(&folder, &host()).unwrap(), Preprocessing::load(&folder).unwrap());
            let samples = [0, 1].map(|row| sample(name, row, &prepared, &reference));
            // ViLT's pictures differ in size.
            for rows in [&[0][..], &[1], if name.starts_with("vilt") { &[1, 1] } else { &[0, 1] }] {
                let batch = Sample::stack(rows.iter().map(|&row| &samples[row]), &host()).unwrap();
                for output in &wanted {
                    let ours =
                        outputs(output, &task, &Pass::new(task.model(), &batch), *samples[0].text.ids.last().unwrap());
                    for (row, ours) in rows.iter().zip(ours) {
                        let key = format!("{name}/{row}/{output}");
                        assert_close(&key, &ours, &reference.values(&key));
                    }
                }
            }
            if folder != saved {
                task.save(&saved, &prepared).unwrap();
            }
        }
    }
}

#[test]
fn visual_bert_matches() {
    assert_matches(&["visual-bert", "visual-bert-vqa", "visual-bert-reasoning", "visual-bert-choice"]);
}

#[test]
fn vilt_matches() {
    assert_matches(&["vilt", "vilt-vqa", "vilt-retrieval", "vilt-nlvr2"]);
}

#[test]
fn lxmert_matches() {
    assert_matches(&["lxmert"]);
}

#[test]
fn blip_matches() {
    assert_matches(&["blip-vqa", "blip-caption", "blip-retrieval"]);
}

#[test]
fn flava_matches_and_embeds() {
    assert_matches(&["flava"]);
    let (model, reference) = (load("flava"), Reference::read(&fixture("fused.safetensors")));
    let cosine = model.embed_image(picture(PICTURES[1])).unwrap().similarity(&model.embed_text(TEXTS[1]).unwrap());
    assert_close("its cosine", &[cosine], &reference.values("flava/1/cosine"));
}

#[test]
fn timesformer_matches_beside_a_longer_clip_too() {
    let reference = Reference::read(&fixture("fused.safetensors"));
    let (classifier, processor) = VideoClassifier::pretrained(fixture("timesformer"), &host()).unwrap();
    let (encoder, _) = AnyVision::pretrained(fixture("timesformer"), &host()).unwrap();
    let clip = |numbers: &[usize]| {
        VisualSample::Frames(
            numbers.iter().map(|&it| processor.images.prepare(&picture(PICTURES[it]).into()).unwrap()).collect(),
        )
    };
    assert_eq!((processor.frames, processor.labels[3].as_str()), (3, "red"));
    for clips in [vec![clip(&[0, 1, 1])], vec![clip(&[0, 1, 1]), clip(&[1, 0, 0, 1, 0])]] {
        let input = VisualSample::stack(&clips, &host()).unwrap();
        reference.assert_matches("timesformer/logits", classifier.logits(&input).unwrap().narrow(0, 0, 1));
        reference.assert_matches(
            "timesformer/patches",
            encoder.encode(&input, None).unwrap().content().values().slice([0..1, 0..48]),
        );
    }
}

#[test]
fn vilt_and_blip_answer_in_words() {
    let reference = Reference::read(&fixture("fused.safetensors"));
    let ask = |name| {
        let model =
            exact().load_predictor(fixture(name))?.with_manner(Manner { max_tokens: 6, ..Manner::default() })?;
        model.ask(picture(PICTURES[0]), TEXTS[0])
    };
    let logits = reference.values("vilt-vqa/0/answers");
    let best = (0..5).max_by(|&a, &b| logits[a].total_cmp(&logits[b])).unwrap();
    assert_eq!(ask("vilt-vqa").unwrap(), ["yes", "no", "2", "red", "cat"][best]);
    for name in ["blip-vqa", "blip-caption"] {
        let ids: Vec<_> = reference.values(&format!("{name}/0/reply/1")).iter().map(|&id| id as u32).collect();
        let tokenizer = Preprocessing::load(fixture(name)).unwrap().texts.unwrap().tokenizer;
        assert_eq!(ask(name).unwrap(), tokenizer.decode(&ids).unwrap().trim());
    }
    assert_mentions(ask("blip-retrieval"), &["no head", "`answer-classification`"]);
    assert_mentions(ask("lxmert"), &["no region features"]);
    assert_mentions(ask("vilt-nlvr2"), &["2 pictures"]);
}

#[test]
fn a_config_of_other_weights_is_an_error() {
    for name in ["visual-bert", "vilt-nlvr2", "lxmert", "blip-vqa", "flava"] {
        for width in [0, 6, 16_000_002] {
            let copy = copy_of(name);
            edit_config(copy.path(), |config| {
                let nested = config.get("text_config").is_some();
                (if nested { &mut config["text_config"] } else { config })["hidden_size"] = width.into();
            });
            assert_mentions(Registry::default().load(copy.path(), &host()).map(drop), &["config.json"]);
        }
    }
}
