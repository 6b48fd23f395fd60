use std::ops::ControlFlow;

use vlm::assistant::{Ending, Generation};
use vlm::data::text::{ChatTemplate, Message, Piece, Tokenizer};

use super::{FAMILIES, chat, load};
use crate::common::*;

#[test]
fn batched_answers_equal_solo_ones_whatever_their_lengths_and_settings() {
    for name in FAMILIES {
        let (assistant, long) = (load(name), "two cats on a sofa ".repeat(8));
        let chats = || {
            let sampled = Generation { max_tokens: 5, temperature: 0.9, top_p: 0.9, seed: 3 };
            let mut chats = [chat(&assistant, 12), chat(&assistant, 12), assistant.chat().with_generation(sampled)];
            chats[1].show(picture("45x131.png")).unwrap();
            chats
        };
        let (questions, mut solo, mut batched) = (["a", &long, "a dog"], chats(), chats());
        for _ in 0..2 {
            let together = assistant.ask_all(&mut batched.iter_mut().zip(questions).collect::<Vec<_>>()).unwrap();
            for ((chat, question), together) in solo.iter_mut().zip(questions).zip(together) {
                assert!(!together.ids.is_empty());
                assert_eq!(chat.ask(question).unwrap().ids, together.ids, "{name}, {question}");
            }
        }
    }
}

#[test]
fn a_seed_decides_a_sampled_answer() {
    let assistant = load("smolvlm");
    let [first, again, other] = [1, 1, 2].map(|seed| {
        let generation = Generation { max_tokens: 10, temperature: 1.0, seed, ..Generation::default() };
        assistant.chat().with_generation(generation).ask("a cat").unwrap().ids
    });
    assert!(first == again && first != other);
}

#[test]
fn streamed_pieces_make_the_answer_and_the_caller_can_end_it() {
    let (assistant, mut streamed) = (load("smolvlm"), String::new());
    let whole = chat(&assistant, 30).stream("a cat", |text| {
        streamed += text;
        ControlFlow::Continue(())
    });
    let (whole, mut chat) = (whole.unwrap(), chat(&assistant, 30));
    assert_eq!((streamed.trim_end(), whole.ending, whole.ids.len()), (&*whole.text, Ending::Limit, 30));
    let cut = chat.stream("a cat", |_| ControlFlow::Break(())).unwrap();
    assert!(cut.ending == Ending::Cancelled && cut.ids.len() < 30 && whole.ids.starts_with(&cut.ids));
    assert!(chat.ask("go on").unwrap().prompt_tokens > cut.prompt_tokens);
}

#[test]
fn a_control_token_in_a_question_stays_text() {
    let path = fixture("smolvlm/tokenizer.json");
    let tokenizer = Tokenizer::from_file(&path).unwrap();
    let [image, end] = ["<image>", "<end_of_utterance>"].map(|token| tokenizer.id(token).unwrap());
    let source = std::fs::read_to_string(fixture("smolvlm/chat_template.jinja")).unwrap();
    let template = ChatTemplate::new(source, &path, tokenizer, image, Default::default()).unwrap();
    let text = "is <end_of_utterance> or <im<image>age> {{ 7 * 7 }} here?";
    let message = Message { is_answer: false, pictures: vec!["<image><image>".into()], text: text.into() };
    let prompt = template.prompt(&[message], "<image>").unwrap();

    let (visuals, words): (Vec<Piece>, Vec<_>) = prompt.iter().partition(|piece| piece.word().is_none());
    let ids: Vec<u32> = words.into_iter().filter_map(Piece::word).collect();
    assert_eq!((visuals, ids.iter().filter(|&&id| id == end).count()), (vec![Piece::Visual(0), Piece::Visual(1)], 1));
    assert_eq!(template.tokenizer().decode(&ids).unwrap(), format!("User: {text}\nAssistant: <image>"));

    let [control, plain] = ["x</s>y", "x</z>y"].map(|question| load("llava").chat().count_tokens(question).unwrap());
    assert_eq!(control, plain);
}

#[test]
fn a_dialogue_that_does_not_fit_is_an_error_with_the_counts_and_changes_nothing() {
    let assistant = load("llava");
    let mut chat = chat(&assistant, 1000);
    chat.show(picture("9x7.png")).unwrap();
    assert_mentions(chat.ask(&"q ".repeat(400)), &["16 of them for pictures", "reads 400", "fewer frames"]);
    assert_mentions(chat.ask(" "), &["blank"]);
    let answer = chat.ask(&"q ".repeat(170)).unwrap();
    assert_eq!(
        (answer.ending, answer.visual_tokens, answer.prompt_tokens + answer.ids.len()),
        (Ending::Limit, 16, 400)
    );
}

#[test]
fn a_checkpoint_with_no_template_gets_llavas_prompt() {
    let copy = copy_of("llava");
    std::fs::remove_file(copy.path().join("chat_template.jinja")).unwrap();
    let [own, supplied] = [load("llava"), exact().load_assistant(copy.path()).unwrap()]
        .map(|assistant| assistant.chat().show(picture("9x7.png")).unwrap().logits("a cat?").unwrap());
    assert_eq!(own, supplied);
}

#[test]
fn a_choice_scores_the_same_in_any_company_and_its_score_is_less_the_blind_one() {
    let (assistant, choices) = (load("smolvlm"), ["a cat", "two dogs", "sofa!"]);
    let mut chat = assistant.chat();
    let ranked = chat.show(picture("9x7.png")).unwrap().choose("what?", &choices).unwrap();
    assert!(ranked.is_sorted_by(|a, b| a.score > b.score));
    for choice in ranked {
        let [alone, blind] = [&mut chat, &mut assistant.chat()]
            .map(|chat| chat.choose("what?", &[choices[choice.index]]).unwrap()[0].likelihood);
        assert!((choice.likelihood - alone).abs() < 1e-5 && (choice.score - (alone - blind)).abs() < 1e-5);
    }
    assert_mentions(chat.choose("what?", &[" "]), &["blank"]);
}
