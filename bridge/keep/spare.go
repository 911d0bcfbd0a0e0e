package keep

import (
	"context"
	"sync/atomic"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

// A Spare is a process that belongs to no conversation yet. Every process begins as one. The Keeper
// holds at most one: a process that was started ahead of its client, or that has only been probed.
type Spare struct {
	bridge.Conn
	relay   bridge.Relay
	version *version
	taken   atomic.Bool // someone has had it, if only for the probe
}

// Attach hands the process to a conversation, with what it has said so far.
func (s *Spare) Attach(unsolicited bridge.Caller) bridge.Conn {
	s.relay.Attach(unsolicited)
	return s.Conn
}

// TakeSpare returns the process that is waiting, or else starts one.
func (k *Keeper) TakeSpare(ctx context.Context) (*Spare, error) {
	version, err := k.Code.awaitVersion(ctx)
	if err != nil {
		return nil, err
	}
	if s := k.spare.Swap(nil); s != nil {
		if s.version == version && !wait.IsClosed(s.Done()) {
			s.taken.Store(true)
			return s, nil
		}
		s.Close()
	}
	if err := k.started.awaitOutdated(ctx); err != nil {
		return nil, err
	}
	s := &Spare{version: version}
	s.Conn, err = k.dialWithRoom(ctx, &s.relay)
	if err != nil {
		return nil, err
	}
	k.started.add(s.Conn, version)
	return s, nil
}

// KeepSpare holds s for the next TakeSpare.
func (k *Keeper) KeepSpare(s *Spare) {
	if old := k.spare.Swap(s); old != nil {
		old.Close()
	}
	context.AfterFunc(s.version, func() { k.drop(s) })
	if k.isLazy() {
		time.AfterFunc(unusedFor, func() { k.drop(s) })
	}
}

// DropSpare stops the process that is waiting, if there is one.
func (k *Keeper) DropSpare() { k.drop(k.spare.Load()) }

func (k *Keeper) drop(s *Spare) {
	if s != nil && k.spare.CompareAndSwap(s, nil) {
		s.Close()
	}
}

// Prestart starts the process that the first conversation will get, so that a wrong command fails
// now and a slow download is over early. isWaiting reports whether nobody has taken it yet.
func (k *Keeper) Prestart() (conn bridge.Conn, isWaiting func() bool, err error) {
	s, err := k.TakeSpare(context.Background())
	if err != nil {
		return nil, nil, err
	}
	conn = s.Conn
	k.KeepSpare(s)
	return conn, func() bool { return !s.taken.Load() && k.spare.Load() == s }, nil
}

// dialWithRoom starts a process. At the limit on processes, one that is not in use gives way.
func (k *Keeper) dialWithRoom(ctx context.Context, unsolicited bridge.Caller) (bridge.Conn, error) {
	deadline := time.Now().Add(roomWithin)
	for {
		conn, err := k.Dial(ctx, unsolicited)
		if err == nil || framing.CodeOf(err) != framing.CodeOverloaded {
			return conn, err
		}
		mayRetry := k.makeRoom(ctx, deadline)
		if !mayRetry {
			return nil, err
		}
	}
}
