# `make test` needs only Go. Tests that need an outside program skip without it;
# `make peers` installs those programs.

export PATH := $(CURDIR)/.peers/bin:$(PATH)

export VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)

PACKAGES := ./... ./test/...
PLUGINS := bin/protoc-gen-go bin/protoc-gen-go-grpc bin/protoc-gen-grpc-gateway bin/protoc-gen-openapiv2

.PHONY: build test test-e2e test-others test-faults race simulate lint format generate baseline peers dist image check-dist soak fuzz bench

build:
	go build -o bin/ ./cmd/fleetlane

# The end-to-end tests keep both cores busy, and the others mostly wait, so the two run side by side.
# The fault harness takes all the CPU that it can get for its traffic, so it runs alone.
test:
	$(MAKE) --jobs 2 --output-sync test-e2e test-others
	$(MAKE) test-faults

test-e2e:
	go test -v -timeout 30m -parallel 3 ./test/e2e
	go test -v -timeout 30m -parallel 3 ./test/e2e -postgres

test-others:
	go test -p 1 ./...
	go test -v -p 1 -timeout 30m $$(go list ./test/... | grep -v '/e2e$$\|/faults$$')

test-faults:
	go test -v -timeout 30m ./test/faults -everything

race:
	CGO_ENABLED=1 go test -race $(RACE_FLAGS) ./...

# Each process walks through half of the steps, from seeds of its own.
simulate:
	go test -c -o bin/simulation.test ./test/simulation
	cd test/simulation && printf '%s\n' $(or $(SEED),1) $$(($(or $(SEED),1) + 1000000)) | xargs -P 2 -n 1 \
		../../bin/simulation.test -test.v -test.run RandomWalks -keep-going -steps $$(($(or $(STEPS),100000) / 2)) -seed
	go test -timeout 30m ./test/simulation -run Planted -planted

soak:
	go test -v -timeout 0 ./test/faults -everything -check-every 100 -rest 1s -faults $(or $(FAULTS),5000) -seed $(or $(SEED),1) -replicas inbox,approver,operator,lane,router,gateway

fuzz:
	git grep -o '^func Fuzz[A-Za-z]*' | sed 's|/[^/]*:func||' | while read -r package target; do \
		go test ./$$package -run '^$$' -fuzz "^$$target$$" -fuzztime $(or $(FUZZTIME),30s) -fuzzminimizetime 2s || exit; done

# Each benchmark has a process of its own, so that no cluster of an earlier one takes its CPU.
bench:
	go test -list Benchmark ./test/bench | grep ^Benchmark | while read -r name; do \
		go test -run '^$$' -bench "^$$name$$" -benchtime 1x -timeout 1h ./test/bench $(BENCH_FLAGS) || exit; done
	go test -run '^$$' -bench . ./services/router/internal/installs
	go test -run '^$$' -bench . -benchtime 3x ./test/faults

lint: bin/buf bin/apidiff bin/golangci-lint
	go build $(PACKAGES)
	go vet $(PACKAGES)
	bin/golangci-lint run $(PACKAGES)
	bin/buf lint
	bin/buf breaking --against proto/baseline.binpb
	bin/buf format --diff --exit-code
	.ci/apidiff

format: bin/buf bin/golangci-lint
	bin/golangci-lint fmt
	bin/buf format --write

generate: bin/buf $(PLUGINS)
	bin/buf generate

# Run at a release. From then on, `make lint` compares with this commit, and the upgrade tests start from it too.
baseline: bin/buf
	git rev-parse HEAD >>.ci/released
	bin/buf build --exclude-source-info --output proto/baseline.binpb

dist: bin/ko
	deploy/dist
	$(MAKE) image ARCHITECTURES=amd64 KO_FLAGS='--push=false --tarball dist/fleetlane_$(VERSION)_image.tar'
	cd dist && shasum -a 256 *.tar >>checksums.txt

# Pushes the image to KO_DOCKER_REPO, without a Docker engine. For one architecture, IMAGE_HELM may name a static Helm.
ARCHITECTURES ?= amd64 arm64
IMAGE_HELM ?= bin/linux-%/helm
helms = $(foreach architecture,$(ARCHITECTURES),$(subst %,$(architecture),$(IMAGE_HELM)))
image: bin/ko $(helms)
	KO_DOCKER_REPO=$${KO_DOCKER_REPO:-fleetlane} bin/emptybase -architectures '$(ARCHITECTURES)' -helms '$(helms)' \
		bin/ko build --bare --sbom none --image-user 65532 --tags $(VERSION) $(KO_FLAGS) ./cmd/fleetlane

# Tries the archives, the image, an install from a clone and an outside program. It builds for minutes.
check-dist:
	go test -v -tags dist -timeout 30m ./test/dist

peers:
	.ci/peers

bin/buf bin/apidiff $(filter-out bin/protoc-gen-go,$(PLUGINS)) &: tools/go.mod
	GOWORK=off go -C tools build -o ../bin/ tool

# Generated code has to match the protobuf release that the product links, which buf's is ahead of.
bin/protoc-gen-go: go.mod
	go build -o $@ google.golang.org/protobuf/cmd/protoc-gen-go

bin/golangci-lint: tools/lint/go.mod
	GOWORK=off go -C tools/lint build -o ../../bin/ tool

bin/linux-%/helm: tools/helm/go.mod
	GOWORK=off CGO_ENABLED=0 GOOS=linux GOARCH=$* go -C tools/helm build -trimpath -o ../../$@ \
		-ldflags "-s -w -X helm.sh/helm/v4/internal/version.version=$$(GOWORK=off go -C tools/helm list -m -f '{{.Version}}' helm.sh/helm/v4)" \
		helm.sh/helm/v4/cmd/helm

bin/ko: tools/ko/go.mod $(wildcard tools/ko/emptybase/*.go)
	GOWORK=off go -C tools/ko build -o ../../bin/ tool ./emptybase
