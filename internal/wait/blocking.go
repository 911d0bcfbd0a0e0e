package wait

import "time"

// Blocking runs a system call that may last long, and that cannot go through the poller.
//
// It works around a race in Go 1.26, which checks for a pending garbage collection just before it
// marks a thread as being in a system call. A collection that begins between the two waits for the
// system call, and stops every goroutine meanwhile, until the next timer is due or a minute has
// passed. So Blocking sets a timer that is due soon.
func Blocking(call func()) {
	defer time.AfterFunc(time.Second, func() {}).Stop()
	call()
}
