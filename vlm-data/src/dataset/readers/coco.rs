//! COCO's instances.

use std::collections::HashMap;
use std::path::Path;

use serde::Deserialize;

use super::{Id, key};
use crate::files::read_json;
use crate::{Error, Result};

/// What has been marked in one picture.
#[derive(Default)]
pub(super) struct Objects {
    /// `[left, top, right, bottom]`, as fractions.
    pub boxes: Vec<[f32; 4]>,
    /// Their classes' names, each once.
    pub tags: Vec<String>,
}

#[derive(Deserialize)]
#[serde(expecting = "COCO's object with `images`, `annotations` and `categories`")]
struct File {
    images: Vec<Picture>,
    annotations: Vec<Instance>,
    categories: Vec<Category>,
}

#[derive(Deserialize)]
struct Picture {
    id: Id,
    file_name: String,
    width: f32,
    height: f32,
}

#[derive(Deserialize)]
struct Instance {
    image_id: Id,
    category_id: Id,
    /// Left, top, width and height, in pixels.
    bbox: [f32; 4],
    /// 1 if the box is around many objects.
    #[serde(default)]
    iscrowd: u8,
}

#[derive(Deserialize)]
struct Category {
    id: Id,
    name: String,
}

/// By each picture's key.
pub(super) fn objects(path: &Path) -> Result<HashMap<String, Objects>> {
    let File { images, annotations, categories } = read_json(path)?;
    let names: HashMap<_, _> = categories.into_iter().map(|it| (it.id, it.name)).collect();
    let mut pictures: HashMap<_, _> = images.iter().map(|it| (&it.id, (it, Objects::default()))).collect();
    for Instance { image_id, category_id, bbox: [left, top, width, height], iscrowd } in &annotations {
        let Some(((picture, objects), name)) = pictures.get_mut(image_id).zip(names.get(category_id)) else {
            let problem = format!(
                "has a box of picture {image_id} and category {category_id}, and does not list both; get a fresh copy"
            );
            return Err(Error::content(path, problem));
        };
        let [left, right] = [*left, left + width].map(|x| (x / picture.width).clamp(0.0, 1.0));
        let [top, bottom] = [*top, top + height].map(|y| (y / picture.height).clamp(0.0, 1.0));
        // A few of COCO's own have no area.
        if right > left && bottom > top {
            objects.boxes.extend((*iscrowd == 0).then_some([left, top, right, bottom]));
            objects.tags.extend((!objects.tags.contains(name)).then(|| name.clone()));
        }
    }
    Ok(pictures.into_values().map(|(picture, objects)| (key(&picture.file_name).into(), objects)).collect())
}
