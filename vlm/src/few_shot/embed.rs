use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use vlm_core::Rng;

use super::plan::empty_class;
use super::study::{Class, Picture};
use super::{FewShot, Study, draw};
use crate::{Embedder, Error, Result};

impl FewShot {
    /// Embeds the prompts, and each picture that some seed needs, once.
    ///
    /// `report` hears of each picture as it is done, and of why one is skipped.
    ///
    /// # Errors
    ///
    /// If a tower is not loaded, a setting is out of range, or a class or the test set has no readable picture.
    pub fn embed(mut self, model: &Embedder, mut report: impl FnMut(vlm_data::Result<()>)) -> Result<Study> {
        let scale = model.require_both()?;
        let (shots, seeds) =
            (self.shots.unwrap_or(usize::MAX), self.seeds.unwrap_or(if self.shots.is_some() { 3 } else { 1 }));
        vlm_core::Error::check_range("shots", shots, 1..=usize::MAX)?;
        vlm_core::Error::check_range("seeds", seeds, 1..=1024)?;
        vlm_core::Error::check_range("views", self.extra_views, 0..=1024)?;
        self.skipped.drain(..).map(Err).for_each(&mut report);

        let counts = self.classes.iter().map(|class| class.train.len());
        let mut orders: Vec<_> = (0..seeds).map(|seed| draw::orders(counts.clone(), seed).into_iter()).collect();
        let mut reader = Reader { model, report, seeds: Rng::with_seed(0) };
        let mut classes = Vec::new();
        for class in &self.classes {
            let orders = orders.iter_mut().flat_map(Iterator::next).collect();
            // Cross-validation scores every picture, drawn or not.
            let needed = if self.test.is_some() { shots } else { usize::MAX };
            let (train, orders) = reader.drawn(&class.train, orders, needed, self.extra_views)?;
            if train.is_empty() {
                return Err(empty_class(&class.folder));
            }
            let name = class.folder.name.clone();
            let subjects =
                if class.descriptions.is_empty() { std::slice::from_ref(&name) } else { &class.descriptions };
            let texts = subjects.iter().flat_map(|it| self.prompts.iter().map(move |prompt| prompt.replace("{}", it)));
            let prompts = model.embed_texts(texts).map(|vector| Ok(vector?.to_raw())).collect::<Result<_>>()?;
            let test = reader.pictures(class.test.iter(), 0)?.into_iter().flatten().collect();
            classes.push(Class { name, prompts, train, orders, test });
        }
        if let Some(test) = self.test.as_ref().filter(|_| classes.iter().all(|class| class.test.is_empty())) {
            return Err(vlm_data::Error::content(test, "has no readable picture in its folders; add some").into());
        }
        Ok(Study { model: model.clone(), classes, scale, shots })
    }
}

struct Reader<'a, R> {
    model: &'a Embedder,
    report: R,
    seeds: Rng,
}

impl<R: FnMut(vlm_data::Result<()>)> Reader<'_, R> {
    /// The first `needed` readable pictures of each order, and the orders again as places among those.
    fn drawn(
        &mut self,
        paths: &[PathBuf],
        mut orders: Vec<Vec<usize>>,
        needed: usize,
        extra_views: usize,
    ) -> Result<(Vec<Picture>, Vec<Vec<usize>>)> {
        let mut done = BTreeMap::new();
        loop {
            let wanted = orders.iter().flat_map(|order| order.iter().take(needed).copied());
            let missing: BTreeSet<usize> = wanted.filter(|file| !done.contains_key(file)).collect();
            if missing.is_empty() {
                break;
            }
            for (&file, picture) in
                missing.iter().zip(self.pictures(missing.iter().map(|&file| &paths[file]), extra_views)?)
            {
                match picture {
                    Some(picture) => drop(done.insert(file, picture)),
                    None => orders.iter_mut().for_each(|order| order.retain(|&other| other != file)),
                }
            }
        }
        let (files, pictures): (Vec<usize>, Vec<Picture>) = done.into_iter().unzip();
        let places = |order: Vec<usize>| order.iter().take(needed).flat_map(|file| files.binary_search(file)).collect();
        Ok((pictures, orders.into_iter().map(places).collect()))
    }

    /// `None` stands for a picture that cannot be read.
    fn pictures<'a>(
        &mut self,
        paths: impl Iterator<Item = &'a PathBuf> + Clone,
        extra_views: usize,
    ) -> Result<Vec<Option<Picture>>> {
        let views = paths.clone().flat_map(|path| (0..=extra_views).map(move |view| (path, view)));
        let views = views.map(|(path, view)| ((), Ok((path.into(), (view > 0).then(|| self.seeds.fork())))));
        let mut vectors = self.model.embed_views(views).map(|((), vector)| Ok(vector?.to_raw()));
        let picture = |path: &PathBuf| {
            let views: Vec<_> = vectors.by_ref().take(1 + extra_views).collect();
            let (outcome, picture) = match views.into_iter().collect() {
                Ok(views) => (Ok(()), Some(Picture { path: path.clone(), views })),
                Err(Error::Data(unreadable)) => (Err(unreadable), None),
                Err(error) => return Err(error),
            };
            (self.report)(outcome);
            Ok(picture)
        };
        paths.map(picture).collect()
    }
}
