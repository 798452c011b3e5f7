package engine

import (
	"context"
	"slices"

	"github.com/weft-fabric/weft/failover"
)

// watcherBuffer is how many events a watcher may fall behind before it misses some.
const watcherBuffer = 1024

// A PathEvent says that a path has changed state.
type PathEvent struct {
	Peer   *Peer
	Path   failover.PathInfo
	Missed int
}

type watcher struct {
	events chan PathEvent
	missed int
}

func (w *watcher) tell(event PathEvent) {
	event.Missed = w.missed
	select {
	case w.events <- event:
		w.missed = 0
	default:
		w.missed++
	}
}

// WatchPaths sends events until ctx ends, stop is called or the endpoint closes.
func (e *Endpoint) WatchPaths(ctx context.Context) (events <-chan PathEvent, stop func()) {
	w := &watcher{events: make(chan PathEvent, watcherBuffer)}
	e.lock()
	defer e.unlock()
	if e.stopped {
		close(w.events)
		return w.events, func() {}
	}
	e.watchers = append(e.watchers, w)
	ctx, stop = context.WithCancel(ctx)
	context.AfterFunc(ctx, func() {
		e.lock()
		defer e.unlock()
		if i := slices.Index(e.watchers, w); i >= 0 {
			e.watchers = slices.Delete(e.watchers, i, i+1)
			close(w.events)
		}
	})
	return w.events, stop
}
