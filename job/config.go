package job

import (
	"time"

	"github.com/weft-fabric/weft/fabric"
)

// Config sets up a rank. A field left at its zero value comes from the
// environment variable named beside it, and then from a default.
type Config struct {
	// Fabric sets up the rank's endpoint. Its Key also guards the rendezvous, and
	// authenticates what passes through a launcher.
	Fabric fabric.Config

	// JoinTimeout is how long Join waits for the other ranks. WEFT_JOIN_TIMEOUT;
	// 2 minutes.
	JoinTimeout time.Duration

	// Rendezvous is a host:port of rank 0 at which the ranks meet, in place of a
	// launcher's server. It needs a key. WEFT_RENDEZVOUS; under torchrun,
	// MASTER_ADDR and the port after MASTER_PORT.
	Rendezvous string

	// Rank is this process's rank at a rendezvous. WEFT_RANK; by default, what the
	// launcher's variables say.
	Rank *int

	// Size is the number of ranks at a rendezvous. A Size of 1 makes a job of one
	// under any launcher. WEFT_SIZE; by default, what the launcher's variables say.
	Size int

	// PMIxLibrary is the libpmix to load under a launcher that serves PMIx.
	// WEFT_PMIX_LIBRARY; by default, the libpmix.so.2 that the loader finds.
	PMIxLibrary string

	// NameDir is the directory in which jobs publish names. Jobs on several hosts
	// need one on a shared file system. WEFT_NAME_DIR; by default, one that is
	// private to this user on this machine.
	NameDir string
}
