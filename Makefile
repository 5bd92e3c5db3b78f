CLUSTER := tests/cluster/cluster.sh
WASM := wasm32-unknown-unknown
TARGET := $(or $(CARGO_TARGET_DIR),target)
HOST := podferry podferry-engine podferry-guard podferry-model podferry-pipeline podferry-testkit podferry-validation
BUILT_IN := $(patsubst policies/%/Cargo.toml,%,$(wildcard policies/*/Cargo.toml))
COMMA := ,
NODE_MODULES := sdk/typescript/node_modules/.package-lock.json
SCRIPTS := .ci/run $(wildcard deploy/*.sh tests/*.sh tests/*/*.sh)

# Where `tests/programs.sh` and `cluster.sh install` put what the machine lacks.
export PATH := $(abspath $(TARGET))/programs/bin:$(PATH):$(or $(PODFERRY_LAB),$(or $(TMPDIR),/tmp)/podferry-cluster)/tools/bin

SHELL := bash
# sudo hides Rust, and would leave root's files in a user's checkout. The scripts ask for root when they need it.
ifdef SUDO_UID
ifeq ($(shell echo $$(id -u) $$(ls -nd . | awk '{print $$3}')),0 $(SUDO_UID))
export PATH := $(PATH):$(shell echo ~$(SUDO_USER))/.cargo/bin
SHELL := runuser -u $(SUDO_USER) -- bash
endif
endif
.SHELLFLAGS := -euo pipefail -c
.NOTPARALLEL:
.PHONY: help demo demo-stop test test-sdks test-docs test-monitoring test-programs docs e2e fidelity hosts years released soak planted-bugs bench test-install test-image test-guest dist audit lint lint-sdks wasm-target cluster-programs can-demo

# Appended to a cargo command, prints the programs that it built, wherever the target folder is.
EXECUTABLE := --message-format=json-render-diagnostics | sed -n 's/.*"executable":"\([^"]*\)".*/\1/p'

# Prints the program that the tests use, so that it is not built twice.
TESTED_PROGRAM := cargo test --locked -p podferry --test e2e --no-run $(EXECUTABLE) | grep '/podferry$$'

help:
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' Makefile | expand -t 18

demo: can-demo wasm-target ## Run a sample app in a tenant. HOST_KUBECONFIG=FILE uses your cluster as the host
	@program=$$(cargo build --locked -p podferry --bin podferry $(EXECUTABLE)); tests/demo/demo.sh start "$$program"

demo-stop: ## Stop the demo
	@tests/demo/demo.sh stop

# In two runs, or the dependencies of the policies would change those of podferry, which would then be built twice.
test: cluster-programs test-programs wasm-target ## Run the unit tests, the end-to-end tests and the fidelity suite
	cargo test --locked --workspace $(HOST:%=--exclude %) --features podferry-sdk/k8s-openapi
	cargo test --locked $(HOST:%=-p %)
	python3 -B -m unittest discover --start-directory tests/bench/tests --top-level-directory tests
	@$(MAKE) --no-print-directory test-sdks test-docs test-monitoring e2e fidelity
	@$(MAKE) --no-print-directory hosts HOSTS=ipv4:1.31:1.34

test-sdks: test-programs $(NODE_MODULES) ## Run the unit tests of the Go, Python and TypeScript SDKs
	cd sdk/go && go test ./...
	cd sdk/python && python3 -B -m unittest
	cd sdk/typescript && npm test

$(NODE_MODULES): sdk/typescript/package-lock.json | test-programs
	cd sdk/typescript && npm ci --no-audit --no-fund

# The cluster has no network, so the tests are built outside it and only run inside, from where cargo would.
# They all start at once, and queue in tests/e2e/harness/places.rs. Each would compile the built-in policies, so that comes first.
e2e: cluster-programs test-programs wasm-target ## Run the end-to-end tests. TEST=NAME picks some
	@built=$$(cargo test --locked -p podferry --test e2e --no-run $(EXECUTABLE)); \
	tests=$$(grep '/e2e-[^/]*$$' <<<"$$built") program=$$(grep '/podferry$$' <<<"$$built"); \
	for policy in $(BUILT_IN); do "$$program" policy inspect "builtin:$$policy" >/dev/null; done; \
	if [[ $$("$$tests" --list $(TEST)) == *released_* ]]; then tests/released/build.sh "$(TARGET)"; fi; \
	$(CLUSTER) with env -C host "$$tests" --test-threads=1000 $(TEST) | tee "$(TARGET)/e2e.log" || \
		{ echo "In short:"; awk -f tests/e2e/panics.awk "$(TARGET)/e2e.log"; exit 1; }

fidelity: cluster-programs wasm-target ## Compare tenants with a plain cluster. MODES=single and ONLY=REGEX pick some
	@program=$$($(TESTED_PROGRAM)); \
	for mode in $(or $(MODES),single on-demand mirror); do \
		$(CLUSTER) with tests/fidelity/run.sh "$$program" $$mode '$(value ONLY)'; \
	done

HOSTS = ipv4:1.31:1.34,1.31,1.32,1.33 ipv4:1.32:1.33,1.31,1.32,1.34 ipv4:1.33:1.32,1.31,1.33,1.34 \
	ipv4:1.34:1.31,1.32,1.33,1.34 ipv6:1.34:1.34,1.34 ipv4,ipv6:1.34:1.34,1.34 ipv6,ipv4:1.34:1.34,1.34

hosts: cluster-programs wasm-target ## Run tenants on hosts of other versions and families. HOSTS is as in tests/hosts.sh. Slow
	@built=$$(cargo test --locked -p podferry --test e2e --no-run $(EXECUTABLE)); \
	tests/hosts.sh "$$(grep '/podferry$$' <<<"$$built")" "$$(grep '/e2e-[^/]*$$' <<<"$$built")" $(HOSTS)

docs: wasm-target ## Rewrite the references of commands, config keys and chart values from their sources
	@program=$$($(TESTED_PROGRAM)); PYTHONPATH=tests python3 -B -m manual --write "$$program"

test-docs: wasm-target ## Check those references, the README's example and every link
	python3 -B -m unittest discover --start-directory tests/manual/tests --top-level-directory tests
	@program=$$($(TESTED_PROGRAM)); PYTHONPATH=tests python3 -B -m manual "$$program"

test-monitoring: cluster-programs test-programs ## Check the chart's alert rules and dashboard with promtool
	python3 -B -m unittest discover --start-directory tests/monitoring/tests --top-level-directory tests

years: test-programs ## Run the end-to-end tests of upgrades, rotation, stores and copies. TEST=NAME picks some. Slow
	test -d "$(TARGET)/kubernetes-1.33" || micromamba create -y -q -p "$(abspath $(TARGET))/kubernetes-1.33" -c conda-forge kubernetes-server=1.33
	PREVIOUS_KUBERNETES="$(abspath $(TARGET))/kubernetes-1.33/bin" $(MAKE) --no-print-directory e2e TEST='--ignored $(TEST)'

released: wasm-target ## Build the last release from git's history, for the tests that upgrade from it
	@tests/released/build.sh "$(TARGET)"

soak: ## Run the fault tests at full length, and the simulation with 100,000 histories. Slow
	SIMULATION_HISTORIES=100000 cargo test --locked --release -p podferry --lib tests::simulation::
	SOAK=1 cargo test --locked --release -p podferry --lib tests::outages::
	SOAK=1 $(MAKE) --no-print-directory e2e TEST='faults:: isolation:: reference_fields:: chart:: --nocapture'

planted-bugs: wasm-target ## Plant bugs in a copy of the source, which the simulation must catch. ONLY=REGEX picks some. Slow
	python3 -B tests/planted/plant.py --scratch "$(TARGET)/planted" --only '$(value ONLY)'

# The peer and the report need no podferry.
BENCH_BUILDS = $(if $(PODFERRY),,$(if $(ONLY),$(filter-out peer report,$(subst $(COMMA), ,$(ONLY))),yes))

BENCH_HAS_FLEET = $(if $(FLEET_PLANES),,$(if $(ONLY),$(filter fleet,$(subst $(COMMA), ,$(ONLY))),yes))

bench: cluster-programs wasm-target ## Measure speed and cost. Slow. tests/bench/README.md has the options
	@program=$(if $(BENCH_BUILDS),$$(cargo build --locked --release -p podferry --bin podferry $(EXECUTABLE)),"$(PODFERRY)"); \
	planes=$(if $(BENCH_HAS_FLEET),$$(cargo build --locked --release -p podferry-testkit $(EXECUTABLE)),"$(FLEET_PLANES)"); \
	tests/bench/run.sh --podferry="$$program" --fleet-planes="$$planes" --only="$(ONLY)" --sizes="$(SIZES)" --wrap="$(WRAP)" \
		--vcluster="$(VCLUSTER)" --vcluster-values="$(VCLUSTER_VALUES)" --results="$(or $(RESULTS),$(TARGET)/bench)"

test-install: cluster-programs wasm-target ## Run the binaries that make dist and cargo install give. Slow
	tests/install.sh

test-image: cluster-programs wasm-target ## Build deploy/Containerfile with buildah, and run the chart's tests on it. Slow
	tests/image.sh "$(TARGET)/image"

test-guest: cluster-programs wasm-target ## Run the demo through sudo in an emulated Debian with cgroup v2. Slow
	@program=$$($(TESTED_PROGRAM)); tests/guest/run.sh "$$program" "$(TARGET)/guest"

dist: wasm-target ## Build the archive, the policy bundle and the chart into dist/
	deploy/dist.sh

# The ignored one is about the timing of RSA operations. podferry only generates keys with that crate.
audit: ## Check the locked crates against RustSec's advisories. Needs cargo-audit and the internet
	cargo audit --ignore RUSTSEC-2023-0071

lint: cluster-programs wasm-target lint-sdks ## Run rustfmt, clippy, ruff, mypy, shellcheck, helm lint, actionlint and lint-sdks
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets --test e2e -- -D warnings
	cargo clippy --locked --workspace $(HOST:%=--exclude %) --target $(WASM) -- -D warnings
	@for crate in guard:wasmtime guard:tokio pipeline:tokio pipeline:hyper; do \
		tree=$$(cargo tree --locked -p podferry-$${crate%:*} --prefix none); \
		if grep -q "^$${crate#*:} " <<<"$$tree"; then echo "podferry-$${crate%:*} must not depend on $${crate#*:}"; exit 1; fi; \
	done
	ruff format --no-cache --check tests/bench tests/fidelity tests/manual tests/monitoring tests/planted
	ruff check --no-cache tests/bench tests/fidelity tests/manual tests/monitoring tests/planted
	mypy --config-file tests/bench/pyproject.toml --cache-dir "$(TARGET)/mypy" tests/bench tests/manual tests/monitoring tests/planted
	python3 -B tests/planted/plant.py --check
	shellcheck $(SCRIPTS)
	helm lint --strict deploy/chart
	helm lint --strict deploy/chart --values tests/chart-values.yaml
	helm lint --strict deploy/chart --set fleet.join=podferry/fleet,kubeconfigSecret.argoCDNamespace=argocd
	helm lint --strict deploy/chart --set tenant.kubeconfigSecret=own,nodes.mode=on-demand
	helm lint --strict deploy/chart --values tests/chart-values.yaml --set 'fleet.enabled=true,fleet.hostNamespaces={blue,red}'
	actionlint

lint-sdks: test-programs $(NODE_MODULES) ## Run the linter and the type checker of each SDK's language
	rustfmt --check --edition 2024 sdk/rust/template/src/lib.rs tests/languages/policy.rs
	diff /dev/null <(gofmt -d sdk/go tests/languages 2>&1)
	cd sdk/go && go vet ./... && go vet ../../tests/languages/policy.go && GOOS=wasip1 GOARCH=wasm go vet ./internal/...
	ruff format --no-cache --check --config sdk/python/pyproject.toml tests/languages/policy.py
	ruff check --no-cache --config sdk/python/pyproject.toml tests/languages/policy.py
	ruff format --no-cache --check sdk/python
	ruff check --no-cache sdk/python
	cd sdk/python && mypy --cache-dir "$(abspath $(TARGET))/mypy-sdk"
	cd sdk/typescript && npm run lint

wasm-target:
	@test -d "$$(rustc --print target-libdir --target $(WASM))" || rustup target add $(WASM)

cluster-programs:
	@$(CLUSTER) install

test-programs: ## Fetch the registry, cosign, Go, Node, pip, Traefik, Prometheus, promtool and SeaweedFS that some tests need
	@tests/programs.sh "$(TARGET)/programs"

can-demo:
	@tests/demo/demo.sh check
