package main

import (
	"regexp"
	"strconv"
)

type row struct {
	name, what, target string
	transports         []transport // Weft, and then any rival
	take               measurement
}

type measurement func(*runner, transport) float64

var (
	againstShm      = []transport{weft, libfabricShm}
	againstOwn      = []transport{weft, ownSharedMemory}
	againstLoopback = []transport{weft.with("WEFT_PROVIDER=tcp"), libfabricTCP}
	againstOneRail  = []transport{weft.onRails(), libfabricTCP.onRails()}
)

var rows = []row{
	{"api-latency", "libfabric's API, shm, 8 B, µs", "at most 1.0×", againstShm, byAPI("lat", 300_000)},
	{"api-rate", "libfabric's API, shm, 8 B, messages/s", "at least 1.2×", againstShm, byAPI("bw", 2_000_000)},
	{"shm-8", "Open MPI, shm, 8 B, µs", "at most 1.5×", againstOwn, byMPI("lat", "8", "200000")},
	{"shm-4k", "Open MPI, shm, 4 KiB, µs", "at most 0.5×", againstOwn, byMPI("lat", "4096", "40000")},
	{"shm-1m", "Open MPI, shm, 1 MiB, µs", "at most 0.67×", againstOwn, byMPI("lat", "1048576", "600")},
	{"tcp-latency", "Open MPI, loopback, 8 B, µs", "at most 1.05×", againstLoopback, byMPI("lat", "8", "20000")},
	{"tcp-rate", "Open MPI, loopback, 8 B, messages/s", "at least 8×", againstLoopback, byMPI("bw", "8", "100000")},
	{"rails", "Open MPI, two rails of 1 Gbit/s, 1 MiB, messages/s", "at least 1.9×", againstOneRail, byMPI("bw", "1048576", "1")},
	{"share", "Other threads on a computing rank's core, %", "at most 1", []transport{weft}, byMPI("share")},
	{"overlap", "Of 64 MiB, moved while both ranks compute, %", "above 0", []transport{weft}, byMPI("overlap")},
	{"lammps", "LAMMPS, 16,384 atoms, 150 steps, s", "at most 1.03×", againstOwn, lammps},
	{"start-time", "A rank's first endpoint, ms", "under 20", []transport{weft, libfabricTCP}, startCost("time")},
	{"start-memory", "A rank's first endpoint, MB", "under 15", []transport{weft, libfabricTCP}, startCost("memory")},
	{"link-down", "Longest stall as a rail goes down, ms", "under 50", []transport{weft.onRails()}, stall(linkDown)},
	{"silent-loss", "Longest stall as a rail goes silent, ms", "under 150", []transport{weft.onRails()}, stall(silentLoss)},
}

func byAPI(test string, messages int) measurement {
	return func(t *runner, on transport) float64 {
		return t.figure(t.output(t.host(on).Command(t.apiProgram(), test, "8", strconv.Itoa(messages))))
	}
}

func byMPI(arguments ...string) measurement {
	return func(t *runner, on transport) float64 {
		return t.figure(t.output(t.job(on, t.path("measure"), arguments...)))
	}
}

func startCost(of string) measurement {
	return func(t *runner, on transport) float64 {
		return t.figure(t.output(t.host(on).Command("taskset", "-c", t.cpus[0], t.path("start"), of)))
	}
}

var loopTime = regexp.MustCompile(`Loop time of (\S+)`)

func lammps(t *runner, on transport) float64 {
	output := t.output(t.job(on, "lmp", "-in", t.source("test/launchers/testdata/provider/melt.lammps"), "-log", "none", "-var", "cells", "16", "-var", "steps", "150"))
	match := loopTime.FindStringSubmatch(output)
	if match == nil {
		t.Fatalf("LAMMPS gave no time: %s", output)
	}
	return t.figure(match[1])
}
