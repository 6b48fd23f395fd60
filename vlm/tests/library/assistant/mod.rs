//! Questions about pictures and videos.

mod connectors;
mod freeva;
mod generation;
mod parity;
mod published;
mod video;
mod video_qa;

use std::path::Path;

use vlm::Assistant;
use vlm::assistant::{Chat, Generation};
use vlm::image::{Rgb, RgbImage};

use crate::common::{exact, fixture};

const FAMILIES: [&str; 6] = ["smolvlm", "llava", "llava-qwen", "internvl", "internvl-qwen3", "instructblip"];

fn load(name: &str) -> Assistant {
    exact().load_assistant(fixture(name)).unwrap()
}

fn chat(assistant: &Assistant, max_tokens: usize) -> Chat {
    assistant.chat().with_generation(Generation { max_tokens, ..Generation::default() })
}

fn write_frames(folder: &Path, count: u8, blue: u8) {
    std::fs::create_dir_all(folder).unwrap();
    for index in 0..count {
        let frame = RgbImage::from_fn(9, 9, |x, _| Rgb([8 * index, 25 * x as u8, blue]));
        frame.save(folder.join(format!("frame{index}.png"))).unwrap();
    }
}
