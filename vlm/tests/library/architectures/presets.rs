//! Every preset builds at its published size, keeps the library's invariants, and learns.

use vlm::compose::burn::module::ModuleVisitor;
use vlm::compose::shapes::{COLOURS, END, SHAPES, SIDE, START, Scene};
use vlm::compose::*;

use crate::reference::values;

/// The side of the square that a region's pixels are sampled on, to be its feature.
const CELLS: usize = 8;

pub fn small(preset: Preset, width: usize, depth: usize, device: &Device) -> Task<AnyVlp> {
    let sizes = Sizes {
        width: Some(width),
        heads: Some(4),
        depth: Some(depth),
        dropout: Some(0.0),
        image_size: Some(SIDE),
        patch_size: Some(8),
        feature_width: Some(3 * CELLS * CELLS),
        classes: Some(1 + SHAPES.len()),
        background: Some(0),
        vocabulary: Some(shapes::WORDS.len()),
        mask_id: Some(shapes::MASK as usize),
        max_length: Some(shapes::MAX_LENGTH),
        queue: Some(32),
    };
    Registry::default().assemble(&preset.design(&sizes), &mut Init::new(device, 0)).unwrap()
}

/// The generated shapes, as `task` takes them. The regions are the shape's and one or two corners; the tag names the shape.
pub fn samples(task: &Task<AnyVlp>, count: usize, seed: u64) -> Vec<Sample> {
    let convert = |(number, sample): (usize, Sample)| {
        let (VisualSample::Pixels(pixels), &scene) = (sample.visual.clone(), sample.fields.get::<Scene>().unwrap())
        else {
            panic!()
        };
        let boxes = [scene.corners, [0.0, 0.0, 0.2, 0.2], [0.8, 0.8, 1.0, 1.0]][..2 + number % 2].to_vec();
        let level = |corners: &[f32; 4], at: usize| {
            let [x, y] = [(0, at % CELLS), (1, at / CELLS % CELLS)].map(|(axis, cell)| {
                ((corners[axis] + (corners[axis + 2] - corners[axis]) * (cell as f32 + 0.5) / CELLS as f32)
                    * SIDE as f32) as usize
            });
            pixels.values()[(at / (CELLS * CELLS) * SIDE + y) * SIDE + x]
        };
        let width = 3 * CELLS * CELLS;
        let features = boxes.iter().flat_map(|corners| (0..width).map(|at| level(corners, at))).collect();
        let class = |region| if region == 0 { 1 + scene.shape - SHAPES.start } else { 0 };
        let scores = (0..boxes.len()).map(|region| (0..5).map(|it| f32::from(it == class(region))).collect());
        let mut sample =
            sample.with(ClassScores(scores.collect())).with_tags(TokenIds::between(START, [scene.shape], END));
        sample.visual = match task.model().profile().vision.takes {
            VisualKind::Regions => Regions { width, features, boxes }.into(),
            VisualKind::Boxed => VisualSample::Boxed(pixels, boxes),
            _ => sample.visual,
        };
        sample
    };
    shapes::samples(count, seed).into_iter().enumerate().map(convert).collect()
}

/// No weight is filled.
fn millions(module: &impl Module) -> f64 {
    struct Counter(usize);

    impl ModuleVisitor for Counter {
        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
            self.0 += param.lazy_shape().num_elements();
        }
    }

    let mut counter = Counter(0);
    module.visit(&mut counter);
    counter.0 as f64 / 1e6
}

#[test]
fn published_sizes_have_the_published_numbers_of_parameters() {
    use Preset::*;

    // From the papers; for VisualBERT, LXMERT and FLAVA, as transformers counts them.
    let known = [
        (VisualBert, 111.0),
        (Uniter, 111.0),
        (Oscar, 111.0),
        (Vilt, 111.0),
        (Lxmert, 208.0),
        (Albef, 209.5),
        (Blip, 224.0),
        (Flava, 240.0),
        (Vlmo, 175.0),
    ];
    for preset in Preset::ALL {
        let task = Registry::default().assemble(&preset.design(&Sizes::default()), &mut Init::new(&host(), 0)).unwrap();
        let count = millions(task.model());
        assert!(
            known.iter().all(|it| it.0 != preset || (count / it.1 - 1.0).abs() < 0.015),
            "{preset:?} has {count} million"
        );
    }
}

#[test]
fn every_preset_passes_every_check() {
    for preset in Preset::ALL {
        let task = small(preset, 16, 2, &host());
        vlm::check::all(&task, &samples(&task, 4, 1)).unwrap_or_else(|error| panic!("{preset:?}: {error}"));
    }
}

/// The shares of unseen pictures whose colour and shape it gives: for two masks, or as the end of a caption.
fn named_rightly(task: &Task<AnyVlp>, samples: &[Sample]) -> [f32; 2] {
    let truth: Vec<_> =
        samples.iter().map(|it| it.fields.get::<Scene>().map(|it| [it.colour, it.shape]).unwrap()).collect();
    let asked = |text: TokenIds| {
        let texts = TokenIds::stack(std::iter::repeat_n(&text, samples.len())).unwrap();
        Sample::stack(samples, &host()).unwrap().with_text(texts).unwrap()
    };
    let named: Vec<Vec<u32>> = match task.objective::<MaskedLanguageConfig>() {
        Some(head) => {
            let batch = asked(TokenIds::between(START, [13, COLOURS.start, SHAPES.start], END));
            let best = [2, 3].map(|place| {
                let hidden = Selection::from_fn(batch.text().dims(), |_, at| at == place);
                values(head.logits(&Pass::new(task.model(), &batch), &hidden).unwrap().unwrap().argmax(1).float())
            });
            best[0].iter().zip(&best[1]).map(|(&colour, &shape)| vec![colour as u32, shape as u32]).collect()
        }
        None => {
            let (batch, head) = (asked(TokenIds::between(START, [], END)), task.objective::<CaptioningConfig>());
            let head = head.or(task.objective::<PrefixLanguageConfig>()).unwrap();
            head.complete(&Pass::new(task.model(), &batch), BeamSearch::new(END, shapes::MAX_LENGTH)).unwrap()
        }
    };
    [0, 1].map(|kind| {
        named.iter().zip(&truth).filter(|(named, truth)| named.contains(&truth[kind])).count() as f32
            / truth.len() as f32
    })
}

#[test]
#[ignore = "takes minutes"]
fn slow_every_preset_learns_the_shapes() {
    let failed = Preset::ALL.into_iter().filter(|&preset| {
        let (task, began) = (small(preset, 48, 2, &host()), std::time::Instant::now());
        let (seen, unseen) = (samples(&task, 8000, 1), samples(&task, 400, 2));
        // UNITER trains on one loss at a time, and VLMo's layers start at a tenth of their strength.
        let steps = if matches!(preset, Preset::Uniter | Preset::Vlmo) { 1600 } else { 800 };
        let mut trainer = Trainer::new(task, TrainConfig::new(steps).with_learning_rate(1.5e-3)).unwrap();
        let [colours, shapes] = named_rightly(&trainer.fit(shuffled(&seen, 32, 0, &host())).unwrap(), &unseen);
        println!("{preset:?}: colours {colours}, shapes {shapes}, in {:.0?}", began.elapsed());
        // Chance is a sixth and a quarter.
        colours < 0.9 || shapes < 0.5
    });
    assert_eq!(failed.collect::<Vec<_>>(), []);
}
