SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := help
.NOTPARALLEL:

PROVIDER := terraform-provider-k3spki

# VERSION is what the programs report. The provider is installed as RELEASE,
# because init passes over a prerelease unless it is asked for exactly.
VERSION ?= $(patsubst v%,%,$(shell git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null || echo 0.1.0-dev))
RELEASE := $(firstword $(subst -, ,$(VERSION)))

BINDIR    ?= $(HOME)/.local/bin
PLUGINDIR ?= $(HOME)/.terraform.d/plugins
FUZZTIME  ?= 20s
TESTFLAGS ?=

K3SPKI_TOOLS ?= .tools
override K3SPKI_TOOLS := $(if $(filter /%,$(firstword $(K3SPKI_TOOLS))),,$(CURDIR)/)$(K3SPKI_TOOLS)
export K3SPKI_TOOLS
export PATH := $(K3SPKI_TOOLS)/bin:$(PATH)
export CHECKPOINT_DISABLE := 1
# Cached findings keep the paths of the checkout that they came from, which no exclusion matches.
export GOLANGCI_LINT_CACHE := $(CURDIR)/.tools/lint-cache

# These are the release's settings, so that every target shares one build cache.
export CGO_ENABLED := 0
export GOFLAGS := $(shell go env GOFLAGS) -trimpath

TEST_TOOLS := tofu terraform packer moto_server vault etcd kube-apiserver kube-controller-manager providers
# Each package runs servers and CLIs of its own, so few run at once.
GO_TEST := K3SPKI_TEST_BIN="$(CURDIR)/bin" go -C test test -count=1 -p 2 -timeout 40m
WORKFLOWS = $(wildcard .github/workflows/*.yml) $(shell find examples -name 'workflow.yml')

.PHONY: help build install demo demo-live standins test e2e hosts race lint fuzz docs docs-check bench snapshot vulncheck tools clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  make %-11s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build the provider and the node program into bin/
	go build -ldflags '-s -w -X main.version=$(VERSION)' -o bin/ . ./cmd/k3spki

install: build ## Install the provider for OpenTofu and Terraform, and k3spki into BINDIR
	@for host in registry.opentofu.org registry.terraform.io; do \
		dir="$(PLUGINDIR)/$$host/k3spki/k3spki/$(RELEASE)/$$(go env GOOS)_$$(go env GOARCH)"; \
		mkdir -p "$$dir"; \
		install -m 755 bin/$(PROVIDER) "$$dir/$(PROVIDER)_v$(RELEASE)"; \
	done
	@mkdir -p "$(BINDIR)"
	@install -m 755 bin/k3spki "$(BINDIR)/k3spki"
	@echo "Installed the provider k3spki/k3spki $(RELEASE) under $(PLUGINDIR), and $(BINDIR)/k3spki."
	@[[ ":$$PATH:" == *":$(BINDIR):"* ]] || echo "Add $(BINDIR) to your PATH."

demo: build ## Make an identity and install three nodes from it, with no AWS account
	@scripts/tools cli
	@scripts/demo

demo-live: build standins ## Rotate every key of a stand-in cluster under load, in one apply; needs Linux
	@scripts/tools cli etcd kube-apiserver
	@go -C test build -ldflags '-s -w' -o "$(CURDIR)/bin/standin-restart" ./cluster/restart
	@go -C test build -ldflags '-s -w' -o "$(CURDIR)/bin/demo-live" ./demo
	@scripts/demo-live

standins:
	@go -C test list -f '{{if eq .Name "main"}}{{.Dir}}{{end}}' ./standin/... | while read -r dir; do \
		go -C "$$dir" build -ldflags '-s -w' -o "$(CURDIR)/bin/standin-$${dir##*/}" .; \
	done

test: build standins ## Run the unit, store, acceptance and release tests
	@scripts/tools $(TEST_TOOLS) goreleaser promtool
	go test -timeout 20m $(TESTFLAGS) ./...
	$(GO_TEST) $(TESTFLAGS) $$(go -C test list ./... | grep -Ev '/test/(e2e|hosts)(/|$$)')

e2e: build standins ## Run the tests on real API servers and etcd
	@scripts/tools $(TEST_TOOLS)
	$(GO_TEST) $(TESTFLAGS) ./e2e/...

hosts: build standins ## Boot guests under real systemd, cloud-init and OpenRC; needs root
	@scripts/guest-root
	@scripts/tools tofu moto_server etcd kube-apiserver kube-controller-manager kubelet goreleaser providers
	$(GO_TEST) -parallel 6 $(TESTFLAGS) ./hosts

race: ## Run the unit tests under the race detector
	CGO_ENABLED=1 go test -race -timeout 30m $(TESTFLAGS) ./...

lint: ## Run go vet, golangci-lint and actionlint, and check that every go.mod is tidy
	@scripts/tools golangci-lint actionlint
	@status=0; \
	actionlint -shellcheck= -pyflakes= $(WORKFLOWS) || status=1; \
	for module in . test tools/*; do \
		go -C $$module mod tidy -diff || { echo "run go mod tidy in $$module" >&2; status=1; }; \
	done; \
	for module in . test; do \
		go -C $$module vet ./... || status=1; \
		(cd $$module && golangci-lint run ./...) || status=1; \
	done; \
	exit $$status

fuzz: ## Run each fuzz target for FUZZTIME
	scripts/fuzz $(FUZZTIME)

docs: build ## Generate docs/ from the schema, templates/ and examples/
	@scripts/tools cli tfplugindocs
	scripts/docs

docs-check: build ## Fail if docs/ is not what make docs would write
	@scripts/tools cli tfplugindocs
	scripts/docs --check

bench: build standins ## Measure against the stock providers, and on a running cluster
	@scripts/tools tofu moto_server etcd kube-apiserver providers
	K3SPKI_TEST_BIN="$(CURDIR)/bin" go -C test run ./bench $(BENCHFLAGS)

snapshot: ## Build every release file into dist/, unsigned
	@scripts/tools goreleaser
	goreleaser release --snapshot --clean --skip=sign

vulncheck: ## Check the product against the Go vulnerability database
	@scripts/tools govulncheck
	govulncheck ./...

tools: ## Get every tool into K3SPKI_TOOLS (.tools); other targets get only their own
	@scripts/tools

clean: ## Remove bin/ and dist/
	rm -rf bin dist
