//! The VQA challenge's accuracy.

use std::sync::LazyLock;

use regex::{Captures, Regex};

pub(crate) const ARTICLES: [&str; 3] = ["a", "an", "the"];
const NUMBERS: [&str; 11] = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"];
const MARKS: &str = r#";/[]"{}()=+\_-><@`,?!"#;
/// The scorer takes each of these for itself with one apostrophe left out.
const CONTRACTIONS: &str = "ain't aren't can't could've couldn't couldn't've didn't doesn't don't hadn't hadn't've hasn't \
    haven't he'd he'd've he's how'd how'll how's isn't it'd it'd've it'll ma'am might've mightn't mightn't've must've mustn't \
    needn't not've o'clock oughtn't 'ow's'at shan't she'd've should've shouldn't shouldn't've somebody'd somebody'd've \
    somebody'll somebody's someone'd someone'd've someone'll someone's something'd something'd've something'll that's there'd \
    there'd've there're there's they'd they'd've they'll they're they've 'twas wasn't we'd've we've weren't what'll what're \
    what's what've when's where'd where's where've who'd who'd've who'll who's who've why'll why're why's won't would've \
    wouldn't wouldn't've y'all y'all'd've y'all'll you'd you'd've you'll you're you've";

/// What the `given` answer earns, from 0 to 1, where each of the `accepted` ones earns its score: in VQA, 0.3 for each person who gave it.
///
/// A single accepted answer must be given exactly, which is also GQA's rule. Several are matched without case, punctuation and articles.
///
/// ```
/// let accepted = [("2 dogs".into(), 0.3), ("two dogs".into(), 0.3), ("dogs".into(), 1.0)];
/// assert!((vlm::eval::metrics::vqa_accuracy("The two dogs.", &accepted) - 0.6).abs() < 1e-6);
/// ```
pub fn vqa_accuracy(given: &str, accepted: &[(String, f32)]) -> f64 {
    let form = |answer: &str| {
        let answer = answer.replace(['\n', '\t'], " ");
        if accepted.len() > 1 { normalise(answer.trim()) } else { answer.trim().into() }
    };
    let given = form(given);
    let earned = accepted.iter().filter(|(answer, _)| form(answer) == given);
    earned.fold(0.0, |sum, &(_, score)| sum + f64::from(score)).min(1.0)
}

fn normalise(answer: &str) -> String {
    static THOUSANDS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\d,\d").expect("it is valid"));
    static STOP: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\.(\d?)").expect("it is valid"));

    let has_thousands = THOUSANDS.is_match(answer);
    let text = MARKS.chars().filter(|&mark| answer.contains(mark)).fold(answer.to_lowercase(), |text, mark| {
        let vanishes = has_thousands || answer.contains(&format!("{mark} ")) || answer.contains(&format!(" {mark}"));
        text.replace(mark, if vanishes { "" } else { " " })
    });
    let text = STOP.replace_all(&text, |stop: &Captures| if stop[1].is_empty() { "" } else { &stop[0] }.to_owned());
    let words = text.split_whitespace().filter(|word| !ARTICLES.contains(word));
    words
        .map(|word| if word == "none" { "0".into() } else { in_digits(contracted(word)) })
        .collect::<Vec<_>>()
        .join(" ")
}

fn contracted(word: &str) -> &str {
    let lacks_one =
        |full: &&str| full.match_indices('\'').any(|(at, _)| word.strip_prefix(&full[..at]) == Some(&full[at + 1..]));
    CONTRACTIONS.split(' ').find(lacks_one).unwrap_or(word)
}

/// Numbers up to ten become digits.
pub(crate) fn in_digits(word: &str) -> String {
    NUMBERS.iter().position(|&number| number == word).map_or(word.into(), |number| number.to_string())
}
