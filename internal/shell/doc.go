// Package shell runs a command line that a user gave as the value of a flag.
package shell
