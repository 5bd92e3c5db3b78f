//! Syncs a kind that podferry has never heard of.

use podferry_sdk::{Json, Manifest, NoSettings, Outcome, Policy, Reference, Request, Value, kind};

const KETTLE: &str = "kitchen.example.com/v1/Kettle";

struct Kettles;
podferry_sdk::export!(Kettles);

impl Policy for Kettles {
    type Settings = NoSettings;

    fn manifest() -> Manifest {
        Manifest::new("kettles").to_host([KETTLE]).to_tenant([KETTLE]).imports([kind::CONFIG_MAP])
    }

    fn to_host(request: &Request, kettle: &mut Value) -> Outcome {
        request.rename(kettle, "spec.recipe", kind::SECRET);
        Ok(())
    }

    fn to_tenant(request: &Request, kettle: &mut Value) -> Outcome {
        kettle.copy_from(request.counterpart(), "status");
        if let Some(cup) = kettle.text("status.cup") {
            request.import(Reference::new(kind::CONFIG_MAP, cup), &format!("{}-cup", request.name()));
        }
        Ok(())
    }
}
