// Package launchers tests jobs under real launchers and across many hosts, all
// in network namespaces. Its tests need root and the launchers tag:
// scripts/test-launchers installs the programs and runs them.
package launchers
