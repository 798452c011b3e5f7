package fabric

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/weft-fabric/weft/internal/engine"
)

// A dump must stay readable when a million operations wait.
const maxDumpLines = 1000

// Dump writes what is pending and what each waits for: posted receives, messages
// that have no receive, and every other operation, and then the paths of the peers
// that they name. It is for people; the wording may change. It shows no payload
// and no secret, and any goroutine may call it while the others hang.
func (e *Endpoint) Dump(w io.Writer) error {
	runs := runsOf(e.engine.Pending())
	var text strings.Builder
	fmt.Fprintf(&text, "endpoint %v\n", e.Addr())
	if len(runs) == 0 {
		text.WriteString("nothing is pending\n")
	}
	named := map[*engine.Peer]bool{}
	var peers []*Peer
	for _, r := range runs[:min(len(runs), maxDumpLines)] {
		fmt.Fprintf(&text, "%s: waits for %s\n", r.describe(&e.labels), r.WaitsFor)
		if r.Peer != nil && !named[r.Peer] {
			named[r.Peer], peers = true, append(peers, (*Peer)(r.Peer))
		}
	}
	if more := len(runs) - maxDumpLines; more > 0 {
		fmt.Fprintf(&text, "and %d more lines\n", more)
	}
	for _, p := range peers {
		dumpPeer(&text, p, e.labels.ofPeer(p))
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// LabelPeers has Dump show what label returns, unless that is empty, beside each peer's
// name. Package job uses it for ranks. A later call replaces the function.
func (e *Endpoint) LabelPeers(label func(Addr) string) { e.labels.peerLabel.Store(&label) }

func dumpPeer(text *strings.Builder, p *Peer, name string) {
	s := p.Stats()
	fmt.Fprintf(text, "peer %s: messages sent %d, arrived %d, unreceived %d", name, s.MessagesSent, s.MessagesReceived, s.Unmatched.Messages)
	select {
	case <-p.Done():
		text.WriteString("; it has ended")
	default:
	}
	text.WriteString("\n")
	for _, path := range s.Paths {
		fmt.Fprintf(text, "  %s %q to %q: %s", path.Provider, path.Device, path.RemoteDevice, path.State)
		if path.RemoteAddr.IsValid() {
			dumpConnection(text, path)
		}
		if path.Err != nil {
			fmt.Fprintf(text, "; last failure: %q", path.Err)
		}
		text.WriteString("\n")
	}
}

func dumpConnection(text *strings.Builder, path PathInfo) {
	fmt.Fprintf(text, "; %v to %v", path.LocalAddr, path.RemoteAddr)
	if path.Proxied {
		text.WriteString(" through a proxy")
	}
	if path.SmoothedRTT > 0 {
		fmt.Fprintf(text, ", round trip %v (least %v)", path.SmoothedRTT, path.RTT.Round(time.Microsecond))
	}
	fmt.Fprintf(text, ", retransmits %d", path.Retransmits)
}

// A run is neighbours that differ at most in their tags and lengths.
type run struct {
	engine.Pending
	count      int
	lastTag    uint64
	totalBytes int
}

func runsOf(list []engine.Pending) (runs []run) {
	for _, next := range list {
		if n := len(runs); n == 0 || !runs[n-1].continuesWith(next) {
			runs = append(runs, run{Pending: next})
		}
		r := &runs[len(runs)-1]
		r.count, r.lastTag, r.totalBytes = r.count+1, next.Tag, r.totalBytes+next.Len
	}
	return runs
}

// continuesWith takes a repeated or a rising tag, so that a run hides none.
func (r *run) continuesWith(next engine.Pending) bool {
	repeats := r.Tag == r.lastTag && next.Tag == r.Tag
	rises := next.Tag == r.lastTag+1 && r.lastTag-r.Tag == uint64(r.count-1) && next.Tag != 0
	next.Tag, next.Len = r.Tag, r.Len
	return next == r.Pending && (repeats || rises)
}

func (r *run) describe(labels *labels) string {
	parts := []string{r.Kind}
	if r.count > 1 {
		parts[0] = fmt.Sprintf("%d × %s", r.count, r.Kind)
	}
	if r.Peer != nil {
		parts = append(parts, "peer "+labels.ofPeer((*Peer)(r.Peer)))
	} else if r.Tagged {
		parts = append(parts, "any peer")
	}
	if r.Space != defaultSpace {
		parts = append(parts, "space "+labels.ofSpace(r.Space))
	}
	if r.Tagged {
		parts = append(parts, r.describeTags())
	}
	if r.Tagged || r.totalBytes > 0 {
		parts = append(parts, fmt.Sprintf("%d bytes", r.totalBytes))
	}
	return strings.Join(parts, ", ")
}

func (r *run) describeTags() string {
	text := "tag " + tagText(r.Tag)
	if r.lastTag != r.Tag {
		text = "tags " + tagText(r.Tag) + " to " + tagText(r.lastTag)
	}
	switch Tag(r.Ignore) {
	case 0:
		return text
	case AnyTag:
		return "any tag"
	}
	return fmt.Sprintf("%s ignoring %#x", text, r.Ignore)
}

// tagText takes a large tag to be made of bit fields.
func tagText(tag uint64) string {
	if tag >= 1<<20 {
		return fmt.Sprintf("%#x", tag)
	}
	return strconv.FormatUint(tag, 10)
}
