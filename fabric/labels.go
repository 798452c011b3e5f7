package fabric

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
)

// labels are what Dump calls spaces, of which the engine knows only a hash, and peers.
type labels struct {
	mu     sync.Mutex
	spaces map[uint64]string

	peerLabel atomic.Pointer[func(Addr) string]
}

func (l *labels) ofPeer(p *Peer) string {
	if label := l.peerLabel.Load(); label != nil && *label != nil {
		if text := (*label)(p.Addr()); text != "" {
			return fmt.Sprintf("%v (%s)", p, text)
		}
	}
	return p.String()
}

func (l *labels) addSpace(id uint64, name string) {
	const mostNames, longestName = 4096, 120

	l.mu.Lock()
	defer l.mu.Unlock()
	if _, known := l.spaces[id]; known {
		return
	}
	if l.spaces == nil {
		l.spaces = map[uint64]string{}
	}
	for old := range l.spaces {
		if len(l.spaces) < mostNames {
			break
		}
		delete(l.spaces, old)
	}
	l.spaces[id] = strings.Clone(name[:min(len(name), longestName)])
}

func (l *labels) ofSpace(id uint64) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if name, known := l.spaces[id]; known {
		return strconv.Quote(name)
	}
	return fmt.Sprintf("%#x", id)
}
