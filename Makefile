IMAGE ?= shardspread:$(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
BUILDER ?= $(firstword $(foreach tool,docker podman buildah,$(shell $(tool) info >/dev/null 2>&1 && echo $(tool))))
FUZZ_SECONDS ?= 60
STEPS ?= 1000000
HOST = $(shell rustc -vV | sed -n 's/^host: //p')
ARCH = $(shell uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
PARTS ?= binary $(if $(REPOSITORY)$(GITHUB_REPOSITORY),chart index)
TOOL = tests/support/tool.sh
CONTROL_PLANE = etcd kube-apiserver kube-scheduler kube-controller-manager

.PHONY: help test simulate demo bench fuzz lint install image dist deny manifest control-plane

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 12

test: ## Run every test. K8S_VERSION=1.29.4 picks another Kubernetes
	tests/run.sh

simulate: ## Check the promises over STEPS simulated steps. SEED=N shows one history
	cargo run --locked --release --quiet --example simulate -- $(STEPS) $(SEED)

demo: control-plane ## Place four databases and drain a fifth on a local control plane, without and with the webhook
	cargo build --locked --bin shardspread --example demo
	cargo run --locked --quiet --example demo

bench: control-plane ## Measure what docs/performance.md reports. ONLY=NAME picks one part
	cargo bench --locked --bench bench -- $(ONLY)

fuzz: ## Fuzz each parser and the admission handler for FUZZ_SECONDS
	tests/fuzz/run.sh $(FUZZ_SECONDS)

lint: ## Check formatting, and run clippy with warnings denied
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings

install: ## Install shardspread, also as a kubectl plugin
	cargo install --locked --path .
	ln -sf shardspread "$${CARGO_INSTALL_ROOT:-$${CARGO_HOME:-$$HOME/.cargo}}/bin/kubectl-shardspread"

image: ## Build the image IMAGE, on Linux, with docker, podman or buildah
	@test -n "$(BUILDER)" || { echo "make image needs docker, podman or buildah" >&2; exit 1; }
	RUSTFLAGS="-C target-feature=+crt-static" cargo build --locked --release --target $(HOST) --target-dir target
	install -D target/$(HOST)/release/shardspread target/image/$(ARCH)/shardspread
	$(BUILDER) build --build-arg TARGETARCH=$(ARCH) -f deploy/Containerfile -t $(IMAGE) target/image

dist: ## Pack this platform's binary in target/dist and, given REPOSITORY=OWNER/NAME, the chart and the krew manifest
	@for part in $(PARTS); do REPOSITORY="$(REPOSITORY)" deploy/dist.sh $$part || exit 1; done

deny: ## Check for duplicate and banned crates, licences and sources, with cargo-deny
	cargo deny --locked check bans licenses sources

manifest: ## Render deploy/shardspread.yaml from the chart
	"$$($(TOOL) helm)" template shardspread deploy/chart -n shardspread \
		--set createNamespace=true,admissionPolicy=true >deploy/shardspread.yaml

control-plane:
	@for name in $(CONTROL_PLANE); do $(TOOL) $$name >/dev/null || exit 1; done
