package common

import (
	"log/slog"
	"sync"

	"github.com/weft-fabric/weft/internal/rdma"
)

// A Registrar registers the user's buffers with a device: for one transfer each, unless they lie
// in kept memory. Nothing else is cached, since Go gives freed pages back to the kernel and then
// reuses their addresses.
type Registrar struct {
	Device rdma.Device
	Log    *slog.Logger
	Kept   *Kept

	// These are added to the access of registrations that serve many transfers, and one.
	Lasting, Brief rdma.Access

	warned sync.Map // by message
}

// register returns nil if it fails, and says once why bulk data is being copied. It
// needs no lock.
func (r *Registrar) register(buf []byte, access rdma.Access) rdma.Region {
	region, err := r.Device.Register(buf, access|r.Brief)
	if err != nil {
		r.warnOnce("cannot register a buffer for RDMA, so large messages are copied", ExplainLocking(err, len(buf)))
	}
	return region
}

func (r *Registrar) warnOnce(message string, reason error) {
	if _, warned := r.warned.LoadOrStore(message, true); !warned {
		r.Log.Warn(message, "reason", reason)
	}
}

// pinFor returns the pin of some kept memory that buf lies in, for LocalWrite or for RemoteRead,
// or nil. It returns one that is not ready only with orUnready.
func (r *Registrar) pinFor(buf []byte, access rdma.Access, orUnready bool) (found *pin) {
	for b := range r.Kept.around(buf) {
		switch p := b.pinAround(buf, r, access); {
		case p == nil:
		case p.usable():
			return p
		case !p.ready && orUnready && found == nil:
			found = p
		}
	}
	return found
}
