//! A list to which generated code can append.

/// Like a `Vec`, but with its address, length and capacity in fields that generated code can find.
#[derive(Debug, Default)]
pub(crate) struct Log<T> {
    /// All the room that there is. Items past `len` hold anything.
    items: Vec<T>,
    pub address: usize,
    pub len: usize,
    pub capacity: usize,
}

impl<T: Copy + Default> Log<T> {
    /// Appends `count` items for the caller to overwrite. Afterwards there is room for `spare` more.
    #[inline]
    pub(super) fn extend(&mut self, count: usize, spare: usize) -> &mut [T] {
        let start = self.len;
        self.len += count;
        if self.len + spare > self.capacity {
            self.grow(self.len + spare);
        }
        &mut self.items[start..self.len]
    }

    #[cold]
    fn grow(&mut self, needed: usize) {
        self.items.resize(needed.next_power_of_two(), T::default());
        self.address = self.items.as_mut_ptr().expose_provenance();
        self.capacity = self.items.len();
    }
}

impl<T> std::ops::Deref for Log<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &self.items[..self.len]
    }
}

impl<T> std::ops::DerefMut for Log<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.items[..self.len]
    }
}
