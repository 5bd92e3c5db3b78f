use serde_json::json;

use super::*;

const HEAD: &str = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\n";

/// Each object as `kind/name@line`.
fn summary(bytes: &[u8]) -> String {
    let line =
        |Document { object, origin }: &Document| format!("{}/{}@{origin}", object["kind"], object["metadata"]["name"]);
    parse("f", bytes).unwrap().iter().map(line).collect::<Vec<_>>().join(" ").replace('"', "").replace("f:", "")
}

#[test]
fn values_mean_what_they_mean_to_kubectl() {
    // The right-hand sides are what kubectl 1.34 printed.
    for (yaml, expected) in [
        ("[0644, -0644, 0o17, 0X1f, -0b11, 1_000, 089, +1]", json!([420, -420, 15, 31, -3, 1000, 89, 1])),
        ("[1e3, 1.0, 1., 1.5, .5, +.5, 1e21]", json!([1000, 1, 1, 1.5, 0.5, 0.5, 1e21])),
        ("[y, N, Off, oN, ~, NULL, 'yes', \"0644\"]", json!([true, false, false, "oN", null, null, "yes", "0644"])),
        ("[1:30, 2001-01-01, 1e999, _1, 1.2.3, 100m]", json!(["1:30", "2001-01-01", "1e999", "_1", "1.2.3", "100m"])),
        ("[!!str 1, !!int '2', !!binary aGk=, !foo 3, ! 4, !!bool 'yes']", json!(["1", 2, "hi", "3", "4", true])),
        ("{1: a, 0x10: b, yes: c, 1.50: d}", json!({"1": "a", "16": "b", "true": "c", "1.5": "d"})),
        ("{a: 1, a: 2, b: }", json!({"a": 2, "b": null})),
        ("[&b {a: 1}, {a: 2, <<: *b}, {<<: *b, a: 2}]", json!([{"a": 1}, {"a": 1}, {"a": 2}])),
        ("{<<: [{a: 1}, {a: 3, e: 3}], '<<': 1}", json!({"a": 1, "e": 3, "<<": 1})),
        ("[\n\"a\",\n]", json!(["a"])),
        ("\"a\nb\"", json!("a b")),
        ("|\r\n  a\r\n  ---\r\n  1", json!("a\n---\n1\n")),
    ] {
        let documents = parse("f", format!("{HEAD}v: {yaml}\n").as_bytes());
        assert_eq!(documents.unwrap_or_else(|error| panic!("{yaml}: {error}"))[0].object["v"], expected, "{yaml}");
    }
}

#[test]
fn every_object_is_found_with_its_line() {
    let json = r#"{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "j"}}"#;
    for (text, expected) in [
        (String::new(), ""),
        (format!("---\n# nothing\n---\n{HEAD}--- # next\nnull\n---\n{HEAD}...\n"), "Pod/a@4 Pod/a@10"),
        (format!("{json}{json}\n\n{json}"), "Pod/j@1 Pod/j@1 Pod/j@3"),
        (format!("{json}\n---\n{HEAD}"), "Pod/j@1 Pod/a@3"),
        (format!("{{\"apiVersion\": \"v1\", \"kind\": \"List\", \"items\": [\n{json},\n{json}]}}"), "Pod/j@2 Pod/j@3"),
        (format!("apiVersion: v1\nkind: List\nitems:\n- apiVersion: v1\n  kind: List\n  items: [{json}]"), "Pod/j@6"),
        ("apiVersion: v1\nkind: SecretList\nitems:\n- metadata: {name: s}".into(), "Secret/s@4"),
        ("{apiVersion: v1, kind: List, items: null}".into(), ""),
        ("{apiVersion: x/v1, kind: AllowList, metadata: {name: l}}".into(), "AllowList/l@1"),
        ("{apiVersion: v1, kind: Pod, metadata: {generateName: a-}}".into(), "Pod/null@1"),
    ] {
        assert_eq!(summary(text.as_bytes()), expected, "{text}");
    }
}

#[test]
fn files_from_windows_read_the_same() {
    let text = "apiVersion: v1\r\nkind: Pod\r\nmetadata:\r\n  name: é🚢\r\n";
    let marked = format!("\u{feff}{text}");
    assert_eq!(summary(text.as_bytes()), "Pod/é🚢@1");
    assert_eq!(summary(marked.as_bytes()), "Pod/é🚢@1");
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        let utf16 = |text: &str| text.encode_utf16().flat_map(order).collect::<Vec<_>>();
        assert_eq!(summary(&utf16(&marked)), "Pod/é🚢@1");
        let unmarked = parse("f", &utf16(text)).unwrap_err();
        assert_eq!(unmarked.to_string(), "f:1: not text: it has a zero byte; save the file as UTF-8");
    }
}

