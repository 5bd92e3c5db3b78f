//! The tenant's PersistentVolumes: podferry's stand-ins for the host's, and those that the tenant made itself.

use podferry_model::{HostKey, Json, Key, Owner, Side, Uid, digest, kind, markers};
use serde_json::{Value, json};

use super::outbound::Outbound;
use super::{Halt, NotReady};

/// The driver and the provisioner of a stand-in. None such runs anywhere; a volume must have some source.
pub const DRIVER: &str = "podferry.io";

pub fn is_stand_in(volume: &Value) -> bool {
    volume["spec"]["csi"]["driver"] == DRIVER
}

/// Whether the tenant made a volume for storage of its own. k3k's stand-ins name a driver that does not exist either.
pub fn names_storage(volume: &Value) -> bool {
    !is_stand_in(volume) && volume["spec"]["flexVolume"]["driver"] != "pseudopv"
}

/// What the host's claim is filed under while it keeps this volume's data. As with any driver, a stand-in that is
/// made again under another name finds its data by its handle.
pub fn handle(volume: &Value) -> Key {
    let name = if is_stand_in(volume) { volume["spec"]["csi"]["volumeHandle"].text() } else { volume.name() };
    Key::global(&kind::VOLUME, name)
}

impl Outbound<'_> {
    /// Settles what a claim's draft is bound to. For a claim on a volume that the tenant made, returns that volume as
    /// the host is to have it.
    pub(super) fn bind_claim(&self, claim: &mut Value) -> Result<Option<Value>, Halt> {
        let names = &self.pipeline.names;
        let copy = self.permits.copy.as_ref();
        let Some(volume) = self.own_volume()? else {
            // It cannot change, and a claim that took over kept data need not have asked for it.
            if let Some(copy) = copy {
                claim.set(&["spec", "storageClassName"], copy["spec"]["storageClassName"].clone());
            }
            return Ok(None);
        };
        let home = self.context.reader.place_of(names, &self.owner.key);
        let mut spec = volume["spec"].clone();
        ["storageClassName", "volumeAttributesClassName"].iter().for_each(|field| drop(spec.unset(&[field])));
        // The host neither made this storage nor may destroy it, or give it to any other claim.
        spec.set(&["persistentVolumeReclaimPolicy"], "Retain");
        spec.set(&["claimRef"], json!({"namespace": home.namespace(), "name": home.name()}));
        let draft = json!({"spec": spec});
        self.check_companion(&kind::VOLUME, &draft)
            .map_err(|refusal| Halt::Deny(format!("the volume {} is {refusal}", volume.name())))?;

        let uid = Uid::text_or_empty(self.owner.uid.as_ref());
        let new_name = || format!("podferry-{}", digest([&names.tenant, &names.host_namespace, uid]));
        let name = copy.and_then(|copy| copy["spec"]["volumeName"].as_str()).map_or_else(new_name, str::to_owned);
        claim.set(&["spec", "volumeName"], name.as_str());
        claim.set(&["spec", "storageClassName"], "");
        claim.unset(&["spec", "volumeAttributesClassName"]);
        let owner = Owner { is_companion: true, ..self.owner.clone() };
        Ok(Some(names.stamp(&owner, &Value::Null, draft, &HostKey::global(&kind::VOLUME, &name))))
    }

    /// The volume that the claim names, if the tenant made it and the claim's data is not in one of the host's.
    fn own_volume(&self) -> Result<Option<Value>, Halt> {
        let reader = &self.context.reader;
        let copy = self.permits.copy.as_ref();
        let name = self.original["spec"]["volumeName"].text();
        // Whatever the claim names now, pods may have written to the volume that the host gave it.
        let has_data =
            |copy: &Value| copy["spec"]["volumeName"].is_string() && copy.annotation(markers::SOURCE).is_none();
        if name.is_empty() || copy.is_some_and(has_data) {
            return Ok(None);
        }
        let found =
            reader.get(Side::Tenant, &Key::global(&kind::VOLUME, name)).map_err(|NotReady(why)| Halt::Wait(why))?;
        match found.and_then(|text| serde_json::from_str::<Value>(&text).ok()) {
            None if copy.is_none() && reader.knows_host() => {
                Err(Halt::Wait(format!("the volume {name} was not found")))
            }
            Some(volume) if reader.keeps_data_of(&volume) => {
                Err(Halt::Wait(format!("the data of the volume {name} has not passed to this claim yet")))
            }
            volume => Ok(volume.filter(names_storage)),
        }
    }
}
