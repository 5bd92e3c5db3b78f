//! Remembers what each translation read, and whether its result still stands.

use std::collections::{BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};

use parking_lot::Mutex;
use podferry_model::{Key, Side};
use podferry_pipeline::policy::Hook;

use super::Lane;

/// One hook's translation of one tenant object.
pub type Reader = (Key, Hook);

/// An object that was read. An empty name stands for a list, and then an empty namespace for all.
type Read = (Side, Key);

#[derive(Default)]
pub struct Memo(Mutex<State>);

#[derive(Default)]
struct State {
    readers: HashMap<Read, BTreeSet<Reader>>,
    translations: HashMap<Reader, Translation>,
}

#[derive(Default)]
struct Translation {
    reads: Vec<Read>,
    /// A hash of the inputs, once the result was written.
    done_for: Option<u64>,
    is_outdated: bool,
    /// Why a policy keeps the object off the host.
    skipped: Option<String>,
}

impl Memo {
    /// Whether these inputs were dealt with, and nothing that was read has changed since.
    pub fn is_current(&self, reader: &Reader, inputs: impl Hash) -> bool {
        let state = self.0.lock();
        state.translations.get(reader).is_some_and(|known| !known.is_outdated && known.done_for == Some(hash(inputs)))
    }

    /// Drops what is known of a translation, before it runs again or when its object is gone.
    pub fn forget(&self, reader: &Reader) {
        let mut state = self.0.lock();
        for read in state.translations.remove(reader).into_iter().flat_map(|known| known.reads) {
            if state.readers.get_mut(&read).is_some_and(|readers| readers.remove(reader) && readers.is_empty()) {
                state.readers.remove(&read);
            }
        }
    }

    /// To be called before the translation takes its pipeline, so that no reload can fall between the two.
    pub fn begin(&self, reader: &Reader) {
        self.forget(reader);
        self.0.lock().translations.entry(reader.clone()).or_default();
    }

    /// Outdates every translation, also those that are under way.
    pub fn outdate_all(&self) {
        self.0.lock().translations.values_mut().for_each(|known| known.is_outdated = true);
    }

    /// To be called before the read itself, so that no change can fall between the two.
    pub fn note_read(&self, reader: &Reader, side: Side, key: &Key) {
        let mut state = self.0.lock();
        if state.readers.entry((side, key.clone())).or_default().insert(reader.clone()) {
            state.translations.entry(reader.clone()).or_default().reads.push((side, key.clone()));
        }
    }

    pub fn finish(&self, reader: &Reader, inputs: impl Hash) {
        self.0.lock().translations.entry(reader.clone()).or_default().done_for = Some(hash(inputs));
    }

    pub fn note_skip(&self, reader: &Reader, why: String) {
        self.0.lock().translations.entry(reader.clone()).or_default().skipped = Some(why);
    }

    pub fn why_skipped(&self, reader: &Reader) -> Option<String> {
        self.0.lock().translations.get(reader)?.skipped.clone()
    }

    pub fn outdate(&self, reader: &Reader) {
        if let Some(known) = self.0.lock().translations.get_mut(reader) {
            known.is_outdated = true;
        }
    }

    /// Outdates what read this object, alone or in a list, and returns the objects to sync again.
    pub fn object_changed(&self, side: Side, key: &Key) -> Vec<(Key, Lane)> {
        let lists = [Key::new(&key.kind, &key.namespace, ""), Key::global(&key.kind, "")];
        self.0.lock().outdate(lists.into_iter().chain([key.clone()]).map(|key| (side, key)).collect())
    }

    /// The same for every read that `matches`.
    pub fn all_changed(&self, matches: impl Fn(Side, &Key) -> bool) -> Vec<(Key, Lane)> {
        let mut state = self.0.lock();
        let mut reads: Vec<_> = state.readers.keys().filter(|(side, key)| matches(*side, key)).cloned().collect();
        reads.sort();
        state.outdate(reads)
    }
}

impl State {
    fn outdate(&mut self, reads: Vec<Read>) -> Vec<(Key, Lane)> {
        let mut woken = Vec::new();
        for reader in reads.iter().filter_map(|read| self.readers.get(read)).flatten() {
            if let Some(known) = self.translations.get_mut(reader) {
                known.is_outdated = true;
                woken.push((reader.0.clone(), if known.done_for.is_some() { Lane::Bulk } else { Lane::Fresh }));
            }
        }
        woken
    }
}

fn hash(inputs: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    inputs.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use podferry_model::kind::{POD, SERVICE};

    use super::*;

    fn reader() -> Reader {
        (Key::new(&POD, "shop", "web"), Hook::ToHost)
    }

    #[test]
    fn a_change_during_a_translation_outdates_its_result() {
        let (memo, service) = (Memo::default(), Key::new(&SERVICE, "shop", "db"));
        memo.note_read(&reader(), Side::Tenant, &service);
        assert_eq!(memo.object_changed(Side::Tenant, &service), [(reader().0, Lane::Fresh)]);
        memo.finish(&reader(), 1);
        assert!(!memo.is_current(&reader(), 1));
    }

    #[test]
    fn a_list_is_outdated_by_its_own_namespace_alone() {
        let memo = Memo::default();
        memo.note_read(&reader(), Side::Tenant, &Key::new(&SERVICE, "shop", ""));
        memo.finish(&reader(), 1);
        assert_eq!(memo.object_changed(Side::Tenant, &Key::new(&SERVICE, "other", "db")), []);
        assert_eq!(memo.object_changed(Side::Host, &Key::new(&SERVICE, "shop", "db")), []);
        assert!(memo.is_current(&reader(), 1) && !memo.is_current(&reader(), 2));
        assert_eq!(memo.object_changed(Side::Tenant, &Key::new(&SERVICE, "shop", "db")), [(reader().0, Lane::Bulk)]);
    }

    #[test]
    fn a_reload_during_a_translation_outdates_its_result() {
        let memo = Memo::default();
        memo.begin(&reader());
        memo.outdate_all();
        memo.finish(&reader(), 1);
        assert!(!memo.is_current(&reader(), 1));
    }

    #[test]
    fn nothing_is_left_of_a_forgotten_reader() {
        let memo = Memo::default();
        memo.note_read(&reader(), Side::Tenant, &Key::new(&SERVICE, "shop", "db"));
        memo.forget(&reader());
        let state = memo.0.lock();
        assert!(state.readers.is_empty() && state.translations.is_empty());
    }
}
