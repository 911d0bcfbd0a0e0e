// Package threads keeps Go code on one thread, until a command asks for more. Waking a second
// costs more than relaying a message, and each keeps memory of its own.
//
// It imports nothing else, so that it is initialized early. Giving up a thread that has been in
// use costs about 300 kB.
package threads

import "runtime"

// all is the count before this call, which is what sets the limit.
var all = runtime.GOMAXPROCS(1)

// UseAll is for many clients, for long work on a message, and for reads that block.
func UseAll() { runtime.GOMAXPROCS(all) }
