//! How the official scorers cut a text into words.

use std::sync::LazyLock;

use regex::Regex;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("it is valid")
}

/// The words that COCO's caption scorer counts: Penn Treebank tokens in small letters, without punctuation.
///
/// That scorer runs Stanford's tokenizer, whose common rules these are.
///
/// ```
/// assert_eq!(vlm::eval::metrics::caption_words("St. Mary's T-shirt isn't $5.50."), ["st.", "mary", "'s", "t-shirt", "is", "n't", "$", "5.50"]);
/// ```
pub fn caption_words(text: &str) -> Vec<String> {
    static CLITIC: LazyLock<Regex> = LazyLock::new(|| pattern(r"(n't|'(?:s|m|d|re|ve|ll))\b"));
    static RUN_TOGETHER: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b(?:(can)(not)|(gon|wan)(na)|(got)(ta))\b"));
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?x) \b(?: [a-z](?:\.[a-z])* | mrs?|ms|dr|st|mt|jr|sr|co|inc|etc|vs|ave ) \. \B
            | n't\b | '(?:s|m|d|re|ve|ll|\d0s)\b | 'n\b'?
            | \b[odl]'\w+
            | \w+ (?: (?: [-/.] | \b&\b ) \w+ | [,:]\d+ )*
            | \*+ | [?!]+ | \S",
        )
    });

    let text = text.to_lowercase().replace(['‘', '’'], "'").replace("&amp;", "&");
    let text = CLITIC.replace_all(&text, " $1");
    let text = RUN_TOGETHER.replace_all(&text, "$1$3$5 $2$4$6");
    let words = TOKEN.find_iter(&text).filter_map(|token| match token.as_str() {
        "." | "?" | "!" | "," | ":" | ";" | "-" | "–" | "—" | "…" | "'" | "`" | "\"" | "“" | "”" => None,
        // The scorer means to drop these, and misses them in small letters.
        "(" => Some("-lrb-"),
        ")" => Some("-rrb-"),
        "[" => Some("-lsb-"),
        "]" => Some("-rsb-"),
        "{" => Some("-lcb-"),
        "}" => Some("-rcb-"),
        word => Some(word),
    });
    words.map(Into::into).collect()
}

/// The words that sacreBLEU counts by default, with its tokenizer `13a`. Case is kept, and punctuation counts.
pub fn translation_words(text: &str) -> Vec<String> {
    static SPLITS: LazyLock<[(Regex, &str); 4]> = LazyLock::new(|| {
        [
            (pattern(r"[[:punct:]--['.,\-]]"), " $0 "),
            (pattern("([^0-9])([.,])"), "$1 $2 "),
            (pattern("([.,])([^0-9])"), " $1 $2"),
            (pattern("([0-9])-"), "$1 - "),
        ]
    });
    const MARKUP: [(&str, &str); 6] =
        [("<skipped>", ""), ("-\n", ""), ("&quot;", "\""), ("&amp;", "&"), ("&lt;", "<"), ("&gt;", ">")];

    let text = MARKUP.iter().fold(format!(" {} ", text.trim_end()), |text, (from, to)| text.replace(from, to));
    let text = SPLITS.iter().fold(text, |text, (from, to)| from.replace_all(&text, *to).into());
    text.split_whitespace().map(Into::into).collect()
}
