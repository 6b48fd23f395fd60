mod exam;
mod log;
mod retrieval;
mod video_qa;

use std::io::Write;

use clap::Subcommand;
use exam::Sitting;
use vlm::eval::exam::Subject;
use vlm::recipe::Format;

#[derive(Subcommand)]
pub enum Eval {
    Retrieval(retrieval::Retrieval),
    /// Accuracy on VQA's questions, or on your own, in all and by type
    #[command(after_help = "Examples:\n  vlm eval vqa questions.json --answers annotations.json --images val2014\n  \
        vlm eval vqa questions.jsonl --model tuned")]
    Vqa(Box<Sitting>),
    /// Accuracy on GQA's questions, in all and by type
    #[command(after_help = "Example: vlm eval gqa testdev_balanced_questions.json --images images")]
    Gqa(Box<Sitting>),
    /// CIDEr-D, BLEU and ROUGE-L of a model's captions
    #[command(after_help = "Example: vlm eval captions captions_val2017.json --images val2017")]
    Captions(Box<Sitting>),
    /// BLEU of the translations of texts about pictures
    #[command(after_help = "Example: vlm eval translation test.jsonl --prompt 'Translate into German: {}'")]
    Translation(Box<Sitting>),
    /// The character error rate in reading the text in pictures
    #[command(after_help = "Example: vlm eval text-recognition lines.csv")]
    TextRecognition(Box<Sitting>),
    VideoQa(Box<video_qa::Comparison>),
}

impl Eval {
    pub fn run(&self, out: &mut impl Write) -> anyhow::Result<()> {
        match self {
            Self::Retrieval(task) => task.run(out),
            Self::Vqa(task) => task.run(Subject::Answers, Format::Vqa, out),
            Self::Gqa(task) => task.run(Subject::Answers, Format::Gqa, out),
            Self::Captions(task) => task.run(Subject::Captions, Format::Coco, out),
            Self::Translation(task) => task.run(Subject::Translation, Format::JsonLines, out),
            Self::TextRecognition(task) => task.run(Subject::TextRecognition, Format::JsonLines, out),
            Self::VideoQa(task) => task.run(out),
        }
    }
}
