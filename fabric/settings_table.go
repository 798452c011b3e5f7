package fabric

import (
	"cmp"
	"time"
)

// The fields of Config that errors refer to from outside the table.
const (
	fieldProvider        = "Provider"
	fieldListen          = "Listen"
	fieldKey             = "Key"
	fieldRails           = "Rails"
	fieldTCPInterface    = "TCPInterface"
	fieldTCPPortLow      = "TCPPortLow"
	fieldTCPPortHigh     = "TCPPortHigh"
	fieldShmDir          = "ShmDir"
	fieldLogProviders    = "LogProviders"
	fieldLogFile         = "LogFile"
	fieldVerbsInterfaces = "VerbsInterfaces"
	fieldVerbsDevices    = "VerbsDevices"
	fieldVerbsGIDIndex   = "VerbsGIDIndex"
	fieldPSMDevices      = "PSM2.Devices"
	fieldPSMMultirail    = "PSM2.Multirail"
	fieldPSMMap          = "PSM2.MultirailMap"
	fieldPSMMultiEP      = "PSM2.MultiEP"
	fieldPSMTraceMask    = "PSM2.TraceMask"
	fieldPSMDebugFile    = "PSM2.DebugFile"
)

// Below this, a busy scheduler would pass for a lost peer.
const minPeerTimeout = 100 * time.Millisecond

// A setting ties a field of Config to its environment variables.
type setting struct {
	field     string
	variables []string // the first that is set counts
	kind      kind
	fallback  string // the default, as a variable would give it
	unset     string // in words, what no value means where there is no fallback
	help      string
}

