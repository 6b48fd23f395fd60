use crate::eval::metrics::{ARTICLES, in_digits};

/// The form in which answers are matched: in small letters, without punctuation or articles, and with numbers up to ten in digits.
///
/// ```
/// use vlm::eval::video_qa::normalise;
///
/// assert_eq!(normalise(" The two T-shirts."), "2 t shirts");
/// assert_eq!(normalise("It's 2.5, not 1,000!"), "its 2.5 not 1000");
/// assert_eq!(normalise("A."), "a");
/// ```
pub fn normalise(answer: &str) -> String {
    let letters: Vec<char> = answer.to_lowercase().chars().collect();
    let is_digit = |at: usize| letters.get(at).is_some_and(char::is_ascii_digit);
    let kept = letters.iter().enumerate().filter_map(|(at, &letter)| {
        let is_in_number = at > 0 && is_digit(at - 1) && is_digit(at + 1);
        match letter {
            '\'' | '’' => None,
            ',' if is_in_number => None,
            '.' if is_in_number => Some(letter),
            _ => Some(if letter.is_alphanumeric() { letter } else { ' ' }),
        }
    });
    let text: String = kept.collect();
    let words: Vec<String> = text.split_whitespace().filter(|word| !ARTICLES.contains(word)).map(in_digits).collect();
    if words.is_empty() { text.trim().into() } else { words.join(" ") }
}
