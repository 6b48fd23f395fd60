//! Measures approximate search on many vectors that are made by mixing and perturbing real ones.
//!
//! ```sh
//! cargo run --release -p vlm-index --example recall -- INDEX COUNT pictures.npy queries.npy...
//! ```
//!
//! The arrays are what `vlm embed` writes. INDEX is filled if it is empty.

use std::error::Error;
use std::fs::File;
use std::time::Instant;

use fastrand::Rng;
use rayon::prelude::*;
use vlm_index::{Entry, Id, Search, Store};
use vlm_kernels::{Epilogue, Format, Isa, PackedMatrix};

const TOP: usize = 10;
const BLOCK: usize = 10_000;

fn read_rows(path: &str) -> Result<Vec<Vec<f32>>, Box<dyn Error>> {
    let array = npyz::NpyFile::new(std::io::BufReader::new(File::open(path)?))?;
    let width = array.shape()[1] as usize;
    Ok(array.into_vec::<f32>()?.chunks(width).map(Vec::from).collect())
}

/// A real vector, mixed with up to half of another, plus noise of a tenth of its length.
fn made_up(number: usize, real: &[Vec<f32>]) -> Vec<f32> {
    let mut rng = Rng::with_seed(number as u64);
    let ([first, second], share) = ([(); 2].map(|()| &real[rng.usize(..real.len())]), rng.f32() / 2.0);
    let noise = 0.1 * (12.0 / first.len() as f32).sqrt();
    let mixed: Vec<f32> =
        first.iter().zip(second).map(|(a, b)| a + share * (b - a) + noise * (rng.f32() - 0.5)).collect();
    let length = mixed.iter().map(|value| value * value).sum::<f32>().sqrt();
    mixed.into_iter().map(|value| value / length).collect()
}

fn blocks(count: usize, real: &[Vec<f32>]) -> impl Iterator<Item = (usize, Vec<Vec<f32>>)> {
    let block = move |first| (first..count.min(first + BLOCK)).into_par_iter().map(|it| made_up(it, real)).collect();
    (0..count).step_by(BLOCK).map(move |first| (first, block(first)))
}

/// Each query's true best, found without the store.
fn brute_force(queries: &[Vec<f32>], count: usize, real: &[Vec<f32>]) -> Vec<Vec<Id>> {
    let packed = PackedMatrix::new(Isa::best(), Format::F32, &queries.concat(), queries[0].len());
    let mut best = vec![Vec::new(); queries.len()];
    for (first, block) in blocks(count, real) {
        let scores = vlm_kernels::linear(&block.concat(), &packed, Epilogue::default());
        best.par_iter_mut().enumerate().for_each(|(query, best)| {
            best.extend(scores[query..].iter().step_by(queries.len()).copied().zip(first..));
            best.select_nth_unstable_by(TOP, |a: &(f32, usize), b| b.0.total_cmp(&a.0));
            best.truncate(TOP);
        });
    }
    best.into_iter().map(|best| best.into_iter().map(|(_, number)| number.to_string().into()).collect()).collect()
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [index, count, pictures, query_files @ ..] = &arguments[..] else {
        return Err("give INDEX COUNT pictures.npy queries.npy...".into());
    };
    let (store, count, real) = (Store::create(index)?, count.parse()?, read_rows(pictures)?);
    let began = Instant::now();
    if store.count()? == 0 {
        store.write(|transaction| {
            blocks(count, &real).flat_map(|(first, block)| (first..).zip(block)).try_for_each(|(number, vector)| {
                let parts = vec![vector.into()];
                transaction.upsert(&Entry { id: number.to_string().into(), metadata: ().into(), parts })
            })
        })?;
        store.tidy();
        println!("{count} vectors stored and linked in {:.0?}", began.elapsed());
    }
    let began = Instant::now();
    store.warm_up()?;
    println!("opened in {:.0?}", began.elapsed());

    for file in query_files {
        let queries = read_rows(file)?;
        let (mut times, mut found) = (Vec::new(), 0);
        for (query, truth) in queries.iter().zip(brute_force(&queries, count, &real)) {
            let began = Instant::now();
            let hits = store.search(query, Search::top(TOP))?;
            times.push(began.elapsed());
            found += hits.iter().filter(|hit| truth.contains(&hit.item.id)).count();
        }
        times.sort();
        let (recall, percentile) =
            (found as f64 / (TOP * queries.len()) as f64, |part| times[times.len() * part / 100]);
        println!(
            "{file}: recall@{TOP} {recall:.3}, median {:.1?}, 95th percentile {:.1?}",
            percentile(50),
            percentile(95)
        );
    }
    Ok(())
}
