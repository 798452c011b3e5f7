package verbs

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/weft-fabric/weft/internal/rdma"
)

const (
	// With these, a queue pair fails after about two seconds of silence. That outlasts the pauses of a
	// congested network, and the engine moves traffic off the path much sooner. Soft-RoCE would take seven
	// retries as endless.
	defaultAckTimeout = 16 // 268 ms
	retries           = 6

	fullMember       = 0x8000
	defaultPartition = 0xffff
)

// checkRanges names the first setting that is out of range.
func (p Provider) checkRanges() error {
	for _, s := range []struct {
		name        string
		value       *int
		least, most int
	}{
		{"GID index (FI_VERBS_GID_IDX)", p.GIDIndex, 0, maxGIDIndex},
		{"partition key (WEFT_VERBS_PKEY)", p.PartitionKey, 1, 0xffff},
		{"traffic class (WEFT_VERBS_TRAFFIC_CLASS)", p.TrafficClass, 0, 255},
		{"service level (WEFT_VERBS_SERVICE_LEVEL)", p.ServiceLevel, 0, 15},
		{"timeout (WEFT_VERBS_TIMEOUT)", p.Timeout, 8, 22},
	} {
		if s.value != nil && (*s.value < s.least || *s.value > s.most) {
			return fmt.Errorf("the %s is %d, and must be from %d to %d", s.name, *s.value, s.least, s.most)
		}
	}
	if p.PartitionKey != nil && *p.PartitionKey == fullMember {
		return fmt.Errorf("the partition key (WEFT_VERBS_PKEY) is %#x, which names no partition, since its top bit does not count", fullMember)
	}
	return nil
}

func valueOr(setting *int, fallback uint8) uint8 {
	if setting == nil {
		return fallback
	}
	return uint8(*setting)
}

func (p Provider) ackTimeout() uint8 { return valueOr(p.Timeout, defaultAckTimeout) }

// resendTime allows for a device's timer, which may take four times as long as it is asked to.
func (p Provider) resendTime() time.Duration { return 4 * (4096 * time.Nanosecond << p.ackTimeout()) }

// A partition is an entry in a port's table. The zero value is none.
type partition struct{ index, key uint16 }

// choosePartition prefers full membership, since two limited members cannot reach each other.
func (p Provider) choosePartition(hw rdma.Device, port portState) (chosen partition) {
	if port.Ethernet {
		return partition{key: defaultPartition}
	}
	for index := 0; chosen.key&fullMember == 0; index++ {
		key, ok := hw.PartitionKey(port.number, index)
		if !ok {
			break
		}
		wanted := key&^fullMember != 0 && (p.PartitionKey == nil || (key^uint16(*p.PartitionKey))&^fullMember == 0)
		if wanted && (chosen.key == 0 || key&fullMember != 0) {
			chosen = partition{uint16(index), key}
		}
	}
	return chosen
}

// briefOrdering is for registrations that serve one transfer. On some adapters and kernels relaxed
// ordering makes registering slow, so those have it only on AMD's processors, which lose most without it.
var briefOrdering = sync.OnceValue(func() rdma.Access {
	file, err := os.Open("/proc/cpuinfo")
	if err != nil {
		return 0
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, 256)) // the vendor is on the second line
	if bytes.Contains(start, []byte("AuthenticAMD")) {
		return rdma.RelaxedOrdering
	}
	return 0
})
