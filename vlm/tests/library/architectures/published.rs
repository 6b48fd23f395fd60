//! The one fused family whose published weights the tests can download.

use crate::common::*;

#[test]
#[ignore = "downloads Salesforce/blip-vqa-base"]
fn published_blip_answers_as_transformers_does() {
    #[derive(serde::Deserialize)]
    struct Asked {
        photo: String,
        question: String,
        answer: String,
    }

    let model = exact().load_predictor("Salesforce/blip-vqa-base").unwrap();
    let asked: Vec<Asked> = vlm::data::files::read_json(&fixture("published-blip.json")).unwrap();
    assert_eq!(asked.len(), 5);
    for Asked { photo, question, answer } in asked {
        assert_eq!(model.ask(in_crate("../examples/retrieval/photos").join(photo), &question).unwrap(), answer);
    }
}
