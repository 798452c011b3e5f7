package launcher

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
)

// MaxValue is the longest value that every name service holds.
const MaxValue = 600

// What a name service may answer.
var (
	ErrNoName = errors.New("the launcher knows no such name")
	ErrTaken  = errors.New("the launcher has that name already, or keeps none")
)

// Names is a launcher's name service. Unless the user runs a name server, only
// the ranks of one job share it. A name is any text. Goroutines may share it.
type Names interface {
	Publish(ctx context.Context, name, value string) error   // ErrTaken if it is in use
	Lookup(ctx context.Context, name string) (string, error) // ErrNoName at once if it is not
	Unpublish(ctx context.Context, name string) error

	// SealedWith returns the same service, with its values encrypted under a key.
	SealedWith(key string) Names
}

type storeNames storeBootstrap

func (n storeNames) SealedWith(key string) Names { return storeNames{n.store, newSeal(key)} }

func (n storeNames) Publish(ctx context.Context, name, value string) error {
	if len(value) > MaxValue {
		return fmt.Errorf("the launcher's name service holds %d bytes for a name, not %d", MaxValue, len(value))
	}
	granted, err := publishNew(ctx, n.store, storeKey("name "+name), n.seal.close("name "+name, value))
	if err == nil && !granted {
		return ErrTaken
	}
	return err
}

func (n storeNames) Lookup(ctx context.Context, name string) (string, error) {
	sealed, err := n.store.Lookup(ctx, storeKey("name "+name))
	switch {
	case err != nil:
		return "", err
	case sealed == "":
		return "", ErrNoName
	}
	return n.seal.open("name "+name, sealed)
}

func (n storeNames) Unpublish(ctx context.Context, name string) error {
	return n.store.Unpublish(ctx, storeKey("name "+name))
}

// publishNew looks first, since Slurm and PMIx let a name be published twice.
func publishNew(ctx context.Context, s store, name, value string) (bool, error) {
	if found, err := s.Lookup(ctx, name); err != nil || found != "" {
		return false, err
	}
	return s.Publish(ctx, name, value)
}

// storeKey turns any text into a name that every launcher takes.
func storeKey(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "weft1-" + hex.EncodeToString(sum[:16])
}
