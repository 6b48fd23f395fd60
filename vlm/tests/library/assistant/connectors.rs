use std::num::NonZeroUsize;

use vlm::adapters::{DenseConnectorConfig, Integration, ProjectorConfig, QFormerConfig};
use vlm::compose::*;
use vlm::image::RgbImage;
use vlm::models::Multimodal;

use crate::common::*;
use crate::reference::{Reference, assert_close, values};

fn count(count: usize) -> NonZeroUsize {
    NonZeroUsize::new(count).unwrap()
}

fn dense(integration: Integration, inputs: usize, outputs: usize) -> vlm::adapters::DenseConnector {
    let projector = ProjectorConfig::new(inputs, outputs).with_depth(2);
    DenseConnectorConfig::new(integration, projector).init(&mut Init::new(&host(), 0)).unwrap()
}

#[test]
fn the_dense_connectors_forms_match_pytorch_over_transformers_states() {
    let (encoder, _) = PatchEncoder::pretrained(fixture("clip-deep"), &host()).unwrap();
    let reference = Reference::read(&fixture("connectors.safetensors"));
    let pictures = Visual::Pixels(reference.tensor("pixels", &host()));
    for (name, integration) in [
        ("sti", Integration::SparseTokens { states: vec![0, 4], stride: count(3) }),
        ("sci", Integration::SparseChannels { states: vec![0, 4] }),
        ("dci", Integration::DenseChannels { groups: count(2) }),
    ] {
        let (connector, expected) = (dense(integration, 6, 5), reference.tensor::<3>(name, &host()));
        let seen = connector.look(&encoder, &pictures).unwrap();
        assert_eq!((seen.dims(), connector.seen_length(1, 16)), (expected.dims(), expected.dims()[1]), "{name}");
        assert_close(name, &values(seen.clone()), &values(expected.clone()));
        assert_eq!(connector.connect(seen, None).unwrap().dims(), [2, expected.dims()[1], 5]);
    }
    let look = |integration, inputs| dense(integration, inputs, 5).look(&encoder, &pictures);
    assert_mentions(look(Integration::SparseChannels { states: vec![7] }, 6), &["`states` is 7", "0 to 6"]);
    assert_mentions(look(Integration::DenseChannels { groups: count(8) }, 6), &["`groups` is 8"]);
    assert_mentions(look(Integration::SparseChannels { states: vec![] }, 9), &["width 9"]);
}

#[test]
fn a_connector_of_ones_own_answers_in_a_pretrained_model() {
    let (model, processor) = Multimodal::pretrained(fixture("llava"), &host()).unwrap();
    let connector = AnyConnector::new(dense(Integration::SparseTokens { states: vec![0], stride: count(5) }, 24, 18));
    let assistant = exact().assistant(Multimodal { connector, ..model }, processor).unwrap();
    let answer = super::chat(&assistant, 3).show(picture("9x7.png")).unwrap().ask("a cat?").unwrap();
    assert_eq!((answer.visual_tokens, answer.ids.len()), (16 + 3, 3));
}

#[test]
fn a_q_former_reads_each_pictures_own_question_and_not_its_padding() {
    let init = &mut Init::new(&host(), 0);
    let config = QFormerConfig::new(6, 5).with_block(BlockConfig::new(8, 2, 9)).with_depth(3).with_queries(4);
    let (q_former, seen) =
        (config.with_vocabulary(9).with_max_length(5).init(init).unwrap(), init.random([2, 7, 6], 1.0).val());
    let connect = |seen: Tensor<3>, rows: &[&[u32]]| q_former.connect(seen, Text::new(rows).ok().as_ref());
    let alone = |row, question| values(connect(seen.clone().narrow(0, row, 1), &[question]).unwrap());
    let together = values(connect(seen.clone(), &[&[1, 2, 3, 4], &[5]]).unwrap());
    assert_close("the queries", &together, &[alone(0, &[1, 2, 3, 4]), alone(1, &[5])].concat());
    assert!(distance(&alone(1, &[5]), &alone(1, &[6])) > 1e-3);
    assert_eq!(connect(seen.clone(), &[]).unwrap().dims(), [2, 4, 5]);
    assert_mentions(connect(seen.clone(), &[&[1; 6]]), &["length` is 6"]);
    assert_mentions(connect(seen, &[&[9]]), &["token id 9"]);
}

#[test]
fn internvl_picks_transformers_grid_for_each_shape() {
    let (_, processor) = Multimodal::pretrained(fixture("internvl"), &host()).unwrap();
    for [width, height, cols, rows] in vlm::data::files::read_json::<Vec<[usize; 4]>>(&fixture("grids.json")).unwrap() {
        let tiles = processor.prepare(&RgbImage::new(width as u32, height as u32).into(), true).unwrap();
        let expected = if rows * cols == 1 { ([0, 0], 1) } else { ([rows, cols], rows * cols + 1) };
        assert_eq!((tiles.grid, tiles.pixels.len()), expected, "{width}×{height}");
    }
}
