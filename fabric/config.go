package fabric

import (
	"log/slog"
	"time"

	"github.com/weft-fabric/weft/fabric/provider"
)

// Config sets up an Endpoint. A field left at its zero value comes from the
// environment variable named beside it, and then from a default.
type Config struct {
	// Provider selects providers by name: "shm,tcp", or "^shm" for all others.
	// WEFT_PROVIDER, then FI_PROVIDER; by default, all.
	Provider string

	// Providers adds the user's own. One with a built-in's name replaces it.
	Providers []provider.Provider

	// Listen is a well-known host:port for tcp. The host may be empty. It fixes
	// where first contact is made, and peers then use every rail; but a loopback host
	// keeps tcp to loopback. It needs a Key. WEFT_LISTEN; by default, any free port.
	Listen string

	// Advertise lists more addresses that lead to this endpoint's tcp port, as those of a NAT
	// or a proxy do. Each is a host, or host:port if the port differs too. Open looks up names,
	// and tokens carry the result. WEFT_ADVERTISE.
	Advertise []string

	// Key is the secret shared by those who listen on and connect to a host:port
	// address. WEFT_KEY.
	Key string

	// OldKey is accepted too, and tried if Key is refused, so that a key can be
	// changed with no outage. WEFT_OLD_KEY.
	OldKey string

	// Encrypt is "on", which seals tcp connections that leave the host; "off", which
	// holds only with peers that also say so; or "require", which uses no path that
	// leaves the host unsealed, and so no RDMA. WEFT_ENCRYPT; "on".
	Encrypt string

	// PeerTimeout is how long a peer may be out of reach on every path before it
	// is lost: at least 100 ms. WEFT_PEER_TIMEOUT; 30 s.
	PeerTimeout time.Duration

	// Linger is how long Close waits for a peer to ask for any of the sends that
	// are still pending. WEFT_LINGER; 5 s, and never more than PeerTimeout.
	Linger time.Duration

	// UnmatchedBudget is the memory, in bytes, that peers share for messages that
	// have no receive yet. Each peer also has 512 KiB of its own.
	// WEFT_UNMATCHED_BUDGET; 64 MiB.
	UnmatchedBudget int

	// Rails lists the only network rails to use, by interface or RDMA device, IP
	// address or host name. WEFT_RAILS, then FI_OFI_MRAIL_ADDR; by default, all.
	Rails []string

	// MaxRails caps the paths that carry one peer's traffic, preferring NICs near
	// this process. The others stand by. WEFT_MAX_RAILS; by default, no cap.
	MaxRails int

	// TCPInterface is the one interface that tcp uses. FI_TCP_IFACE.
	TCPInterface string

	// TCPPortLow and TCPPortHigh bound the port that tcp picks, inclusively.
	// TCPPortHigh alone starts the range at 1024.
	// FI_TCP_PORT_LOW_RANGE and FI_TCP_PORT_HIGH_RANGE.
	TCPPortLow, TCPPortHigh int

	// ShmDir is a directory in which shm peers meet, for containers that share no
	// network namespace. WEFT_SHM_DIR.
	ShmDir string

	// ShmDisableCMA turns off direct copies between processes.
	// FI_SHM_DISABLE_CMA.
	ShmDisableCMA bool

	// VerbsInterfaces chooses RDMA ports by the name of their network interface,
	// or a prefix of it. FI_VERBS_IFACE; by default, all.
	VerbsInterfaces []string

	// VerbsDevices chooses RDMA devices by a prefix of their name, in any case.
	// FI_VERBS_DEVICE_NAME; by default, all.
	VerbsDevices []string

	// VerbsGIDIndex is the entry of each port's GID table to use.
	// FI_VERBS_GID_IDX; by default, the best RoCE v2 one.
	VerbsGIDIndex *int

	// VerbsPartitionKey is the InfiniBand partition to use. WEFT_VERBS_PKEY; by default, the
	// first of which a port is a full member.
	VerbsPartitionKey *int

	// VerbsTrafficClass marks RoCE packets. WEFT_VERBS_TRAFFIC_CLASS; by default, the one that
	// each port has been given, or else 0.
	VerbsTrafficClass *int

	// VerbsServiceLevel is InfiniBand's service level, or a VLAN's priority. WEFT_VERBS_SERVICE_LEVEL; 0.
	VerbsServiceLevel *int

	// VerbsTimeout has a lost packet sent again after 4.096 µs times two to this power.
	// WEFT_VERBS_TIMEOUT; 16, which is 268 ms.
	VerbsTimeout *int

	// EFAInterfaces chooses EFA devices by their exact names. FI_EFA_IFACE; by
	// default, or as "all", all.
	EFAInterfaces []string

	// EFAShmTransfer is whether naming efa in Provider also selects shm, for peers on
	// the same node. FI_EFA_ENABLE_SHM_TRANSFER; true.
	EFAShmTransfer *bool

	// PSM2 counts only when Provider names psm2, psm3 or opx.
	PSM2 PSM2Config

	// NodeID is any text that stands in for the kernel's boot id and the network
	// namespace in the node identity. WEFT_NODE_ID.
	NodeID string

	// Logger receives the log, in place of LogLevel and LogFile. Its handler must
	// not call the endpoint.
	Logger *slog.Logger

	// LogLevel is warn, trace, info or debug. FI_LOG_LEVEL; by default, no log.
	LogLevel string

	// LogProviders selects which providers may log, as Provider selects them. The
	// engine is "core". FI_LOG_PROV; by default, all.
	LogProviders string

	// LogFile is appended to in place of standard error. In its name, %h is the
	// host name and %p the process id. Without a LogLevel, it gets warnings.
	// WEFT_LOG_FILE.
	LogFile string
}

// PSM2Config holds PSM2's variables, written as they are in a job script.
type PSM2Config struct {
	Devices      string // PSM2_DEVICES
	Multirail    string // PSM2_MULTIRAIL
	MultirailMap string // PSM2_MULTIRAIL_MAP
	MultiEP      string // PSM2_MULTI_EP
	TraceMask    string // PSM2_TRACEMASK
	DebugFile    string // HFI_DEBUG_FILENAME
}
