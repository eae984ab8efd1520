//! Sorting lists that are never long, such as a nest's axes.

pub(crate) trait Few<T> {
    /// A stable insertion sort. The standard library's takes ten kilobytes of code for each key, which every first build
    /// would have to optimise.
    fn sort_few_by_key<K: Ord>(&mut self, key: impl FnMut(&T) -> K);
}

impl<T> Few<T> for [T] {
    fn sort_few_by_key<K: Ord>(&mut self, mut key: impl FnMut(&T) -> K) {
        for next in 1..self.len() {
            let mut at = next;
            while at > 0 && key(&self[at]) < key(&self[at - 1]) {
                self.swap(at, at - 1);
                at -= 1;
            }
        }
    }
}
