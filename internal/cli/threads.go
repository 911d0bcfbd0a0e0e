package cli

import "runtime"

// Go code runs on one thread, until a command asks for more. Waking a second costs more than relaying
// a message, and each keeps memory of its own. Any later, this call would itself cost 200 kB.
var threads = runtime.GOMAXPROCS(1)

// useAllThreads is for many clients, for long work on a message, and for reads that block.
func useAllThreads() { runtime.GOMAXPROCS(threads) }
