//go:build race

package test

// raceFactor divides the counts that the race detector would make tedious.
const raceFactor = 10
