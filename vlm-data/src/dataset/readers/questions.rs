//! The questions of VQA, GQA and NLVR2, and LLaVA's conversations.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use serde::Deserialize;

use super::listed::Extras;
use super::{Id, Row, Texts, json_lines};
use crate::dataset::Words;
use crate::files::read_json;
use crate::{Error, Result};

pub(super) fn vqa(path: &Path, answers: &Path) -> Result<Vec<Row>> {
    #[derive(Deserialize)]
    #[serde(expecting = "VQA's object with `questions`")]
    struct Questions {
        questions: Vec<Question>,
    }
    #[derive(Deserialize)]
    struct Question {
        question_id: Id,
        image_id: Id,
        question: String,
    }
    #[derive(Deserialize)]
    #[serde(expecting = "VQA's object with `annotations`")]
    struct Annotations {
        annotations: Vec<Annotation>,
    }
    #[derive(Deserialize)]
    struct Annotation {
        question_id: Id,
        answers: Vec<Answer>,
        answer_type: Option<String>,
    }
    #[derive(Deserialize)]
    struct Answer {
        answer: String,
    }

    let annotations = read_json::<Annotations>(answers)?.annotations.into_iter();
    let scores: HashMap<_, _> = annotations
        .map(|it| (it.question_id, (scored(it.answers.into_iter().map(|it| it.answer)), it.answer_type)))
        .collect();
    let row = |Question { question_id, image_id, question }| {
        let lacks = || {
            Error::content(
                answers,
                format!("has no answer to question {question_id}; give the annotations of the same split"),
            )
        };
        let (accepted, kind) = scores.get(&question_id).ok_or_else(lacks)?.clone();
        Ok(Row::question(image_id, question, accepted, kind))
    };
    read_json::<Questions>(path)?.questions.into_iter().map(row).collect()
}

/// VQA's accuracy of each answer that people gave: 0.3 for each of the ten who did, up to 1.
fn scored(answers: impl Iterator<Item = String>) -> Vec<(String, f32)> {
    let mut counts = BTreeMap::<String, u32>::new();
    answers.for_each(|answer| *counts.entry(answer.trim().to_lowercase()).or_default() += 1);
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    counts.into_iter().map(|(answer, count)| (answer, (count.min(4) as f32 * 3.0 / 10.0).min(1.0))).collect()
}

pub(super) fn gqa(path: &Path) -> Result<Vec<Row>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase", expecting = "one of GQA's questions")]
    struct Question {
        image_id: Id,
        question: String,
        answer: String,
        types: Option<Types>,
    }
    #[derive(Deserialize)]
    struct Types {
        structural: Option<String>,
    }

    let row = |Question { image_id, question, answer, types }| {
        Row::question(image_id, question, vec![(answer, 1.0)], types.and_then(|it| it.structural))
    };
    let mut rows: Vec<_> = read_json::<BTreeMap<String, Question>>(path)?.into_values().map(row).collect();
    // The file scatters a picture's questions. Together, they need only one look at it.
    rows.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(rows)
}

pub(super) fn nlvr2(path: &Path) -> Result<Vec<Row>> {
    #[derive(Deserialize)]
    struct Item {
        identifier: String,
        sentence: String,
        label: String,
    }

    json_lines::each_object(path, |object| {
        let Item { identifier, sentence, label } =
            serde_json::from_str(object).map_err(|cause| format!("is not one of NLVR2's ({cause})"))?;
        let [split, set, pair, writer] = identifier.split('-').collect::<Vec<_>>()[..] else {
            return Err(format!("has the identifier {identifier:?}, which is not like `dev-850-0-1`"));
        };
        let [left, right] = [0, 1].map(|side| format!("{split}-{set}-{pair}-img{side}"));
        let extras = Extras { views: vec![right], group: Some(format!("{split}-{set}-{writer}")), ..Extras::default() };
        Ok(vec![Row { extras: Some(extras.into()), ..Row::question(left, sentence, vec![(label, 1.0)], None) }])
    })
}

pub(super) fn llava(path: &Path) -> Result<Vec<Row>> {
    #[derive(Deserialize)]
    #[serde(expecting = "LLaVA's object with `image` and `conversations`")]
    struct Item {
        #[serde(alias = "video")]
        image: Option<Texts>,
        conversations: Vec<Turn>,
    }
    #[derive(Deserialize)]
    struct Turn {
        from: String,
        value: String,
    }

    let row = |(number, Item { image, conversations }): (usize, Item)| {
        let (turns, rest) = conversations.as_chunks();
        let alternates = turns.iter().all(|[question, reply]| question.from == "human" && reply.from == "gpt");
        // LLaVA's mixes also have conversations about no picture.
        let pictures = Vec::from(image?);
        let ([image], true) = (&pictures[..], alternates && rest.is_empty() && !turns.is_empty()) else {
            let problem = format!("item {number} is not one `image` with turns of `human` and `gpt`; correct it");
            return Some(Row::bad(problem));
        };
        // The model's own template places the picture.
        let turn = |[question, reply]: &[Turn; 2]| {
            [question.value.replace("<image>", "").replace("<video>", "").trim().into(), reply.value.clone()]
        };
        Some(Row::new(image, Words::Dialogue(turns.iter().map(turn).collect())))
    };
    Ok((1..).zip(read_json::<Vec<Item>>(path)?).filter_map(row).collect())
}
