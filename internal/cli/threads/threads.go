// Package threads keeps Go code on one thread, until a command asks for more. Waking a second thread
// costs more than relaying a message, and each thread keeps memory of its own.
//
// The package imports only runtime, so that it is initialized early, before other threads are used.
// Giving up a thread that has been in use costs about 300 kB.
package threads

import "runtime"

// all is the original GOMAXPROCS. Initializing it is also what sets the limit of one thread.
var all = runtime.GOMAXPROCS(1)

// UseAll lifts the limit. Call it when there are many clients, long work on a message, or reads that block.
func UseAll() { runtime.GOMAXPROCS(all) }
