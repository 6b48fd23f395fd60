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

/// The ids that a decoder is to write, with the end marker and without the start.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reply(pub Vec<u32>);

/// The place of the right one among a sample's choices, or else among its pictures.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RightChoice(pub usize);

/// The box that a text refers to: left, top, right and bottom, as fractions of the picture.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Referent(pub [f32; 4]);

/// The number that is to be predicted.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Rating(pub f32);

/// The class of each frame of a clip; `None` where it is not known.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FrameLabels(pub Vec<Option<usize>>);
