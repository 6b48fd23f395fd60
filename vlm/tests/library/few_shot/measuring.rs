use std::fs;
use std::sync::Mutex;

use tempfile::TempDir;
use vlm::adapters::{Adapter, Examples, Method, Preset};
use vlm::compose::Tensor;
use vlm::few_shot::{FewShot, Page};

use super::{draw, study};
use crate::reference::values;

/// Always answers the first class, and keeps each set of examples.
#[derive(Default)]
struct Spy(Mutex<Vec<Examples>>);

impl Method for Spy {
    fn fit(&self, examples: &Examples) -> vlm::core::Result<Adapter> {
        self.0.lock().unwrap().push(examples.clone());
        let device = examples.pictures().device();
        let bias = -Tensor::arange(0..examples.dims()[0] as i64, &device).float();
        Ok(Adapter::linear(Tensor::zeros(examples.dims(), &device), Some(bias)))
    }
}

#[test]
fn shuffling_the_test_labels_leaves_the_adapter_as_it_is() {
    let folder = TempDir::new().unwrap();
    let train = draw(&folder.path().join("train"), &[("a", 4), ("b", 3)], 0);
    let [(right, first), (wrong, second)] = [["a", "b"], ["b", "a"]].map(|names| {
        let test = draw(&folder.path().join(names[0]), &names.map(|name| (name, 3)), 1);
        let study = study(FewShot::read(&train).unwrap().with_test(test).unwrap().with_shots(2).with_augmentation(1));
        let accuracy = study.evaluate(&Preset::Auto).unwrap().unwrap().accuracy;
        study.fit(&Preset::Auto).unwrap().save(folder.path().join("adapter")).unwrap();
        (accuracy, fs::read(folder.path().join("adapter")).unwrap())
    });
    assert_eq!([right, wrong], [100.0, 0.0]);
    assert_eq!(first, second);
}

#[test]
fn cross_validation_holds_out_each_picture_once_with_its_views_but_never_a_lone_one() {
    let (folder, spy) = (TempDir::new().unwrap(), Spy::default());
    let study =
        study(FewShot::read(draw(folder.path(), &[("a", 7), ("b", 3), ("c", 1)], 0)).unwrap().with_augmentation(2));
    let evaluation = study.evaluate(&spy).unwrap().unwrap();

    let mut uses = std::collections::BTreeMap::<_, usize>::new();
    for examples in spy.0.into_inner().unwrap() {
        for views in values(examples.pictures().sum_dim(1).reshape([3, -1]).transpose()).chunks(3) {
            assert_ne!(views[0], views[1]);
            *uses.entry(format!("{views:?}")).or_default() += 1;
        }
    }
    assert_eq!([4, 5].map(|folds| uses.values().filter(|&&count| count == folds).count()), [10, 1]);

    assert_eq!((evaluation.accuracy, evaluation.confusion), (70.0, vec![vec![7, 0, 0], vec![3, 0, 0], vec![0; 3]]));
    assert_eq!((evaluation.mean_recall, study.unscored().collect()), (50.0, vec!["c"]));
    let scores: Vec<_> = evaluation.classes.iter().map(|it| (it.pictures, it.precision, it.recall)).collect();
    assert_eq!(scores, [(7, Some(70.0), Some(100.0)), (3, None, Some(0.0)), (0, None, None)]);
    let missed: Vec<_> = evaluation.missed.iter().map(|it| (it.path.clone(), &*it.label, &*it.predicted)).collect();
    assert_eq!(missed, [0, 1, 2].map(|index| (folder.path().join(format!("b/{index}.png")), "b", "a")));
}

#[test]
fn a_picture_in_both_sets_is_found() {
    let folder = TempDir::new().unwrap();
    let [train, test] =
        [("train", 0), ("test", 1)].map(|(name, seed)| draw(&folder.path().join(name), &[("a", 2), ("b", 2)], seed));
    fs::copy(train.join("b/1.png"), test.join("b/copy.png")).unwrap();
    let study = study(FewShot::read(&train).unwrap().with_test(&test).unwrap());
    assert_eq!(study.copies(), [(&*test.join("b/copy.png"), &*train.join("b/1.png"))]);
}

#[test]
fn the_page_has_its_three_figures_and_names_stay_text() {
    let folder = TempDir::new().unwrap();
    let study = study(FewShot::read(draw(&folder.path().join("train"), &[("&", 6), ("<script>", 2)], 0)).unwrap());
    let (mut page, spy, path) = (Page::new(&study), Spy::default(), folder.path().join("page.html"));
    let evaluation = study.evaluate(&spy).unwrap().unwrap();
    page.add("first", &spy, &evaluation).unwrap();
    page.save(&path, Some(("first", &evaluation))).unwrap();
    let html = fs::read_to_string(path).unwrap();
    assert!(html.contains("<th>Shots</th><th>1</th><th>2</th><th>4</th></tr>") && html.contains("<td>75.0</td>"));
    assert!(html.contains("<th>&lt;script&gt;</th><td style") && html.contains("&amp; and &lt;script&gt;: "));
    assert!(!html.contains("<script") && !html.contains("http") && !html.contains("NaN"));
}
