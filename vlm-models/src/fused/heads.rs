//! The heads that several families have.

use vlm_objectives::heads::{HeadConfig, Hidden};
use vlm_objectives::{AnswerClassificationConfig, MaskedLanguageConfig, MatchingConfig};

use super::Import;
use crate::Result;
use crate::weights::KeyMap;

/// BERT's pooler and one linear map.
pub(super) const LINEAR: HeadConfig = HeadConfig { pooler: true, hidden: Hidden::None };

/// The names of a head that begins with BERT's transform, and whose last layer has the name `last`.
pub(super) fn transformed(start: &'static str, last: &[(&'static str, &'static str)]) -> KeyMap {
    let transform = [("linear.", "transform.dense."), ("norm.", "transform.LayerNorm.")];
    let parts = vec![
        ("head.transform.", KeyMap::from(transform.to_vec()).under(start)),
        ("head.", KeyMap::from(last.to_vec()).under(start)),
    ];
    KeyMap { parts, ..KeyMap::default() }
}

impl Import {
    /// Whether the word head whose names have this `start` is tied to the table `words`, and those names.
    pub(super) fn word_head(&mut self, start: &'static str, words: &str) -> (bool, KeyMap) {
        let tied = !self.checkpoint.differ(&format!("{start}decoder.weight"), words);
        let bias = if self.checkpoint.has(&format!("{start}decoder.bias")) { "decoder.bias" } else { "bias" };
        // A tensor that is tied to another may be stored under both names.
        self.ignore(&[start]);
        (tied, transformed(start, &[("table", "decoder.weight"), ("bias", bias)]))
    }

    /// Adds that head, if the checkpoint has it.
    pub(super) fn masked_language(&mut self, start: &'static str, words: &str) {
        if self.checkpoint.has(start) {
            let (tied, keys) = self.word_head(start, words);
            self.head(MaskedLanguageConfig::new(self.mask_id).with_tied(tied), keys);
        }
    }

    /// Adds a head over BERT's pooler. Its logits, for false and for true, are these `rows` of the layer `name`, or zero.
    pub(super) fn matching(&mut self, name: &'static str, rows: [Option<usize>; 2]) -> Result<()> {
        let (weight, bias) = (format!("{name}weight"), format!("{name}bias"));
        let width = self.checkpoint.size(&weight, 1)?;
        let biases = self.checkpoint.row(&bias, 0, rows.iter().flatten().count())?;
        let weights =
            rows.iter().map(|row| row.map_or(Ok(vec![0.0; width]), |row| self.checkpoint.row(&weight, row, width)));
        let weights = weights.collect::<Result<Vec<_>>>()?;
        let start = self.head(MatchingConfig::new(), vec![("pooler.", "pooler.dense.")]);
        self.checkpoint.make(&format!("{start}output.weight"), &weights);
        self.checkpoint
            .make(&format!("{start}output.bias"), &[rows.map(|row| row.map_or(0.0, |row| biases[row])).into()]);
        self.ignore(&[name]);
        Ok(())
    }

    /// A classifier as large as its last layer, `output`.
    pub(super) fn answers(&self, output: &str, head: HeadConfig) -> Result<AnswerClassificationConfig> {
        Ok(AnswerClassificationConfig::new(self.checkpoint.size(&format!("{output}weight"), 0)?).with_head(head))
    }
}

/// The names of a classifier's layers: the hidden one, its norm and the last.
pub(super) fn classifier([linear, norm, output]: [&'static str; 3]) -> KeyMap {
    let pooler = ("head.pooler.", "pooler.dense.");
    vec![pooler, ("head.transform.linear.", linear), ("head.transform.norm.", norm), ("head.output.", output)].into()
}
