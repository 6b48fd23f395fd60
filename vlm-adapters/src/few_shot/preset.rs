use std::fmt;
use std::str::FromStr;

use vlm_core::{Error, Result};

use super::*;

/// Each method with its default settings, by name.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Preset {
    /// [`ZeroShot`].
    ZeroShot,
    /// [`LinearProbeConfig`].
    LinearProbe,
    /// [`TipAdapterConfig`].
    Tip,
    /// [`TipAdapterConfig::trained`].
    TipTrained,
    /// [`ClipAdapterConfig`].
    ClipAdapter,
    /// [`TaskResConfig`].
    TaskRes,
    /// [`GdaConfig`].
    Gda,
    /// [`GraphAdapterConfig`].
    Graph,
    /// GraphAdapter's textual graph alone.
    GraphTextual,
    /// GraphAdapter's visual graph alone.
    GraphVisual,
    /// [`Ridge`].
    Ridge,
    /// [`Auto`].
    #[default]
    Auto,
}

impl Preset {
    /// Every preset.
    pub const ALL: &[Self] = &[
        Self::ZeroShot,
        Self::LinearProbe,
        Self::Tip,
        Self::TipTrained,
        Self::ClipAdapter,
        Self::TaskRes,
        Self::Gda,
        Self::Graph,
        Self::GraphTextual,
        Self::GraphVisual,
        Self::Ridge,
        Self::Auto,
    ];

    /// The published methods and `auto`, without the variants that are parts of those.
    pub fn compared() -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied().filter(|it| !matches!(it, Self::GraphTextual | Self::GraphVisual | Self::Ridge))
    }

    /// Its name, such as `zero-shot`.
    pub fn name(self) -> &'static str {
        match self {
            Self::ZeroShot => "zero-shot",
            Self::LinearProbe => "linear-probe",
            Self::Tip => "tip",
            Self::TipTrained => "tip-trained",
            Self::ClipAdapter => "clip-adapter",
            Self::TaskRes => "task-res",
            Self::Gda => "gda",
            Self::Graph => "graph",
            Self::GraphTextual => "graph-textual",
            Self::GraphVisual => "graph-visual",
            Self::Ridge => "ridge",
            Self::Auto => "auto",
        }
    }
}

impl Method for Preset {
    fn fit(&self, examples: &Examples) -> Result<Adapter> {
        match self {
            Self::ZeroShot => ZeroShot.fit(examples),
            Self::LinearProbe => LinearProbeConfig::new().fit(examples),
            Self::Tip => TipAdapterConfig::new().fit(examples),
            Self::TipTrained => TipAdapterConfig::trained().fit(examples),
            Self::ClipAdapter => ClipAdapterConfig::new().fit(examples),
            Self::TaskRes => TaskResConfig::new().fit(examples),
            Self::Gda => GdaConfig::new().fit(examples),
            Self::Graph => GraphAdapterConfig::new().fit(examples),
            Self::GraphTextual => GraphAdapterConfig::new().with_textual_weight(1.0).fit(examples),
            Self::GraphVisual => GraphAdapterConfig::new().with_textual_weight(0.0).fit(examples),
            Self::Ridge => Ridge.fit(examples),
            Self::Auto => Auto.fit(examples),
        }
    }
}

impl fmt::Display for Preset {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Preset {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.iter().copied().find(|preset| preset.name() == name).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|preset| preset.name()).collect();
            Error::Input(format!("there is no method {name:?}; choose from {}", names.join(", ")))
        })
    }
}
