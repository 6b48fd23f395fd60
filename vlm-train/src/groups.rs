//! Which parameters are trained, and how: freezing, LoRA, and groups with rates of their own.

use burn::config::Config;
use burn::module::{LoraAdapter, Module, Param, ParamGroup, ParamId, Reparameterizer};
use burn::tensor::Tensor;
use vlm_core::{Error, Init, Parameter, parameters};

use crate::TrainConfig;

/// Parameters with a learning rate or a decay of their own.
#[derive(Config, Debug, PartialEq)]
pub struct Group {
    /// Their [pattern](TrainConfig#patterns).
    pub parameters: String,
    /// Their highest rate.
    pub learning_rate: Option<f64>,
    /// The decay of their matrices.
    pub weight_decay: Option<f32>,
}

/// Low-rank adapters on some matrices. All else is frozen, unless it is named.
#[derive(Config, Debug, PartialEq)]
pub struct LoraConfig {
    /// The adapters' rank.
    pub rank: usize,
    /// An adapter's product is scaled by this over the rank; without it, by 1.
    pub alpha: Option<f64>,
    /// [Patterns](TrainConfig#patterns) of the matrices that are adapted.
    #[config(default = "vec![\"*.query.weight\".into(), \"*.value.weight\".into()]")]
    pub targets: Vec<String>,
    /// Patterns of what is trained in full beside them and the objectives' heads.
    #[config(default = "Vec::new()")]
    pub also_train: Vec<String>,
}

/// The parameters under any of `patterns`.
pub(crate) fn matching(patterns: &[impl AsRef<str>]) -> ParamGroup {
    let regex = |pattern: &str| {
        let name = |name: &str| match name {
            "*" => r"(\.[^.]+)*".into(),
            name => name.chars().fold(r"\.".to_owned(), |all, it| format!(r"{all}\x{{{:x}}}", u32::from(it))),
        };
        // Each name takes the dot before it, which the first does not have.
        format!("^{}(\\.|$)", pattern.split('.').map(name).collect::<String>().replace(r"\.", r"(^|\.)"))
    };
    if patterns.is_empty() {
        return ParamGroup::from_ids(Vec::new());
    }
    ParamGroup::from_any_regexes(patterns.iter().map(|it| regex(it.as_ref())).collect()).expect("all else is escaped")
}

/// A pattern that fits nothing is a slip, which would silently train other weights than were meant.
fn check<'a>(
    field: &'static str,
    mut patterns: impl Iterator<Item = &'a String>,
    candidates: &[Parameter],
) -> vlm_core::Result<()> {
    let fits_none = |pattern: &&String| {
        let group = matching(&[pattern]);
        !candidates.iter().any(|it| group.matches(&it.id, Some(&it.path)))
    };
    let Some(pattern) = patterns.find(fits_none) else { return Ok(()) };
    let mut tops: Vec<_> =
        candidates.iter().map(|it| it.path.split('.').take(2).collect::<Vec<_>>().join(".")).collect();
    tops.dedup();
    let example = candidates.get(candidates.len() / 3).map_or("", |it| &it.path);
    let problem = format!(
        "has {pattern:?}, which fits no parameter; their paths begin with {}, as in {example}",
        tops.join(", ")
    );
    Err(Error::Config { field, problem })
}

/// The model with its adapters, and with all frozen that is not to be trained.
pub(crate) fn arrange<M: Module>(mut model: M, config: &TrainConfig) -> vlm_core::Result<M> {
    let all = parameters(&model, None);
    check("freeze", config.freeze.iter(), &all)?;
    check("groups", config.groups.iter().map(|group| &group.parameters), &all)?;
    model = model.freeze_group(matching(&config.freeze));
    let Some(lora) = &config.lora else { return Ok(model) };

    Error::check_range("rank", lora.rank, 1..=4096)?;
    Error::check_range("alpha", lora.alpha.unwrap_or(1.0), 1e-6..=1e6)?;
    check("also_train", lora.also_train.iter(), &all)?;
    let mut matrices = parameters(&model, None);
    matrices.retain(|it| it.shape.len() == 2 && it.is_trainable);
    check("targets", lora.targets.iter(), &matrices)?;
    let in_full = matching(&[&lora.also_train[..], &["objectives".into()]].concat());
    let targets = matching(&lora.targets).exclude(in_full.clone());
    let targets = matrices.iter().filter(|it| targets.matches(&it.id, Some(&it.path))).map(|it| it.id).collect();
    let model = model.materialize().freeze_group(ParamGroup::all().exclude(in_full));
    Ok(model.apply_reparameterization(Adapters { config: lora, targets, seeds: vlm_core::Rng::with_seed(config.seed) }))
}

/// burn's own would draw from its global generator.
struct Adapters<'a> {
    config: &'a LoraConfig,
    targets: Vec<ParamId>,
    seeds: vlm_core::Rng,
}

impl Reparameterizer for Adapters<'_> {
    type Reparam = LoraAdapter;

    fn reparameterize<const D: usize>(
        &mut self,
        _path: &str,
        param: Param<Tensor<D>>,
    ) -> (Param<Tensor<D>>, Option<LoraAdapter>) {
        let (&[outputs, inputs], true) = (&param.dims()[..], self.targets.contains(&param.id)) else {
            return (param, None);
        };
        let (rank, mut init) = (self.config.rank, Init::new(&param.device(), self.seeds.u64(..)));
        // As in PEFT: the factor that reads the input is drawn as a linear layer's weight, and the other is zero.
        let (a, b) =
            (init.constant([outputs, rank], 0.0), init.random([rank, inputs], (3.0 * inputs as f32).sqrt().recip()));
        (param, Some(LoraAdapter { a, b, scale: self.config.alpha.map_or(1.0, |alpha| alpha / rank as f64) }))
    }
}
