package bridge

// GrowStack is for the start of a goroutine that will make a call. The runtime would
// otherwise copy its stack several times on the way down, each time with all the frames
// so far, and that costs as much as the bridge's own work on a small call.
//
//go:noinline
func GrowStack() {
	var room [9 << 10]byte // for a stack of 16 KiB
	keep(&room)
}

//go:noinline
func keep(*[9 << 10]byte) {}
