//! Remembers what each translation read, and whether its result still stands.

use std::collections::{BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};

use parking_lot::Mutex;
use podferry_model::{Key, Side};
use podferry_pipeline::policy::Hook;

use super::Lane;

/// One hook's translation of one tenant object.
pub type TranslationId = (Key, Hook);

/// An object that was read. An empty name stands for a list, and then an empty namespace for all.
type Read = (Side, Key);

#[derive(Default)]
pub struct Memo(Mutex<Records>);

#[derive(Default)]
struct Records {
    dependents: HashMap<Read, BTreeSet<TranslationId>>,
    translations: HashMap<TranslationId, Translation>,
    /// That of the latest snapshot.
    generation: u64,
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
    pub fn is_current(&self, id: &TranslationId, inputs: impl Hash) -> bool {
        let records = self.0.lock();
        records.translations.get(id).is_some_and(|known| !known.is_outdated && known.done_for == Some(hash(inputs)))
    }

    /// Drops what is known of a translation, before it runs again or when its object is gone.
    pub fn forget(&self, id: &TranslationId) {
        let mut records = self.0.lock();
        for read in records.translations.remove(id).into_iter().flat_map(|known| known.reads) {
            let Some(dependents) = records.dependents.get_mut(&read) else { continue };
            dependents.remove(id);
            if dependents.is_empty() {
                records.dependents.remove(&read);
            }
        }
    }

    /// `generation` is that of the snapshot that the translation runs with.
    pub fn begin(&self, id: &TranslationId, generation: u64) {
        self.forget(id);
        let mut records = self.0.lock();
        let is_outdated = generation < records.generation;
        records.translations.insert(id.clone(), Translation { is_outdated, ..Translation::default() });
    }

    /// Outdates every translation, also those that are under way or yet to begin with an earlier snapshot.
    pub fn outdate_all(&self, generation: u64) {
        let mut records = self.0.lock();
        records.generation = generation.max(records.generation);
        records.translations.values_mut().for_each(|known| known.is_outdated = true);
    }

    /// To be called before the read itself, so that no change can fall between the two.
    pub fn note_read(&self, id: &TranslationId, side: Side, key: &Key) {
        let mut records = self.0.lock();
        if records.dependents.entry((side, key.clone())).or_default().insert(id.clone()) {
            records.translations.entry(id.clone()).or_default().reads.push((side, key.clone()));
        }
    }

    pub fn finish(&self, id: &TranslationId, inputs: impl Hash) {
        self.0.lock().translations.entry(id.clone()).or_default().done_for = Some(hash(inputs));
    }

    pub fn note_skip(&self, id: &TranslationId, why: String) {
        self.0.lock().translations.entry(id.clone()).or_default().skipped = Some(why);
    }

    pub fn why_skipped(&self, id: &TranslationId) -> Option<String> {
        self.0.lock().translations.get(id)?.skipped.clone()
    }

    pub fn outdate(&self, id: &TranslationId) {
        if let Some(known) = self.0.lock().translations.get_mut(id) {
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
        let mut records = self.0.lock();
        let mut reads: Vec<_> = records.dependents.keys().filter(|(side, key)| matches(*side, key)).cloned().collect();
        reads.sort();
        records.outdate(reads)
    }
}

impl Records {
    fn outdate(&mut self, reads: Vec<Read>) -> Vec<(Key, Lane)> {
        let mut woken = Vec::new();
        for id in reads.iter().filter_map(|read| self.dependents.get(read)).flatten() {
            if let Some(known) = self.translations.get_mut(id) {
                known.is_outdated = true;
                woken.push((id.0.clone(), if known.done_for.is_some() { Lane::Bulk } else { Lane::Fresh }));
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

    fn id() -> TranslationId {
        (Key::new(&POD, "shop", "web"), Hook::ToHost)
    }

    #[test]
    fn a_change_during_a_translation_outdates_its_result() {
        let (memo, service) = (Memo::default(), Key::new(&SERVICE, "shop", "db"));
        memo.note_read(&id(), Side::Tenant, &service);
        assert_eq!(memo.object_changed(Side::Tenant, &service), [(id().0, Lane::Fresh)]);
        memo.finish(&id(), 1);
        assert!(!memo.is_current(&id(), 1));
    }

    #[test]
    fn a_list_is_outdated_by_its_own_namespace_alone() {
        let memo = Memo::default();
        memo.note_read(&id(), Side::Tenant, &Key::new(&SERVICE, "shop", ""));
        memo.finish(&id(), 1);
        assert_eq!(memo.object_changed(Side::Tenant, &Key::new(&SERVICE, "other", "db")), []);
        assert_eq!(memo.object_changed(Side::Host, &Key::new(&SERVICE, "shop", "db")), []);
        assert!(memo.is_current(&id(), 1) && !memo.is_current(&id(), 2));
        assert_eq!(memo.object_changed(Side::Tenant, &Key::new(&SERVICE, "shop", "db")), [(id().0, Lane::Bulk)]);
    }

    #[test]
    fn a_reload_during_a_translation_outdates_its_result() {
        let memo = Memo::default();
        memo.begin(&id(), 0);
        memo.outdate_all(1);
        memo.finish(&id(), 1);
        assert!(!memo.is_current(&id(), 1));
    }

    #[test]
    fn nothing_is_left_of_a_forgotten_translation() {
        let memo = Memo::default();
        memo.note_read(&id(), Side::Tenant, &Key::new(&SERVICE, "shop", "db"));
        memo.forget(&id());
        let records = memo.0.lock();
        assert!(records.dependents.is_empty() && records.translations.is_empty());
    }

    #[test]
    fn a_reload_between_the_snapshot_and_the_translation_outdates_its_result() {
        let memo = Memo::default();
        memo.outdate_all(1);
        memo.begin(&id(), 0);
        memo.finish(&id(), 1);
        assert!(!memo.is_current(&id(), 1));
    }
}
