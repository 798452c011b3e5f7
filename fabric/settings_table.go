package fabric

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/weft-fabric/weft/internal/setting"
)

// The fields of Config that errors refer to from outside the table.
const (
	fieldProvider        = "Provider"
	fieldListen          = "Listen"
	fieldAdvertise       = "Advertise"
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
	fieldVerbsPartition  = "VerbsPartitionKey"
	fieldEFAInterfaces   = "EFAInterfaces"
	fieldPSMDevices      = "PSM2.Devices"
	fieldPSMMultirail    = "PSM2.Multirail"
	fieldPSMMap          = "PSM2.MultirailMap"
	fieldPSMMultiEP      = "PSM2.MultiEP"
	fieldPSMTraceMask    = "PSM2.TraceMask"
	fieldPSMDebugFile    = "PSM2.DebugFile"
)

// Below this, a busy scheduler would pass for a lost peer.
const minPeerTimeout = 100 * time.Millisecond

var (
	gidIndexKind = setting.KindOf("integer", setting.Optional(setting.ParseInt), func(n *int) error {
		if *n < 0 || *n > math.MaxUint8 {
			return errors.New("not a GID index; choose one from 0 to 255, as weft info lists them")
		}
		return nil
	})
	partitionKind = setting.KindOf("integer", setting.Optional(setting.ParseDecimal), func(n *int) error {
		const fullMember = 0x8000
		if *n < 0 || *n > math.MaxUint16 || *n&^fullMember == 0 {
			return errors.New("out of range for a partition key; choose one from 0x1 to 0x7fff, or from 0x8001 to 0xffff")
		}
		return nil
	})
	encryptKind = setting.KindOf("mode", setting.Verbatim, func(mode string) error {
		_, err := parseEncrypt(mode)
		return err
	})
	levelKind = setting.KindOf("level", setting.Verbatim, func(name string) error {
		_, err := parseLevel(name)
		return err
	})
)

func rangeKind(what string, least, most int) setting.Kind {
	return setting.KindOf("integer", setting.Optional(setting.ParseDecimal), func(n *int) error {
		if *n < least || *n > most {
			return fmt.Errorf("out of range for %s; choose one from %d to %d", what, least, most)
		}
		return nil
	})
}

