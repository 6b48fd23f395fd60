use serde::Deserialize;
use vlm::compose::{Padding, Tokens, host};
use vlm::core::Cache;
use vlm::{Assistant, Precision};

use super::{FAMILIES, chat, load};
use crate::common::*;
use crate::reference::{assert_close, values};

/// What transformers gives; see `scripts/fixtures/assistants.py`.
#[derive(Deserialize)]
struct Expected {
    dialogues: Vec<Vec<Turn>>,
}

#[derive(Deserialize)]
struct Turn {
    pictures: Vec<String>,
    question: String,
    prompt_tokens: usize,
    logits: Vec<f32>,
    ids: Vec<u32>,
    answer: String,
}

fn dialogues(name: &str) -> Vec<Vec<Turn>> {
    vlm::data::files::read_json::<Expected>(&fixture(&format!("{name}.json"))).unwrap().dialogues
}

fn assert_matches_transformers(name: &str, assistant: &Assistant) {
    for dialogue in dialogues(name) {
        let mut chat = chat(assistant, 8);
        for turn in dialogue {
            for file in &turn.pictures {
                chat.show(picture(file)).unwrap();
            }
            let case = format!("{name}, {:?}", turn.question);
            assert_eq!(chat.count_tokens(&turn.question).unwrap().0, turn.prompt_tokens, "{case}");
            let difference = distance(&chat.logits(&turn.question).unwrap(), &turn.logits);
            assert!(difference < 1e-4, "{case}: {difference}");
            let answer = chat.ask(&turn.question).unwrap();
            assert_eq!((answer.ids, answer.text), (turn.ids, turn.answer), "{case}");
        }
    }
}

#[test]
fn dialogues_give_transformers_logits_and_answers_on_the_kernels() {
    FAMILIES.into_iter().for_each(|name| assert_matches_transformers(name, &load(name)));
}

#[test]
fn and_in_plain_operations() {
    for name in FAMILIES {
        assert_matches_transformers(
            name,
            &exact().burn_device(host().autodiff()).load_assistant(fixture(name)).unwrap(),
        );
    }
}

#[test]
fn bf16_is_near() {
    for name in FAMILIES {
        let (assistant, turn) =
            (exact().precision(Precision::Bf16).load_assistant(fixture(name)).unwrap(), &dialogues(name)[0][0]);
        let logits = assistant.chat().show(picture(&turn.pictures[0])).unwrap().logits(&turn.question).unwrap();
        assert!((1e-4..0.1).contains(&distance(&logits, &turn.logits)), "{name}");
    }
}

#[test]
fn cached_equals_uncached_with_padding_and_after_going_back() {
    let assistant = load("smolvlm");
    let language = &assistant.model().language;
    let x = language.embed(&(0..80).collect::<Vec<_>>()).unwrap().reshape([2, 40, 18]);
    let part = |start: usize, end: usize| {
        let real = (0..2).flat_map(|row| (start..end).map(move |at| row == 0 || at >= 7)).collect();
        Tokens::new(x.clone().narrow(1, start, end - start))
            .with_padding(Some(Padding::from_keep(real, end - start).unwrap()))
            .unwrap()
    };
    let (whole, mut cache) = (language.forward(part(0, 40), None).unwrap().values(), Cache::new(40));
    for (start, end) in [(0, 9), (9, 10), (10, 37), (20, 21), (21, 40)] {
        cache.truncate(start);
        let cached = language.forward(part(start, end), Some(&mut cache)).unwrap().values();
        assert_close("the states", &values(cached), &values(whole.clone().narrow(1, start, end - start)));
    }
    assert_mentions(language.forward(part(0, 1), Some(&mut cache)), &["do not fit in a cache of 40"]);
}

#[test]
fn other_models_and_settings_are_refused() {
    assert_mentions(Assistant::load(fixture("clip")), &["\"clip\"", "SmolVLM"]);
    for (key, value, mention) in [
        ("model_type", "gemma".into(), "Llama, Qwen2 or Qwen3"),
        ("rope_parameters", serde_json::json!({"rope_type": "yarn"}), "scaled rotary"),
        ("num_key_value_heads", 4.into(), "`key_value_heads` is 4"),
        ("num_hidden_layers", 1.into(), "does not use"),
    ] {
        let copy = copy_of("smolvlm");
        edit_config(copy.path(), |config| config["text_config"][key] = value);
        assert_mentions(Assistant::load(copy.path()), &[mention]);
    }
}