// settingTable is the one source of parsing, of [Settings] and of the table in
// docs/configuration.md.
var settingTable = []setting{
	{
		field: fieldProvider, variables: []string{"FI_PROVIDER"}, kind: nameListKind, unset: "all",
		help: "The providers to use, or after a leading ^ those to leave out.",
	},
	{
		field: fieldListen, variables: []string{"WEFT_LISTEN"}, kind: textKind("host:port"), unset: "any free port",
		help: "A well-known address for tcp. The host may be empty. It needs a key.",
	},
	{
		field: fieldKey, variables: []string{"WEFT_KEY"}, kind: textKind("secret"), unset: "none",
		help: "The secret shared by those who listen on and connect to a host:port address.",
	},
	{
		field: "PeerTimeout", variables: []string{"WEFT_PEER_TIMEOUT"}, kind: durationKind(minPeerTimeout), fallback: "30s",
		help: "How long a peer may be out of reach on every path before it is lost. At least " + minPeerTimeout.String() + ".",
	},
	{
		field: "Linger", variables: []string{"WEFT_LINGER"}, kind: durationKind(0), fallback: "5s",
		help: "How long Close waits for a peer to ask for pending sends. Never longer than the peer timeout.",
	},
	{
		field: "UnmatchedBudget", variables: []string{"WEFT_UNMATCHED_BUDGET"}, kind: sizeKind, fallback: "64M",
		help: "The memory that peers share for messages that have no receive yet.",
	},
	{
		field: fieldRails, variables: []string{"WEFT_RAILS", "FI_OFI_MRAIL_ADDR", "FI_OFI_MRAIL_ADDR_STRC"}, kind: listKind, unset: "all",
		help: "The only network rails to use, by interface or RDMA device, IP address or host name.",
	},
	{
		field: "MaxRails", variables: []string{"WEFT_MAX_RAILS"}, kind: countKind, unset: "no cap",
		help: "The most paths that carry one peer's traffic, nearest NICs first. The others stand by.",
	},
	{
		field: fieldTCPInterface, variables: []string{"FI_TCP_IFACE"}, kind: textKind("interface"), unset: "all",
		help: "The one interface that tcp uses; lo or loopback for loopback.",
	},
	{
		field: fieldTCPPortLow, variables: []string{"FI_TCP_PORT_LOW_RANGE"}, kind: portKind, unset: "any port",
		help: "The lowest port that tcp picks. It needs the highest too.",
	},
	{
		field: fieldTCPPortHigh, variables: []string{"FI_TCP_PORT_HIGH_RANGE"}, kind: portKind, unset: "any port",
		help: "The highest port that tcp picks. Alone, it makes the lowest 1024.",
	},
	{
		field: fieldShmDir, variables: []string{"WEFT_SHM_DIR"}, kind: textKind("directory"), unset: "none",
		help: "Where shm peers meet, for containers that share no network namespace.",
	},
	{
		field: "ShmDisableCMA", variables: []string{"FI_SHM_DISABLE_CMA"}, kind: boolKind, fallback: "false",
		help: "Turns off direct copies between processes.",
	},
	{
		field: fieldVerbsInterfaces, variables: []string{"FI_VERBS_IFACE"}, kind: listKind, unset: "all",
		help: "The RDMA ports to use, by the name of their network interface or a prefix of it.",
	},
	{
		field: fieldVerbsDevices, variables: []string{"FI_VERBS_DEVICE_NAME"}, kind: listKind, unset: "all",
		help: "The RDMA devices to use, by a prefix of their name.",
	},
	{
		field: fieldVerbsGIDIndex, variables: []string{"FI_VERBS_GID_IDX"}, kind: gidIndexKind, unset: "RoCE v2, IPv4 first",
		help: "The entry of each port's GID table to use, from 0 to 255.",
	},
	{
		field: "NodeID", variables: []string{"WEFT_NODE_ID"}, kind: textKind("text"), unset: "from the kernel",
		help: "Any text, to stand in for the boot id and the network namespace in the node identity.",
	},
	{
		field: "LogLevel", variables: []string{"FI_LOG_LEVEL"}, kind: levelKind, unset: "no log",
		help: "From quiet to loud: warn, trace, info or debug.",
	},
	{
		field: fieldLogProviders, variables: []string{"FI_LOG_PROV"}, kind: nameListKind, unset: "all",
		help: "The providers that may log, or after a leading ^ those that may not. The engine is core.",
	},
	{
		field: fieldLogFile, variables: []string{"WEFT_LOG_FILE"}, kind: textKind("file"), unset: "standard error",
		help: "A file to append the log to; %h is the host name and %p the process id. Alone, it makes the level warn.",
	},
	{
		field: fieldPSMDevices, variables: []string{"PSM2_DEVICES"}, kind: textKind("list"), unset: "self,shm,hfi",
		help: "For psm2, psm3 and opx: each peer gets the first of these that reaches it. hfi is verbs.",
	},
	{
		field: fieldPSMMultirail, variables: []string{"PSM2_MULTIRAIL"}, kind: textKind("number"), unset: "all ports",
		help: "For psm2, psm3 and opx: 0 is one port, 1 up to four, and 2 up to four on this NUMA node.",
	},
	{
		field: fieldPSMMap, variables: []string{"PSM2_MULTIRAIL_MAP"}, kind: textKind("list"), unset: "none",
		help: "For psm2, psm3 and opx, with multirail on: the ports to use, as unit:port.",
	},
	{
		field: fieldPSMMultiEP, variables: []string{"PSM2_MULTI_EP"}, kind: textKind("boolean"), unset: "on",
		help: "For psm2, psm3 and opx: accepted. A process may always open several endpoints.",
	},
	{
		field: fieldPSMTraceMask, variables: []string{"PSM2_TRACEMASK"}, kind: textKind("number"), unset: "no log",
		help: "For psm2, psm3 and opx, without a log level: bits 0x501 mean info, and any other debug.",
	},
	{
		field: fieldPSMDebugFile, variables: []string{"HFI_DEBUG_FILENAME"}, kind: textKind("file"), unset: "standard error",
		help: "For psm2, psm3 and opx: stands in for the log file.",
	},
}

// lookup finds the setting's value in the environment. It is empty if unset.
func (s setting) lookup(getenv func(string) string) (variable, text string) {
	for _, variable := range s.variables {
		if text := tidy(getenv(variable)); text != "" {
			return variable, text
		}
	}
	return "", ""
}

func (s setting) defaultText() string { return cmp.Or(s.fallback, s.unset) }
