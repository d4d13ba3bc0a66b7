# One set of build flags everywhere, so that every target shares Go's build cache.
export CGO_ENABLED := 0
export GOFLAGS := -buildvcs=false -trimpath

# Linters come from the fetched tools, else from PATH.
with-tools := PATH="$$(go run ./test/tools/fetch -bin):$$PATH"
# golangci-lint's cache finds results by content, but holds them under absolute paths. Shared with a
# clone that has since moved or gone, it reports what that clone's nolint comments excused.
own-lint-cache := GOLANGCI_LINT_CACHE="$$PWD/bin/_lint/$$(pwd | cksum | cut -d ' ' -f 1)"
# These packages start labs. Docker's lab waits until no other lab runs.
other-labs := ./test/docker ./test/lab ./test/slowkubelet
lab-packages := ./test/e2e $(other-labs)
# The node agent is for Linux only.
other-packages = $(filter-out $(shell go list $(lab-packages) $(if $(filter linux,$(shell go env GOOS)),,./internal/agent/...)),$(shell go list ./...))

# The race detector makes a test six times slower. So it is for the product's packages, less the tests that repeat one run hundreds of times.
product-packages = $(filter $(addsuffix /%,$(addprefix $(shell go list -m)/,internal pkg)),$(other-packages))
sweeps := IsFinishedByARerun|TestLargeDefinitions

# make lint runs the whole of go vet.
go-test := go test -vet=off -timeout 60m

TESTFLAGS ?=
# CI sets this to test-race.
QUICK ?= test-quick

.PHONY: help build install demo test test-lab labs-first labs-other labs-last test-quick test-race test-setup lint generate tools bench bench-scale dist clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  %-13s%s\n", $$1, $$2}' $(MAKEFILE_LIST)

build: ## Build bin/kubectl-accel
	go build -o bin/ ./cmd/kubectl-accel

# The tag makes the program a third smaller. hack/release says why.
install: ## Install the plugin from source, into Go's bin folder
	go install -buildvcs=auto -tags=grpcnotrace ./cmd/kubectl-accel

demo: ## Build and install the three vendors' bundles on a local cluster
	@go run ./test/tools/fetch demo
	@go run ./test/demo/cmd

# A cluster spends half its time waiting, and the other tests run in that half.
test: ## Run every test, those on a cluster included
	@$(MAKE) --no-print-directory --keep-going --jobs 2 test-lab $(QUICK)
	@go run ./test/tools/fetch -left-out

# Two labs run at a time. More would starve each other of CPU on a machine with two cores.
test-lab: test-setup ## Run the tests on a cluster
	@MAKEFLAGS= $(MAKE) --no-print-directory --keep-going --jobs 2 labs-first labs-other labs-last

# The first of these three takes as long as the other two together. They use -skip, so that TESTFLAGS can have -run.
labs-first:
	@$(go-test) -count 1 -skip '^Test[^A-L]' $(TESTFLAGS) ./test/e2e
labs-other:
	@$(go-test) -count 1 -p 1 $(TESTFLAGS) $(other-labs)
labs-last:
	@$(go-test) -count 1 -skip '^Test[A-L]' $(TESTFLAGS) ./test/e2e

test-quick: test-setup ## Run the tests that need no cluster
	@nice $(go-test) $(TESTFLAGS) $(other-packages)

test-race: test-setup ## Run the tests that need no cluster, most under the race detector, which needs gcc
	@status=0; \
	CGO_ENABLED=1 nice $(go-test) -race -skip '$(sweeps)' $(TESTFLAGS) $(product-packages) || status=1; \
	nice $(go-test) -run '$(sweeps)' $(TESTFLAGS) ./pkg/install || status=1; \
	nice $(go-test) $(TESTFLAGS) $(filter-out $(product-packages),$(other-packages)) || status=1; \
	exit $$status

# The plugin is built here, or both halves would compile its packages at once.
test-setup:
	@go run ./test/tools/fetch test
	@$(MAKE) --no-print-directory build

lint: ## Run go vet, golangci-lint, shellcheck and actionlint
	@go run ./test/tools/fetch lint
	go vet ./...
	$(with-tools) $(own-lint-cache) golangci-lint run ./...
	$(with-tools) shellcheck .ci/run $$(git ls-files '*.sh')
	$(with-tools) actionlint

generate: ## Rewrite the files that are generated from the code
	ACCEL_UPDATE=1 go test -count 1 -run '^TestGenerated' ./hack/... ./internal/cli ./internal/fleet ./pkg/recipe/...

tools: ## Fetch every tool now, to work offline later
	@go run ./test/tools/fetch test lint bench
	go mod download

bench: ## Run the benchmarks, on up to 500 simulated nodes
	@go run ./test/tools/fetch bench
	go test -p 1 -run '^$$' -bench . -benchtime 1x -timeout 1h ./test/bench/...

bench-scale: ## Run the benchmark on 5,000 simulated nodes
	@go run ./test/tools/fetch bench
	go test -run '^$$' -bench Scale -benchtime 1x -timeout 3h ./test/bench/scale -nodes 5000

dist: ## Write a release to dist/: make dist VERSION=v0.1.0 [PLATFORMS=linux/amd64]
	go run ./hack/release -version "$$VERSION" -platforms "$$PLATFORMS" -downloads "$$DOWNLOADS" -dir "$${DIST:-dist}"

clean: ## Remove bin/ and dist/
	rm -rf bin dist
