/// How a module's parameter paths become a checkpoint's tensor names.
#[derive(Debug, Default)]
pub(crate) struct KeyMap {
    /// Replacements of a part of the path, made in order.
    pub renames: Vec<(&'static str, &'static str)>,
    /// Parameters that the checkpoint stacks into one tensor: their renamed endings in order, and its own.
    pub stacks: Vec<(&'static [&'static str], &'static str)>,
    /// A tensor whose name contains one of these may go unused.
    pub ignored: Vec<&'static str>,
    /// What comes before every name. Tensors without it belong to a head, and may go unused.
    pub prefix: &'static str,
    /// Whether what the module has frozen stays so. burn then converts every tensor at once, and not on first use.
    pub keeps_frozen: bool,
    /// Starts of paths, each with a map of its own for the rest. The first that fits is used.
    pub parts: Vec<(&'static str, KeyMap)>,
}

/// Where a parameter lies in a checkpoint: in slice `part` of the `parts` equal ones of a tensor.
#[derive(Debug, Clone)]
pub(super) struct Key {
    pub name: String,
    pub part: usize,
    pub parts: usize,
}

impl From<Vec<(&'static str, &'static str)>> for KeyMap {
    fn from(renames: Vec<(&'static str, &'static str)>) -> Self {
        Self { renames, ..Self::default() }
    }
}

impl KeyMap {
    pub fn under(self, prefix: &'static str) -> Self {
        Self { prefix, ..self }
    }

    pub(super) fn key(&self, path: &str) -> Key {
        if let Some(key) = self.parts.iter().find_map(|(start, keys)| Some(keys.key(path.strip_prefix(start)?))) {
            return key;
        }
        let name = self.renames.iter().fold(path.to_owned(), |name, (ours, theirs)| name.replace(ours, theirs));
        let name = format!("{}{name}", self.prefix);
        let stacked = self.stacks.iter().find_map(|(members, whole)| {
            let (part, layer) =
                members.iter().enumerate().find_map(|(part, end)| Some((part, name.strip_suffix(end)?)))?;
            Some(Key { name: format!("{layer}{whole}"), part, parts: members.len() })
        });
        stacked.unwrap_or(Key { name, part: 0, parts: 1 })
    }

    pub(super) fn ignores(&self, name: &str) -> bool {
        !name.starts_with(self.prefix) || self.ignored.iter().any(|ignored| name.contains(ignored))
    }
}
