use super::*;
use crate::inner_products;

#[test]
fn inner_products_match_f64() {
    let rng = &mut Rng::with_seed(0);
    for (isa, width) in Isa::available().into_iter().flat_map(|isa| [1, 15, 64, 77, 768].map(|width| (isa, width))) {
        let (rows, query) = (random(rng, 5 * width), random(rng, width));
        let expected: Vec<f64> = rows.chunks(width).map(|row| dot(Format::F32, row, &query)).collect();
        assert_close(&inner_products(isa, &rows, &query), &expected, 1e-5, (isa, width));
    }
}
