//! What to do about one claim, and about its data once it is deleted.

use podferry_model::{Json, Key, Uid, markers};
use podferry_pipeline::translate::volumes;
use serde_json::Value;

use super::stand_in;

/// What matters of the tenant's claim.
#[derive(Clone, Debug)]
pub struct Claim {
    pub uid: Uid,
    pub is_selected: bool,
    pub has_finalizer: bool,
    pub is_terminating: bool,
    pub is_in_use: bool,
    pub binding: Binding,
}

/// What matters of the host's claim.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Copy {
    /// The UID in its marker.
    pub of: Option<Uid>,
    /// Without a volume it holds no data.
    pub has_volume: bool,
}

/// The volume that a claim has in the tenant.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Binding {
    /// None so far, or one that only offers a volume of the host's.
    #[default]
    Open,
    /// It names one that is missing, or is not bound to it.
    Awaited,
    /// A stand-in, so it has had a copy.
    StandIn,
    /// One whose data the host has kept from an earlier claim.
    Kept,
    /// One that the tenant made.
    Own,
}

impl Binding {
    /// `volume` is the one that the claim names.
    pub fn of(claim: &Value, volume: Option<&Value>, is_kept: bool) -> Self {
        let name = claim["spec"]["volumeName"].text();
        let was_bound = claim.annotation("pv.kubernetes.io/bind-completed").is_some();
        match volume {
            _ if name.is_empty() => Self::Open,
            None if was_bound || name == stand_in::own_name(claim) => Self::StandIn,
            None => Self::Awaited,
            Some(volume) if !is_bound_to(volume, claim) => Self::Awaited,
            Some(_) if is_kept => Self::Kept,
            Some(volume) if stand_in::is_offer(volume) => Self::Open,
            Some(volume) if volumes::names_storage(volume) => Self::Own,
            Some(_) => Self::StandIn,
        }
    }
}

pub fn is_bound_to(volume: &Value, claim: &Value) -> bool {
    volume["spec"]["claimRef"]["uid"] == claim.uid()
}

#[derive(Debug, PartialEq)]
pub enum Step {
    Nothing,
    AddFinalizer,
    Sync,
    /// Make the host claim that keeps the volume's data this claim's copy.
    TakeOver,
    /// The copy has no volume, and the claim's data is elsewhere.
    Discard,
    /// Do with the host claim what [`reclaim`] says, and then remove the finalizer.
    Reclaim,
    /// Remove the finalizer and nothing else.
    RemoveFinalizer,
    AwaitVolume,
    /// The host claim has no tenant claim, and nobody has seen that deleted.
    ReportKept,
    ReportLost,
}

pub fn decide(claim: Option<&Claim>, copy: Option<&Copy>) -> Step {
    let Some(claim) = claim else {
        return if copy.is_some() { Step::ReportKept } else { Step::Nothing };
    };
    let is_copied = copy.is_some_and(|copy| copy.of.as_ref() == Some(&claim.uid));
    match (claim, copy) {
        (Claim { is_terminating: true, is_in_use: true, .. }, _) => Step::Nothing,
        (Claim { is_terminating: true, .. }, _) if is_copied || claim.has_finalizer => Step::Reclaim,
        (Claim { is_terminating: true, .. }, _) => Step::Nothing,
        // A claim that has been copied keeps its finalizer, or its deletion would go unseen.
        (Claim { is_selected: false, has_finalizer: true, .. }, _) if !is_copied => Step::RemoveFinalizer,
        (Claim { is_selected: false, .. }, _) => Step::Nothing,
        (_, Some(_)) if !is_copied => Step::ReportKept,
        (Claim { has_finalizer: false, .. }, _) => Step::AddFinalizer,
        (Claim { binding: Binding::Kept | Binding::Own, .. }, Some(Copy { has_volume: false, .. })) => Step::Discard,
        (Claim { binding: Binding::Kept, .. }, None) => Step::TakeOver,
        (Claim { binding: Binding::Awaited, .. }, None) => Step::AwaitVolume,
        (Claim { binding: Binding::StandIn, .. }, None) => Step::ReportLost,
        _ => Step::Sync,
    }
}

