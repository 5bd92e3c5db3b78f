//! Syncs ConfigMaps. They name nothing and have no status, so all it takes is to ask for them.

use podferry_sdk::{Manifest, NoSettings, Policy, kind, manifest};

struct ConfigMaps;
podferry_sdk::export!(ConfigMaps);

impl Policy for ConfigMaps {
    type Settings = NoSettings;

    fn manifest() -> Manifest {
        manifest!("config-maps").to_host([kind::CONFIG_MAP])
    }
}

#[cfg(test)]
mod tests {
    use podferry_sdk::json;
    use podferry_sdk::testing::{FakeHost, object};

    use super::*;

    #[test]
    fn a_config_map_goes_down_as_it_is() {
        let map = object(kind::CONFIG_MAP, json!({"data": {"a": "1"}, "binaryData": {"b": "AA=="}, "immutable": true}));
        let run = FakeHost::new().to_host::<ConfigMaps>(map);
        assert_eq!((run.outcome, run.changed), (Ok(()), false));
    }
}
