GOLANGCI_VERSION := 2.15.0

# The linter on PATH will do if it is the right version. Otherwise it goes in ./bin.
GOLANGCI_OWN := bin/golangci-lint-$(GOLANGCI_VERSION)/golangci-lint
GOLANGCI := $(if $(filter $(GOLANGCI_VERSION),$(shell golangci-lint version --short 2>/dev/null)),$(shell command -v golangci-lint),$(GOLANGCI_OWN))

.PHONY: test test-race test-lab test-rdma demo-failover lint bench

# Needs only Go, and no privileges.
test:
	go test ./...

# Needs a C compiler. -short only cuts the simulation, which has no goroutines to race.
test-race:
	go test -race -short ./...

# Needs root, iproute2, nftables and vde. The suites time real links, so they run one at a time.
test-lab:
	go test -tags lab -count=1 -p 1 ./test/... ./examples/...

# Needs what test-lab does.
demo-failover:
	scripts/demo-failover

# Needs root and Debian 12. Installs QEMU and rdma-core, and runs on Soft-RoCE in a guest.
test-rdma:
	scripts/test-rdma

# Needs a C compiler and rdma-core's headers.
lint: $(GOLANGCI)
	scripts/check-builds
	go vet ./...
	go vet -tags lab ./...
	go vet -tags rdma ./...
	go vet -tags rdma,rdmavm ./...
	$(GOLANGCI) run ./...

$(GOLANGCI_OWN):
	GOBIN="$(CURDIR)/$(@D)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_VERSION)

# Needs what bench/peers/peer lists. For example: make bench BENCHFLAGS='-rounds 3 -media shm'
bench:
	go build -o bin/weft ./cmd/weft
	bench/peers/peer install
	go run ./bench $(BENCHFLAGS)
