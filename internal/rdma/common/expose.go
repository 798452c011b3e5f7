package common

import (
	"log/slog"

	"github.com/weft-fabric/weft/fabric/provider"
	"github.com/weft-fabric/weft/internal/rdma"
)

// A Registrar registers the user's buffers with a device, for one transfer each.
// Nothing is cached, since Go gives freed pages back to the kernel and then reuses
// their addresses.
type Registrar struct {
	Device rdma.Device
	Log    *slog.Logger
	warned bool
}

// register returns nil if it fails, and says once why bulk data is being copied.
func (r *Registrar) register(buf []byte, access rdma.Access) rdma.Region {
	region, err := r.Device.Register(buf, access)
	if err != nil && !r.warned {
		r.warned = true
		r.Log.Warn("cannot register a buffer for RDMA, so large messages are copied", "reason", ExplainLocking(err, len(buf)))
	}
	return region
}

// Exposures are what one connection lets its peer read or write. The zero value has none.
type Exposures struct{ regions map[provider.Key]rdma.Region }

// Add is [provider.Direct.Expose], for any kind of access.
func (e *Exposures) Add(r *Registrar, buf []byte, access rdma.Access) (provider.Key, bool) {
	if len(buf) == 0 {
		return provider.Key{}, false
	}
	region := r.register(buf, access)
	if region == nil {
		return provider.Key{}, false
	}
	if e.regions == nil {
		e.regions = map[provider.Key]rdma.Region{}
	}
	key := provider.Key{Addr: region.Addr(), ID: uint64(region.RemoteKey())}
	e.regions[key] = region
	return key, true
}

// Release implements [provider.Direct].
func (e *Exposures) Release(key provider.Key) { e.Revoke(key) }

// Revoke implements [provider.Direct].
func (e *Exposures) Revoke(key provider.Key) {
	if region, ok := e.regions[key]; ok {
		delete(e.regions, key)
		_ = region.Close() // access ends either way
	}
}

// RevokeAll is for a connection that closes.
func (e *Exposures) RevokeAll() {
	for key := range e.regions {
		e.Revoke(key)
	}
}
