// Package pair runs a benchmark as two processes of one program.
package pair

import (
	"errors"
	"io"
	"os"
	"os/exec"

	"github.com/weft-fabric/weft/bench/internal/harness"
	"github.com/weft-fabric/weft/internal/sys/topology"
)

const sideVariable = "BENCH_SIDE"

// The sides.
const (
	Server = "server"
	Client = "client"
)

// Side says which side this process is, or is empty in the one that calls Launch.
func Side() string { return os.Getenv(sideVariable) }

// Launch runs a server, which pipes its addresses to a client, which writes to out.
// The server's standard input ends when the client does.
func Launch(args []string, pin bool, out io.Writer) error {
	var serverCPU, clientCPU []int
	if pin {
		cpus := harness.Must(topology.AllowedCPUs())
		if len(cpus) < 2 {
			return errors.New("pinning needs two cores, and this process may use only one")
		}
		serverCPU, clientCPU = cpus[:1], cpus[1:2]
	}
	side := func(name string) *exec.Cmd {
		cmd := exec.Command(harness.Must(os.Executable()), args...)
		cmd.Env, cmd.Stderr = append(os.Environ(), sideVariable+"="+name, "FI_TCP_IFACE=lo"), os.Stderr
		return cmd
	}
	server, client := side(Server), side(Client)
	serverInput := harness.Must(server.StdinPipe())
	client.Stdin, client.Stdout = harness.Must(server.StdoutPipe()), out
	if err := topology.StartOn(serverCPU, server.Start); err != nil {
		return err
	}
	err := topology.StartOn(clientCPU, client.Start)
	if err == nil {
		err = client.Wait()
	}
	return errors.Join(err, serverInput.Close(), server.Wait())
}
