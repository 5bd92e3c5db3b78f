use podferry_sdk::testing::{FakeHost, pod};
use podferry_sdk::{Json, Manifest, NoSettings, Outcome, Policy, Quantity, Request, annotation, kind, manifest};
use serde_json::{Value, json};

use super::random::Random;

/// Makes the SDK's scanner step over fields and put them back.
struct Ignoring;

impl Policy for Ignoring {
    type Settings = NoSettings;
    const IGNORES: &[&str] = &["spec.a", "spec.b.name", "spec.items.a.b"];

    fn manifest() -> Manifest {
        manifest!("ignoring").to_host([kind::POD])
    }

    fn to_host(request: &Request, draft: &mut Value) -> Outcome {
        assert!(Self::IGNORES.iter().all(|path| draft.at(path).is_null()));
        draft.set("spec.seen", request.name());
        Ok(())
    }
}

#[test]
fn the_scanner_hides_ignored_fields_and_gives_them_back() {
    Random::rounds(1000, |random| {
        let mut spec = random.map(2);
        for path in Ignoring::IGNORES {
            spec.set(path, random.value(2));
        }
        random.distort(&mut spec["b"]);
        let mut object = pod(spec);
        object["data"] = random.value(2);

        let copy = FakeHost::new().to_host::<Ignoring>(object.clone()).passed();
        object["spec"]["seen"] = object["metadata"]["name"].clone();
        assert_eq!([&copy["spec"], &copy["data"]], [&object["spec"], &object["data"]]);
    });
}

#[test]
fn quantities_and_their_sums_read_back_as_they_were_written() {
    let quantity = |random: &mut Random| {
        let digits = |random: &mut Random| (random.rng.u128(..) >> random.rng.u8(..128)).to_string();
        let fraction = if random.rng.bool() { format!(".{}", digits(random)) } else { String::new() };
        let noise = random.text();
        let exponent = format!("e{}", random.rng.i32(..) >> random.rng.u8(..32));
        let suffix = random.pick(&["", "n", "n", "m", "k", "E", "Ki", "Ei", &exponent, &noise]);
        Quantity::from_json(&json!([random.pick(&["", "-", "+"]), &digits(random), &fraction, suffix].concat()))
    };
    Random::rounds(5000, |random| {
        let sum: Quantity = random.list(3, quantity).into_iter().flatten().sum();
        let doubled = (0..random.pick(&[0, 0, 1, 130])).fold(sum, |sum, _| sum + sum);
        assert_eq!(doubled.to_string().parse(), Ok(doubled));
        assert!(doubled.millis() <= doubled.units() * 1000);
        Quantity::from_json(&random.value(0));
    });
}

#[test]
fn any_text_in_an_annotation_that_names_objects_can_be_read() {
    let samples = [
        ("nginx.ingress.kubernetes.io/auth-secret", "shop/db"),
        ("sidecar.istio.io/userVolume", r#"{"a": {"secret": {"secretName": "b"}}}"#),
        ("alb.ingress.kubernetes.io/actions.a", r#"{"forwardConfig": {"targetGroups": [{"serviceName": "a"}]}}"#),
        ("nginx.org/rewrites", "serviceName=a rewrite=/;serviceName=b rewrite=/b"),
    ];
    Random::rounds(2000, |random| {
        let (key, value) = random.pick(&samples);
        annotation::references(key, &String::from_utf8_lossy(&random.damage(value)));
    });
}
