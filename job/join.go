package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/environment"
	"github.com/weft-fabric/weft/internal/launch/launcher"
	"github.com/weft-fabric/weft/internal/setting"
)

// Join makes this process a rank of the job that its launcher started, and returns
// the group of all its ranks once every one has joined. Close the group before
// exiting: MPI launchers take any other exit for a crash, and end the job.
//
// The launcher may be weft run, MPICH's mpiexec, Slurm's srun, Open MPI's mpirun,
// torchrun or Kubernetes; see [Config] for what the last two need. Without one,
// the job has a single rank. A launcher that shows in the environment but cannot
// be reached is an error. Under one that serves PMI or PMIx, a process can join only once.
//
// If a rank does not arrive within [Config.JoinTimeout], the error names it and
// wraps [context.DeadlineExceeded]. Learning its name may take 2 s more.
func Join(ctx context.Context, config Config) (*Group, error) {
	s, err := openSession(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("weft: join: %w", err)
	}
	world, err := newWorld(ctx, s)
	if err != nil {
		return nil, errors.Join(err, s.close())
	}
	return world, nil
}

// A session is what a process holds as a rank, from Join until it closes.
type session struct {
	ep     *fabric.Endpoint
	rank   int
	addrs  *addressTable
	hints  launcher.Hints
	config Config         // filled in from the environment, but for Fabric
	names  launcher.Names // nil if the launcher has no name service
	parent string         // what the job that spawned this one passed on

	bootstrap launcher.Bootstrap
	closing   sync.Once
}

func openSession(ctx context.Context, config Config) (*session, error) {
	if _, err := settingTable.Fill(&config, os.Getenv); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, config.JoinTimeout, joinTimeout(config.JoinTimeout))
	defer cancel()

	options := launcher.Options{
		Rank: config.Rank, Size: config.Size, Rendezvous: config.Rendezvous,
		PMIxLibrary: config.PMIxLibrary, Fabric: config.Fabric, Getenv: os.Getenv,
	}
	options.Fabric.Key = strings.TrimSpace(cmp.Or(config.Fabric.Key, environment.Key()))
	options.Fabric.Listen = cmp.Or(config.Fabric.Listen, setting.Tidy(os.Getenv("WEFT_LISTEN")))
	l, err := launcher.Open(ctx, options)
	if err != nil {
		return nil, err
	}
	s := &session{rank: l.Rank, config: config, parent: l.Parent, bootstrap: l.Bootstrap}
	s.ep, err = openBeside(l, config.Fabric, options.Fabric.Listen)
	if err == nil {
		s.addrs, err = exchangeAddresses(ctx, s.ep, l)
		if err != nil {
			launcher.CloseWithin(s.ep, launcher.BriefClose)
		}
	}
	if err != nil {
		_ = leaveLauncher(l, time.Second/2) // or mpiexec would kill this rank before it can say what is wrong
		return nil, fmt.Errorf("rank %d of %d, by %s: %w", l.Rank, l.Size, l.Name, err)
	}
	s.hints = l.Hints()
	if l.Names != nil {
		// A name stands for a token. Rank 0's is a secret that this job shares, for want of a key.
		s.names = l.Names.SealedWith(cmp.Or(options.Fabric.Key, s.addrs.token(0)))
	}
	return s, nil
}

// token is the endpoint's address as it is now, with what the rendezvous has seen of it.
func (s *session) token() string { return s.hints.OwnVia(s.ep.Addr()).Token() }

// close closes the endpoint and tells the launcher. A second call returns nil.
func (s *session) close() (err error) {
	s.closing.Do(func() {
		err = s.ep.Close()
		if s.bootstrap != nil {
			err = errors.Join(err, leaveLauncher(s.bootstrap, 30*time.Second))
		}
	})
	return err
}

func leaveLauncher(bootstrap launcher.Bootstrap, timeout time.Duration) error {
	ctx, cancel := context.WithTimeoutCause(context.Background(), timeout, errors.New("the launcher does not answer"))
	defer cancel()
	return bootstrap.Close(ctx)
}

// A joinTimeout is a deadline that names its setting.
type joinTimeout time.Duration

func (d joinTimeout) Error() string {
	return fmt.Sprintf("timed out after %v (WEFT_JOIN_TIMEOUT)", time.Duration(d))
}

func (joinTimeout) Unwrap() error { return context.DeadlineExceeded }
