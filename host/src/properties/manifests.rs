use podferry_model::manifests::{parse, parse_plain};
use podferry_model::{Received, Side, Without};
use podferry_pipeline::translate::offline;
use serde_json::json;

use super::random::Random;

const APP: &str = include_str!("../../../tests/demo/app.yaml");

#[test]
fn yaml_and_json_read_back_as_they_were_written() {
    Random::rounds(3000, |random| {
        let object = json!({"v": random.value(3)});
        let utf16 = format!("\u{feff}{object}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [serde_saphyr::to_string(&object).unwrap().into_bytes(), format!("{object:#}").into_bytes(), utf16]
        {
            assert_eq!(parse_plain(&bytes), Ok(vec![object.clone()]), "{:?}", String::from_utf8_lossy(&bytes));
        }
    });
}

#[test]
fn damaged_text_gives_objects_or_an_error_with_a_line() {
    let items = parse_plain(APP.as_bytes()).unwrap();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
    Random::rounds(1500, |random| {
        let noise = random.text();
        let text = random.pick(&[APP, &list, &noise]);
        match parse("f", &random.damage(text)) {
            Ok(documents) => drop(offline::inputs(documents)),
            Err(error) => assert!(error.to_string().starts_with("f:"), "{error}"),
        }
    });
}

#[test]
fn an_object_of_any_shape_is_read_whole_and_in_part_alike() {
    let mut objects = parse_plain(APP.as_bytes()).unwrap();
    let template = json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{}], "volumes": [{}]}});
    let spec = json!({"template": template, "volumeClaimTemplates": [{"metadata": {"name": "a"}}]});
    objects.push(json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "a"}, "spec": spec}));
    Random::rounds(2000, |random| {
        let mut object = random.pick(&objects);
        random.distort(&mut object);
        let text = object.to_string();
        drop(parse("f", text.as_bytes()).map(offline::inputs));
        let received = Received::read(&text, Side::Tenant).ok().and_then(|received| received.whole().ok());
        for read in [received, Without::MANAGED_FIELDS.parse(text.as_bytes()).ok()].into_iter().flatten() {
            assert_eq!(read, object);
        }
    });
}
