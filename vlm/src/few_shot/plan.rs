use std::path::{Path, PathBuf};

use vlm_data::picture::find_images;
use vlm_data::{ClassFolder, class_folders};

use crate::classifier::check_prompt;
use crate::{DEFAULT_PROMPT, Error, Result};

/// Labelled pictures, not yet embedded, and how to learn from them.
#[derive(Debug)]
#[must_use]
pub struct FewShot {
    pub(super) classes: Vec<Class>,
    pub(super) test: Option<PathBuf>,
    pub(super) prompts: Vec<String>,
    pub(super) shots: Option<usize>,
    pub(super) seeds: Option<u32>,
    pub(super) extra_views: usize,
    /// What the search for pictures could not use.
    pub(super) skipped: Vec<vlm_data::Error>,
}

#[derive(Debug)]
pub(super) struct Class {
    pub folder: ClassFolder,
    pub descriptions: Vec<String>,
    pub train: Vec<PathBuf>,
    pub test: Vec<PathBuf>,
}

impl FewShot {
    /// Lists the pictures in the folders of `train`. A folder's name, with underscores as spaces, is its class's.
    ///
    /// # Errors
    ///
    /// If there are not two folders, one has no picture, or two have the same name.
    pub fn read(train: impl AsRef<Path>) -> Result<Self> {
        let (mut classes, mut skipped) = (Vec::new(), Vec::new());
        for folder in class_folders(train.as_ref(), |loose| skipped.push(loose))? {
            let train = pictures_in(&folder, &mut skipped);
            if train.is_empty() {
                return Err(empty_class(&folder));
            }
            classes.push(Class { folder, descriptions: Vec::new(), train, test: Vec::new() });
        }
        if classes.len() < 2 {
            let problem = "has one class, and a classifier needs two; add a folder of pictures of anything else";
            return Err(vlm_data::Error::content(train.as_ref(), problem).into());
        }
        let prompts = vec![DEFAULT_PROMPT.into()];
        Ok(Self { classes, test: None, prompts, shots: None, seeds: None, extra_views: 0, skipped })
    }

    /// Measures on the folders of `test`, which may lack some classes, in place of cross-validation.
    ///
    /// # Errors
    ///
    /// If it has pictures of a class that training lacks.
    pub fn with_test(mut self, test: impl AsRef<Path>) -> Result<Self> {
        self.classes.iter_mut().for_each(|class| class.test.clear());
        for folder in class_folders(test.as_ref(), |loose| self.skipped.push(loose))? {
            let pictures = pictures_in(&folder, &mut self.skipped);
            if let Some(class) = self.class(&folder.name) {
                class.test = pictures;
            } else if !pictures.is_empty() {
                let problem = "is a class that training lacks; add it there, or rename or remove it here";
                return Err(vlm_data::Error::content(&folder.path, problem).into());
            }
        }
        Ok(Self { test: Some(test.as_ref().into()), ..self })
    }

    /// The texts that describe a class, with `{}` for its name. Several make an ensemble.
    ///
    /// # Errors
    ///
    /// If there is none, or one has no `{}`.
    pub fn with_prompts(self, prompts: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let prompts: Vec<String> = prompts.into_iter().map(|prompt| prompt.as_ref().into()).collect();
        if prompts.is_empty() {
            return Err(Error::Argument("give at least one prompt".into()));
        }
        prompts.iter().try_for_each(|prompt| check_prompt(prompt))?;
        Ok(Self { prompts, ..self })
    }

    /// Puts `description` in the prompts in place of a name that says nothing, such as `NG_03`. A class may get several.
    ///
    /// # Errors
    ///
    /// If there is no such class, or the description is blank.
    pub fn describe(mut self, class: &str, description: &str) -> Result<Self> {
        let (found, description) = (self.class(&ClassFolder::name_for(class)), description.trim());
        match found {
            None => {
                return Err(Error::Argument(format!("there is no class {class:?} to describe; give a folder's name")));
            }
            Some(_) if description.is_empty() => {
                return Err(Error::Argument(format!("the description of {class:?} is blank")));
            }
            Some(class) => class.descriptions.push(description.into()),
        }
        Ok(self)
    }

    /// Learns from `shots` pictures of each class, drawn at random, and from all of a class that has fewer.
    pub fn with_shots(self, shots: usize) -> Self {
        Self { shots: Some(shots), ..self }
    }

    /// Repeats each measurement with the seeds below `seeds`, which decide the draws and the folds.
    /// Unless set, it is 3 with [`with_shots`](Self::with_shots), and otherwise 1.
    pub fn with_seeds(self, seeds: u32) -> Self {
        Self { seeds: Some(seeds), ..self }
    }

    /// Also learns from `views` random crops and mirror images of each training picture. Each takes as long to embed as the picture.
    pub fn with_augmentation(self, views: usize) -> Self {
        Self { extra_views: views, ..self }
    }

    fn class(&mut self, name: &str) -> Option<&mut Class> {
        self.classes.iter_mut().find(|class| class.folder.name == name)
    }
}

fn pictures_in(folder: &ClassFolder, skipped: &mut Vec<vlm_data::Error>) -> Vec<PathBuf> {
    find_images([&folder.path]).filter_map(|found| found.map_err(|error| skipped.push(error)).ok()).collect()
}

pub(super) fn empty_class(folder: &ClassFolder) -> Error {
    vlm_data::Error::content(&folder.path, "has no readable picture of its class; add one, or remove the folder").into()
}
