GOLANGCI_VERSION := 2.15.0
GOVULNCHECK_VERSION := 1.11.0

# The linter on PATH will do if it is the right version. Otherwise it goes in ./bin.
GOLANGCI_OWN := bin/golangci-lint-$(GOLANGCI_VERSION)/golangci-lint
GOLANGCI := $(if $(filter $(GOLANGCI_VERSION),$(shell golangci-lint version --short 2>/dev/null)),$(shell command -v golangci-lint),$(GOLANGCI_OWN))

# Examples that are modules of their own, which ./... does not reach.
MODULES := examples/grpc examples/provider

.PHONY: test test-race test-lab test-rdma test-efa test-launchers test-mpi test-nccl test-arm64 plugins check-install check-api vulncheck fuzz soak demo-failover demo-mpi lint bench dist

# Many tests wait out timers, so one more package runs at once than there are cores.
GOTEST := go test -vet=off -p $(shell expr $$(nproc) + 1)

# Needs only Go, and no privileges. Vetting is left to lint.
test:
	$(GOTEST) ./...

# Needs a C compiler. -short cuts the simulation, which has no goroutines to race, and thins the sweeps of faults.
test-race:
	$(GOTEST) -race -short ./...

# Needs root, iproute2, nftables and vde. The suites time real links, so they run one at a time.
test-lab:
	go test -vet=off -tags lab -count=1 -p 1 ./test/... ./examples/...
	go test -vet=off -tags lab -count=1 -run TwoHundredPeers ./providers/verbs
	for module in $(MODULES); do go test -C $$module -tags lab -count=1 ./... || exit; done

# Needs what test-lab does.
demo-failover:
	scripts/demo-failover

# Needs that, what plugins does, and Open MPI.
demo-mpi:
	scripts/demo-mpi

# Needs root and Debian 12. Installs QEMU and rdma-core, and runs on Soft-RoCE in a guest.
test-rdma:
	scripts/test-rdma

# Needs Debian 12. Installs two builds of libefa, and runs on a stand-in for the device.
test-efa:
	scripts/test-efa

# Needs root and Debian 12. Installs MPICH, Open MPI and Slurm.
test-launchers:
	scripts/test-launchers

# Needs root, Debian 12 and micromamba. Installs libfabric, four MPIs, LAMMPS and HPCC.
test-mpi:
	scripts/test-mpi

# Needs root, iproute2, nftables, and what plugins does.
test-nccl: plugins
	go test -vet=off -tags lab,plugins -count=1 ./test/nccl

# Needs a C compiler and libfabric's headers.
plugins:
	scripts/plugins

# Needs qemu-user, user namespaces and Linux 6.7.
test-arm64:
	scripts/test-arm64

# Needs a C compiler for each of amd64 and arm64, and rdma-core's and libfabric's headers.
dist:
	scripts/dist

# Needs what dist does, qemu-user and fi_info.
check-install:
	scripts/check-install

check-api:
	scripts/check-api

# Five minutes for each target, which makes hours. make test replays their seeds.
fuzz:
	scripts/fuzz

# Needs root, Debian 12, micromamba and half an hour. Installs libfabric and MPICH.
# For example: make soak SOAKFLAGS='-duration 5m -seed 7'
soak:
	scripts/soak $(SOAKFLAGS)

# Needs the network, so CI does not run it.
vulncheck:
	go run golang.org/x/vuln/cmd/govulncheck@v$(GOVULNCHECK_VERSION) ./...

# Needs a C compiler, and rdma-core's and libfabric's headers.
lint: $(GOLANGCI)
	scripts/check-builds
	go vet ./...
	go vet -tags lab,efa,launchers,plugins,rdma,soak ./...
	go vet -tags rdma,rdmavm ./...
	$(GOLANGCI) run ./...
	for module in $(MODULES); do (cd $$module && go vet -tags lab ./... && $(abspath $(GOLANGCI)) run ./...) || exit; done

$(GOLANGCI_OWN):
	GOBIN="$(CURDIR)/$(@D)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_VERSION)

# Needs what bench/peers/peer lists. For example: make bench BENCHFLAGS='-parts headline -media shm'
bench:
	go build -o bin/weft ./cmd/weft
	bench/peers/peer install
	go run ./bench $(BENCHFLAGS)
