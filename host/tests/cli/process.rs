//! The process under a full disk, a damaged cache, a faulty variable and the limits of `ulimit`.

use std::fs::{self, File};
use std::io::{self, Read};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::json;

use crate::{Folder, pod};

const TRANSLATE: &str = "translate -f in.json --config config.yaml";

/// With one policy, since these tests compile it afresh.
fn folder() -> Folder {
    let config = "policies: [{use: 'builtin:config-maps'}]";
    let pod = pod("web", json!({"automountServiceAccountToken": false}));
    Folder::new().with("config.yaml", config).with("in.json", pod.to_string())
}

fn under_ulimit(limit: &str, command: &Command) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("ulimit {limit} && exec \"$@\""), "sh"]);
    shell.arg(command.get_program()).args(command.get_args()).current_dir(command.get_current_dir().unwrap());
    shell.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell
}

fn kubeconfig(server: &TcpListener) -> String {
    let kubeconfig = json!({
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": format!("http://{}", server.local_addr().unwrap())}}],
    });
    kubeconfig.to_string()
}

#[track_caller]
fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}: {}", output.status, String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_log_that_cannot_be_written_does_not_end_a_run() {
    let full = || Stdio::from(File::create("/dev/full").unwrap());
    let closed = || Stdio::from(io::pipe().unwrap().1);
    let file = || Stdio::from(tempfile::tempfile().unwrap());
    for (log, limit, format, level) in [
        (full(), "-f unlimited", "text", "debug"),
        (full(), "-f unlimited", "json", "podferry=debug,a=no-level"),
        (closed(), "-f unlimited", "text", "debug"),
        (file(), "-f 0", "text", "debug"),
    ] {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let folder = Folder::new().with("kubeconfig", kubeconfig(&server)).with("config.yaml", "policies: []");
        let run = folder.command(&format!(
            "run --config config.yaml --host-namespace ns --listen 127.0.0.1:0 --log-format {format} \
            --tenant-kubeconfig kubeconfig --host-kubeconfig kubeconfig"
        ));
        let mut run = under_ulimit(limit, &run).env("PODFERRY_LOG", level).stderr(log).spawn().unwrap();

        // Each request that gets no answer is logged before the next.
        server.set_nonblocking(true).unwrap();
        let mut requests = 0;
        while requests < 2 {
            assert_eq!(run.try_wait().unwrap(), None, "{limit}, {format}, {level}");
            match server.accept() {
                Ok((mut request, _)) => requests += request.read(&mut [0]).unwrap(),
                Err(_) => std::thread::sleep(std::time::Duration::from_millis(10)),
            }
        }
        rustix::process::kill_process(rustix::process::Pid::from_child(&run), rustix::process::Signal::TERM).unwrap();
        assert!(run.wait().unwrap().success(), "{limit}, {format}, {level}");
    }
}

#[test]
fn a_run_can_be_stopped_while_it_loads_its_policies() {
    for (tenants, flags) in [
        ("", " --host-namespace ns --tenant-kubeconfig kubeconfig"),
        ("tenants: [{name: a, kubeconfig: kubeconfig, hostNamespace: ns}]", ""),
    ] {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let config = format!("{tenants}\npolicies: [{{use: ./policy.wasm}}]");
        let folder = Folder::new().with("kubeconfig", kubeconfig(&server)).with("config.yaml", config);
        let pipe = folder.0.path().join("policy.wasm");
        output_of(Command::new("mkfifo").arg(&pipe));
        let line = format!("run --config config.yaml --listen 127.0.0.1:0 --host-kubeconfig kubeconfig{flags}");
        let mut run = folder.command(&line).spawn().unwrap();

        // The pipe opens once the load has begun, which then lasts for as long as it is held.
        let hold = std::thread::spawn(|| File::options().write(true).open(pipe).unwrap());
        while !hold.is_finished() {
            assert_eq!(run.try_wait().unwrap(), None, "{line}");
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        rustix::process::kill_process(rustix::process::Pid::from_child(&run), rustix::process::Signal::TERM).unwrap();
        assert!(run.wait().unwrap().success(), "{line}");
    }
}

#[test]
fn damaged_compiled_code_is_compiled_again() {
    let (folder, cache) = (folder(), tempfile::tempdir().unwrap());
    let translate = |cache: &Path| output_of(folder.command(TRANSLATE).env("PODFERRY_CACHE_DIR", cache));
    let expected = translate(cache.path());
    let files = fs::read_dir(&cache).unwrap().map(|entry| entry.unwrap().path());
    let file = files.max_by_key(|file| file.metadata().unwrap().len()).unwrap();
    let intact = fs::read(&file).unwrap();

    for range in [intact.len() / 2..intact.len() / 2 + 1, 4096..intact.len() / 2] {
        let mut damaged = intact.clone();
        damaged[range].iter_mut().for_each(|byte| *byte = !*byte);
        fs::write(&file, damaged).unwrap();
        assert_eq!(translate(cache.path()), expected);
        assert!(fs::read(&file).unwrap() == intact);
    }
}

#[test]
fn policies_run_within_four_gibibytes_of_address_space() {
    let folder = folder();
    let mut translate = folder.command(TRANSLATE);
    assert_eq!(output_of(&mut under_ulimit("-v 4194304", &translate)), output_of(&mut translate));
}

#[test]
fn a_collectors_address_that_is_no_url_stops_run_and_no_other_command() {
    let folder = folder();
    let outcome = |line| folder.command(line).env("OTEL_EXPORTER_OTLP_ENDPOINT", "http://a b").output().unwrap();
    let refused = outcome("run");
    let said = String::from_utf8(refused.stderr).unwrap();
    assert!(said.starts_with("error: cannot export traces") && said.contains("OTEL_EXPORTER_OTLP_ENDPOINT"), "{said}");
    assert_eq!((refused.status.code(), outcome("schema").status.code()), (Some(2), Some(0)));
}

#[test]
fn a_protocol_or_a_level_that_podferry_lacks_is_named_and_the_log_goes_on() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let folder = folder().with("kubeconfig", kubeconfig(&server));
    let line = "run --config config.yaml --host-namespace ns --listen 127.0.0.1:0 \
        --tenant-kubeconfig kubeconfig --host-kubeconfig kubeconfig";
    let variables = [
        ("PODFERRY_LOG", "verbose"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:1"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
    ];
    let mut run = folder.command(line).envs(variables).stderr(Stdio::piped()).spawn().unwrap();
    // The second request follows the line about the first.
    server.incoming().take(2).for_each(|request| drop(request.unwrap().read(&mut [0])));
    run.kill().unwrap();
    let said = String::from_utf8(run.wait_with_output().unwrap().stderr).unwrap();
    for part in ["no traces are sent by gRPC", "PODFERRY_LOG: ignoring podferry=verbose", "waiting for the"] {
        assert!(said.contains(part), "{said}");
    }
}
