package main

import (
	"cmp"
	"errors"
	"net"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// patience bounds a start, or a case beyond its own duration.
const patience = 20 * time.Second

// A running bridge has the benchmark's own server behind it.
type running struct {
	*home
	*process
	target    *httpTarget // when it serves
	pipe      *pipe       // when it does not
	startTime time.Duration
}

// start runs the row's bridge in a home of its own, and times it to the result of a first call.
func (b *bench) start(row *row) (*running, error) {
	h, err := b.newHome(row)
	if err != nil {
		return nil, err
	}
	if row.direction == connecting {
		err = h.startRemote(cmp.Or(row.remote, http2Remote))
	}
	var r *running
	if err == nil {
		r, err = h.launch((*caller).callOnce)
	}
	if err != nil {
		defer h.close()
		return nil, h.explain(err)
	}
	return r, nil
}

// launch starts a copy of the bridge, opens a conversation, and makes the first request.
func (h *home) launch(first func(*caller) error) (*running, error) {
	r := &running{home: h}
	if h.direction == serving {
		if err := r.choosePort(); err != nil {
			return nil, err
		}
	}
	began := time.Now()
	var err error
	r.process, err = h.spawn(h.echoCommand())
	if err != nil {
		return nil, err
	}
	if h.direction != serving {
		r.pipe = newPipe(r.stdin, r.stdout)
	}
	err = h.within(patience, func() error { return r.firstAnswer(began, first) })
	r.startTime = time.Since(began)
	return r, err
}

func (h *home) echoCommand() []string {
	return []string{h.vars["SERVER"], "-modern=" + strconv.FormatBool(h.modernServer), "-tools", strconv.Itoa(h.bench.toolCount())}
}

// toolCount is the length to which the server pads its list of tools.
func (b *bench) toolCount() int {
	if b.wide {
		return wideToolCount
	}
	return 0
}

func (r *running) choosePort() error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	address, token := listener.Addr().String(), staticToken
	_, r.vars["PORT"], _ = strings.Cut(address, ":")
	if r.jwt {
		token, err = r.bench.issuer.token("http://" + address + r.path)
	}
	r.target = newHTTPTarget("http://"+address+r.path, token, r.modernClient)
	r.atClose(r.target.client.CloseIdleConnections)
	return errors.Join(err, listener.Close())
}

// firstAnswer tries again while a serving bridge is not listening, or not yet routing.
func (r *running) firstAnswer(began time.Time, first func(*caller) error) error {
	for {
		c := r.newCaller()
		err := c.open()
		if err == nil {
			return first(c)
		}
		if r.pipe != nil || time.Since(began) > patience/2 {
			return err
		}
		// Go's own timers would round so short a pause up to a millisecond.
		pause := unix.NsecToTimespec(int64(100*time.Microsecond + time.Since(began)/100))
		_ = unix.Nanosleep(&pause, nil)
	}
}

func (r *running) newCaller() *caller {
	return &caller{row: r.row, link: r.newLink(), side: r.newLink()}
}

func (r *running) newLink() link {
	if r.pipe != nil {
		return &pipeLink{pipe: r.pipe, done: make(chan struct{}, 1)}
	}
	return &httpLink{httpTarget: r.target}
}
