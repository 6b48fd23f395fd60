use vlm::adapters::*;
use vlm::compose::Device;

use super::{clusters, examples, logits, matrix, mean, recalls};
use crate::common::assert_mentions;
use crate::reference::{assert_close, values};

#[test]
fn every_method_fits_seven_unequal_classes_and_gives_the_same_adapter_again() {
    let (prompts, unseen) = (clusters(&[2; 7], 768, 0), clusters(&[10; 7], 768, 1));
    let examples = examples(&prompts, &clusters(&[1, 9, 2, 5, 3, 1, 4], 768, 2), 100.0);
    for method in Preset::ALL {
        let adapter = method.fit(&examples).unwrap();
        assert!(mean(&recalls(&adapter, &unseen)) > 95.0, "{method}");
        assert_eq!(
            values(adapter.logits(matrix(&unseen[0])).unwrap()),
            logits(method, &examples, &unseen[0]),
            "{method}"
        );
        assert_mentions(adapter.logits(matrix(&[vec![1.0; 512]])), &["width 768, not 512"]);
    }
}

#[test]
fn trained_methods_overcome_wrong_prompts_without_favouring_the_larger_class() {
    let mut prompts = clusters(&[1; 4], 128, 0).split_off(2);
    prompts.reverse();
    let (examples, unseen) = (examples(&prompts, &clusters(&[25, 5], 128, 1), 100.0), clusters(&[40; 2], 128, 2));
    for method in Preset::ALL.iter().filter(|method| ![Preset::ZeroShot, Preset::Tip].contains(method)) {
        let recalls = recalls(&method.fit(&examples).unwrap(), &unseen);
        assert!(recalls.iter().all(|&recall| recall >= 85.0), "{method}: {recalls:?}");
    }
}

#[test]
fn a_whole_residual_is_zero_shot_exactly_and_so_is_gda_with_one_shot() {
    // Of length 4, so that no rounding comes of how often a method scales them to length 1.
    let prompt = |class: usize| vec![(0..16).map(|at| if at >> class & 1 == 0 { 1.0 } else { -1.0 }).collect()];
    let (examples, unseen) =
        (examples(&(0..3).map(prompt).collect(), &clusters(&[1; 3], 16, 1), 100.0), clusters(&[5], 16, 2).remove(0));
    let zero_shot = logits(&ZeroShot, &examples, &unseen);
    assert_eq!(logits(&GraphAdapterConfig::new().with_residual_weight(1.0), &examples, &unseen), zero_shot);
    assert_eq!(logits(&GdaConfig::new(), &examples, &unseen), zero_shot);
}

#[test]
fn untrained_methods_have_the_values_worked_by_hand() {
    // The long prompt counts no more than the short one, so the first ensemble points at 45°.
    let prompts = vec![vec![vec![9.0, 0.0], vec![0.0, 1.0]], vec![vec![0.0, -2.0]]];
    let pictures = vec![vec![vec![3.0, 4.0], vec![3.0, -4.0]], vec![vec![0.0, 1.0], vec![0.0, 7.0]]];
    let (examples, query) = (examples(&prompts, &pictures, 10.0), [vec![0.0, 5.0]]);
    let zero_shot = [50f32.sqrt(), -10.0];
    assert_close("zero-shot", &logits(&ZeroShot, &examples, &query), &zero_shot);

    let tip = TipAdapterConfig::new().with_vote_weight(2.0).with_sharpness(3.0);
    let votes = [2.0 * ((-3.0 * 0.2f32).exp() + (-3.0 * 1.8f32).exp()), 4.0];
    assert_close("tip", &logits(&tip, &examples, &query), &[zero_shot[0] + votes[0], zero_shot[1] + votes[1]]);

    // The means are (0.6, 0) and (0, 1), and the scatter is 1.28 along the second axis alone.
    let precisions = [2.0 / (1.28 / 3.0), 2.0 / (1.28 + 1.28 / 3.0)];
    let expected = [zero_shot[0] - 0.5 * 0.36 * precisions[0], zero_shot[1] + 0.5 * precisions[1]];
    assert_close("gda", &logits(&GdaConfig::new().with_weight(1.0), &examples, &query), &expected);
}

#[test]
fn unusable_examples_are_refused() {
    let (good, new) = (clusters(&[1; 2], 3, 0), |prompts: &[_], pictures: &[_]| {
        Examples::new::<Vec<f32>>(prompts, pictures, 100.0, &Device::flex())
    });
    assert_mentions(new(&good[..1], &good[..1]), &["at least two"]);
    assert_mentions(new(&good, &clusters(&[1, 0], 3, 0)), &["class 1 has no picture"]);
    assert_mentions(new(&good, &clusters(&[1; 2], 4, 0)), &["picture 0 of class 0", "3 finite numbers"]);
    for value in [0.0, f32::NAN] {
        assert_mentions(new(&[good[0].clone(), vec![vec![value; 3]]], &good), &["prompt 0 of class 1"]);
    }
}
