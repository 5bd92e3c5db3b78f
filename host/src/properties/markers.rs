use podferry_model::markers::APPLIED;
use podferry_model::{Applied, HostKey, Json, Key, Kind, Owner, TokenSpec, Uid, kind};
use serde_json::json;

use super::random::Random;

fn any_kind(random: &mut Random) -> Kind {
    random.pick(&[kind::POD.clone(), kind::SECRET.clone(), Kind::parse("example.com/v1/Kettle").unwrap()])
}

#[test]
fn the_applied_marker_reads_back_from_any_object_and_survives_damage() {
    Random::rounds(2000, |random| {
        let applied = Applied {
            sent: random.map(2),
            needs: random.list(2, |random| (any_kind(random), random.text())),
            chain: random.text(),
            source: random.text(),
            tokens: random.list(2, |random| TokenSpec {
                audience: random.rng.bool().then(|| random.text()),
                seconds: random.rng.u32(..),
            }),
            generations: random.list(2, |random| (random.rng.i64(..), random.rng.i64(..))),
            ..Applied::default()
        };
        let mut object = json!({"metadata": {"annotations": {}}});
        random.distort(&mut object);
        applied.write_to(&mut object);
        assert_eq!(Applied::read(&object), applied);

        let damaged = random.damage(object.annotation(APPLIED).unwrap());
        object.set(&["metadata", "annotations", APPLIED], String::from_utf8_lossy(&damaged));
        Applied::read(&object).write_to(&mut object);
    });
}

#[test]
fn an_owner_reads_back_from_any_draft_and_survives_damage() {
    Random::rounds(2000, |random| {
        let key = match random.rng.u8(..4) {
            0 => Key::global(&kind::NAMESPACE, &random.text()),
            _ => Key::new(&any_kind(random), &random.text(), &random.text()),
        };
        let is_companion = key.kind == kind::NAMESPACE || random.rng.bool();
        let place = HostKey::new(if is_companion { &kind::CONFIG_MAP } else { &key.kind }, "host", "copy");
        let owner = Owner {
            tenant: random.text(),
            cluster: Uid::read(&random.text()),
            uid: Uid::read(&random.text()),
            key,
            is_companion,
        };
        let mut draft = json!({"metadata": {"labels": random.map(0), "annotations": random.map(0)}});
        random.distort(&mut draft);

        let mut stamped = owner.stamp(draft, &place);
        assert_eq!(Owner::read(place.kind(), &stamped), Some(owner), "{stamped}");
        random.distort(&mut stamped);
        Owner::read(place.kind(), &stamped);
    });
}