/// What becomes of the host's claim when the tenant's is deleted.
#[derive(Debug, PartialEq)]
pub enum Reclaim {
    Delete,
    /// Keep it for the volume with this handle and, if that is known, this UID.
    Keep(Key, Option<Uid>),
}

/// Data goes only if its volume says `Delete`, or the claim never had one. `volume` is [`stand_in::key`]'s.
pub fn reclaim(claim: &Value, volume: Option<&Value>, copy: &Value) -> Reclaim {
    let is_empty = copy["spec"]["volumeName"].is_null();
    // Its data is at that source, which the host leaves alone.
    if copy.annotation(markers::SOURCE).is_some() {
        return Reclaim::Delete;
    }
    match volume {
        Some(volume) if is_bound_to(volume, claim) => {
            let has_no_data = is_empty && (volumes::names_storage(volume) || stand_in::is_offer(volume));
            if has_no_data || says_delete(volume) {
                return Reclaim::Delete;
            }
            Reclaim::Keep(volumes::handle(volume), Some(Uid::of(volume)))
        }
        // It has been promised to another claim.
        Some(volume) if stand_in::stands_for(volume, copy) => {
            Reclaim::Keep(volumes::handle(volume), Some(Uid::of(volume)))
        }
        _ if is_empty || claim["spec"]["volumeName"].is_null() => Reclaim::Delete,
        // What it said is no longer known.
        None => Reclaim::Keep(stand_in::key(claim), None),
        Some(_) => Reclaim::Keep(Key { name: stand_in::own_name(claim), ..stand_in::key(claim) }, None),
    }
}

pub fn says_delete(volume: &Value) -> bool {
    volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
}

#[cfg(test)]
mod tests {
    use podferry_model::kind::VOLUME;
    use serde_json::json;

    use super::*;

    fn synced(binding: Binding) -> Claim {
        Claim {
            uid: "a".into(),
            is_selected: true,
            has_finalizer: true,
            is_terminating: false,
            is_in_use: false,
            binding,
        }
    }

    fn copy(of: &str, has_volume: bool) -> Copy {
        Copy { of: Some(of.into()), has_volume }
    }

    fn claim(volume: &str) -> Value {
        json!({"metadata": {"uid": "a"}, "spec": {"volumeName": (!volume.is_empty()).then_some(volume)}})
    }

    fn volume(driver: &str, claim: &str, policy: &str) -> Value {
        let csi = json!({"driver": driver, "volumeHandle": "handle"});
        let spec = json!({"csi": csi, "claimRef": {"uid": claim}, "persistentVolumeReclaimPolicy": policy});
        json!({"metadata": {"name": "v", "uid": "v-uid"}, "spec": spec})
    }

    #[test]
    fn the_finalizer_comes_before_the_host_claim() {
        for (binding, step) in [(Binding::Open, Step::Sync), (Binding::Kept, Step::TakeOver)] {
            assert_eq!(decide(Some(&Claim { has_finalizer: false, ..synced(binding) }), None), Step::AddFinalizer);
            assert_eq!(decide(Some(&synced(binding)), None), step);
        }
    }

    #[test]
    fn nothing_but_the_deletion_of_an_unused_claim_puts_its_data_at_stake() {
        for binding in [Binding::Open, Binding::Awaited, Binding::StandIn, Binding::Kept, Binding::Own] {
            for bits in 0..16 {
                let [is_selected, has_finalizer, is_terminating, is_in_use] = [1, 2, 4, 8].map(|bit| bits & bit != 0);
                let claim = Claim { uid: "a".into(), is_selected, has_finalizer, is_terminating, is_in_use, binding };
                let step = decide(Some(&claim), Some(&copy("a", true)));
                assert_eq!(step == Step::Reclaim, is_terminating && !is_in_use, "{claim:?}");
                assert_ne!(step, Step::Discard, "{claim:?}");
            }
        }
    }

