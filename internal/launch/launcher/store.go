package launcher

import (
	"context"
	"errors"
	"fmt"

	"github.com/weft-fabric/weft/internal/launch/pmi"
)

// A store is a launcher's own server. Its names and values are words of ASCII.
type store interface {
	Rank() int
	Size() int
	Job() string
	Parent(context.Context) (string, error)

	Put(ctx context.Context, value string) error
	Fence(context.Context) error
	Get(ctx context.Context, rank int) (string, error)

	Publish(ctx context.Context, name, value string) (bool, error)
	Lookup(ctx context.Context, name string) (string, error) // empty if there is none
	Unpublish(ctx context.Context, name string) error

	Close(context.Context) error
}

// A storeBootstrap exchanges values through a store.
type storeBootstrap struct {
	store store
	seal  seal
}

func openStore(ctx context.Context, name string, s store, o Options) (*Launcher, error) {
	m := storeBootstrap{s, newSeal(o.Fabric.Key)}
	parent, err := s.Parent(ctx)
	if err == nil && parent != "" && pmi.ParentDigest(parent) != o.Getenv(pmi.ParentVariable) {
		err = errors.New("the launcher's store names a parent job that " + pmi.ParentVariable + " does not: pass that variable on to this process")
	}
	if err == nil {
		err = checkRankAndSize(s.Rank(), s.Size())
	}
	if err == nil && o.Size != 0 && o.Size != s.Size() {
		err = fmt.Errorf("the launcher started %d ranks, but WEFT_SIZE or Config.Size says %d: unset it", s.Size(), o.Size)
	}
	if err != nil {
		return nil, errors.Join(err, m.Close(ctx))
	}
	return &Launcher{Name: name, Rank: s.Rank(), Size: s.Size(), Parent: parent, Names: storeNames(m), Bootstrap: m}, nil
}

func (m storeBootstrap) Exchange(ctx context.Context, value string, wanted []int) ([]string, error) {
	if err := m.store.Put(ctx, m.seal.close(m.placeOf(m.store.Rank()), value)); err != nil {
		return nil, err
	}
	if err := fenceNamingAbsent(ctx, m.store); err != nil {
		return nil, err
	}
	values := make([]string, len(wanted))
	for i, rank := range wanted {
		sealed, err := m.store.Get(ctx, rank)
		if err == nil {
			values[i], err = m.seal.open(m.placeOf(rank), sealed)
		}
		if err != nil {
			return nil, fmt.Errorf("the address of rank %d: %w", rank, err)
		}
	}
	return values, nil
}

func (m storeBootstrap) placeOf(rank int) string {
	return fmt.Sprintf("rank %d of %d in %s", rank, m.store.Size(), m.store.Job())
}

func (m storeBootstrap) Close(ctx context.Context) error { return m.store.Close(ctx) }
