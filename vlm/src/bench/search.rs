use tempfile::TempDir;
use vlm_core::Rng;
use vlm_index::{Entry, Search, Store};

use super::{Call, Workload};
use crate::Result;
use crate::engine::Engine;

const WIDTH: usize = 768;

struct Searching {
    store: Store,
    query: Vec<f32>,
    _folder: TempDir,
}

pub(super) fn load(items: usize) -> Result<Box<dyn Workload>> {
    let folder = TempDir::new().map_err(vlm_data::Error::writing(&std::env::temp_dir()))?;
    let (store, mut rng) = (Store::create(folder.path())?, Rng::with_seed(0));
    let mut vector = || (0..WIDTH).map(|_| rng.f32() - 0.5).collect::<Vec<_>>();
    let entry = |item: usize| Entry { id: item.to_string().into(), metadata: ().into(), parts: vec![vector().into()] };
    store.write(|transaction| (0..items).map(entry).try_for_each(|entry| transaction.upsert(&entry)))?;
    Ok(Box::new(Searching { store, query: vector(), _folder: folder }))
}

impl Workload for Searching {
    fn prepare<'a>(&'a self, batch: usize, engine: &'a Engine) -> Result<(Call<'a>, usize)> {
        let search = |_| engine.workers.run(|| self.store.search(&self.query, Search::top(10))).map(drop);
        Ok((Box::new(move || Ok((0..batch).try_for_each(search)?)), batch))
    }
}
