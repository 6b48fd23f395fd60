//! The [`Fields`](crate::Fields) that the built-in objectives read.

/// For each content token of a picture, in order, its probability for each class, such as a detector gives.
#[derive(Debug, Clone, PartialEq)]
pub struct ClassScores(pub Vec<Vec<f32>>);

/// A question's accepted answers: each one's number, and its score from 0 to 1. All others score 0.
#[derive(Debug, Clone, PartialEq)]
pub struct Answers(pub Vec<(usize, f32)>);

/// How many leading tokens of a text, such as a question's, are given and not to be written. The start marker is one of them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Prompt(pub usize);
