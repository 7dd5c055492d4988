//! Values under small ids that stay valid while other values come and go.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

/// Declares the id type of one [`IdTable`].
macro_rules! table_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) struct $name(u32);

        impl super::table::TableId for $name {
            fn from_index(index: usize) -> Self {
                Self(index as u32)
            }

            fn index(self) -> usize {
                self.0 as usize
            }
        }
    };
}
pub(super) use table_id;

pub(super) trait TableId: Copy {
    fn from_index(index: usize) -> Self;
    fn index(self) -> usize;
}

/// The id of a removed value is given to a later one, so nobody may keep it past the removal.
#[derive(Debug)]
pub(super) struct IdTable<K, V> {
    values: Vec<Option<V>>,
    vacant: Vec<usize>,
    id: PhantomData<K>,
}

impl<K, V> Default for IdTable<K, V> {
    fn default() -> Self {
        Self { values: Vec::new(), vacant: Vec::new(), id: PhantomData }
    }
}

impl<K: TableId, V> IdTable<K, V> {
    pub fn insert(&mut self, value: V) -> K {
        let index = self.vacant.pop().unwrap_or_else(|| {
            self.values.push(None);
            self.values.len() - 1
        });
        self.values[index] = Some(value);
        K::from_index(index)
    }

    pub fn remove(&mut self, id: K) -> Option<V> {
        self.values[id.index()].take().inspect(|_| self.vacant.push(id.index()))
    }

    pub fn retain(&mut self, keep: impl Fn(K, &V) -> bool) {
        let unwanted = self.iter().filter(|(id, value)| !keep(*id, value)).map(|(id, _)| id);
        for id in unwanted.collect::<Vec<_>>() {
            self.remove(id);
        }
    }

    pub fn get(&self, id: K) -> Option<&V> {
        self.values.get(id.index())?.as_ref()
    }

    pub fn iter(&self) -> impl Iterator<Item = (K, &V)> {
        let values = self.values.iter().enumerate();
        values.filter_map(|(index, value)| Some((K::from_index(index), value.as_ref()?)))
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.values.iter_mut().flatten()
    }
}

impl<K: TableId, V> Index<K> for IdTable<K, V> {
    type Output = V;

    fn index(&self, id: K) -> &V {
        self.get(id).expect("no id is kept past the removal of its value")
    }
}

impl<K: TableId, V> IndexMut<K> for IdTable<K, V> {
    fn index_mut(&mut self, id: K) -> &mut V {
        self.values[id.index()].as_mut().expect("no id is kept past the removal of its value")
    }
}
