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
    Retrieval(Box<retrieval::Retrieval>),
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
    /// The same of its replies in a dialogue
    #[command(after_help = "Example: vlm eval dialogue turns.jsonl")]
    Dialogue(Box<Sitting>),
    /// BLEU of the translations of texts about pictures
    #[command(after_help = "Example: vlm eval translation test.jsonl --prompt 'Translate into German: {}'")]
    Translation(Box<Sitting>),
    /// The character error rate in reading the text in pictures
    #[command(after_help = "Example: vlm eval text-recognition lines.csv")]
    TextRecognition(Box<Sitting>),
    /// Accuracy and F1 of classes: entailment, inference, categories or actions
    #[command(after_help = "Example: vlm eval classes test.jsonl --model tuned")]
    Classes(Box<Sitting>),
    /// Accuracy and consistency on NLVR2's sentences about two pictures
    #[command(after_help = "Example: vlm eval nlvr2 dev.json --images dev --model tuned")]
    Nlvr2(Box<Sitting>),
    /// Accuracy, MRR and NDCG of choices: VCR, dialogue ranking or navigation
    #[command(after_help = "Example: vlm eval choices test.jsonl --model tuned")]
    Choices(Box<Sitting>),
    /// Accuracy of the boxes that texts refer to, at an IoU of 0.5
    #[command(after_help = "Example: vlm eval referring test.jsonl --features regions.tsv --model tuned")]
    Referring(Box<Sitting>),
    /// Mean absolute error and correlation of numbers, such as sentiment
    #[command(after_help = "Example: vlm eval regression test.jsonl --model tuned")]
    Regression(Box<Sitting>),
    /// Frame accuracy and step recall: action segmentation and step localisation
    #[command(after_help = "Example: vlm eval frames test.jsonl --frames 32 --model tuned")]
    Frames(Box<Sitting>),
    VideoQa(Box<video_qa::Comparison>),
}

impl Eval {
    pub fn run(&self, out: &mut impl Write) -> anyhow::Result<()> {
        match self {
            Self::Retrieval(task) => task.run(out),
            Self::Vqa(task) => task.run(Subject::Answers, Format::Vqa, out),
            Self::Gqa(task) => task.run(Subject::Answers, Format::Gqa, out),
            Self::Captions(task) => task.run(Subject::Captions, Format::Coco, out),
            Self::Dialogue(task) => task.run(Subject::Dialogue, Format::JsonLines, out),
            Self::Translation(task) => task.run(Subject::Translation, Format::JsonLines, out),
            Self::TextRecognition(task) => task.run(Subject::TextRecognition, Format::JsonLines, out),
            Self::Classes(task) => task.run(Subject::Classes, Format::JsonLines, out),
            Self::Nlvr2(task) => task.run(Subject::Classes, Format::Nlvr2, out),
            Self::Choices(task) => task.run(Subject::Choices, Format::JsonLines, out),
            Self::Referring(task) => task.run(Subject::Regions, Format::JsonLines, out),
            Self::Regression(task) => task.run(Subject::Ratings, Format::JsonLines, out),
            Self::Frames(task) => task.run(Subject::Frames, Format::JsonLines, out),
            Self::VideoQa(task) => task.run(out),
        }
    }
}
