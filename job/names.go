package job

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/address"
	"github.com/weft-fabric/weft/internal/launch/launcher"
	"github.com/weft-fabric/weft/internal/launch/namedir"
)

// A name stands for the address of the rank 0 that accepts under it. It goes in the
// directory, and also in the launcher's name service if there is one. That reaches
// other jobs only where the user runs a name server, so it is never relied on.

const (
	// maxName is as long as a path may be.
	maxName = 4096

	// answerTimeout is how long a publisher that holds no lock has to show that it lives,
	// and the launcher has to answer.
	answerTimeout = 5 * time.Second
)

var errNamesDiffer = fmt.Errorf("%w: the ranks gave different names; for one each, use Self", ErrMismatch)

func checkName(name string) error {
	switch {
	case name == "":
		return errors.New("the name is empty")
	case len(name) > maxName:
		return fmt.Errorf("%w: the name has %d bytes, and may have %d", fabric.ErrLimit, len(name), maxName)
	}
	return nil
}

func nameError(name string, err error) error {
	switch {
	case err == nil:
		return nil
	case address.HoldsSecret(name):
		return fmt.Errorf("a name that looks like a token (for a port's, call ConnectPort): %w", unwrapOp(err))
	}
	return fmt.Errorf("name %.80q: %w", name, unwrapOp(err))
}

// space returns a space in which two jobs pair. Its errors end only an attempt, and so do
// not reach the program.
func (p *process) space(id groupID, use string) fabric.Space {
	return p.ep.Space(id.spaceName(use)).Expendable()
}

func (p *process) acceptQueue(name string) fabric.Space { return p.space(worldID.derive(name), "door") }

func (p *process) nameDir() namedir.Dir { return namedir.Dir(p.config.NameDir) }

// askLauncher reports whether a request was granted. The caller's context has no say,
// since half a request would spoil the line to the launcher.
func askLauncher(request func(context.Context) error) bool {
	ctx, cancel := context.WithTimeout(context.Background(), answerTimeout)
	defer cancel()
	return request(ctx) == nil
}

func lookUpIn(names launcher.Names, name string) (token string) {
	askLauncher(func(ctx context.Context) (err error) {
		token, err = names.Lookup(ctx, name)
		return err
	})
	return token
}
