//! Questions about pictures and videos.

mod freeva;
mod generation;
mod parity;
mod published;
mod video;

use vlm::Assistant;
use vlm::assistant::{Chat, Generation};

use crate::common::{exact, fixture};

const FAMILIES: [&str; 3] = ["smolvlm", "llava", "llava-qwen"];

fn load(name: &str) -> Assistant {
    exact().load_assistant(fixture(name)).unwrap()
}

fn chat(assistant: &Assistant, max_tokens: usize) -> Chat {
    assistant.chat().with_generation(Generation { max_tokens, ..Generation::default() })
}