// settingTable is the one source of parsing, of [Settings] and of the table in
// docs/configuration.md.
var settingTable = setting.Table[Config]{
	{
		Field: fieldProvider, Variables: []string{"WEFT_PROVIDER", "FI_WEFT_PROVIDER", "FI_PROVIDER"}, Kind: setting.Text("list"), Unset: "all",
		Help: "The providers to use, or after a leading ^ those to leave out. In the plug-ins, FI_PROVIDER does not count.",
	},
	{
		Field: fieldListen, Variables: []string{"WEFT_LISTEN"}, Kind: setting.Text("host:port"), Unset: "any free port",
		Help: "A well-known address for first contact over tcp. The host may be empty. It needs a key.",
	},
	{
		Field: fieldAdvertise, Variables: []string{"WEFT_ADVERTISE"}, Kind: setting.List, Unset: "none",
		Help: "The addresses of a NAT or proxy that lead to this endpoint's tcp port: host, or host:port.",
	},
	{
		Field: "Key", Variables: []string{"WEFT_KEY", "FI_WEFT_KEY"}, Kind: setting.Secret, Unset: "none",
		Help: "The secret shared by those who listen on and connect to a host:port address.",
	},
	{
		Field: "OldKey", Variables: []string{"WEFT_OLD_KEY"}, Kind: setting.Secret, Unset: "none",
		Help: "A key that is accepted too, and tried if WEFT_KEY is refused, while that is being changed.",
	},
	{
		Field: "Encrypt", Variables: []string{"WEFT_ENCRYPT", "FI_WEFT_ENCRYPT"}, Kind: encryptKind, Fallback: "on",
		Help: "on seals tcp between hosts. off holds only if both sides say so. require also rules out RDMA.",
	},
	{
		Field: "PeerTimeout", Variables: []string{"WEFT_PEER_TIMEOUT"}, Kind: setting.Duration(minPeerTimeout), Fallback: "30s",
		Help: "How long a peer may be out of reach on every path before it is lost. At least " + minPeerTimeout.String() + ".",
	},
	{
		Field: "Linger", Variables: []string{"WEFT_LINGER"}, Kind: setting.Duration(0), Fallback: "5s",
		Help: "How long Close waits for a peer to ask for pending sends. Never longer than the peer timeout.",
	},
	{
		Field: "UnmatchedBudget", Variables: []string{"WEFT_UNMATCHED_BUDGET"}, Kind: setting.Size, Fallback: "64M",
		Help: "The memory that peers share for messages that have no receive yet.",
	},
	{
		Field: fieldRails, Variables: []string{"WEFT_RAILS", "FI_WEFT_RAILS", "FI_OFI_MRAIL_ADDR", "FI_OFI_MRAIL_ADDR_STRC"}, Kind: setting.List, Unset: "all",
		Help: "The only network rails to use, by interface or RDMA device, IP address or host name.",
	},
	{
		Field: "MaxRails", Variables: []string{"WEFT_MAX_RAILS"}, Kind: setting.Count, Unset: "no cap",
		Help: "The most paths that carry one peer's traffic, nearest NICs first. The others stand by.",
	},
	{
		Field: fieldTCPInterface, Variables: []string{"FI_TCP_IFACE"}, Kind: setting.Text("interface"), Unset: "all",
		Help: "The one interface that tcp uses; lo or loopback for loopback.",
	},
	{
		Field: fieldTCPPortLow, Variables: []string{"FI_TCP_PORT_LOW_RANGE"}, Kind: setting.Port, Unset: "any port",
		Help: "The lowest port that tcp picks. It needs the highest too.",
	},
	{
		Field: fieldTCPPortHigh, Variables: []string{"FI_TCP_PORT_HIGH_RANGE"}, Kind: setting.Port, Unset: "any port",
		Help: "The highest port that tcp picks. Alone, it makes the lowest 1024.",
	},
	{
		Field: fieldShmDir, Variables: []string{"WEFT_SHM_DIR"}, Kind: setting.Text("directory"), Unset: "none",
		Help: "Where shm peers meet, for containers that share no network namespace.",
	},
	{
		Field: "ShmDisableCMA", Variables: []string{"FI_SHM_DISABLE_CMA"}, Kind: setting.Bool, Fallback: "false",
		Help: "Turns off direct copies between processes.",
	},
	{
		Field: fieldVerbsInterfaces, Variables: []string{"FI_VERBS_IFACE"}, Kind: setting.List, Unset: "all",
		Help: "The RDMA ports to use, by the name of their network interface or a prefix of it.",
	},
	{
		Field: fieldVerbsDevices, Variables: []string{"FI_VERBS_DEVICE_NAME"}, Kind: setting.List, Unset: "all",
		Help: "The RDMA devices to use, by a prefix of their name.",
	},
	{
		Field: fieldVerbsGIDIndex, Variables: []string{"FI_VERBS_GID_IDX"}, Kind: gidIndexKind, Unset: "RoCE v2, IPv4 first",
		Help: "The entry of each port's GID table to use, from 0 to 255.",
	},
	{
		Field: fieldVerbsPartition, Variables: []string{"WEFT_VERBS_PKEY"}, Kind: partitionKind, Unset: "the first full membership",
		Help: "The InfiniBand partition to use, such as 0x8001. Its top bit does not count, and the rest must not be 0. RoCE ignores it.",
	},
	{
		Field: "VerbsTrafficClass", Variables: []string{"WEFT_VERBS_TRAFFIC_CLASS"}, Kind: rangeKind("a traffic class", 0, math.MaxUint8), Unset: "the port's, or 0",
		Help: "The traffic class of RoCE packets, from 0 to 255: four times the DSCP, plus the ECN bits.",
	},
	{
		Field: "VerbsServiceLevel", Variables: []string{"WEFT_VERBS_SERVICE_LEVEL"}, Kind: rangeKind("a service level", 0, 15), Unset: "0",
		Help: "InfiniBand's service level, or the priority on a RoCE VLAN, from 0 to 15.",
	},
	{
		Field: "VerbsTimeout", Variables: []string{"WEFT_VERBS_TIMEOUT"}, Kind: rangeKind("a timeout's exponent", 8, 22), Unset: "16",
		Help: "A lost packet is sent again after 4.096 µs times two to this power, from 8 to 22.",
	},
	{
		Field: fieldEFAInterfaces, Variables: []string{"FI_EFA_IFACE"}, Kind: setting.List, Unset: "all",
		Help: "The EFA devices to use, by their exact names, or all.",
	},
	{
		Field: "EFAShmTransfer", Variables: []string{"FI_EFA_ENABLE_SHM_TRANSFER"}, Kind: setting.OptionalBool, Unset: "true",
		Help: "Whether naming efa also selects shm, for peers on the same node.",
	},
	{
		Field: "NodeID", Variables: []string{"WEFT_NODE_ID"}, Kind: setting.Text("text"), Unset: "from the kernel",
		Help: "Any text, to stand in for the boot id and the network namespace in the node identity.",
	},
	{
		Field: "LogLevel", Variables: []string{"FI_LOG_LEVEL"}, Kind: levelKind, Unset: "no log",
		Help: "From quiet to loud: warn, trace, info or debug.",
	},
	{
		Field: fieldLogProviders, Variables: []string{"FI_LOG_PROV"}, Kind: setting.Text("list"), Unset: "all",
		Help: "The providers that may log, or after a leading ^ those that may not. The engine is core.",
	},
	{
		Field: fieldLogFile, Variables: []string{"WEFT_LOG_FILE"}, Kind: setting.Text("file"), Unset: "standard error",
		Help: "A file to append the log to; %h is the host name and %p the process id. Alone, it makes the level warn.",
	},
	{
		Field: fieldPSMDevices, Variables: []string{"PSM2_DEVICES"}, Kind: setting.Text("list"), Unset: "self,shm,hfi",
		Help: "For psm2, psm3 and opx: each peer gets the first of these that reaches it. hfi is verbs.",
	},
	{
		Field: fieldPSMMultirail, Variables: []string{"PSM2_MULTIRAIL"}, Kind: setting.Text("number"), Unset: "all ports",
		Help: "For psm2, psm3 and opx: 0 is one port, 1 up to four, and 2 up to four on this NUMA node.",
	},
	{
		Field: fieldPSMMap, Variables: []string{"PSM2_MULTIRAIL_MAP"}, Kind: setting.Text("list"), Unset: "none",
		Help: "For psm2, psm3 and opx, with multirail on: the ports to use, as unit:port.",
	},
	{
		Field: fieldPSMMultiEP, Variables: []string{"PSM2_MULTI_EP"}, Kind: setting.Text("boolean"), Unset: "on",
		Help: "For psm2, psm3 and opx: accepted. A process may always open several endpoints.",
	},
	{
		Field: fieldPSMTraceMask, Variables: []string{"PSM2_TRACEMASK"}, Kind: setting.Text("number"), Unset: "no log",
		Help: "For psm2, psm3 and opx, without a log level: bits 0x501 mean info, and any other debug.",
	},
	{
		Field: fieldPSMDebugFile, Variables: []string{"HFI_DEBUG_FILENAME"}, Kind: setting.Text("file"), Unset: "standard error",
		Help: "For psm2, psm3 and opx: stands in for the log file.",
	},
}
