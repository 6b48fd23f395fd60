mod print;

use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use clap::builder::{PossibleValuesParser, RangedU64ValueParser, TypedValueParser};
use vlm::adapters::Preset;
use vlm::data::files::folder_of;
use vlm::few_shot::{FewShot, Page, Study};
use vlm::{Classifier, Towers};

use super::path_text;
use crate::common::{Common, positive};
use crate::progress::{self, Tally};

/// Learn a classifier from a few pictures of each class, and compare the methods
#[derive(Args)]
#[command(after_help = "Example: vlm adapt --train parts --out parts.safetensors")]
pub struct Adapt {
    /// A folder with one folder for each class, named after it; underscores stand for spaces
    #[arg(long, value_name = "DIR")]
    train: PathBuf,
    /// Folders like those, to measure on [default: cross-validate]
    #[arg(long, value_name = "DIR")]
    test: Option<PathBuf>,
    /// Learn from N pictures of each class, drawn at random [default: all]
    #[arg(long, value_name = "N", value_parser = positive())]
    shots: Option<usize>,
    /// Repeat each measurement with N draws [default: 3 with --shots, and otherwise 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1024))]
    seeds: Option<u32>,
    /// The methods to compare. If auto is not among them, the first is the one that is saved [default: the published ones and auto]
    #[arg(long, value_name = "M,...", value_delimiter = ',', value_parser = method_parser())]
    method: Vec<Preset>,
    /// The text for a class, whose name replaces {}; repeat it for an ensemble
    #[arg(long, default_value = vlm::DEFAULT_PROMPT)]
    prompt: Vec<String>,
    /// Words to use in place of a class's name, as in NG_03="scratched casing"; may be repeated
    #[arg(long, value_name = "CLASS=TEXT", value_parser = description)]
    describe: Vec<(String, String)>,
    /// Also learn from N random crops and mirror images of each picture
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = RangedU64ValueParser::<usize>::new().range(..=1024))]
    augment: usize,
    /// Save the adapter, for `vlm classify --adapter`
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Write a page with accuracy against shots, the confusion matrix and the class graph
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
}

fn method_parser() -> impl TypedValueParser<Value = Preset> {
    PossibleValuesParser::new(Preset::ALL.iter().map(|preset| preset.name())).try_map(|name| name.parse::<Preset>())
}

fn description(argument: &str) -> Result<(String, String), &'static str> {
    argument.split_once('=').map(|(class, text)| (class.into(), text.into())).ok_or("write it as CLASS=TEXT")
}

impl Adapt {
    pub fn run(&self, out: &mut impl Write) -> anyhow::Result<()> {
        let plan = self.plan()?;
        let (model, mut tally) = (self.common.load(Towers::All)?, Tally::new(None));
        let study = plan.embed(&model, |outcome| drop(tally.record(outcome.map_err(Into::into))))?;
        tally.finish("nothing was embedded")?;
        self.warnings(&study).into_iter().for_each(|warning| tally.warn(warning));

        let methods = if self.method.is_empty() { Preset::compared().collect() } else { self.method.clone() };
        let featured = methods.iter().position(|&method| method == Preset::Auto).unwrap_or(0);
        if let Some(path) = &self.out {
            study.fit(&methods[featured])?.save(path)?;
            tally.warn(format_args!("saved the {} adapter as {}", methods[featured], path_text(path)));
        }

        let (bar, mut page, mut results) = (progress::steps(methods.len()), Page::new(&study), Vec::new());
        for method in methods {
            bar.set_message(method.name());
            let evaluation = study.evaluate(&method)?;
            if let (Some(evaluation), Some(_)) = (&evaluation, &self.html) {
                page.add(method.name(), &method, evaluation)?;
            }
            results.push((method, evaluation));
            bar.inc(1);
        }
        bar.finish_and_clear();
        if let Some(path) = &self.html {
            let (method, evaluation) = &results[featured];
            page.save(path, evaluation.as_ref().map(|evaluation| (method.name(), evaluation)))?;
        }
        let report = print::Report { study: &study, results: &results, featured, skipped: tally.skipped };
        Ok(if self.common.json { report.json(out) } else { report.text(out) }?)
    }

    /// Finds what can be wrong before a model is loaded.
    fn plan(&self) -> vlm::Result<FewShot> {
        let place = |path: &PathBuf| {
            path.canonicalize().ok().or_else(|| Some(folder_of(path).canonicalize().ok()?.join(path.file_name()?)))
        };
        if self.out.as_ref().and_then(place).is_some_and(|out| Some(out) == self.html.as_ref().and_then(place)) {
            return Err(vlm::Error::Argument("--out and --html name one file; give each its own".into()));
        }
        self.out.iter().try_for_each(Classifier::check_destination)?;
        self.html.iter().try_for_each(Page::check_destination)?;
        let plan = FewShot::read(&self.train)?.with_prompts(&self.prompt)?.with_augmentation(self.augment);
        let plan = self.shots.into_iter().fold(plan, FewShot::with_shots);
        let plan = self.seeds.into_iter().fold(plan, FewShot::with_seeds);
        let plan = self.test.iter().try_fold(plan, FewShot::with_test)?;
        self.describe.iter().try_fold(plan, |plan, (class, text)| plan.describe(class, text))
    }

    fn warnings(&self, study: &Study) -> Vec<String> {
        let mut warnings = Vec::new();
        if let Some(shots) = self.shots {
            let short = study.classes().filter(|&(_, pictures)| pictures < shots);
            let short: Vec<_> = short.map(|(name, pictures)| format!("{name} ({pictures})")).collect();
            if !short.is_empty() {
                warnings.push(format!("fewer pictures than {shots} shots, so all are used: {}", short.join(", ")));
            }
        }
        if let copies @ [(copy, original), ..] = &study.copies()[..] {
            let (count, copy, original) = (copies.len(), path_text(copy), path_text(original));
            warnings.push(format!("scored pictures that are also training pictures distort the accuracy: {count}, such as {copy}, which is {original}"));
        }
        let unscored: Vec<_> = study.unscored().collect();
        if (1..study.classes().count()).contains(&unscored.len()) {
            warnings
                .push(format!("the accuracy leaves out the classes with no picture to score: {}", unscored.join(", ")));
        }
        if study.classes().any(|(name, _)| name.eq_ignore_ascii_case("train"))
            && study.classes().any(|(name, _)| ["test", "val"].contains(&name))
        {
            warnings.push(
                "the classes are named like a data set's splits; --train should name the folder that holds the classes"
                    .into(),
            );
        }
        if self.out.is_none() {
            warnings.push("no adapter is saved without --out FILE".into());
        }
        warnings
    }
}
