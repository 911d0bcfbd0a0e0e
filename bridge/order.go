package bridge

import "time"

// A response returns through Call, in its request's goroutine, while the server's next message goes
// straight to a Caller. So a client's end keeps the server's order in two steps: it holds later
// messages back when a request reaches Completed, and lets them go once it has sent the response.

// Completed follows Answered at once, unless the call may go on: an input_required leads to
// another round, and a listen that has ended may be opened again.
const Completed = Answered + 1

// MaxOrderDelay is how long a response holds back later messages. A guard may be slow, or the
// bridge may drop the response and send the request again, as after a wrong guess at the era.
const MaxOrderDelay = time.Second
