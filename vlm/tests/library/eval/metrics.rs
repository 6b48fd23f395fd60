use serde::Deserialize;
use vlm::data::files::read_json;
use vlm::eval::metrics::*;
use vlm::objectives::BeamSearch;

use crate::common::fixture;

#[derive(Deserialize)]
struct Scored {
    tokens: Vec<[String; 3]>,
    corpora: Vec<Corpus>,
}

#[derive(Deserialize)]
struct Corpus {
    candidates: Vec<String>,
    references: Vec<Vec<String>>,
    scores: Vec<f64>,
}

#[test]
fn texts_are_cut_as_stanfords_tokenizer_and_sacrebleu_cut_them() {
    for [text, treebank, wmt] in read_json::<Scored>(&fixture("metrics.json")).unwrap().tokens {
        assert_eq!([caption_words(&text).join(" "), translation_words(&text).join(" ")], [treebank, wmt]);
    }
}

#[test]
fn scores_are_those_of_pycocoevalcap_sacrebleu_and_jiwer() {
    for Corpus { candidates, references, scores } in read_json::<Scored>(&fixture("metrics.json")).unwrap().corpora {
        let items = || candidates.iter().zip(&references);
        let [captions, translations] = [caption_words, translation_words]
            .map(|split| items().map(|(given, known)| Written::new(given, known, split)).collect::<Vec<_>>());
        let errors = character_error_rate(items().map(|(given, known)| (&**given, &*known[0])));
        let rest = [rouge_l(&captions), translation_bleu(&translations), errors];
        let own = [&[cider_d(&captions)][..], &caption_bleu(&captions), &rest].concat();
        assert!(
            own.len() == scores.len() && own.iter().zip(&scores).all(|(a, b)| (a - b).abs() < 1e-6),
            "{own:?} {scores:?}"
        );
    }
    assert_eq!([cider_d(&[]), caption_bleu(&[])[0], rouge_l(&[]), translation_bleu(&[])], [0.0; 4]);
}

#[test]
fn vqa_accuracy_is_the_mean_over_leaving_each_person_out() {
    for matches in 0..=9 {
        let left_out = |person| ((matches - usize::from(person < matches)) as f64 / 3.0).min(1.0);
        let mut accepted = vec![("no".to_owned(), 1.0)];
        // Each person spells it in another way.
        accepted.extend((0..matches).map(|person| (format!("yes{}", "!".repeat(person)), 0.3)));
        assert!((vqa_accuracy("yes", &accepted) - (0..10).map(left_out).sum::<f64>() / 10.0).abs() < 1e-6);
    }
}

#[test]
fn vqa_answers_are_normalised_unless_all_agree() {
    let matches = |given, answer: &str| vqa_accuracy(given, &[(answer.into(), 1.0), ("other".into(), 0.3)]) == 1.0;
    let same = [
        ("The T-shirt.", "t shirt"),
        ("None", "0"),
        ("1,000", "1000"),
        ("red,blue", "red blue"),
        ("dont\tknow", "don't know"),
        ("couldnt've", "couldn'tve"),
        ("u.s.", "us"),
    ];
    assert!(same.iter().all(|(given, answer)| matches(given, answer)));
    let different = [("2.5", "25"), ("dog's", "dogs"), ("3:30", "3 30"), ("a-b - c", "a b c"), ("eleven", "11")];
    assert!(different.iter().all(|(given, answer)| !matches(given, answer)));
    assert_eq!([" two\n", "2", "Two"].map(|given| vqa_accuracy(given, &[("two".into(), 1.0)])), [1.0, 0.0, 0.0]);
}

#[test]
fn beam_search_finds_what_transformers_does() {
    #[derive(Deserialize)]
    struct Searches {
        /// By a text's length and its last token.
        table: Vec<Vec<Vec<f32>>>,
        starts: Vec<Vec<u32>>,
        cases: Vec<(usize, f32, Vec<Vec<u32>>)>,
    }

    let Searches { table, starts, cases } = read_json(&fixture("beams.json")).unwrap();
    let starts: Vec<_> = starts.iter().map(Vec::as_slice).collect();
    let predict = |rows: &[usize], texts: &[&[u32]]| {
        assert!(rows.iter().zip(texts).all(|(&row, text)| text.starts_with(starts[row])));
        Ok(texts.iter().flat_map(|text| table[text.len() - 1][text[text.len() - 1] as usize].clone()).collect())
    };
    assert!(cases[1].2 != cases[4].2 && cases[3].2 != cases[5].2);
    for (beams, penalty, texts) in &cases {
        let search = BeamSearch::new(1, 7).with_beams(*beams).with_length_penalty(*penalty);
        assert_eq!(&search.run(&starts, predict).unwrap(), texts, "{search:?}");
    }
    let short = BeamSearch::new(1, 3).with_max_tokens(1).run(&starts, predict).unwrap();
    assert!(short.iter().map(Vec::len).eq([2, 3, 2, 3, 2]));
}

#[test]
fn metrics_of_classes_numbers_and_ranks_are_those_of_scikit_learn() {
    #[derive(Deserialize)]
    struct Cases {
        classes: Vec<(u8, u8)>,
        numbers: Vec<[f64; 2]>,
        scores: Vec<Vec<f32>>,
        right: Vec<usize>,
        relevance: Vec<Vec<f32>>,
        expected: [f64; 5],
    }

    let Cases { classes, numbers, scores, right, relevance, expected } =
        read_json(&fixture("task-metrics.json")).unwrap();
    let mean = |each: &dyn Fn(usize) -> f64| (0..scores.len()).map(each).sum::<f64>() / scores.len() as f64;
    let reciprocal = mean(&|row| 1.0 / rank(scores[row].iter().zip((0..).map(|at| at == right[row]))).unwrap() as f64);
    let gain = mean(&|row| ndcg(&scores[row], &relevance[row]));
    let own = [macro_f1(&classes), mean_absolute_error(&numbers), correlation(&numbers), reciprocal, gain];
    assert!(own.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-6), "{own:?} {expected:?}");
    assert_eq!((rank([(1, true), (1, false)].into_iter()), ndcg(&[0.0, 0.0], &[1.0, 0.0])), (Some(2), 0.0));
}
