//! Holds a dialogue about a picture or a video, and prints each answer as it comes.
//!
//! With no arguments it asks about a bundled photo. It also takes a file and some questions.

use std::io::Write;
use std::ops::ControlFlow;
use std::path::PathBuf;

use vlm::Assistant;
use vlm::assistant::VideoOptions;
use vlm::data::picture::looks_like_a_picture;

fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args_os().skip(1);
    let file = arguments
        .next()
        .map_or_else(|| PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../retrieval/photos/cat.jpg"), Into::into);
    let mut questions: Vec<String> = arguments.map(|question| question.to_string_lossy().into()).collect();
    if questions.is_empty() {
        questions = vec!["What is shown? Answer briefly.".into(), "What colour is it?".into()];
    }

    let mut chat = Assistant::load(vlm::DEFAULT_ASSISTANT)?.chat().with_tiles(false);
    if looks_like_a_picture(&file) {
        chat.show(&file)?;
    } else {
        chat.show_video(&file, VideoOptions::default())?;
    }
    for question in questions {
        println!("> {question}");
        let answer = chat.stream(&question, |text| {
            print!("{text}");
            if std::io::stdout().flush().is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        println!("\n({:.2} s to the first token)", answer.first_token.as_secs_f64());
    }
    Ok(())
}
