use rand_mt::Mt;

/// For each class, the order in which its pictures are drawn. Fewer shots take the start of the same order.
///
/// These are the permutations that PyTorch's `randperm` gives from a generator with this seed, so that an
/// experiment there can be repeated here on the same pictures. The draw moves one-shot accuracy more than the method does.
pub(super) fn orders(counts: impl Iterator<Item = usize>, seed: u32) -> Vec<Vec<usize>> {
    let mut generator = Mt::new(seed);
    let permute = |count: usize| {
        let mut order: Vec<usize> = (0..count).collect();
        for place in 0..count.saturating_sub(1) {
            order.swap(place, place + generator.next_u32() as usize % (count - place));
        }
        order
    };
    counts.map(permute).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn orders_are_those_of_pytorch() {
        assert_eq!(super::orders([5, 1, 7].into_iter(), 2), [vec![3, 4, 1, 0, 2], vec![0], vec![4, 0, 1, 6, 3, 2, 5]]);
    }
}
