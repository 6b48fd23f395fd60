use super::*;
use crate::{Attention, KeyValueCache, Source};

fn by_definition(case: &Attention, format: Format, queries: usize, keys: usize) -> Vec<f64> {
    let (depth, width) = (case.head_width, case.key_heads * case.head_width);
    let Source::Plain(all_keys, all_values) = case.source else { unreachable!() };
    let mut out = Vec::new();
    for (index, query) in case.query.chunks(depth).enumerate() {
        let (row, head) = (index / case.heads, index % case.heads / (case.heads / case.key_heads));
        let reach = case.reach.map_or(keys, |reach| reach[row].min(keys));
        let seen =
            (0..reach).map(|key| row / queries * keys + key).filter(|&key| case.keep.is_none_or(|keep| keep[key]));
        let weighted: Vec<(f64, usize)> = seen
            .map(|key| key * width + head * depth)
            .map(|at| ((dot(format, query, &all_keys[at..]) / (depth as f64).sqrt()).exp(), at))
            .collect();
        let total: f64 = weighted.iter().map(|(weight, _)| weight).sum();
        let mixed = |column| {
            weighted.iter().map(|&(weight, at)| weight / total * rounded(format, all_values[at + column])).sum::<f64>()
        };
        out.extend((0..depth).map(mixed));
    }
    out
}

#[test]
fn attention_matches_f64_under_every_mask() {
    for (isa, format) in engines() {
        let rng = &mut Rng::with_seed(5);
        for round in 0..40 {
            let (batch, key_heads, head_width) = (rng.usize(1..3), rng.usize(1..4), rng.usize(1..75));
            let heads = key_heads * rng.usize(1..3);
            let (queries, keys) = (rng.usize(1..if round % 8 == 0 { 200 } else { 31 }), rng.usize(1..80));
            let [query, key, value] = [queries * heads, keys * key_heads, keys * key_heads]
                .map(|length| random(rng, batch * length * head_width));
            // Some rounds have scores whose plain exponentials would overflow.
            let (sharpness, f32_tolerance) = if round % 5 == 0 { (150.0, 1e-4) } else { (3.0, 3e-6) };
            let query: Vec<f32> = query.iter().map(|value| value * sharpness).collect();
            let keep: Vec<bool> = (0..batch * keys).map(|_| rng.bool()).collect();
            let reach: Vec<usize> = (0..batch * queries).map(|query| rng.usize(0..=query % queries * 3)).collect();
            let (keep, reach) = (rng.bool().then_some(&keep[..]), rng.bool().then_some(&reach[..]));
            let case = Attention {
                query: &query,
                source: Source::Plain(&key, &value),
                batch,
                heads,
                key_heads,
                head_width,
                keep,
                reach,
            };
            // In bf16 the weights are rounded too, each by up to 2⁻⁸ of itself.
            let tolerance = if format == Format::F32 { f32_tolerance } else { 4e-3 };
            assert_close(
                &case.run(isa, format),
                &by_definition(&case, format, queries, keys),
                tolerance,
                (isa, format, round),
            );

            // In two parts, over some that are then forgotten.
            let (mut cache, width) =
                (KeyValueCache::new(isa, format, [batch, key_heads, head_width], keys + 70), key_heads * head_width);
            let (stale, split) = (random(rng, batch * (keys + 70) * width), rng.usize(..keys));
            cache.write(0, &stale, &stale);
            for part in [0..split, split..keys].into_iter().filter(|part| !part.is_empty()) {
                let of = |all: &[f32]| -> Vec<f32> {
                    all.chunks(keys * width)
                        .flat_map(|row| &row[part.start * width..part.end * width])
                        .copied()
                        .collect()
                };
                cache.write(part.start, &of(&key), &of(&value));
            }
            assert!(
                *Attention { source: Source::Cached(&cache), ..case }.run(isa, format) == *case.run(isa, format),
                "{isa:?} {format:?}"
            );
        }
    }
}

#[test]
fn a_sequence_depends_neither_on_its_padding_nor_on_the_threads() {
    let (real, padded, width) = (130, 171, 48);
    let x = random(&mut Rng::with_seed(6), 2 * padded * width);
    let keep: Vec<bool> = (0..2 * padded).map(|at| at < real || at >= padded).collect();
    let both = Attention {
        query: &x,
        source: Source::Plain(&x, &x),
        batch: 2,
        heads: 2,
        key_heads: 2,
        head_width: 24,
        keep: Some(&keep),
        reach: None,
    };
    let first = &x[..real * width];
    let alone = Attention { query: first, source: Source::Plain(first, first), batch: 1, keep: None, ..both };
    for (isa, format) in engines() {
        let (alone, both) = (with_threads(7, || alone.run(isa, format)), with_threads(1, || both.run(isa, format)));
        assert!(*alone == both[..real * width], "{isa:?} {format:?}");
    }
}