#[test]
fn an_error_is_one_line_that_names_the_file_and_the_line() {
    let cases: &[(&[u8], &str)] = &[
        (b"a: 1\nb: \xE9\n", "f:2: not valid text"),
        (b"a: 1\n\0b: 2\n", "f:2: not text"),
        (b"\xFF\xFEa\0\n\0b", "f:2: not valid UTF-16"),
        (b"\xFF\xFEa\0\n\0\x00\xD8b\0", "f:2: not valid UTF-16"),
        (b"a: \xEF\xBF\xBD\nb: \xC3", "f:2: not valid text"),
        (b"a: 1\n b: 2\n", "f:2: "),
        (b"{\n\"a\": 1\n\"b\": 2}", "f:3: expected `,` or `}`"),
        (b"a: *nowhere", "f:1: "),
        (b"a: &a [*a]", "f:1: an alias"),
        (b"a:\n  b: .inf", "f:2: .inf is a number"),
        (b"a: {{ .Values.a }}", "f:1: a key must be text"),
        (b"a: {<<: 1}", "f:1: << takes"),
        (b"---\n- a", "f:2: expected an object"),
        (b"---\n---\nkind: Pod", "f:3: apiVersion is missing"),
        (b"apiVersion: v1\nkind: List\nitems:\n- apiVersion: v1", "f:4: kind is missing"),
        (b"apiVersion: v1\nkind: Pod\nmetadata: []", "f:1: metadata.name or metadata.generateName is missing"),
        (b"apiVersion: v1\nkind: Pod\nmetadata: {name: a, namespace: no}", "f:1: metadata.namespace must be text"),
    ];
    for (bytes, start) in cases {
        let error = parse("f", bytes).unwrap_err().to_string();
        assert!(error.starts_with(start) && !error.contains('\n'), "{error:?} should start with {start:?}");
    }
}

#[test]
fn a_small_file_cannot_fill_the_memory_or_the_stack() {
    let chain = |body: fn(usize) -> String| {
        (1..40).fold("a0: &a0 x\n".to_owned(), |text, n| format!("{text}a{n}: &a{n} {}\n", body(n - 1)))
    };
    for (text, problem) in [
        (chain(|n| format!("[*a{n}, *a{n}, *a{n}]")), "expand"),
        (chain(|n| format!("{}*a{n}{}", "[".repeat(100), "]".repeat(100))), "nested"),
        ("[".repeat(100_000), "f:1: "),
        ("{\"a\":".repeat(100_000), "f:1: "),
    ] {
        let error = parse("f", text.as_bytes()).unwrap_err().to_string();
        assert!(error.contains(problem), "{error}");
    }
}

#[test]
fn a_directory_gives_its_manifests_in_order_of_name() {
    let directory = tempfile::tempdir().unwrap();
    let sources = [directory.path().to_owned()];
    assert!(matches!(read(&sources), Err(Error::EmptyDirectory(_))));

    fs::create_dir(sources[0].join("nested.yaml")).unwrap();
    for name in ["c.json", "a.yml", "b.yaml", "README.md", "nested.yaml/d.yaml"] {
        fs::write(sources[0].join(name), HEAD).unwrap();
    }
    let origins: Vec<_> = read(&sources).unwrap().into_iter().map(|document| document.origin).collect();
    assert_eq!(origins, ["a.yml:1", "b.yaml:1", "c.json:1"].map(|end| sources[0].join(end).display().to_string()));
    assert!(read(&["absent.yaml".into()]).unwrap_err().to_string().starts_with("absent.yaml: "));
}

#[test]
fn documents_and_files_share_one_budget_for_aliases() {
    let ten_megabytes = format!("{HEAD}a: &a {}\nb: [{}]\n---\n", "x".repeat(10_000), "*a,".repeat(1000));
    assert!(parse("f", ten_megabytes.as_bytes()).is_ok());
    assert!(parse("f", ten_megabytes.repeat(4).as_bytes()).is_err_and(|error| error.to_string().contains("expand")));
    assert!(parse_plain(ten_megabytes.repeat(4).as_bytes()).is_err_and(|error| error.contains("expand")));

    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, ten_megabytes).unwrap();
    assert!(read(&vec![file.path().to_owned(); 4]).is_err_and(|error| error.to_string().contains("expand")));
}

#[test]
fn a_copy_of_a_small_map_counts_with_the_memory_that_it_takes() {
    let text = format!("a: &a [{}]\nb: [{}]", "{a: 1},".repeat(300), "*a,".repeat(300));
    assert!(parse_plain(text.as_bytes()).is_err_and(|error| error.contains("expand")));
}

#[test]
fn a_long_file_may_have_a_few_aliases_in_each_document() {
    let document = format!("{HEAD}a: &a {{app: web, tier: front}}\nb: [*a, *a, *a]\n---\n");
    assert_eq!(parse("f", document.repeat(10_000).as_bytes()).unwrap().len(), 10_000);
}
