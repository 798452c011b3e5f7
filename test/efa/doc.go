// Package efa tests the EFA provider in real processes, on the stand-in of package
// efatest. Its tests need the build tag efa; scripts/test-efa runs them.
package efa