    #[test]
    fn a_host_claim_without_its_own_tenant_claim_is_kept_and_not_handed_on() {
        assert_eq!(decide(None, Some(&copy("a", true))), Step::ReportKept);
        assert_eq!(decide(Some(&synced(Binding::Open)), Some(&copy("earlier", true))), Step::ReportKept);
    }

    #[test]
    fn a_claim_that_names_a_volume_never_gets_an_empty_one() {
        assert_eq!(decide(Some(&synced(Binding::StandIn)), None), Step::ReportLost);
        assert_eq!(decide(Some(&synced(Binding::Awaited)), None), Step::AwaitVolume);
        for binding in [Binding::Kept, Binding::Own] {
            assert_eq!(decide(Some(&synced(binding)), Some(&copy("a", false))), Step::Discard);
        }
    }

    #[test]
    fn a_volume_is_a_claims_only_once_it_is_bound_to_it() {
        let k3ks = json!({"spec": {"flexVolume": {"driver": "pseudopv"}, "claimRef": {"uid": "a"}}});
        for (name, volume, is_kept, wanted) in [
            ("", None, false, Binding::Open),
            ("v", None, false, Binding::Awaited),
            ("pvc-a", None, false, Binding::StandIn),
            ("v", Some(volume(volumes::DRIVER, "earlier", "Retain")), true, Binding::Awaited),
            ("v", Some(volume(volumes::DRIVER, "a", "Retain")), true, Binding::Kept),
            ("v", Some(volume(volumes::DRIVER, "a", "Retain")), false, Binding::StandIn),
            ("v", Some(volume("disks", "a", "Retain")), false, Binding::Own),
            ("v", Some(k3ks), false, Binding::StandIn),
        ] {
            assert_eq!(Binding::of(&claim(name), volume.as_ref(), is_kept), wanted, "{name} {volume:?}");
        }
    }

    #[test]
    fn data_goes_only_if_its_volume_says_delete() {
        let keep = |name, uid: &str| Reclaim::Keep(Key::global(&VOLUME, name), Uid::read(uid));
        let bound = json!({"spec": {"volumeName": "the-hosts"}});
        for (name, volume, wanted) in [
            ("v", Some(volume(volumes::DRIVER, "a", "Delete")), Reclaim::Delete),
            ("v", Some(volume(volumes::DRIVER, "a", "Retain")), keep("handle", "v-uid")),
            ("v", Some(volume(volumes::DRIVER, "a", "Recycle")), keep("handle", "v-uid")),
            ("", Some(volume(volumes::DRIVER, "a", "Retain")), keep("handle", "v-uid")),
            ("v", Some(volume("disks", "a", "Retain")), keep("v", "v-uid")),
            ("v", Some(volume(volumes::DRIVER, "another", "Delete")), keep("pvc-a", "")),
            ("v", None, keep("v", "")),
            ("", None, Reclaim::Delete),
        ] {
            assert_eq!(reclaim(&claim(name), volume.as_ref(), &bound), wanted, "{name} {volume:?}");
        }
    }

    #[test]
    fn data_is_kept_for_its_volume_if_that_has_been_promised_to_another_claim() {
        let mut promised = volume(volumes::DRIVER, "another", "Delete");
        promised.set(&["metadata", "annotations", stand_in::HOST_VOLUME], "the-hosts");
        let kept = reclaim(&claim("v"), Some(&promised), &json!({"spec": {"volumeName": "the-hosts"}}));
        assert_eq!(kept, Reclaim::Keep(Key::global(&VOLUME, "handle"), Some("v-uid".into())));
    }

    #[test]
    fn a_copy_that_holds_no_data_of_its_own_is_not_kept() {
        let own = volume("disks", "a", "Retain");
        let on_source = json!({"metadata": {"annotations": {markers::SOURCE: "v"}}, "spec": {"volumeName": "x"}});
        for copy in [on_source, json!({})] {
            assert_eq!(reclaim(&claim("v"), Some(&own), &copy), Reclaim::Delete, "{copy}");
        }
    }
}
