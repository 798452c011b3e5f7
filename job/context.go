package job

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weft-fabric/weft/fabric"
)

// contextError says why a context ended, in a way that errors.Is finds its Err.
func contextError(ctx context.Context) error {
	err, why := ctx.Err(), context.Cause(ctx)
	if errors.Is(why, context.Canceled) || errors.Is(why, context.DeadlineExceeded) || errors.Is(why, fabric.ErrClosed) {
		return why
	}
	return fmt.Errorf("%w: %w", err, why)
}

// sleep returns early, and reports false, if ctx ends.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// watch returns a context that also ends once check fails, with that error as its cause.
// It calls check every pollInterval. When stop returns, check is no longer running.
func watch(ctx context.Context, check func(context.Context) error) (_ context.Context, stop func()) {
	ctx, end := context.WithCancelCause(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for sleep(ctx, pollInterval) {
			if err := check(ctx); err != nil {
				end(err)
			}
		}
	}()
	return ctx, func() {
		end(nil)
		<-stopped
	}
}

// interrupted reports whether err only says that ctx has ended.
func interrupted(ctx context.Context, err error) bool {
	return ctx.Err() != nil && errors.Is(err, ctx.Err())
}

// withGrace returns a context that ends when ctx is cancelled, or a grace after its
// deadline.
func withGrace(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		if !errors.Is(ctx.Err(), context.DeadlineExceeded) {
			grace = 0
		}
		time.AfterFunc(grace, func() { cancel(context.Cause(ctx)) })
	})
	return longer, func() {
		stop()
		cancel(nil)
	}
}
