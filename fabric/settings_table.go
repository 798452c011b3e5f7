package fabric

import (
	"cmp"
	"time"
)

// The fields of Config that errors refer to from outside the table.
const (
	fieldProvider     = "Provider"
	fieldListen       = "Listen"
	fieldKey          = "Key"
	fieldRails        = "Rails"
	fieldTCPInterface = "TCPInterface"
	fieldTCPPortLow   = "TCPPortLow"
	fieldTCPPortHigh  = "TCPPortHigh"
	fieldShmDir       = "ShmDir"
	fieldLogProviders = "LogProviders"
	fieldLogFile      = "LogFile"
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
		help: "The only network rails to use, by interface name, IP address or host name.",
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
