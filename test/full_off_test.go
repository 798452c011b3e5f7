//go:build !lab

package test

const inFull = false
