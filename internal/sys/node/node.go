// Package node works out which endpoints may share memory.
//
// A node is one boot of one kernel, and one scope in which shm peers meet. Host
// names, process ids and NIC addresses play no part: containers and cloned
// machines repeat all three.
package node

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"syscall"

	"github.com/weft-fabric/weft/fabric/provider"
)

const bootIDFile = "/proc/sys/kernel/random/boot_id"

var unknownBoot = sync.OnceValue(rand.Text)

// Named returns the identity that any text stands for.
func Named(text string) provider.ID { return hash("named " + text) }

// OfNamespace returns the identity of those who share this kernel and the
// calling thread's network namespace.
func OfNamespace() (provider.ID, error) {
	// Namespaces belong to threads, so ask about the process only if we must.
	namespace, err := os.Stat("/proc/thread-self/ns/net")
	if errors.Is(err, fs.ErrNotExist) {
		namespace, err = os.Stat("/proc/self/ns/net")
	}
	if err != nil {
		return provider.ID{}, fmt.Errorf("find the network namespace: %w", err)
	}
	return within(namespace)
}

// OfDirectory returns the identity of those who share this kernel and a
// directory, under whichever name they have it mounted.
func OfDirectory(path string) (provider.ID, error) {
	dir, err := os.Stat(path)
	if err != nil {
		return provider.ID{}, err
	}
	if !dir.IsDir() {
		return provider.ID{}, &fs.PathError{Op: "stat", Path: path, Err: syscall.ENOTDIR}
	}
	return within(dir)
}

func within(scope fs.FileInfo) (provider.ID, error) {
	bootID, err := os.ReadFile(bootIDFile)
	if errors.Is(err, fs.ErrNotExist) {
		// A sandbox such as gVisor does not say which kernel it is, so share memory with nobody.
		bootID, err = []byte(unknownBoot()), nil
	}
	if err != nil {
		return provider.ID{}, fmt.Errorf("read the kernel's boot id: %w", err)
	}
	stat := scope.Sys().(*syscall.Stat_t)
	return identity(bootID, stat.Dev, stat.Ino), nil
}

func identity(bootID []byte, device, inode uint64) provider.ID {
	return hash(fmt.Sprintf("boot %s device %d inode %d", bytes.TrimSpace(bootID), device, inode))
}

func hash(text string) provider.ID {
	sum := sha256.Sum256([]byte("weft node: " + text))
	return provider.ID(sum[:])
}
